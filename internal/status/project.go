package status

import (
	"fmt"
	"slices"

	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// scopedName identifies a service of a project. Without project it identifies a container, and without name a project.
type scopedName struct{ namespace, project, name string }

// FindServicesWithoutPolicy returns a finding for each compose service that has no restart policy while another
// container of its project has one. It omits jobs that a container with a policy waits for.
func FindServicesWithoutPolicy(items []*Item) (findings []string) {
	supervisedProjects, jobs := indexProjectsAndJobs(items)
	for _, container := range ListContainers(items) {
		if !isServiceWithoutPolicy(container) || isJob(container, jobs) {
			continue
		}
		if !supervisedProjects[scopedName{namespace: container.Namespace, project: container.Project}] {
			continue
		}
		finding := fmt.Sprintf("service %s of project %s has no restart policy, so it stays down after a crash or a boot; "+
			"give it restart: in the compose file, or translate its deploy.restart_policy with restartd compose",
			container.Service, container.Project)
		if !slices.Contains(findings, finding) {
			findings = append(findings, finding)
		}
	}
	return findings
}

// indexProjectsAndJobs returns the projects of the items that restartd restarts, and the jobs that those items wait for.
func indexProjectsAndJobs(items []*Item) (projects, jobs map[scopedName]bool) {
	projects = map[scopedName]bool{}
	jobs = map[scopedName]bool{}
	for _, container := range ListContainers(items) {
		if !container.IsSupervised() || container.Policy.Mode() == restart.No {
			continue
		}
		projects[scopedName{namespace: container.Namespace, project: container.Project}] = true
		for _, dependency := range container.Settings.After {
			if dependency.Condition == store.ConditionCompleted {
				jobs[scopedName{namespace: container.Namespace, project: container.Project, name: dependency.Name}] = true
				jobs[scopedName{namespace: container.Namespace, name: dependency.Name}] = true
			}
		}
	}
	return projects, jobs
}

func isServiceWithoutPolicy(container *store.Container) bool {
	if container.Project == "" || container.Service == "" { // A container of compose run has no service.
		return false
	}
	return container.IsManageable() && container.Policy.Mode() == restart.No && container.Invalid == nil && !container.Settings.Ignore
}

// isJob reports whether jobs has the service, name or ID of container.
func isJob(container *store.Container, jobs map[scopedName]bool) bool {
	return jobs[scopedName{namespace: container.Namespace, project: container.Project, name: container.Service}] ||
		jobs[scopedName{namespace: container.Namespace, name: container.Name}] ||
		jobs[scopedName{namespace: container.Namespace, name: container.ID}]
}
