// Package depgraph resolves the setting after and the namespace providers of containers, and runs
// operations in dependency order.
package depgraph

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

type node struct {
	name, project, service string
	// after and providerIDs are empty unless the container's start waits for them.
	after                     store.Dependencies
	providerIDs               []string
	isSupervised, hasNoPolicy bool
}

// alias is a container's name or, together with a project, the name of its compose service.
type alias struct{ namespace, project, name string }

func (n node) listAliases(namespace string) []alias {
	aliases := []alias{{namespace: namespace, name: n.name}}
	if n.project != "" {
		aliases = append(aliases, alias{namespace: namespace, project: n.project, name: n.service})
	}
	return aliases
}

// Graph holds the containers of a node. A reference never leaves its namespace. It is safe for concurrent use.
type Graph struct {
	mu         sync.Mutex
	nodes      map[model.ContainerKey]node
	idsByAlias map[alias][]string
}

// NewGraph returns an empty graph.
func NewGraph() *Graph {
	return &Graph{nodes: map[model.ContainerKey]node{}, idsByAlias: map[alias][]string{}}
}

// Put adds or updates a container.
func (g *Graph) Put(container *store.Container) { g.putNode(container.GetKey(), newNode(container)) }

func newNode(container *store.Container) node {
	result := node{
		name:         container.Name,
		project:      container.Project,
		service:      container.Service,
		isSupervised: container.IsSupervised(),
		hasNoPolicy:  container.Excluded == store.NoPolicy,
	}
	if result.isSupervised {
		result.after = container.Settings.After
		result.providerIDs = slices.Collect(maps.Values(container.NamespaceProviders))
	}
	return result
}

func (g *Graph) putNode(key model.ContainerKey, added node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.removeNode(key)
	g.nodes[key] = added
	for _, name := range added.listAliases(key.Namespace) {
		g.idsByAlias[name] = append(g.idsByAlias[name], key.ID)
	}
}

// Remove removes a container, if it is in the graph.
func (g *Graph) Remove(key model.ContainerKey) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.removeNode(key)
}

func (g *Graph) removeNode(key model.ContainerKey) {
	for _, name := range g.nodes[key].listAliases(key.Namespace) {
		g.idsByAlias[name] = slices.DeleteFunc(g.idsByAlias[name], func(id string) bool { return id == key.ID })
		if len(g.idsByAlias[name]) == 0 {
			delete(g.idsByAlias, name)
		}
	}
	delete(g.nodes, key)
}

// GetName returns the name of the container key.
func (g *Graph) GetName(key model.ContainerKey) (name string, exists bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	found, exists := g.nodes[key]
	return found.name, exists
}

// FindName returns the name of the container id, in any namespace.
func (g *Graph) FindName(id string) (name string, exists bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for key, candidate := range g.nodes {
		if key.ID == id {
			return candidate.name, true
		}
	}
	return "", false
}

// lookUpName returns the IDs that name means to dependent: a service of its project, or else a name, or else an ID.
func (g *Graph) lookUpName(dependent model.ContainerKey, name string) []string {
	namespace := dependent.Namespace
	if ids := g.idsByAlias[alias{namespace: namespace, project: g.nodes[dependent].project, name: name}]; len(ids) > 0 {
		return ids
	}
	if ids := g.idsByAlias[alias{namespace: namespace, name: name}]; len(ids) > 0 {
		return ids
	}
	if _, exists := g.nodes[dependent.WithID(name)]; exists {
		return []string{name}
	}
	return nil
}

// Dependency is a container that another one waits for.
type Dependency struct {
	Key       model.ContainerKey
	Name      string
	Condition store.DependencyCondition
}

// Resolve returns the containers in the setting after of dependent. It omits a name that is unknown or
// would create a cycle, and describes that in problems.
func (g *Graph) Resolve(dependent model.ContainerKey) (dependencies []Dependency, problems []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, entry := range g.nodes[dependent].after {
		ids := g.lookUpName(dependent, entry.Name)
		if len(ids) == 0 {
			problems = append(problems, fmt.Sprintf("after: no container or service is named %q, so it is not waited for", entry.Name))
		}
		for _, id := range slices.Sorted(slices.Values(ids)) {
			key := dependent.WithID(id)
			name := g.nodes[key].name
			if g.hasPath(key, dependent, map[model.ContainerKey]bool{}) {
				problems = append(problems, fmt.Sprintf("after: waiting for %q would make a cycle, so it is not waited for", name))
				continue
			}
			dependencies = append(dependencies, Dependency{Key: key, Name: name, Condition: entry.Condition})
		}
	}
	return dependencies, problems
}

func (g *Graph) hasPath(from, to model.ContainerKey, visited map[model.ContainerKey]bool) bool {
	if from == to {
		return true
	}
	if visited[from] {
		return false
	}
	visited[from] = true
	nextIDs := slices.Clone(g.nodes[from].providerIDs)
	for _, entry := range g.nodes[from].after {
		nextIDs = append(nextIDs, g.lookUpName(from, entry.Name)...)
	}
	return slices.ContainsFunc(nextIDs, func(id string) bool { return g.hasPath(from.WithID(id), to, visited) })
}
