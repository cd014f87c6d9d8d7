package watcher

import (
	"context"

	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
)

// enqueue requests a reconcile of the container key. Requests that arrive before it begins are merged.
func (w *Watcher) enqueue(ctx context.Context, key model.ContainerKey) {
	w.updateAndEnqueue(ctx, key, func(*sharedState) {})
}

// enqueueWithCallback is enqueue, and calls onSaved once that reconcile has saved its state or has failed.
func (w *Watcher) enqueueWithCallback(ctx context.Context, key model.ContainerKey, onSaved func()) {
	w.updateAndEnqueue(ctx, key, func(shared *sharedState) { shared.onSaved = append(shared.onSaved, onSaved) })
}

// updateAndEnqueue creates the container's worker if necessary, and calls update before the reconcile can begin.
func (w *Watcher) updateAndEnqueue(ctx context.Context, key model.ContainerKey, update func(*sharedState)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	containerWorker := w.workers[key]
	if containerWorker == nil {
		containerWorker = newWorker(ctx, w, key)
		w.workers[key] = containerWorker
	}
	update(&containerWorker.shared)
	w.resumeWorker(containerWorker)
}

// wakeWorker is enqueue for a container that already has a worker, and does nothing for any other.
func (w *Watcher) wakeWorker(key model.ContainerKey) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if containerWorker := w.workers[key]; containerWorker != nil {
		w.resumeWorker(containerWorker)
	}
}

// resumeWorker requests a reconcile, and starts the worker's goroutine if it has none. The caller must hold mu.
func (w *Watcher) resumeWorker(containerWorker *worker) {
	containerWorker.requestReconcile()
	if resume := containerWorker.shared.resume; resume != nil {
		containerWorker.shared.resume = nil
		w.goroutines.Go(resume)
	}
}

// suspendWorker returns true if the worker's goroutine must exit, and false if another reconcile has been requested.
// It removes a worker that supervises no container.
func (w *Watcher) suspendWorker(ctx context.Context, containerWorker *worker) (isSuspended bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(containerWorker.reconcileRequests) > 0 {
		return false
	}
	containerWorker.shared.resume = func() { containerWorker.run(ctx) }
	if containerWorker.supervised == nil {
		delete(w.workers, containerWorker.key)
	}
	return true
}

// getSharedState returns a copy of the state that the container's worker shares.
func (w *Watcher) getSharedState(key model.ContainerKey) (_ sharedState, hasWorker bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	containerWorker := w.workers[key]
	if containerWorker == nil {
		return sharedState{}, false
	}
	return containerWorker.shared, true
}

func (w *Watcher) getConnection() lifecycle.Connection {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.connection
}
