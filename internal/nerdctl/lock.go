package nerdctl

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/restartd/restartd/internal/hostfile"
	"github.com/restartd/restartd/internal/model"
)

// Locks are the locks that nerdctl rm holds, identified by each container's state directory.
type Locks interface {
	// CreateRemovalLock creates the lock. Call it only for a container that was just observed to exist,
	// because it would make the end of a removal fail.
	CreateRemovalLock(stateDir string)
	// LockRemoval tries to acquire the lock without waiting. Call unlock regardless of state.
	LockRemoval(stateDir string) (state model.RemovalLock, unlock func())
}

// FileLocks implements Locks with nerdctl's files.
type FileLocks struct{}

// lockDirectory is the target of nerdctl rm's flock. nerdctl creates it on first use.
const lockDirectory = "oplock"

// CreateRemovalLock implements Locks. It does not use MkdirAll, which would recreate the directory
// of a removed container, or create one in a private mount that nerdctl never locks.
func (FileLocks) CreateRemovalLock(stateDir string) {
	if stateDir != "" {
		_ = os.Mkdir(filepath.Join(stateDir, lockDirectory), 0o700) // LockRemoval reports a missing lock.
	}
}

// LockRemoval implements Locks.
func (FileLocks) LockRemoval(stateDir string) (model.RemovalLock, func()) {
	if stateDir == "" {
		return model.LockUnreachable, func() {}
	}
	// The exclusive lock is downgraded to a shared one, so that hook.sh can hold it too if this process is killed.
	unlock, err := hostfile.Lock(filepath.Join(stateDir, lockDirectory), unix.LOCK_EX|unix.LOCK_NB, unix.LOCK_SH|unix.LOCK_NB)
	switch {
	case err == nil:
		return model.LockHeld, unlock
	case errors.Is(err, unix.EWOULDBLOCK):
		return model.LockBusy, func() {}
	default:
		return model.LockUnreachable, func() {}
	}
}
