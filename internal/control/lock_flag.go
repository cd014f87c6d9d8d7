package control

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// LockFlag is a boolean that a process publishes to the other processes of a socket until it exits. Each flag
// is a shared OFD lock on one byte of the socket's directory. Unlike a flock, it can be tested without acquiring it.
type LockFlag int64

// The values are byte offsets, and are shared with other versions of restartd.
const (
	heldByDaemon LockFlag = iota
	heldByStandby
	// TakeoverRequested asks the standby to release the lock.
	TakeoverRequested
	// StandbyAlive is held by the standby, whether idle or supervising.
	StandbyAlive
)

// Acquire holds f for socket until the returned Closer is closed.
func (f LockFlag) Acquire(socket string) (io.Closer, error) {
	directory, err := os.Open(filepath.Dir(GetLockPath(socket)))
	if err != nil {
		return nil, err
	}
	if err := f.acquireOn(directory); err != nil {
		return nil, errors.Join(err, directory.Close())
	}
	return directory, nil
}

func (f LockFlag) acquireOn(directory *os.File) error {
	lock := unix.Flock_t{Type: unix.F_RDLCK, Start: int64(f), Len: 1}
	err := unix.FcntlFlock(directory.Fd(), unix.F_OFD_SETLK, &lock)
	return os.NewSyscallError("lock "+directory.Name(), err)
}

// IsHeld reports whether any process holds f for socket. It returns false if the directory cannot be read.
func (f LockFlag) IsHeld(socket string) bool {
	isHeld, _ := isLocked(filepath.Dir(GetLockPath(socket)), int64(f))
	return isHeld
}

func isLocked(path string, offset int64) (bool, error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1}
	if err := unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &lock); err != nil {
		return false, fmt.Errorf("test the lock on %s: %w", path, err)
	}
	return lock.Type != unix.F_UNLCK, nil
}
