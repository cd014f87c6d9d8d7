package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/restartd/restartd/internal/clock"
	"github.com/restartd/restartd/internal/control"
	"github.com/restartd/restartd/internal/standby"
)

func (d *daemon) tryLock() (*control.Lock, error) {
	lock, err := control.AcquireLock(d.Socket, control.DaemonInfo{
		Namespace: d.Namespace, Settings: d.Settings, StaleStopAfter: d.Node.StaleStopAfter,
		KeepsStandby: d.Standby != nil, IsStandby: d.isStandby,
		ConfigErrors: d.ConfigErrors, ConfigWarnings: d.ConfigWarnings,
	})
	switch {
	case errors.Is(err, control.ErrHeld):
		return nil, fmt.Errorf("%w (%s); stop that service or pod first", err, d.Socket)
	case err != nil:
		return nil, fmt.Errorf("%w; restartd must be able to write beside containerd's socket", err)
	}
	return lock, nil
}

// isRetryableLockError reports whether an error of tryLock is temporary.
func (d *daemon) isRetryableLockError(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || (errors.Is(err, control.ErrStandby) && !d.isStandby)
}

// waitForLock waits for the socket's directory to appear, and then for any standby to yield.
func (d *daemon) waitForLock(ctx context.Context) (*control.Lock, error) {
	lock, err := d.tryLock()
	if errors.Is(err, fs.ErrNotExist) {
		cause := errors.New("the socket's directory does not exist yet")
		d.Log.WithField("socket", d.Socket).WithError(cause).Warn("waiting for containerd")
	}
	for errors.Is(err, fs.ErrNotExist) {
		lock, err = d.tryLockAfter(ctx, 250*time.Millisecond)
	}
	if !d.isRetryableLockError(err) {
		return lock, err
	}
	return d.takeOverFromStandby(ctx)
}

func (d *daemon) takeOverFromStandby(ctx context.Context) (*control.Lock, error) {
	d.Log.Info("taking over from the standby")
	takeoverFlag, err := control.TakeoverRequested.Acquire(d.Socket)
	if err != nil {
		return nil, err
	}
	defer takeoverFlag.Close()
	killDeadline := time.Now().Add(standby.StopTimeout)
	for {
		lock, err := d.tryLockAfter(ctx, 50*time.Millisecond)
		if !d.isRetryableLockError(err) {
			return lock, err
		}
		if time.Now().Before(killDeadline) {
			continue
		}
		d.Log.Warn("the standby does not yield; killing it")
		if err := d.removeStandby(ctx, 0); err != nil {
			d.Log.WithError(err).Warn("cannot remove the standby, and will keep trying")
		}
		killDeadline = time.Now().Add(standby.StopTimeout)
	}
}

func (d *daemon) tryLockAfter(ctx context.Context, delay time.Duration) (*control.Lock, error) {
	if !clock.Sleep(ctx, delay) {
		return nil, ctx.Err()
	}
	return d.tryLock()
}

// renewLock fails only if another daemon has the lock.
func (d *daemon) renewLock(lock *control.Lock) error {
	err := lock.Renew()
	if err != nil && !errors.Is(err, control.ErrHeld) {
		d.Log.WithError(err).Warn("cannot renew the lock beside the socket")
		return nil
	}
	return err
}
