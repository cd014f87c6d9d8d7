package lifecycle

import (
	"cmp"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// detectStop copies a user's stop into the phase as soon as it is observed. The flag is not
// durable: containerd clears it at startup, and other clients roll it back.
func (m *machine) detectStop() {
	m.stopTracker.beginObservation(m.observation)
	switch m.stopTracker.classify(&m.State.State, m.observation, m.previousPID) {
	case stopByRemoval:
		m.applyStop(store.Stop{At: m.observation.Now, Removal: true})
	case stopByCommand:
		m.applyStopRequest()
	case stopByFlag:
		m.applyStop(store.Stop{At: getFlagTime(&m.State.State, m.observation)})
	case stopRepeated:
		stop := store.Stop{At: getFlagTime(&m.State.State, m.observation), Inherited: m.GetStop().Inherited}
		m.setPhase(store.StopRequested{Stop: stop})
	case stopWithdrawnByCommand:
		m.stopTracker.clearFlag(m.observation)
		m.withdrawStop()
	case stopWithdrawnByStart:
		m.withdrawStop()
	case stopUnchanged:
	}
	m.Lifetime.RemovalFailed = m.container.HasRemovalFailed()
	m.stopTracker.endObservation(m.observation)
}

// applyStopRequest records the stop of a restartd command. The command sends the signals and applies the timeout.
func (m *machine) applyStopRequest() {
	m.stopTracker.keepFlag()
	previous := m.GetStop()
	if previous != nil && previous.Explicit {
		return
	}
	stop := store.Stop{At: m.observation.Now, Explicit: true, Removal: previous != nil && previous.Removal}
	m.setPhase(store.StopRequested{Stop: stop})
}

func (m *machine) applyStop(stop store.Stop) {
	m.stopTracker.keepFlag()
	// A stop or removal that found restartd's task still Created has returned without sending a signal.
	isOwnRun := m.HasLiveRun() && m.Run.ScheduledStart != nil
	if isOwnRun && (stop.Removal || m.stopTracker.hasRacedStart(m.observation)) {
		m.terminateForUser(stop)
		return
	}
	switch phase := m.Phase.(type) {
	case store.Running, store.StopRequested:
		m.setPhase(store.StopRequested{Stop: stop})
	case store.Terminating:
		if phase.Cause != "" { // restartd's SIGKILL must not shorten the user's stop timeout.
			m.setPhase(store.StopRequested{Stop: stop})
			return
		}
		m.setPhase(store.Terminating{Termination: phase.Termination, Stop: &stop})
	case store.Prepared, store.Pending:
		m.cancelStart(store.Down{Reason: restart.Stopped, Stop: &stop})
	case store.Down:
		m.applyStopWhileDown(phase, stop)
	}
}

func (m *machine) applyStopWhileDown(down store.Down, stop store.Stop) {
	if down.Reason == restart.Stopped {
		down.Stop = &stop
		m.setPhase(down)
		return
	}
	if down.Reason == restart.Succeeded { // Reason may be the only record of the success.
		m.Lifetime.Job = store.JobResult{Outcome: store.JobSucceeded}
	}
	m.addHistoryEntry(store.HistoryCancelled, "")
	m.enterDown(store.Down{Reason: restart.Stopped, Stop: &stop, MayHaveTask: down.MayHaveTask})
}

func (m *machine) withdrawStop() {
	m.Run.StopClearedAt = model.Timestamp{}
	switch phase := m.Phase.(type) {
	case store.StopRequested:
		m.setPhase(store.Running{})
	case store.Terminating:
		// restartd has already signaled the task for the withdrawn stop, so its exit must not count as a failure.
		phase.Cause = cmp.Or(phase.Cause, model.CauseUser)
		m.setPhase(store.Terminating{Termination: phase.Termination})
	case store.Down:
		if m.Lifetime.LastExit != nil {
			m.scheduleRestart()
		}
	}
}
