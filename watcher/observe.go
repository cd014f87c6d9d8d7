package watcher

import (
	"context"
	"fmt"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/depgraph"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// observeContainer sets current.record and current.observation. It reads in the order that
// lifecycle.Observation requires: the events, the task, and then the container.
func (w *worker) observeContainer(ctx context.Context, current *reconciliation) error {
	watcher := w.watcher
	connection := watcher.getConnection()
	runHealth := w.prober.GetHealth()
	shared, _ := watcher.getSharedState(w.key)
	var previous lifecycle.Result
	var outcome lifecycle.ActionOutcome
	var isDelayElapsed bool
	if w.supervised != nil {
		previous = w.supervised.stepResult
		outcome = w.supervised.actionOutcome
		isDelayElapsed = w.supervised.scheduler.pollDelay()
	}

	task, err := watcher.runner.GetTask(ctx, w.key)
	if err != nil {
		return fmt.Errorf("read the task: %w", err)
	}
	if task.Status == model.TaskAbsent {
		w.recoverExitFromShim(ctx, &shared.events)
	}
	lock := model.LockUntried
	if previous.NeedsRemovalLock && !task.IsAlive() {
		lock, current.unlockRemoval = watcher.runner.LockRemoval(w.supervised.stateDir)
	}
	current.record, err = watcher.runner.GetContainer(ctx, w.key)
	if err != nil {
		return fmt.Errorf("read the container: %w", err)
	}

	current.observation = watcher.newObservation(connection, &current.record, task)
	observation := &current.observation
	watcher.peers.registerContainer(&observation.Container)
	if observation.Container.IsSupervised() {
		w.observePeers(ctx, observation, previous.NeedsDependencies)
	}
	observation.Events = shared.events
	observation.RemovalLock = lock
	observation.Health = runHealth
	observation.HealthRequested = watcher.peers.isHealthRequested(w.key)
	observation.Outcome = outcome
	observation.DelayElapsed = isDelayElapsed
	observation.JitterSample = watcher.config.SampleJitter()
	observation.Now = watcher.config.Now()
	return nil
}

func (w *Watcher) newObservation(connection lifecycle.Connection, record *containerd.Container, task model.Task) lifecycle.Observation {
	observation := w.observer.NewObservation(connection, record, task)
	if w.config.SkipsReleased && observation.Container.Released {
		observation.Container.Settings.Ignore = true
	}
	return observation
}

// observePeers adds the namespace providers, and with needsDependencies the containers in the setting after.
// It watches them before it reads them, so that no change is missed.
func (w *worker) observePeers(ctx context.Context, observation *lifecycle.Observation, needsDependencies bool) {
	var dependencies []depgraph.Dependency
	var problems []string
	if needsDependencies {
		dependencies, problems = w.watcher.graph.Resolve(w.key)
	}
	watched := watchSet{}
	for _, id := range observation.Container.NamespaceProviders {
		watched[w.key.WithID(id)] = false
	}
	for _, dependency := range dependencies {
		watched[dependency.Key] = dependency.Condition == store.ConditionNone || dependency.Condition == store.ConditionHealthy
	}
	w.watcher.peers.setWatchedPeers(w.key, watched)

	if needsDependencies {
		observation.Dependencies = &lifecycle.Dependencies{Found: w.watcher.readDependencies(ctx, dependencies), Problems: problems}
	}
	_ = w.watcher.observer.AddProviders(ctx, observation) // The step sees an error as ProviderUnreadable.
}

func (w *Watcher) readDependencies(ctx context.Context, dependencies []depgraph.Dependency) (found []lifecycle.Dependency) {
	for _, dependency := range dependencies {
		peer := w.peers.getPeer(dependency.Key)
		readCtx, cancel := context.WithTimeout(ctx, peerReadTimeout)
		task, err := w.runner.GetTask(readCtx, dependency.Key)
		cancel()
		found = append(found, lifecycle.Dependency{
			Name: dependency.Name, Condition: dependency.Condition, Peer: peer, Task: task, Unreadable: err != nil,
		})
	}
	return found
}
