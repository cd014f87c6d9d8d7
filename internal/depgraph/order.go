package depgraph

import (
	"maps"
	"slices"
	"sync"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// Order maps each container to its predecessors. It has no cycle. A nil Order imposes none.
type Order map[model.ContainerKey][]model.ContainerKey

// GetStartOrder puts each of containers after those in its setting after and after its namespace providers.
func GetStartOrder(containers []*store.Container) Order {
	graph := NewGraph()
	for _, container := range containers {
		added := newNode(container)
		// An unsupervised container does not wait for its providers, but needs them until it has stopped.
		added.providerIDs = slices.Collect(maps.Values(container.NamespaceProviders))
		graph.putNode(container.GetKey(), added)
	}
	order := Order{}
	for key, dependent := range graph.nodes {
		for _, id := range dependent.providerIDs {
			if _, exists := graph.nodes[key.WithID(id)]; exists {
				order[key] = append(order[key], key.WithID(id))
			}
		}
		dependencies, _ := graph.Resolve(key)
		for _, dependency := range dependencies {
			order[key] = append(order[key], dependency.Key)
		}
	}
	return order
}

// GetStopOrder is the reverse of GetStartOrder.
func GetStopOrder(containers []*store.Container) Order {
	order := Order{}
	for dependent, dependencies := range GetStartOrder(containers) {
		for _, dependency := range dependencies {
			order[dependency] = append(order[dependency], dependent)
		}
	}
	return order
}

// RunInOrder calls run concurrently with the index of each of containers, as soon as the calls for
// its predecessors in order have returned. It returns when all calls have.
func RunInOrder(containers []*store.Container, order Order, run func(index int)) {
	done := map[model.ContainerKey]chan struct{}{}
	for _, container := range containers {
		done[container.GetKey()] = make(chan struct{})
	}
	var calls sync.WaitGroup
	for index, container := range containers {
		calls.Go(func() {
			defer close(done[container.GetKey()])
			for _, predecessor := range order[container.GetKey()] {
				<-done[predecessor]
			}
			run(index)
		})
	}
	calls.Wait()
}
