package watcher

import (
	"context"
	"time"

	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
)

// releaseBackoff has a long maximum, because each attempt creates a container and so writes to disk.
var releaseBackoff = restart.Rules{Delay: 250 * time.Millisecond, Factor: 2, MaxDelay: 10 * time.Minute}

// networkProgress is the state of reconcileNetwork.
type networkProgress struct {
	// reconciledVersion is the container as of the last complete reconcileNetwork.
	reconciledVersion containerVersion
	// ownPID is the last task that this worker started.
	ownPID uint32
	// releaseFailureCount counts the releases that failed or found nerdctl's removal lock busy.
	releaseFailureCount int
	releaseRetryAt      model.Timestamp
}

// reconcileNetwork saves the addresses of a running task, or releases those of a container that stays down. It does
// so once per task, and again after each write to the container, which may have rolled the spec back.
func (w *worker) reconcileNetwork(ctx context.Context, current *reconciliation) error {
	observation, progress := &current.observation, &w.supervised.network
	version := getContainerVersion(observation.Container.UpdatedAt, observation.Task)
	if progress.reconciledVersion == version {
		return nil
	}
	if observation.Task.Status == model.TaskRunning {
		w.saveNetwork(ctx, observation)
		progress.releaseFailureCount = 0
		progress.reconciledVersion = version
		return nil
	}
	if !w.supervised.state.ShouldReleaseNetwork(observation.Task) {
		return nil
	}
	var shimErr error
	if observation.Task.Status == model.TaskAbsent {
		shimErr = w.watcher.runner.RemoveOrphanedShim(ctx, w.key)
	}
	if isReleased, err := w.releaseNetwork(ctx, current); !isReleased {
		return err
	}
	progress.releaseFailureCount = 0
	if shimErr != nil {
		return shimErr
	}
	progress.reconciledVersion = version
	return nil
}

// saveNetwork ignores errors, because Prepare saves the network state again unless the task is absent.
func (w *worker) saveNetwork(ctx context.Context, observation *lifecycle.Observation) {
	manager, progress := w.watcher.runner.Network, &w.supervised.network
	container, task := &observation.Container, observation.Task
	if task.Pid == progress.ownPID {
		_ = manager.SaveAddresses(container.ContainerRecord)
		return
	}
	_ = manager.AdoptTask(ctx, container.ContainerRecord, task)
	// Only another client's start can have written files, such as an image, that a boot cannot recreate.
	if task.Pid != progress.reconciledVersion.pid {
		w.watcher.syncer.ScheduleSync(container)
	}
}

// releaseNetwork returns false if it has failed, or waits for a retry or a start slot.
func (w *worker) releaseNetwork(ctx context.Context, current *reconciliation) (isReleased bool, _ error) {
	observation, progress := &current.observation, &w.supervised.network
	manager, record := w.watcher.runner.Network, observation.Container.ContainerRecord
	status := manager.GetStatus(record)
	holdsAllocation := manager.HoldsAllocation(record)
	if !status.IsSetUp && !holdsAllocation {
		return true, nil
	}
	isRetry := progress.releaseFailureCount > 0
	if isRetry && observation.Now.IsBefore(progress.releaseRetryAt) {
		w.supervised.stepResult.WakeAt = progress.releaseRetryAt
		return false, nil
	}
	if !isRetry && !holdsAllocation && w.supervised.state.HasNerdctlReleasedNetwork(observation.Task, status.Allocations) {
		return true, nil
	}
	slot := w.tryAcquireSlot(current, false) // A teardown competes for nerdctl's host-wide lock, as a start does.
	if slot == nil {
		return false, nil
	}
	defer slot.release()
	isReleased, err := w.watcher.runner.ReleaseNetwork(ctx, &observation.Container, observation.RemovalLock)
	if !isReleased {
		progress.releaseRetryAt = w.watcher.config.Now().Add(releaseBackoff.GetBackoff(progress.releaseFailureCount, 0))
		progress.releaseFailureCount++
		w.supervised.stepResult.WakeAt = progress.releaseRetryAt
	}
	return isReleased, err
}
