package watcher

import (
	"context"

	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/task"
)

// performAction performs the action of the last step.
func (w *worker) performAction(ctx context.Context, current *reconciliation) error {
	observation := &current.observation
	switch action := w.supervised.stepResult.Action; action {
	case lifecycle.ActionPrepare:
		return w.prepareTask(ctx, current)
	case lifecycle.ActionCommit:
		return w.commitTask(ctx, observation)
	case lifecycle.ActionAbort:
		return w.abortTask(ctx, observation)
	case lifecycle.ActionSignal, lifecycle.ActionKill:
		ctx := context.WithoutCancel(ctx)
		return w.supervised.stop.SendSignal(ctx, w.watcher.runner, &observation.Container, observation.Task.Pid, action == lifecycle.ActionKill)
	default:
		return w.reconcileNetwork(ctx, current)
	}
}

// prepareTask replaces the old task with a Created one, if a start slot is free. Otherwise it queues for a slot.
func (w *worker) prepareTask(ctx context.Context, current *reconciliation) error {
	state, observation := w.supervised.state, &current.observation
	outcome := lifecycle.ActionOutcome{Action: lifecycle.ActionPrepare, BeganAt: w.watcher.config.Now(), ProviderPIDs: observation.ProviderPIDs}
	w.supervised.stop = task.GracefulStop{}
	slot := w.tryAcquireSlot(current, state.IsStartUrgent())
	if slot == nil {
		return nil
	}
	defer slot.release()
	endCall := w.beginStartCall()
	defer endCall()
	outcome.PrepareResult, outcome.Err = w.watcher.runner.Prepare(ctx, task.StartRequest{
		Container:            current.record,
		OldTask:              observation.Task,
		LogURI:               state.GetLogURI(&observation.Container),
		ProviderPIDs:         observation.ProviderPIDs,
		KeepNetwork:          state.CanKeepNetwork(),
		MayRemoveStaleBundle: state.IsCreateBlocked(outcome.BeganAt),
	})
	if outcome.Err == nil {
		slot.recordSuccess()
	}
	return w.recordOutcome(outcome)
}

func (w *worker) commitTask(ctx context.Context, observation *lifecycle.Observation) error {
	outcome := lifecycle.ActionOutcome{Action: lifecycle.ActionCommit, BeganAt: w.watcher.config.Now()}
	endCall := w.beginStartCall()
	defer endCall()
	outcome.Err = w.watcher.runner.Commit(ctx, w.key)
	w.supervised.network.ownPID = observation.Task.Pid
	return w.recordOutcome(outcome)
}

func (w *worker) abortTask(ctx context.Context, observation *lifecycle.Observation) error {
	outcome := lifecycle.ActionOutcome{Action: lifecycle.ActionAbort, BeganAt: w.watcher.config.Now()}
	endCall := w.beginStartCall()
	defer endCall()
	if err := w.watcher.runner.Abort(ctx, w.key, observation.Task); err != nil {
		return err
	}
	return w.recordOutcome(outcome)
}

// recordOutcome keeps outcome for the next step, which follows immediately, or after the retry backoff in an outage.
func (w *worker) recordOutcome(outcome lifecycle.ActionOutcome) error {
	outcome.EndedAt = w.watcher.config.Now()
	w.supervised.actionOutcome = outcome
	if outcome.IsOutage() {
		return outcome.Err
	}
	w.requestReconcile()
	return nil
}

// tryAcquireSlot returns a granted request. If no slot is free it returns nil, and the grant triggers the next reconcile.
func (w *worker) tryAcquireSlot(current *reconciliation, isUrgent bool) *slotRequest {
	request := current.previousSlotRequest
	if request == nil {
		request = w.watcher.startLimiter.requestSlot(isUrgent)
	}
	select {
	case <-request.getGrantChannel():
		return request
	default:
		w.queuedSlotRequest = request
		return nil
	}
}
