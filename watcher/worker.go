package watcher

import (
	"context"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/sirupsen/logrus"

	"github.com/restartd/restartd/internal/health"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
)

// worker performs all reconciles of one container ID, one at a time. An idle worker has no goroutine,
// because the stacks would be most of the daemon's memory.
type worker struct {
	watcher *Watcher
	key     model.ContainerKey
	// reconcileRequests holds at most one value.
	reconcileRequests chan struct{}
	// shared is guarded by Watcher.mu. Only the worker's goroutine uses the fields below it.
	shared sharedState

	// supervised is nil unless the ID belongs to a supervised container.
	supervised *supervisedContainer
	prober     health.Prober
	// queuedSlotRequest is set while the worker waits for a start slot.
	queuedSlotRequest *slotRequest
	// lastLoggedError suppresses repetitions in the log.
	lastLoggedError string
}

// sharedState is the part of a worker that other goroutines use.
type sharedState struct {
	events lifecycle.EventHistory
	// reconciledVersion is the container as of the last complete reconcile, and zero during one.
	reconciledVersion containerVersion
	// state is the result of the last step, or nil. It is never modified.
	state    *lifecycle.State
	activity startActivity
	// onSaved holds the callbacks of enqueueWithCallback.
	onSaved []func()
	// resume is the body of the worker's next goroutine. It is nil while the worker has one.
	resume func()
}

func newWorker(ctx context.Context, watcher *Watcher, key model.ContainerKey) *worker {
	w := &worker{
		watcher:           watcher,
		key:               key,
		reconcileRequests: make(chan struct{}, 1),
		prober: health.Prober{
			Key:        key,
			Executor:   watcher.config.Probes,
			OnChange:   func() { watcher.wakeWorker(key) },
			Goroutines: &watcher.goroutines,
		},
	}
	w.shared.resume = func() {
		w.waitForFirstReconcileSlot(ctx)
		w.run(ctx)
	}
	return w
}

func (w *worker) updateShared(update func(*sharedState)) {
	w.watcher.mu.Lock()
	defer w.watcher.mu.Unlock()
	update(&w.shared)
}

// requestReconcile does not start a goroutine, so other goroutines must use Watcher.wakeWorker.
func (w *worker) requestReconcile() {
	select {
	case w.reconcileRequests <- struct{}{}:
	default:
	}
}

// waitForFirstReconcileSlot also waits for the first resync, before which a dependency may seem unknown.
func (w *worker) waitForFirstReconcileSlot(ctx context.Context) {
	select {
	case <-w.watcher.firstResyncDone:
	case <-ctx.Done():
	}
	if err := w.watcher.firstReconciles.Acquire(ctx, 1); err != nil {
		return
	}
	w.watcher.enqueueWithCallback(ctx, w.key, func() { w.watcher.firstReconciles.Release(1) })
}

// run reconciles until the worker is idle or the daemon shuts down.
func (w *worker) run(ctx context.Context) {
	retryBackoff := backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, Multiplier: 2, MaxInterval: 10 * time.Second}
	var wakeup <-chan time.Time
	for {
		w.waitForTrigger(ctx, wakeup)
		isShuttingDown := ctx.Err() != nil
		if isShuttingDown && !w.needsFinalReconcile() {
			w.shutDown()
			return
		}
		err := w.reconcileWithRecovery(ctx)
		if err != nil && isShuttingDown {
			w.shutDown()
			return
		}
		var delays []time.Duration
		if err != nil {
			w.logErrorOnce(ctx, err)
			delays = append(delays, retryBackoff.NextBackOff())
		} else {
			w.lastLoggedError = ""
			retryBackoff.Reset()
		}
		if deadline := w.takeWakeupDeadline(); !deadline.IsZero() {
			delays = append(delays, deadline.Sub(w.watcher.config.Now()))
		}
		if len(delays) > 0 {
			wakeup = time.After(slices.Min(delays))
			continue
		}
		wakeup = nil
		if !w.isIdle() {
			continue
		}
		isSuspended := w.watcher.suspendWorker(ctx, w)
		if isSuspended {
			return
		}
	}
}

// waitForTrigger returns when there is a reason for another reconcile.
func (w *worker) waitForTrigger(ctx context.Context, wakeup <-chan time.Time) {
	var delayResult <-chan error
	if w.supervised != nil {
		delayResult = w.supervised.scheduler.getPendingResult()
	}
	select {
	case err := <-delayResult:
		w.supervised.scheduler.recordResult(err)
	case <-w.reconcileRequests:
	case <-wakeup:
	case <-w.queuedSlotRequest.getGrantChannel():
	case <-ctx.Done():
	}
}

// takeWakeupDeadline clears WakeAt, so that a failed reconcile does not fire an expired timer again.
func (w *worker) takeWakeupDeadline() model.Timestamp {
	if w.supervised == nil {
		return model.Timestamp{}
	}
	deadline := w.supervised.stepResult.WakeAt
	w.supervised.stepResult.WakeAt = model.Timestamp{}
	return deadline
}

// isIdle reports whether the worker waits for neither a backoff delay nor a start slot, and has no pending work.
func (w *worker) isIdle() bool {
	if w.supervised == nil {
		return true
	}
	return w.supervised.scheduler.getPendingResult() == nil && w.queuedSlotRequest == nil && !w.needsFinalReconcile()
}

// needsFinalReconcile reports whether even a shutdown must reconcile again, to commit, abort or save something.
func (w *worker) needsFinalReconcile() bool {
	return w.supervised != nil && (w.supervised.actionOutcome.Action != lifecycle.ActionNone || w.supervised.stepResult.NeedsFinalStep)
}

func (w *worker) shutDown() {
	w.queuedSlotRequest.release()
	if w.supervised != nil {
		w.supervised.scheduler.manager.Cancel()
	}
}

// logErrorOnce skips a repeated error, and an outage of containerd, which Run logs once for all containers.
func (w *worker) logErrorOnce(ctx context.Context, err error) {
	if ctx.Err() != nil || err.Error() == w.lastLoggedError {
		return
	}
	w.lastLoggedError = err.Error()
	if _, outageErr := w.watcher.runner.GetVersion(ctx); outageErr != nil {
		return
	}
	fields := logrus.Fields{"namespace": w.key.Namespace, "id": w.key.ID}
	if w.supervised != nil {
		fields["name"] = w.supervised.lastObserved.Name
	}
	w.watcher.config.Log.WithFields(fields).WithError(err).Warn("reconcile failed; retrying")
}
