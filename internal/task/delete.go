package task

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/clock"
	"github.com/restartd/restartd/internal/hosthelper"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
)

// staleShimDelay is the duration of a Create from which watchForStaleShim checks for the cause.
const staleShimDelay = 5 * time.Second

// errTaskChanged causes a retry that does not count as a failed start.
var errTaskChanged = fmt.Errorf("another client has changed the task: %w", errdefs.ErrAlreadyExists)

// Abort deletes a task that will not be started, even if its container has been removed meanwhile.
func (r Runner) Abort(ctx context.Context, key model.ContainerKey, task model.Task) error {
	ctx = context.WithoutCancel(ctx)
	restoreName := r.Network.KeepName(ctx, key)
	defer restoreName()
	deleteErr := r.deleteTask(ctx, key, task)
	if deleteErr == nil {
		return nil
	}
	if _, err := r.GetContainer(ctx, key); errdefs.IsNotFound(err) {
		return r.DeleteOrphanedTask(ctx, key)
	}
	return deleteErr
}

// deleteTask deletes a Stopped or Created task, or returns errTaskChanged if the container's task is no longer expected.
func (r Runner) deleteTask(ctx context.Context, key model.ContainerKey, expected model.Task) error {
	// Delete takes no pid, so the task is checked immediately before it.
	current, err := r.GetTask(ctx, key)
	if err != nil {
		return err
	}
	if !current.IsSame(expected) {
		return errTaskChanged
	}
	if expected.Status == model.TaskCreated {
		if err := r.killCreatedTask(ctx, key, expected); err != nil {
			return err
		}
	}
	err = r.DeleteTask(ctx, key)
	if !errdefs.IsNotFound(err) {
		return err
	}
	if expected == model.IncompleteTask {
		return nil
	}
	return errTaskChanged
}

// killCreatedTask avoids the 10 s for which the shim waits for the output of a task that it deletes before its exit.
func (r Runner) killCreatedTask(ctx context.Context, key model.ContainerKey, created model.Task) error {
	if err := r.KillTask(ctx, key, syscall.SIGKILL); err != nil {
		return nil //nolint:nilerr // DeleteTask reports any failure that matters.
	}
	timeoutErr := fmt.Errorf("created task (pid %d) still exists %s after SIGKILL", created.Pid, commandTimeout)
	return pollUntil(ctx, commandTimeout, timeoutErr, func() (bool, error) {
		current, err := r.GetTask(ctx, key)
		if err == nil && current.Pid != created.Pid {
			return true, errTaskChanged
		}
		return !current.IsSame(created), err
	})
}

// RemoveOrphanedShim shuts down a shim whose stopped task containerd has forgotten, if there is one.
// containerd would reuse it for the next task, whose logger would then see the old task's exit.
func (r Runner) RemoveOrphanedShim(ctx context.Context, key model.ContainerKey) error {
	ctx = context.WithoutCancel(ctx) // A claimed bundle blocks every start until it is removed.
	shim, found := r.FindStoppedShim(ctx, key)
	if !found {
		return r.removeClaimedBundle(ctx, r.GetDefaultBundle(key))
	}
	if task, err := r.GetTask(ctx, key); err != nil || task.Status != model.TaskAbsent {
		return err
	}
	if isClaimed, err := nerdctl.ClaimBundle(shim); !isClaimed {
		return err
	}
	shutdownErr := r.ShutDownShim(ctx, shim)
	removalErr := r.removeClaimedBundle(ctx, shim.LocalBundle)
	if err := errors.Join(shutdownErr, removalErr); err != nil {
		return fmt.Errorf("remove an orphaned shim: %w", err)
	}
	return nil
}

func (r Runner) removeClaimedBundle(ctx context.Context, localBundle string) error {
	hostBundle := nerdctl.FindClaimedBundle(localBundle)
	if hostBundle == "" {
		return nil
	}
	return r.RunHook(ctx, hosthelper.BuildClaimedBundleRemovalHook(hostBundle))
}

// watchForStaleShim unblocks a Create until stop is called. A shim that did not respond when containerd started
// keeps its forgotten task and receives the next Create. Only then can GetTask return Stopped during a Create.
func (r Runner) watchForStaleShim(ctx context.Context, key model.ContainerKey) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		for delay := staleShimDelay; clock.Sleep(ctx, delay); delay = time.Second {
			if task, _ := r.GetTask(ctx, key); task.Status == model.TaskStopped {
				_ = r.DeleteTask(context.WithoutCancel(ctx), key) // The Create then fails or continues.
				return
			}
		}
	}()
	return cancel
}
