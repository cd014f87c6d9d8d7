package watcher

import (
	"context"
	"sync"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
)

// shimWatch collects exit codes from the shims during one outage of containerd. The zero value is inactive.
type shimWatch struct {
	cancel  context.CancelFunc
	waiters sync.WaitGroup
}

// start does nothing while the watch is active. It passes each exit to handleExit, from many goroutines.
func (s *shimWatch) start(ctx context.Context, api containerd.API, keys []model.ContainerKey, handleExit func(model.ContainerdEvent)) {
	if s.cancel != nil {
		return
	}
	ctx, s.cancel = context.WithCancel(ctx)
	for _, key := range keys {
		s.waiters.Go(func() {
			if exit, found := api.WaitForShimExit(ctx, key); found {
				handleExit(exit)
			}
		})
	}
}

func (s *shimWatch) stop() {
	if s.cancel == nil {
		return
	}
	s.cancel()
	s.waiters.Wait()
	s.cancel = nil
}

// watchShims starts the shimWatch for every container whose exit code matters.
func (w *Watcher) watchShims(ctx context.Context) {
	var keys []model.ContainerKey
	for key := range w.peers.listKeys() {
		if _, hasWorker := w.getSharedState(key); hasWorker || w.graph.IsJob(key) {
			keys = append(keys, key)
		}
	}
	w.shims.start(ctx, w.config.Containerd, keys, func(exit model.ContainerdEvent) { w.handleEvent(ctx, exit) })
}

// recoverExitFromShim adds the exit of a task that containerd has forgotten to events and to the
// worker's own history, if the task's shim still exists.
func (w *worker) recoverExitFromShim(ctx context.Context, events *lifecycle.EventHistory) {
	if w.supervised != nil && !w.supervised.state.HasLiveRun() {
		return
	}
	shim, found := w.watcher.runner.FindStoppedShim(ctx, w.key)
	if !found {
		return
	}
	events.Add(shim.Exit)
	w.updateShared(func(shared *sharedState) { shared.events.Add(shim.Exit) })
}
