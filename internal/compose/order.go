package compose

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

var conditions = map[string]store.DependencyCondition{
	types.ServiceConditionStarted:               store.ConditionStarted,
	types.ServiceConditionHealthy:               store.ConditionHealthy,
	types.ServiceConditionCompletedSuccessfully: store.ConditionCompleted,
}

// jobPolicy retries a job once, because nerdctl compose up starts it before its conditions are met.
const jobPolicy = "on-failure:1"

// dependencyGraph holds the depends_on relations of a project's services.
type dependencyGraph struct {
	services types.Services
	disabled types.Services
	// jobs is the set of services that another service depends on with service_completed_successfully.
	jobs map[string]bool
	// maxWaits caches the results of getMaxWait.
	maxWaits map[string]time.Duration
}

func newDependencyGraph(project *types.Project) *dependencyGraph {
	g := &dependencyGraph{services: project.AllServices(), disabled: project.DisabledServices, jobs: map[string]bool{}, maxWaits: map[string]time.Duration{}}
	for _, s := range g.services {
		for name, dependency := range s.DependsOn {
			g.jobs[name] = g.jobs[name] || conditions[dependency.Condition] == store.ConditionCompleted
		}
	}
	return g
}

// isAbsent reports whether the service name, referenced by dependency, will have no container.
func (g *dependencyGraph) isAbsent(name string, dependency types.ServiceDependency) bool {
	s, defined := g.services[name]
	_, disabled := g.disabled[name]
	return !defined || s.GetScale() == 0 || (disabled && !dependency.Required)
}

// getDependencies returns the dependencies of the service name. A completed job does not run again
// at boot, so the job's own dependencies are included transitively to preserve the start order.
func (g *dependencyGraph) getDependencies(name string) (after store.Dependencies) {
	for queue := []string{name}; len(queue) > 0; queue = queue[1:] {
		dependsOn := g.services[queue[0]].DependsOn
		for _, dependencyName := range slices.Sorted(maps.Keys(dependsOn)) {
			if dependencyName == name || g.isAbsent(dependencyName, dependsOn[dependencyName]) {
				continue
			}
			declared := store.Dependency{Name: dependencyName, Condition: conditions[dependsOn[dependencyName].Condition]}
			if index := findDependency(after, dependencyName); index >= 0 {
				if after[index].Condition == store.ConditionStarted && declared.Condition == store.ConditionHealthy {
					after[index] = declared
				}
				continue
			}
			after = append(after, declared)
			if declared.Condition == store.ConditionCompleted {
				queue = append(queue, dependencyName)
			}
		}
	}
	return after
}

func findDependency(list store.Dependencies, name string) int {
	return slices.IndexFunc(list, func(d store.Dependency) bool { return d.Name == name })
}

// getMaxWait returns the longest time that the health checks of its dependencies can delay the service name at boot.
func (g *dependencyGraph) getMaxWait(name string) time.Duration {
	if _, isCached := g.maxWaits[name]; isCached {
		return g.maxWaits[name]
	}
	g.maxWaits[name] = 0 // Ends the recursion in a cycle: compose-go rejects cycles only in enabled profiles.
	for _, dependency := range g.getDependencies(name) {
		wait := g.getMaxWait(dependency.Name)
		if check := g.services[dependency.Name].HealthCheck; check != nil && dependency.Condition == store.ConditionHealthy {
			interval := cmp.Or(time.Duration(dereferenceOrZero(check.Interval)), store.DefaultProbeInterval)
			retries := cmp.Or(dereferenceOrZero(check.Retries), store.DefaultProbeRetries)
			wait += time.Duration(dereferenceOrZero(check.StartPeriod)) + interval*time.Duration(min(retries, 10_000))
		}
		g.maxWaits[name] = max(g.maxWaits[name], wait)
	}
	return g.maxWaits[name]
}

// translateDependencies translates depends_on to the settings after and after-timeout.
func (s *service) translateDependencies(g *dependencyGraph) {
	after := g.getDependencies(s.Name)
	canStartEarly := slices.ContainsFunc(after, func(d store.Dependency) bool { return d.Condition != store.ConditionStarted })
	switch mode := s.policy.Mode(); {
	case s.container.Settings.Ignore:
		if len(after) > 0 {
			s.addNote("depends_on is not translated, since the label %s is set", getSetting("ignore").GetLabelKey())
		}
		return
	case mode == restart.No && !g.jobs[s.Name]:
		s.addNote("it has no restart policy, so it stays down after a crash or a boot; restart: unless-stopped gives it one")
		return
	case mode == restart.No && !canStartEarly:
		return
	case mode == restart.No:
		s.restart = jobPolicy
		s.addNote("nerdctl compose up starts this job before its conditions are met, so if it fails it is run once more, when they are")
	case mode != restart.OnFailure && g.jobs[s.Name]:
		s.addNote("another service waits for it to complete, which its restart policy never lets it do; use on-failure")
	}

	for _, name := range slices.Sorted(maps.Keys(s.DependsOn)) {
		if dependency := s.DependsOn[name]; g.isAbsent(name, dependency) {
			s.addNote("depends_on %s is not translated, since that service has no replicas or its profile is disabled; --profile enables a profile", name)
		} else if dependency.Restart && !s.hasImplicitDependency(name) {
			s.addNote("restart: true under depends_on %s is not translated; restart this service manually after its dependency", name)
		}
	}
	fromLabel := s.container.Settings.After
	merged := slices.Clone(fromLabel)
	for _, declared := range after {
		if i := findDependency(fromLabel, declared.Name); i < 0 {
			merged = append(merged, declared)
		} else if fromLabel[i].Condition != declared.Condition {
			s.addNote("the condition of depends_on %s is not translated, since the label %s lists the same dependency", declared.Name, getSetting("after").GetLabelKey())
		}
	}
	if len(merged) > len(fromLabel) {
		s.setSetting("depends_on", "after", merged.String())
	}
	if wait := g.getMaxWait(s.Name); wait > store.DefaultSettings().AfterTimeout {
		s.suggestSetting("after-timeout", text.FormatExactDuration(wait))
	}
}

// hasImplicitDependency reports whether compose-go derives the dependency on the service name from links or a shared namespace.
func (s *service) hasImplicitDependency(name string) bool {
	return slices.Contains([]string{s.NetworkMode, s.Ipc, s.Pid}, types.ServicePrefix+name) ||
		slices.ContainsFunc(s.Links, func(link string) bool { return strings.Split(link, ":")[0] == name })
}
