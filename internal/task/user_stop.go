package task

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// maxStopAttempts bounds StopForRestart against a client that keeps starting the container.
const maxStopAttempts = 5

// StopByUser stops a container, keeps it down, and releases its network.
func (r Runner) StopByUser(ctx context.Context, container *store.Container) error {
	return r.requestAndStop(ctx, container, func(model.Task) (bool, error) {
		return r.ReleaseNetwork(ctx, container, model.LockUntried)
	})
}

// StopForRestart is the first half of a restart. It keeps the network, which the start replaces. It also waits
// for a daemon's start in progress, whose task StartByUser would otherwise accept just before the daemon stops it.
func (r Runner) StopForRestart(ctx context.Context, container *store.Container) error {
	timeoutErr := fmt.Errorf("another client has been starting it for %s; see ctr tasks ls", commandTimeout)
	for range maxStopAttempts {
		if err := r.requestAndStop(ctx, container, func(model.Task) (bool, error) { return true, nil }); err != nil {
			return err
		}
		var task model.Task
		err := pollUntil(ctx, commandTimeout, timeoutErr, func() (_ bool, err error) {
			task, err = r.GetTask(ctx, container.GetKey())
			return task.Status != model.TaskCreated, err
		})
		if err != nil || !task.IsAlive() {
			return err
		}
	}
	return fmt.Errorf("another client has started it after each of %d stops", maxStopAttempts)
}

// KillByUser sends signal. If lifecycle.IsStopSignal, it also keeps the container down.
func (r Runner) KillByUser(ctx context.Context, container *store.Container, signal syscall.Signal) error {
	if signal == syscall.SIGKILL {
		withoutTimeout := *container
		withoutTimeout.StopTimeout = 0
		return r.StopByUser(ctx, &withoutTimeout)
	}
	isStop := lifecycle.IsStopSignal(container, signal)
	task, err := r.GetTask(ctx, container.GetKey())
	if err != nil {
		return err
	}
	// A Created task would accept the signal too, and exit before it has run.
	if task.IsAlive() {
		if isStop {
			if err := r.requestStop(ctx, container, task); err != nil {
				return err
			}
		}
		if err := r.KillTask(ctx, container.GetKey(), signal); !errdefs.IsNotFound(err) {
			return err
		}
	}
	if isStop {
		return r.StopByUser(ctx, container)
	}
	return errors.New("it is not running")
}

// requestAndStop saves the stop before it signals a task, so that the exit is never treated as a crash.
func (r Runner) requestAndStop(ctx context.Context, container *store.Container, afterExit func(model.Task) (bool, error)) error {
	requestedTask, err := r.GetTask(ctx, container.GetKey())
	if err != nil {
		requestedTask = model.Task{} // The stop flag must be saved even if the shim does not respond.
	}
	if err := r.requestStop(ctx, container, requestedTask); err != nil {
		return err
	}
	renewRequest := func(running model.Task) error {
		if running.Pid == requestedTask.GetLivePID() {
			return nil
		}
		requestedTask = running // The daemon has started this task since the request.
		return r.requestStop(ctx, container, running)
	}
	return r.stopGracefully(ctx, container, stopCallbacks{beforeSignal: renewRequest, afterExit: afterExit})
}

// requestStop also disables containerd's restart plugin, which before 2.4 restarts a container despite the stop flag.
func (r Runner) requestStop(ctx context.Context, container *store.Container, task model.Task) error {
	patch := container.RequestStop(task.GetLivePID()).Merge(container.DisablePlugin())
	_, err := r.SetLabels(ctx, container.GetKey(), patch)
	return err
}
