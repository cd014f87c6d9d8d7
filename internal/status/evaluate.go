package status

import (
	"context"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/clock"
	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/observe"
)

// maxConsistentReadAttempts bounds readConsistently for a container in a crash loop.
const maxConsistentReadAttempts = 5

// evaluateWithDependencies evaluates a container and lists its problems. It returns nil if the container has been removed.
func (s *Scan) evaluateWithDependencies(ctx context.Context, listed listedContainer) *Item {
	item, evidence := s.evaluateContainer(ctx, listed)
	if item == nil {
		return nil
	}
	if item.Container.IsSupervised() {
		evidence.Dependencies = s.evaluateDependencies(ctx, item.Container.GetKey())
	}
	for _, dependency := range evidence.Dependencies.Found {
		if status, _ := dependency.GetStatus(); status.HoldsStart() {
			item.Awaited = append(item.Awaited, dependency)
		}
	}
	item.Problems = item.ListProblems(evidence)
	return item
}

func (s *Scan) evaluateDependencies(ctx context.Context, key model.ContainerKey) lifecycle.Dependencies {
	resolved, problems := s.observer.Graph.Resolve(key)
	dependencies := lifecycle.Dependencies{Problems: problems}
	for _, reference := range resolved {
		if _, isEvaluated := s.evaluated[reference.Key]; !isEvaluated {
			s.evaluateContainer(ctx, s.byKey[reference.Key])
		}
		dependency := s.evaluated[reference.Key]
		dependency.Name = reference.Name
		dependency.Condition = reference.Condition
		dependencies.Found = append(dependencies.Found, dependency)
	}
	return dependencies
}

// evaluateContainer returns a nil Item if the container has been removed. It records the result in s.evaluated.
func (s *Scan) evaluateContainer(ctx context.Context, listed listedContainer) (*Item, lifecycle.Evidence) {
	key := listed.record.GetKey()
	record, task, taskErr := s.readConsistently(ctx, listed)
	if errdefs.IsNotFound(taskErr) {
		return nil, lifecycle.Evidence{}
	}
	activity := s.Activity[key]
	if len(activity.Unsaved) > 0 {
		record.Labels = activity.Unsaved.ApplyTo(record.Labels)
	}
	observation := s.observer.NewObservation(s.connection, &record, task)
	providerErr := s.observer.AddProviders(ctx, &observation)
	observation.Now = clock.Now()
	state := lifecycle.Load(&observation)
	if taskErr != nil {
		observation.Task = observe.AssumeTask(&state.State)
	}

	item := &Item{Assessment: lifecycle.Assess(state, observation), Activity: activity}
	s.evaluated[key] = lifecycle.Dependency{Peer: item.Peer, Task: item.Task}
	evidence := s.observer.CollectEvidence(&item.Assessment, activity, s.findHungHooks)
	evidence.TaskError = taskErr
	evidence.ProviderError = providerErr
	return item, evidence
}

// readConsistently returns the listed record and task if there are both. Otherwise it reads the record
// between two reads of the task that agree. After an error, the record is the latest that was read.
func (s *Scan) readConsistently(ctx context.Context, listed listedContainer) (containerd.Container, model.Task, error) {
	record := listed.record
	if listed.task != nil {
		return record, *listed.task, nil
	}
	task, err := s.api.GetTask(ctx, record.GetKey())
	if err != nil {
		return record, model.Task{}, err
	}
	for range maxConsistentReadAttempts {
		latestRecord, err := s.api.GetContainer(ctx, record.GetKey())
		if err != nil {
			return record, model.Task{}, err
		}
		record = latestRecord
		previousTask := task
		task, err = s.api.GetTask(ctx, record.GetKey())
		if err != nil || task.IsSame(previousTask) {
			return record, task, err
		}
	}
	return record, task, nil
}
