package lifecycle

import (
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// stepLiveRun is the step of Running, StopRequested and Terminating.
func (m *machine) stepLiveRun() {
	if m.ownsCreatedTask() && m.Run.ScheduledStart != nil {
		// Prepared is saved as Running, and the previous daemon exited before the Start.
		m.waitForUnconfirmedStart()
		return
	}
	if task := m.observation.Task; task.Pid != m.Run.Pid || !task.IsAlive() {
		m.handleExit()
		return
	}
	m.detectHealthChange()
	if phase, isStopRequested := m.Phase.(store.StopRequested); isStopRequested {
		m.stepStopRequested(phase.Stop)
	}
	if store.Is[store.Running](m.Phase) {
		m.stepRunning()
	}
	if phase, isTerminating := m.Phase.(store.Terminating); isTerminating {
		m.stepTerminating(phase)
	}
}

// stepRunning enters Terminating if the task needs a restart.
func (m *machine) stepRunning() {
	cause := m.getTerminationCause()
	if cause == "" || !m.shouldRun() || m.observation.Task.Status == model.TaskPaused {
		return
	}
	// A task that drains after nerdctl stop -t fails its health check, and its namespace provider may restart meanwhile.
	if m.observation.mayBeStopping(m.Run.StopClearedAt, m.observation.Now) {
		m.scheduleWakeup(m.observation.getSlowStopDeadline(m.Run.StopClearedAt))
		return
	}
	m.terminateForRestart(cause)
}

// getTerminationCause returns why the running task needs a restart, or "" if it needs none.
func (m *machine) getTerminationCause() model.Cause {
	health := m.observation.Health
	isUnhealthy := health.Pid == m.Run.Pid && health.Status == model.HealthUnhealthy
	if isUnhealthy && m.container.Settings.Unhealthy == store.RestartUnhealthy {
		return model.CauseUnhealthy
	}
	if m.hasProviderRestarted() {
		return model.CauseProvider
	}
	return ""
}

// shouldRun reports whether the desired state of the container is running.
func (m *machine) shouldRun() bool {
	isActive := m.Phase != nil && !store.Is[store.Down](m.Phase)
	return isActive && m.GetStop() == nil && m.container.Policy.Mode() != restart.No
}

// hasProviderRestarted reports whether a namespace provider has a new task, and therefore a new namespace.
func (m *machine) hasProviderRestarted() bool {
	for kind, pid := range m.observation.ProviderPIDs {
		if pid != 0 && m.isJoinedProviderGone(kind) {
			return true
		}
	}
	return false
}

// isJoinedProviderGone reports whether the process whose namespace of this kind the spec joins has exited.
func (m *machine) isJoinedProviderGone(kind model.NamespaceKind) bool {
	pid, isShared := m.observation.ProviderPIDs[kind]
	return isShared && pid != m.observation.JoinedPIDs[kind]
}
