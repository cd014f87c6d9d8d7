// Package clock provides timestamps that stay valid across a restart of the program and a jump of
// the wall clock, and waits that a context can cancel.
package clock

import (
	"context"
	"time"

	"golang.org/x/sys/unix"

	"github.com/restartd/restartd/internal/model"
)

// Now reads the wall clock and the uptime.
func Now() model.Timestamp {
	var uptime unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) // This cannot fail on a kernel that runs containerd.
	return model.Timestamp{Wall: time.Now().UTC(), Uptime: time.Duration(uptime.Nano())}
}

// Sleep waits for duration. It returns false if ctx has ended.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return ctx.Err() == nil
	}
}

// PollUntil calls check until it returns true or an error. It returns timeoutErr if a call that began after
// timeout has returned false, and the cause of ctx if that ends first. Between calls it sleeps for minInterval,
// or for twice the duration of the last call, so that a slow check does not starve what it waits for.
func PollUntil(ctx context.Context, minInterval, timeout time.Duration, timeoutErr error, check func() (isDone bool, _ error)) error {
	deadline := time.Now().Add(timeout)
	for {
		beganAt := time.Now()
		isDone, err := check()
		if isDone || err != nil {
			return err
		}
		if !beganAt.Before(deadline) {
			return timeoutErr
		}
		interval := max(2*time.Since(beganAt), minInterval)
		if !Sleep(ctx, min(interval, time.Until(deadline))) {
			return context.Cause(ctx)
		}
	}
}
