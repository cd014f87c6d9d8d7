package lifecycle

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/store"
)

// waitForDependencies delays a start until its namespace providers run and the setting after is satisfied.
func (m *machine) waitForDependencies() (isWaiting bool) {
	blockers := m.listStoppedProviders()
	if len(m.container.Settings.After) == 0 {
		m.recordBlockers(blockers, "")
		return len(blockers) > 0
	}
	m.NeedsDependencies = true
	if m.observation.Dependencies == nil {
		m.scheduleWakeupAfter(0)
		return true
	}
	start, timeout := m.GetScheduledStart(), m.container.Settings.AfterTimeout
	hasTimedOut := false
	if !start.WaitingSince.IsZero() {
		deadline := start.GetDependencyDeadline(timeout)
		hasTimedOut = !m.observation.Now.IsBefore(deadline)
		m.scheduleFutureWakeup(deadline)
	}
	summary := summarizeDependencies(m.observation.Dependencies, hasTimedOut)
	if summary.hasUnreadable {
		m.scheduleWakeupAfter(taskPollInterval)
	}
	for _, name := range summary.blockers {
		if !slices.Contains(blockers, name) {
			blockers = append(blockers, name)
		}
	}
	if len(blockers) == 0 && start.WaitingFor != "" {
		isWaiting := m.waitForDependencyToReturn(summary)
		if isWaiting {
			return true
		}
		m.endDependencyWait(summary)
	}
	for _, problem := range summary.problems {
		m.emitEvent(model.EventProblem, problem)
	}
	timeoutSuffix := ", for at most " + text.FormatExactDuration(timeout)
	if summary.hasBlockingJob {
		timeoutSuffix = ""
	}
	m.recordBlockers(blockers, timeoutSuffix)
	return len(blockers) > 0
}

// listStoppedProviders omits a namespace provider that no longer exists, so that the start fails and reports it.
func (m *machine) listStoppedProviders() (names []string) {
	providerPIDs := m.observation.ProviderPIDs
	for _, kind := range slices.Sorted(maps.Keys(providerPIDs)) {
		name, exists := m.observation.ProviderNames[kind]
		if exists && providerPIDs[kind] == 0 && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// dependencySummary groups the dependencies of one observation by their effect on the start.
type dependencySummary struct {
	// blockers delay the start, and timedOut would if after-timeout had not expired.
	blockers, timedOut []string
	problems           []string
	hasBlockingJob     bool
	hasUnreadable      bool
	// mayReturn is set if a dependency is down or missing, as it briefly is while it is restarted or recreated.
	mayReturn bool
}

func summarizeDependencies(dependencies *Dependencies, hasTimedOut bool) dependencySummary {
	summary := dependencySummary{problems: slices.Clone(dependencies.Problems), mayReturn: len(dependencies.Problems) > 0}
	for _, dependency := range dependencies.Found {
		summary.hasUnreadable = summary.hasUnreadable || dependency.Unreadable
		status, problem := dependency.GetStatus()
		if problem != "" {
			summary.problems = append(summary.problems, problem)
		}
		switch {
		case status.IgnoresTimeout():
			summary.blockers = append(summary.blockers, dependency.getLabelEntry())
			summary.hasBlockingJob = true
		case status.HoldsStart() && hasTimedOut:
			summary.timedOut = append(summary.timedOut, dependency.getLabelEntry())
		case status.HoldsStart():
			summary.blockers = append(summary.blockers, dependency.getLabelEntry())
		case status != DependencyMet:
			summary.mayReturn = true
		}
	}
	return summary
}

func (m *machine) waitForDependencyToReturn(summary dependencySummary) (isWaiting bool) {
	if len(summary.timedOut) > 0 || !summary.mayReturn {
		return false
	}
	isWaiting = m.waitForGracePeriod(graceDependencyReturn, 0, maxRestartGap)
	if isWaiting {
		m.scheduleWakeupAfter(taskPollInterval) // The daemon cannot watch a container that does not exist yet.
	}
	return isWaiting
}

// endDependencyWait records why the start proceeds, unless all dependencies are met.
func (m *machine) endDependencyWait(summary dependencySummary) {
	var reason string
	switch {
	case len(summary.timedOut) > 0:
		reason = "after: " + DescribeDependencyTimeout(summary.timedOut, m.container)
		m.emitEvent(model.EventProblem, reason)
	case len(summary.problems) > 0:
		reason = summary.problems[0]
	default:
		return
	}
	start := *m.GetScheduledStart()
	start.WaitingFor = ""
	m.setPhase(store.Pending{ScheduledStart: start})
	m.addHistoryEntry(store.HistoryNote, reason)
}

// DescribeDependencyTimeout returns the message for a start of container that no longer waits for names.
func DescribeDependencyTimeout(names []string, container *store.Container) string {
	timeout := text.FormatExactDuration(container.Settings.AfterTimeout)
	return fmt.Sprintf("%s did not come up within %s; starting anyway", strings.Join(names, ", "), timeout)
}

// recordBlockers saves the names of the containers that delay the start. timeoutSuffix ends the history entry.
func (m *machine) recordBlockers(names []string, timeoutSuffix string) {
	start := *m.GetScheduledStart()
	waitingFor := store.TruncateMessage(strings.Join(names, ", "))
	if waitingFor == "" || waitingFor == start.WaitingFor {
		return
	}
	start.WaitingFor = waitingFor
	if start.WaitingSince.IsZero() {
		start.WaitingSince = m.observation.Now
		m.scheduleWakeup(start.GetDependencyDeadline(m.container.Settings.AfterTimeout))
		m.addHistoryEntry(store.HistoryNote, "waits for "+waitingFor+timeoutSuffix)
	}
	m.setPhase(store.Pending{ScheduledStart: start})
	m.emitEvent(model.EventWaiting, waitingFor)
}
