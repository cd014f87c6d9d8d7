package standby

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/clock"
	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/control"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

const (
	// daemonAbsenceTimeout is how long the lock must be free before the standby takes it.
	// A restarting daemon returns sooner, and unlike the standby it sends webhooks.
	daemonAbsenceTimeout = 3 * time.Second
	// idlePollInterval is the interval between lock checks while a daemon supervises.
	idlePollInterval = time.Second
	// busyPollInterval is the interval between lock checks at startup and while the standby supervises.
	busyPollInterval = 100 * time.Millisecond
	maxLogBytes      = 256 << 10
)

// Serve is the main function of the standby process. It waits until socket has no daemon, calls supervise
// until a daemon requests the lock, and then re-executes the binary. It returns only on error or when ctx is canceled.
func Serve(ctx context.Context, socket string, supervise func(context.Context) error) error {
	aliveFlag, err := control.StandbyAlive.Acquire(socket)
	if err != nil {
		return err
	}
	defer aliveFlag.Close()
	// Package initializers leave megabytes of garbage, and an idle standby allocates too little to trigger a collection.
	debug.FreeOSMemory()
	err = waitUntilDaemonAbsent(ctx, socket)
	if err == nil {
		err = superviseUntilTakeover(ctx, socket, supervise)
	}
	if errors.Is(err, control.ErrHeld) { // Another process acquired the lock first.
		err = nil
		clock.Sleep(ctx, idlePollInterval)
	}
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	// Exec releases all memory and aborts any call that is still in progress.
	return syscall.Exec(os.Args[0], os.Args, os.Environ())
}

// superviseUntilTakeover calls supervise with a context that is canceled when a daemon requests the lock of socket.
func superviseUntilTakeover(ctx context.Context, socket string, supervise func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		for !control.TakeoverRequested.IsHeld(socket) {
			if !clock.Sleep(ctx, busyPollInterval) {
				return
			}
		}
	}()
	return supervise(ctx)
}

// waitUntilDaemonAbsent blocks until no daemon has held or requested the lock of socket for daemonAbsenceTimeout.
func waitUntilDaemonAbsent(ctx context.Context, socket string) error {
	var lastSeen time.Time // Zero at boot, so that the timeout has already expired.
	// Poll quickly at first: the restart plugin starts the standby just before containerd listens.
	for interval := busyPollInterval; ; interval = min(interval*5/4, idlePollInterval) {
		holder, err := control.GetLockHolder(socket)
		if err := errors.Join(err, control.CheckSocketDirectory(socket)); err != nil {
			return err
		}
		switch {
		case holder != nil || control.TakeoverRequested.IsHeld(socket):
			lastSeen = time.Now()
		case !control.StandbyAlive.IsHeld(socket):
			// This happens when the standby's root file system is deleted.
			return errors.New("the socket's directory is no longer mounted")
		case time.Since(lastSeen) >= daemonAbsenceTimeout:
			if err := checkOwnContainer(ctx, socket); err == nil || errdefs.IsNotFound(err) {
				return err
			}
		}
		if !clock.Sleep(ctx, interval) {
			return ctx.Err()
		}
	}
}

// checkOwnContainer returns a not-found error if the containerd at socket has no record of this standby:
// either the standby was removed, or it has mounted the directory of another containerd instance.
func checkOwnContainer(ctx context.Context, socket string) error {
	id, err := os.Hostname()
	if err != nil {
		return err
	}
	client, err := containerd.NewClient(socket)
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = client.GetContainer(ctx, model.ContainerKey{Namespace: store.StandbyNamespace, ID: id})
	return err
}

// GetLogPath returns the path of the standby's log. The file is in the directory of socket, so it lasts one boot.
func GetLogPath(socket string) string {
	return filepath.Join(filepath.Dir(control.GetLockPath(socket)), "restartd-standby.log")
}

// LogFile is an io.Writer that appends to the file at this path. The file is
// truncated before it would exceed maxLogBytes, because it is on a tmpfs.
type LogFile string

func (path LogFile) Write(line []byte) (int, error) {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if info, err := os.Stat(string(path)); err == nil && info.Size()+int64(len(line)) > maxLogBytes {
		flags |= os.O_TRUNC
	}
	file, err := os.OpenFile(string(path), flags, 0o600)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.Write(line)
}
