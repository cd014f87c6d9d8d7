// Package observe builds the inputs of package lifecycle from containerd and from the host. The daemon
// and the commands both use it, so that they cannot disagree about the same container.
package observe

import (
	"context"
	"time"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/depgraph"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/task"
	"github.com/restartd/restartd/store"
)

// Observer builds the observations of one node.
type Observer struct {
	Runner task.Runner
	Node   lifecycle.NodeConfig
	// Graph must contain every container that an observed one refers to.
	Graph *depgraph.Graph
	// ProviderTimeout bounds the reads of a container's namespace providers. 0 leaves only containerd's timeouts.
	ProviderTimeout time.Duration
}

// NewObservation returns the observation of record and its task. The task must have been read first.
func (o *Observer) NewObservation(connection lifecycle.Connection, record *containerd.Container, task model.Task) lifecycle.Observation {
	return lifecycle.Observation{
		NodeConfig: o.Node,
		Connection: connection,
		Task:       task,
		Container:  store.ParseContainer(record.ContainerRecord, o.Node.Defaults),
		JoinedPIDs: record.JoinedPIDs,
	}
}

// AddProviders adds the namespace providers of a supervised container. After an error the observation is still valid.
func (o *Observer) AddProviders(ctx context.Context, observation *lifecycle.Observation) error {
	container := &observation.Container
	if !container.IsSupervised() || len(container.NamespaceProviders) == 0 {
		return nil
	}
	observation.ProviderNames = map[model.NamespaceKind]string{}
	for kind, id := range container.NamespaceProviders {
		if name, exists := o.Graph.GetName(model.ContainerKey{Namespace: container.Namespace, ID: id}); exists {
			observation.ProviderNames[kind] = name
		}
	}
	if o.ProviderTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.ProviderTimeout)
		defer cancel()
	}
	pids, err := task.GetProviderPIDs(ctx, o.Runner.API, container, observation.JoinedPIDs)
	observation.ProviderPIDs = pids
	observation.ProviderUnreadable = err != nil
	return err
}

// AssumeTask returns the task that the saved state implies, for a container whose shim does not respond.
func AssumeTask(saved *store.State) model.Task {
	if !saved.HasLiveRun() {
		return model.Task{}
	}
	return model.Task{Status: model.TaskRunning, Pid: saved.Run.Pid}
}

// IsListedTaskConsistent reports whether a task from ListTasks matches saved. If not, call GetTask:
// the list is from another instant than the state, and omits a task whose shim is stuck.
func IsListedTaskConsistent(task model.Task, saved *store.State) bool {
	return task.Pid == saved.Run.Pid || saved.Phase == nil || (task.Status == model.TaskAbsent && !saved.HasLiveRun())
}
