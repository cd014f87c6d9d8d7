package depgraph

import (
	"slices"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// IsJob reports whether key is a container with no policy whose result matters to a supervised one,
// which either names it in after or is a service of the same project.
func (g *Graph) IsJob(key model.ContainerKey) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.nodes[key].hasNoPolicy {
		return false
	}
	for dependent := range g.nodes {
		if g.isJobOf(dependent, key) {
			return true
		}
	}
	return false
}

// ListJobs returns the containers that are jobs because of dependent.
func (g *Graph) ListJobs(dependent model.ContainerKey) (jobs []model.ContainerKey) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.nodes[dependent].project == "" && len(g.nodes[dependent].after) == 0 {
		return nil
	}
	for key, candidate := range g.nodes {
		if candidate.hasNoPolicy && g.isJobOf(dependent, key) {
			jobs = append(jobs, key)
		}
	}
	return jobs
}

func (g *Graph) isJobOf(dependentKey, jobKey model.ContainerKey) bool {
	dependent, job := g.nodes[dependentKey], g.nodes[jobKey]
	if !dependent.isSupervised || dependentKey.Namespace != jobKey.Namespace {
		return false
	}
	if job.project != "" && job.service != "" && job.project == dependent.project {
		return true
	}
	return slices.ContainsFunc(dependent.after, func(entry store.Dependency) bool {
		return slices.Contains(g.lookUpName(dependentKey, entry.Name), jobKey.ID)
	})
}
