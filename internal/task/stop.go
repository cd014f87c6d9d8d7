package task

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// GracefulStop sends a task's stop signal once, and SIGKILL after the timeout. It never waits, so
// that the daemon can keep observing the container.
type GracefulStop struct{ signaledPID uint32 }

// SendSignal sends SIGKILL if hasTimedOut, and otherwise the stop signal unless pid has already received it.
func (s *GracefulStop) SendSignal(ctx context.Context, runner Runner, container *store.Container, pid uint32, hasTimedOut bool) error {
	signal := container.StopSignal
	if hasTimedOut {
		signal = syscall.SIGKILL
	} else if s.signaledPID == pid {
		return nil
	}
	if err := runner.KillTask(ctx, container.GetKey(), signal); err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("stop the task: %w", err)
	}
	s.signaledPID = pid
	return nil
}

// stopCallbacks customize stopGracefully.
type stopCallbacks struct {
	// beforeSignal is called with the running task before each signal.
	beforeSignal func(model.Task) error
	// afterExit is called with the task that is no longer alive, until it returns true.
	afterExit func(model.Task) (isDone bool, _ error)
}

func (r Runner) stopGracefully(ctx context.Context, container *store.Container, callbacks stopCallbacks) error {
	var stop GracefulStop
	key, beganAt := container.GetKey(), time.Now()
	timeoutErr := fmt.Errorf("the task is still running %s after SIGKILL; check for uninterruptible sleep", commandTimeout)
	return pollUntil(ctx, container.StopTimeout+commandTimeout, timeoutErr, func() (bool, error) {
		task, err := r.GetTask(ctx, key)
		switch {
		case err != nil:
			return true, err
		case task.Status == model.TaskPaused:
			return false, r.ResumeTask(ctx, key)
		case task.Status != model.TaskRunning:
			return callbacks.afterExit(task)
		}
		if err := callbacks.beforeSignal(task); err != nil {
			return false, err
		}
		return false, stop.SendSignal(ctx, r, container, task.Pid, time.Since(beganAt) >= container.StopTimeout)
	})
}

// StopTask stops a container's task gracefully, and waits for its exit. It writes no label.
func (r Runner) StopTask(ctx context.Context, container *store.Container) error {
	return r.stopGracefully(ctx, container, stopCallbacks{
		beforeSignal: func(model.Task) error { return nil },
		afterExit: func(task model.Task) (bool, error) {
			if task.Status != model.TaskCreated || task == model.IncompleteTask {
				return true, nil
			}
			// A Created task has no work to drain, and the Start of a daemon that has exited may still arrive.
			return false, new(GracefulStop).SendSignal(ctx, r, container, task.Pid, true)
		},
	})
}
