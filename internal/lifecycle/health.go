package lifecycle

import (
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// needsProbes reports whether the health check of the current run must be executed.
func (m *machine) needsProbes() bool {
	isHealthUsed := m.container.Settings.Unhealthy != store.IgnoreHealth || m.observation.HealthRequested
	return m.HasLiveRun() && m.container.HealthCheck != nil && m.container.Invalid == nil && isHealthUsed
}

// detectHealthChange saves a new health status. After a daemon restart, the saved status applies
// until the probes determine another.
func (m *machine) detectHealthChange() {
	if !m.needsProbes() && !m.observation.SkipGracePeriods {
		m.Run.Health = model.HealthResult{}
		return
	}
	observed, previousStatus := m.observation.Health, m.Run.Health.Status
	if observed.Pid != m.Run.Pid || observed.Status == "" || observed.Status == previousStatus {
		return
	}
	m.Run.Health = model.HealthResult{Status: observed.Status, Detail: store.TruncateMessage(observed.Detail)}
	switch {
	case observed.Status == model.HealthUnhealthy:
		summary := store.StripProbeOutput(observed.Detail) // The history and the log are kept after the failure ends.
		m.addHistoryEntry(store.HistoryNote, "unhealthy: "+summary)
		m.emitEvent(model.EventUnhealthy, summary)
	case observed.Status == model.HealthUnknown:
		m.emitEvent(model.EventProblem, m.Run.Health.Detail)
	case previousStatus == model.HealthUnhealthy:
		m.addHistoryEntry(store.HistoryNote, "healthy again")
		m.emitEvent(model.EventHealthy, "")
	}
}

// getHealth returns the health status to display, or "" if container has no task or no health check.
func (s *State) getHealth(container *store.Container) model.Health {
	hasTask := s.HasLiveRun() || store.Is[store.Prepared](s.Phase)
	if !hasTask || container.HealthCheck == nil || container.Settings.Unhealthy == store.IgnoreHealth {
		return ""
	}
	if s.Run.Health.Status == "" {
		return model.HealthStarting
	}
	return s.Run.Health.Status
}

// isRunReady reports whether dependents may start. A health check that cannot be executed does not block them.
func (m *machine) isRunReady() bool {
	if !m.HasLiveRun() || store.Is[store.Terminating](m.Phase) {
		return false
	}
	status := m.Run.Health.Status
	return m.container.HealthCheck == nil || status == model.HealthHealthy || status == model.HealthUnknown
}

// getProbeTarget returns the run to probe, or nil.
func (m *machine) getProbeTarget() *model.Target {
	task := m.observation.Task
	isRunning := store.Is[store.Running](m.Phase) && task.Status == model.TaskRunning && task.Pid == m.Run.Pid
	if !isRunning || !m.needsProbes() {
		return nil
	}
	return &model.Target{
		Pid:         m.Run.Pid,
		Check:       *m.container.HealthCheck,
		StateDir:    m.container.StateDir,
		FastPolling: m.observation.HealthRequested && !m.isRunReady(),
	}
}

// GetHealth returns starting, healthy or unhealthy, or "" if the health is unknown.
func (a *Assessment) GetHealth() model.Health {
	health := a.State.getHealth(&a.Container)
	if health == model.HealthUnknown {
		return ""
	}
	return health
}
