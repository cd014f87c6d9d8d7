package task

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/clock"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

const (
	// commandTimeout is how long a command waits for another client, or for SIGKILL to take effect.
	commandTimeout = time.Minute
	pollInterval   = 20 * time.Millisecond
	// maxUnlockedPrepareAttempts applies to a container that has no removal lock.
	maxUnlockedPrepareAttempts = 2
)

func pollUntil(ctx context.Context, timeout time.Duration, timeoutErr error, check func() (isDone bool, _ error)) error {
	return clock.PollUntil(ctx, pollInterval, timeout, timeoutErr, check)
}

// StartByUser starts a container as nerdctl start does, so a daemon treats it as a user's start.
// With enablePlugin it also enables containerd's restart plugin for the container, as nerdctl does.
func (r Runner) StartByUser(ctx context.Context, container *store.Container, logURI string, enablePlugin bool) error {
	lastBusyAt := time.Now()
	prepareFailureCount := 0
	timeoutErr := fmt.Errorf("another client has been starting or removing it for %s; see ctr tasks ls", commandTimeout)
	return pollUntil(ctx, commandTimeout, timeoutErr, func() (bool, error) {
		ctx, key := context.WithoutCancel(ctx), container.GetKey()
		r.CreateRemovalLock(container.StateDir)
		lock, unlock := r.LockRemoval(container.StateDir)
		defer unlock()
		oldTask, err := r.GetTask(ctx, key)
		switch {
		case err != nil:
			return false, err
		case oldTask.Status == model.TaskPaused:
			return false, errors.New("it is paused; resume it with nerdctl unpause or ctr tasks resume")
		case oldTask.Status == model.TaskRunning:
			_, err := r.SetLabels(ctx, key, container.WithdrawStop(oldTask.Pid))
			return true, err
		case lock == model.LockBusy || oldTask.Status == model.TaskCreated:
			lastBusyAt = time.Now()
			return false, nil
		}
		isBlocked := time.Since(lastBusyAt) >= model.CreateBlockedTimeout
		err = r.prepareForUser(ctx, container, StartRequest{OldTask: oldTask, LogURI: logURI, MayRemoveStaleBundle: isBlocked})
		if errdefs.IsAlreadyExists(err) {
			return false, nil
		}
		if err != nil {
			// Without the lock, a daemon can delete the old task at the same time. containerd accepts both calls,
			// and the slower one removes the new task's bundle.
			prepareFailureCount++
			if lock != model.LockHeld && prepareFailureCount < maxUnlockedPrepareAttempts {
				return false, nil
			}
			return true, err
		}
		err = r.commitOrAbort(ctx, key)
		if err == nil && enablePlugin {
			_, err = r.SetLabels(ctx, key, container.EnablePlugin(logURI))
		}
		return true, err
	})
}

func (r Runner) prepareForUser(ctx context.Context, container *store.Container, request StartRequest) (err error) {
	// The stop flag is cleared first, so that a flag on the new task can only be a new stop.
	request.Container, err = r.SetLabels(ctx, container.GetKey(), store.CancelStop())
	if err != nil {
		return err
	}
	request.ProviderPIDs, err = GetProviderPIDs(ctx, r.API, container, request.Container.JoinedPIDs)
	if err != nil {
		return err
	}
	_, err = r.Prepare(ctx, request)
	return err
}

func (r Runner) commitOrAbort(ctx context.Context, key model.ContainerKey) error {
	commitErr := r.Commit(ctx, key)
	if commitErr == nil {
		return nil
	}
	if task, _ := r.GetTask(ctx, key); !task.IsAlive() {
		_ = r.Abort(ctx, key, task) // commitErr is the error that the user needs.
	}
	return commitErr
}
