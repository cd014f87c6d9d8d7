package watcher

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"sync"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// reconciliation holds the data of one reconcile.
type reconciliation struct {
	// record is the container as last read or written, and observation is parsed from the first read.
	record      containerd.Container
	observation lifecycle.Observation
	// unlockRemoval releases nerdctl's removal lock, if the observation has acquired it.
	unlockRemoval func()
	// previousSlotRequest is the start slot that the previous reconcile requested, or nil.
	previousSlotRequest *slotRequest
	// notifySaved calls the callbacks of enqueueWithCallback, once.
	notifySaved func()
}

// reconcileWithRecovery runs reconcile, and converts a panic to an error so that it affects only this container.
func (w *worker) reconcileWithRecovery(ctx context.Context) (err error) {
	stopWatchdog := w.watcher.startWatchdog(reconcileWatchdogTimeout)
	defer stopWatchdog()
	current := w.beginReconciliation()
	defer w.endReconciliation(current)
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
			w.discardState()
		}
	}()
	return w.reconcile(ctx, current)
}

func (w *worker) beginReconciliation() *reconciliation {
	var callbacks []func()
	w.updateShared(func(shared *sharedState) {
		callbacks = shared.onSaved
		shared.onSaved = nil
		shared.reconciledVersion = containerVersion{}
	})
	current := &reconciliation{unlockRemoval: func() {}, previousSlotRequest: w.queuedSlotRequest}
	current.notifySaved = sync.OnceFunc(func() {
		for _, callback := range callbacks {
			callback()
		}
	})
	w.queuedSlotRequest = nil
	return current
}

func (w *worker) endReconciliation(current *reconciliation) {
	current.unlockRemoval()
	if w.queuedSlotRequest != current.previousSlotRequest {
		current.previousSlotRequest.release()
	}
	w.updateShared(func(shared *sharedState) { shared.activity.isQueued = w.queuedSlotRequest != nil })
	current.notifySaved()
}

// reconcile observes the container, and handles its removal, its exclusion or its supervision.
func (w *worker) reconcile(daemonCtx context.Context, current *reconciliation) error {
	ctx := daemonCtx
	if w.needsFinalReconcile() {
		ctx = context.WithoutCancel(daemonCtx)
	}
	err := w.observeContainer(ctx, current)
	if errdefs.IsNotFound(err) {
		defer w.watcher.peers.removeContainer(w.key)
		return w.handleRemoval(ctx)
	}
	if err != nil {
		return err
	}
	observation := &current.observation
	observation.ShuttingDown = daemonCtx.Err() != nil
	if w.supervised != nil && !w.supervised.createdAt.Equal(current.record.CreatedAt) {
		return w.handleRecreation(ctx)
	}
	if !observation.Container.IsSupervised() {
		return w.reconcileUnsupervised(ctx, observation)
	}
	if w.supervised == nil {
		w.startSupervising(observation)
	}
	w.enqueueNewJobs(daemonCtx, &observation.Container)
	return w.reconcileSupervised(ctx, daemonCtx, current)
}

// handleRecreation reconciles again, because the observed task may belong to the previous container with this ID.
func (w *worker) handleRecreation(ctx context.Context) error {
	if err := w.handleRemoval(ctx); err != nil {
		return err
	}
	w.requestReconcile()
	return nil
}

// reconcileSupervised takes one step, saves the new state, and then performs the step's action.
// saveCtx outlasts daemonCtx if the state must be saved even during a shutdown.
func (w *worker) reconcileSupervised(saveCtx, daemonCtx context.Context, current *reconciliation) error {
	supervised, observation := w.supervised, &current.observation
	w.takeStep(observation)

	// A failed save, as on a full disk, must not keep the container down, so the action is performed anyway.
	patch := supervised.state.BuildLabelPatch(&observation.Container)
	isRecordUnchanged, saveErr := w.saveLabels(saveCtx, current, patch)
	w.recordSaveResult(patch, saveErr)
	w.prober.SetTarget(daemonCtx, supervised.stepResult.ProbeTarget, observation.Now.Sub(supervised.state.Run.StartedAt))
	w.publishResult()
	current.notifySaved()
	if !isRecordUnchanged || lifecycle.NeedsRereadAfterSave(&observation.Container, current.record.Labels) {
		w.requestReconcile()
		return saveErr
	}

	if err := errors.Join(saveErr, w.performAction(daemonCtx, current)); err != nil {
		return err
	}
	version := getContainerVersion(current.record.UpdatedAt, observation.Task)
	w.updateShared(func(shared *sharedState) { shared.reconciledVersion = version })
	return nil
}

func (w *worker) takeStep(observation *lifecycle.Observation) {
	supervised := w.supervised
	previouslyNeededLock := supervised.stepResult.NeedsRemovalLock
	supervised.state, supervised.stepResult = supervised.scheduler.step(supervised.state, observation)
	supervised.actionOutcome = lifecycle.ActionOutcome{}
	w.updateShared(func(shared *sharedState) { shared.state = supervised.state })
	if supervised.stepResult.NeedsRemovalLock && (!previouslyNeededLock || observation.RemovalLock == model.LockUnreachable) {
		w.watcher.runner.CreateRemovalLock(supervised.stateDir)
	}
}

// saveLabels writes patch and updates current.record. isRecordUnchanged is false if another client has
// changed or removed the container since the observation.
func (w *worker) saveLabels(ctx context.Context, current *reconciliation, patch store.Patch) (isRecordUnchanged bool, _ error) {
	if len(patch) == 0 {
		return true, nil
	}
	runner := w.watcher.runner
	written, err := runner.SetLabels(ctx, w.key, patch)
	if err != nil {
		latest, readErr := runner.GetContainer(ctx, w.key)
		if errdefs.IsNotFound(readErr) {
			return false, nil
		}
		return latest.UpdatedAt.Equal(current.record.UpdatedAt), fmt.Errorf("save the state: %w", err)
	}
	if !written.CreatedAt.Equal(w.supervised.createdAt) {
		// containerd has no conditional update, so the write went to a recreated container.
		_, err := runner.SetLabels(ctx, w.key, patch.GetRemovalPatch())
		return false, err
	}
	expectedLabels := patch.ApplyTo(current.record.Labels)
	current.record = written
	return maps.Equal(expectedLabels, written.Labels), nil
}
