package watcher

import (
	"context"
	"fmt"

	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/store"
)

// recordJob publishes the Peer of an unsupervised container, and saves its result if it is a job.
func (w *worker) recordJob(ctx context.Context, observation *lifecycle.Observation) error {
	watcher := w.watcher
	if !watcher.graph.IsJob(w.key) {
		watcher.peers.setPeer(w.key, lifecycle.GetInitialPeer(&observation.Container))
		return nil
	}
	record, peer := lifecycle.StepJob(observation, watcher.firstResyncAt)
	defer watcher.peers.setPeer(w.key, peer) // After the write, so that a started dependent implies a saved result.
	patch := observation.Container.SaveJobRecord(record)
	if len(patch) == 0 {
		return nil
	}
	if _, err := watcher.runner.SetLabels(ctx, w.key, patch); err != nil {
		return fmt.Errorf("save the job's result: %w", err)
	}
	return nil
}

// enqueueNewJobs enqueues the containers that have become jobs of container. They may have exited long ago.
func (w *worker) enqueueNewJobs(ctx context.Context, container *store.Container) {
	references := container.Project + "/" + container.Settings.After.String()
	if references == w.supervised.jobReferences {
		return
	}
	w.supervised.jobReferences = references
	for _, job := range w.watcher.graph.ListJobs(w.key) {
		w.watcher.enqueue(ctx, job)
	}
}
