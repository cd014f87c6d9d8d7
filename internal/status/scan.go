// Package status is the read model of the commands. It lists containers, evaluates each with the
// daemon's rules, and formats the results.
package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/restartd/restartd/internal/clock"
	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/control"
	"github.com/restartd/restartd/internal/depgraph"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/internal/observe"
	"github.com/restartd/restartd/internal/task"
	"github.com/restartd/restartd/store"
)

// Scan is one listing of a node's containers.
type Scan struct {
	// Activity is the daemon's activity, if it has been queried. Set it before any container is evaluated.
	Activity map[model.ContainerKey]control.Activity

	api           containerd.API
	observer      observe.Observer
	connection    lifecycle.Connection
	namespaces    []string
	findHungHooks func() []nerdctl.HungHook

	containers []listedContainer
	byKey      map[model.ContainerKey]listedContainer
	evaluated  map[model.ContainerKey]lifecycle.Dependency
}

type listedContainer struct {
	record    containerd.Container
	container *store.Container
	// task is nil unless ListTasks has returned one that is consistent with record.
	task *model.Task
}

// ErrNoNamespace is returned for a namespace that is misspelled, or has never held a container or an image.
var ErrNoNamespace = errors.New("containerd has no namespace")

// NewScan begins a scan of namespace, or of all if that is "". Continue with List or EvaluateAll.
func NewScan(
	ctx context.Context, api containerd.API, version model.ContainerdVersion, node lifecycle.NodeConfig, namespace string,
) (*Scan, error) {
	namespaces, err := api.ListNamespaces(ctx)
	if err != nil {
		return nil, err
	}
	if namespace != "" {
		if !slices.Contains(namespaces, namespace) {
			return nil, fmt.Errorf("%w %q; it has %q", ErrNoNamespace, namespace, namespaces)
		}
		namespaces = []string{namespace}
	}
	return &Scan{
		api:           api,
		observer:      observe.Observer{Runner: task.NewRunner(api, nerdctl.FileLocks{}), Node: node, Graph: depgraph.NewGraph()},
		connection:    lifecycle.Connection{Epoch: 1, Version: version},
		namespaces:    namespaces,
		findHungHooks: sync.OnceValue(nerdctl.FindHungHooks),
		byKey:         map[model.ContainerKey]listedContainer{},
		evaluated:     map[model.ContainerKey]lifecycle.Dependency{},
	}, nil
}

// List reads every container, for Select and ListNames.
func (s *Scan) List(ctx context.Context) error {
	for _, namespace := range s.namespaces {
		if err := s.listNamespace(ctx, namespace, s.keepContainer); err != nil {
			return err
		}
	}
	slices.SortFunc(s.containers, func(a, b listedContainer) int { return compareByName(a.container, b.container) })
	return nil
}

func compareByName(a, b *store.Container) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
}

func (s *Scan) listNamespace(ctx context.Context, namespace string, visit func(listedContainer)) error {
	err := s.api.ListContainers(ctx, namespace, func(record containerd.Container) {
		container := store.ParseContainer(record.ContainerRecord, s.observer.Node.Defaults)
		s.observer.Graph.Put(&container)
		visit(listedContainer{record: record, container: &container})
	})
	if err != nil {
		return fmt.Errorf("list the containers of %s: %w", namespace, err)
	}
	return nil
}

func (s *Scan) keepContainer(listed listedContainer) {
	s.containers = append(s.containers, listed)
	s.byKey[listed.record.GetKey()] = listed
}

// EvaluateAll evaluates every container outside the namespaces of other supervisors, sorted by namespace and name.
func (s *Scan) EvaluateAll(ctx context.Context) ([]*Item, error) {
	for _, namespace := range s.namespaces {
		if store.GetNamespaceExclusion(namespace) != store.Included {
			continue
		}
		if err := s.listWithTasks(ctx, namespace); err != nil {
			return nil, err
		}
	}
	var items []*Item
	for _, listed := range s.containers {
		item := s.evaluateWithDependencies(ctx, listed)
		if err := ctx.Err(); err != nil { // A canceled call would be reported as a shim that does not respond.
			return nil, err
		}
		if item != nil {
			items = append(items, item)
		}
	}
	slices.SortFunc(items, func(a, b *Item) int { return compareByName(&a.Container, &b.Container) })
	return items, nil
}

// listWithTasks keeps each container of namespace, with its task if one call for all tasks can provide that.
func (s *Scan) listWithTasks(ctx context.Context, namespace string) error {
	if namespace == store.KubernetesNamespace { // ListTasks would call the shim of every pod.
		return s.listNamespace(ctx, namespace, s.keepContainer)
	}
	listedAt := clock.Now().Wall
	tasks, err := s.api.ListTasks(ctx, namespace)
	if err != nil {
		return fmt.Errorf("list the tasks of %s: %w", namespace, err)
	}
	return s.listNamespace(ctx, namespace, func(listed listedContainer) {
		task := tasks[listed.container.ID]
		saved, _ := listed.container.LoadState()
		if observe.IsListedTaskConsistent(task, &saved) && !listed.container.UpdatedAt.After(listedAt) {
			listed.task = &task
		}
		s.keepContainer(listed)
	})
}
