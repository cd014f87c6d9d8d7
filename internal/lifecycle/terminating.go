package lifecycle

import (
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// terminateForRestart begins a graceful stop, which a restart follows.
func (m *machine) terminateForRestart(cause model.Cause) {
	m.setPhase(store.Terminating{Termination: store.Termination{Cause: cause, At: m.observation.Now}})
}

// terminateForUser begins a graceful stop on behalf of a user's command that sent no signal.
func (m *machine) terminateForUser(stop store.Stop) {
	beginTime := m.observation.Now
	if beginTime.Sub(m.Run.StartedAt) < stopStartRaceWindow {
		beginTime = beginTime.Add(-m.container.StopTimeout) // A task this new has no work to drain.
	}
	m.setPhase(store.Terminating{Termination: store.Termination{At: beginTime}, Stop: &stop})
}

// stepTerminating sends the stop signal, and SIGKILL after the timeout. A paused task gets neither.
func (m *machine) stepTerminating(phase store.Terminating) {
	if m.observation.Task.Status == model.TaskPaused {
		return
	}
	timeout := m.container.StopTimeout
	if phase.Cause == model.CauseUnhealthy {
		timeout = m.container.UnhealthyStopTimeout
	}
	killDeadline := phase.At.Add(timeout)
	if m.observation.Now.IsBefore(killDeadline) {
		m.scheduleWakeup(killDeadline)
		m.Action = ActionSignal
		return
	}
	m.Action = ActionKill
}
