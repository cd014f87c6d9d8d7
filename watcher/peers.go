package watcher

import (
	"sync"

	"github.com/restartd/restartd/internal/depgraph"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// watchSet is a set of containers. The value is true if the watch needs the watched container's health.
type watchSet map[model.ContainerKey]bool

// peers holds the lifecycle.Peer of every container, and wakes the workers that watch one when it changes.
type peers struct {
	graph *depgraph.Graph
	// wakeWorker is called with mu held.
	wakeWorker func(model.ContainerKey)

	mu    sync.Mutex
	byKey map[model.ContainerKey]lifecycle.Peer
	// watchedBy maps a container to the dependents that watch it, and watching is the inverse.
	watchedBy, watching map[model.ContainerKey]watchSet
}

func newPeers(graph *depgraph.Graph, wakeWorker func(model.ContainerKey)) *peers {
	return &peers{
		graph:      graph,
		wakeWorker: wakeWorker,
		byKey:      map[model.ContainerKey]lifecycle.Peer{},
		watchedBy:  map[model.ContainerKey]watchSet{},
		watching:   map[model.ContainerKey]watchSet{},
	}
}

// registerContainer adds container to the graph or updates it there, unless it is a pod.
func (p *peers) registerContainer(container *store.Container) {
	if container.Excluded == store.Kubernetes && container.Namespace == store.KubernetesNamespace {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.graph.Put(container)
	if _, isRegistered := p.byKey[container.GetKey()]; !isRegistered {
		p.byKey[container.GetKey()] = lifecycle.GetInitialPeer(container)
	}
}

func (p *peers) removeContainer(key model.ContainerKey) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.graph.Remove(key)
	delete(p.byKey, key)
	p.wakeAll(p.watchedBy[key])
}

func (p *peers) isRegistered(key model.ContainerKey) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, isRegistered := p.byKey[key]
	return isRegistered
}

func (p *peers) listKeys() map[model.ContainerKey]bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	keys := make(map[model.ContainerKey]bool, len(p.byKey))
	for key := range p.byKey {
		keys[key] = true
	}
	return keys
}

func (p *peers) getPeer(key model.ContainerKey) lifecycle.Peer {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.byKey[key]
}

// setPeer does nothing for a container that is not registered.
func (p *peers) setPeer(key model.ContainerKey, peer lifecycle.Peer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if previous, isRegistered := p.byKey[key]; !isRegistered || previous == peer {
		return
	}
	p.byKey[key] = peer
	p.wakeAll(p.watchedBy[key])
}

// setWatchedPeers replaces the containers that dependent watches. It wakes each one for which the need for health has changed.
func (p *peers) setWatchedPeers(dependent model.ContainerKey, watched watchSet) {
	p.mu.Lock()
	defer p.mu.Unlock()
	previous := p.watching[dependent]
	for key, neededHealth := range previous {
		delete(p.watchedBy[key], dependent)
		if len(p.watchedBy[key]) == 0 {
			delete(p.watchedBy, key)
		}
		if neededHealth && !watched[key] {
			p.wakeWorker(key)
		}
	}
	for key, needsHealth := range watched {
		if p.watchedBy[key] == nil {
			p.watchedBy[key] = watchSet{}
		}
		p.watchedBy[key][dependent] = needsHealth
		if needsHealth && !previous[key] {
			p.wakeWorker(key)
		}
	}
	if len(watched) == 0 {
		delete(p.watching, dependent)
		return
	}
	p.watching[dependent] = watched
}

// isHealthRequested reports whether another container's start waits for the health of key.
func (p *peers) isHealthRequested(key model.ContainerKey) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, needsHealth := range p.watchedBy[key] {
		if needsHealth {
			return true
		}
	}
	return false
}

func (p *peers) wakeDependents(key model.ContainerKey) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wakeAll(p.watchedBy[key])
}

func (p *peers) wakeAllDependents() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key := range p.watching {
		p.wakeWorker(key)
	}
}

func (p *peers) wakeAll(keys watchSet) {
	for key := range keys {
		p.wakeWorker(key)
	}
}
