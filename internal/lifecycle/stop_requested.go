package lifecycle

import (
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// stepStopRequested clears the stop flag once it is stale. Otherwise the next crash would look like a
// stop, and the next stop would change no label.
func (m *machine) stepStopRequested(stop store.Stop) {
	if stop.Explicit {
		return
	}
	staleTime := m.observation.getFlagStaleTime(stop)
	if m.observation.Now.IsBefore(staleTime) {
		m.scheduleWakeup(staleTime)
		return
	}
	m.discardStaleStop(stop)
}

func (m *machine) discardStaleStop(stop store.Stop) {
	m.stopTracker.clearFlag(m.observation)
	m.setPhase(store.Running{})
	m.Run.StopClearedAt = m.observation.getFlagStaleTime(stop)
	m.addHistoryEntry(store.HistoryNote, "the stop flag was cleared, since the task outlived it")
}

// getFlagStaleTime returns the time after which a live task shows that the flag of stop was
// set for a signal that does not stop it, such as SIGHUP.
func (o *Observation) getFlagStaleTime(stop store.Stop) model.Timestamp {
	return stop.At.Add(o.Container.StopTimeout + min(stopTimeoutMargin, o.StaleStopAfter))
}

// getSlowStopDeadline returns until when a stop with a longer timeout may be in progress, if
// restartd cleared its flag at clearedAt.
func (o *Observation) getSlowStopDeadline(clearedAt model.Timestamp) model.Timestamp {
	return clearedAt.Add(o.StaleStopAfter - stopTimeoutMargin)
}

// mayBeStopping reports whether a stop whose flag was cleared at clearedAt may be in progress at timestamp.
func (o *Observation) mayBeStopping(clearedAt, timestamp model.Timestamp) bool {
	return !clearedAt.IsZero() && timestamp.IsBefore(o.getSlowStopDeadline(clearedAt))
}

// isDelayedStopExit reports whether exit may be the end of a stop whose flag was cleared at clearedAt.
func (o *Observation) isDelayedStopExit(clearedAt model.Timestamp, exit *store.Exit) bool {
	return o.mayBeStopping(clearedAt, exit.At) && isConsistentWithStop(exit, &o.Container)
}
