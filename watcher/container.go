package watcher

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/health"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/task"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// supervisedContainer is a worker's state for one container. A container that is recreated under the same ID gets a new one.
type supervisedContainer struct {
	createdAt time.Time
	stateDir  string
	// state and result are the outputs of the last step, and outcome is the result of its action.
	state         *lifecycle.State
	stepResult    lifecycle.Result
	actionOutcome lifecycle.ActionOutcome
	scheduler     restartScheduler
	stop          task.GracefulStop
	network       networkProgress
	// jobReferences is the project and the setting after, as of the last enqueueNewJobs.
	jobReferences string
	// lastObserved is the latest EventObserved.
	lastObserved model.Event
	// publishedProblems holds the details of the EventProblems that have been published and still apply.
	publishedProblems []string
}

func (w *worker) startSupervising(observation *lifecycle.Observation) {
	container := &observation.Container
	state := lifecycle.Load(observation)
	w.supervised = &supervisedContainer{
		createdAt: container.CreatedAt,
		stateDir:  container.StateDir,
		state:     &state,
		scheduler: restartScheduler{manager: restart.New(container.Policy, state.Boot.Count)},
	}
	w.watcher.config.OnSupervisionStart(container)
	health.UnblockProbe(w.key)
}

// reconcileUnsupervised handles a container that is not supervised, or no longer is.
func (w *worker) reconcileUnsupervised(ctx context.Context, observation *lifecycle.Observation) error {
	container := &observation.Container
	// While w.supervised is set, an earlier hand-back may have written the labels and then failed.
	mayBeIncomplete := w.supervised != nil && container.Settings.Ignore && container.IsManageable()
	if needsHandBack(container) || mayBeIncomplete {
		if err := w.handBack(ctx, observation); err != nil {
			return err
		}
	}
	return errors.Join(w.recordJob(ctx, observation), w.stopSupervising(ctx))
}

func (w *worker) handBack(ctx context.Context, observation *lifecycle.Observation) error {
	state := lifecycle.Load(observation)
	if w.supervised != nil {
		state = *w.supervised.state
	}
	assessment := lifecycle.Assess(state, *observation)
	ctx = context.WithoutCancel(ctx) // The next daemon would not restore the hooks once the labels are written.
	if _, err := w.watcher.runner.HandBack(ctx, &observation.Container, assessment.BuildHandBackPatch()); err != nil {
		return fmt.Errorf("hand the container back to containerd's restart plugin: %w", err)
	}
	return nil
}

func needsHandBack(container *store.Container) bool {
	return container.Settings.Ignore && lifecycle.IsHeld(container)
}

func (w *worker) handleRemoval(ctx context.Context) error {
	if w.supervised != nil {
		w.supervised.lastObserved.Detail = "removed"
	}
	return w.stopSupervising(ctx)
}

// stopSupervising deletes a task that was prepared for the container, and then discards its state.
func (w *worker) stopSupervising(ctx context.Context) error {
	if err := w.abortPreparedTask(ctx); err != nil {
		return fmt.Errorf("delete the prepared task: %w", err)
	}
	w.discardState()
	return nil
}

func (w *worker) abortPreparedTask(ctx context.Context) error {
	if w.supervised == nil {
		return nil
	}
	prepared, exists := w.supervised.state.GetPreparedTask(w.supervised.actionOutcome)
	if !exists {
		return nil
	}
	err := w.watcher.runner.Abort(ctx, w.key, prepared)
	if errdefs.IsAlreadyExists(err) { // Another client has replaced the task.
		return nil
	}
	return err
}

func (w *worker) discardState() {
	w.prober.SetTarget(context.Background(), nil, 0)
	w.watcher.peers.setWatchedPeers(w.key, nil)
	w.updateShared(func(shared *sharedState) {
		shared.activity = startActivity{}
		shared.state = nil
	})
	supervised := w.supervised
	if supervised == nil {
		return
	}
	w.supervised = nil
	supervised.scheduler.manager.Cancel()
	w.updateShared(func(shared *sharedState) { shared.events.DiscardStart(supervised.state) })
	if event := supervised.lastObserved; event.Kind != "" {
		event.Kind = model.EventForgotten
		event.Time = w.watcher.config.Now().Wall
		w.watcher.config.Sink(event)
	}
}
