package lifecycle

import (
	"slices"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// stopTracker answers one question: did a user request this stop? The stop flag alone cannot, because
// nerdctl kill sets it for any signal, nerdctl start clears it late, containerd clears it at startup,
// other clients roll it back, and nerdctl rm -f does not set it. The tracker never changes the phase.
type stopTracker struct {
	// pendingClear is UpdatedAt of the record whose flag restartd is clearing, or zero once the flag is clear.
	pendingClear time.Time
	// clearRevision is when the flag was first clear in this run. A later event that sets the flag
	// is a stop, even if another client has already rolled the flag back.
	clearRevision stopFlagRevision
	// inheritedEpoch is the Connection.Epoch in which a task was found running under an older flag, or 0.
	inheritedEpoch uint64
	// startReturnedAt is when restartd's latest Start returned. The next observation resets it.
	startReturnedAt model.Timestamp
	conflicts       conflictState
	removal         removalProgress
}

func newStopTracker(state *store.State, observation *Observation) stopTracker {
	tracker := stopTracker{conflicts: conflictState{handled: observation.Events.lastConflict}}
	if state.Run.ScheduledStart != nil {
		tracker.startReturnedAt = state.Run.StartedAt
	}
	return tracker
}

// resetForNewRun discards what is known about the flag of the previous run.
func (t *stopTracker) resetForNewRun() {
	*t = stopTracker{conflicts: t.conflicts, removal: t.removal}
}

// stopChange is how the user's request differs from the stop that the phase contains.
type stopChange int

const (
	stopUnchanged stopChange = iota
	// stopByFlag is a new stop by nerdctl stop or nerdctl kill.
	stopByFlag
	// stopByRemoval is a nerdctl rm that has failed.
	stopByRemoval
	// stopByCommand is a stop by a restartd command, which sends the signals itself.
	stopByCommand
	// stopRepeated is a second stop of a task that has not exited, which restarts the stop timeout.
	stopRepeated
	// stopWithdrawnByCommand is restartd start on a task that has not exited.
	stopWithdrawnByCommand
	// stopWithdrawnByStart is nerdctl start clearing the flag that the new task inherited.
	stopWithdrawnByStart
)

// classify compares observation with state. previousPID is the task of the previous step in this boot, or 0.
func (t *stopTracker) classify(state *store.State, observation *Observation, previousPID uint32) stopChange {
	container, stop := &observation.Container, state.GetStop()
	isFlagged := t.isFlagged(observation)
	switch {
	case hasNewRemovalError(state, observation):
		return stopByRemoval
	case hasStopRequest(state, container, previousPID):
		return stopByCommand
	case state.HasLiveRun() && container.IsStopWithdrawn(state.Run.Pid):
		return stopWithdrawnByCommand
	case isFlagged && (stop == nil || stop.Presumed):
		return stopByFlag
	case stop == nil:
		return stopUnchanged
	case isStopRepeated(state, observation) && (isFlagged || !stop.Inherited):
		return stopRepeated
	case !isFlagged && stop.Inherited && !t.mayContainerdHaveClearedFlag(state, observation):
		return stopWithdrawnByStart
	}
	return stopUnchanged
}

// findStopForExit returns the user's stop that caused exit, or nil if the restart policy applies.
// state must still describe the run that has exited.
func (t *stopTracker) findStopForExit(state *store.State, observation *Observation, exit store.Exit) *store.Stop {
	if stop := state.GetStop(); stop != nil {
		return stop
	}
	if t.isKilledByRemoval(state.Run.Pid, exit) {
		return &store.Stop{At: observation.Now, Removal: true}
	}
	if !store.Is[store.Terminating](state.Phase) && observation.isDelayedStopExit(state.Run.StopClearedAt, &exit) {
		return &store.Stop{At: observation.Now, Presumed: true}
	}
	return nil
}

// isFlagged reports whether the flag, or an event that set it, is newer than the last time it was clear.
func (t *stopTracker) isFlagged(observation *Observation) bool {
	revision := observation.Events.lastFlagSet
	hasNewEvent := revision.isAfter(t.clearRevision) && !revision.time.After(observation.Now.Wall)
	return hasNewEvent || (observation.Container.StopFlag && !t.isFlagClearPending())
}

func (t *stopTracker) isFlagClearPending() bool { return !t.pendingClear.IsZero() }

// clearFlag marks the observed flag as stale. BuildLabelPatch then clears it in the labels.
func (t *stopTracker) clearFlag(observation *Observation) {
	events, container := &observation.Events, &observation.Container
	t.pendingClear = time.Time{}
	t.clearRevision = stopFlagRevision{time: observation.Now.Wall, eventCount: events.lastFlagSet.eventCount}
	if !container.StopFlag {
		return
	}
	t.pendingClear = container.UpdatedAt
	// The write also erases a stop that arrived after the record was read, whose event may predate Now.
	knownTimes := []time.Time{container.UpdatedAt, events.lastWrite.Time, events.LastStart.Time}
	latestKnownTime := slices.MaxFunc(knownTimes, time.Time.Compare)
	if latestKnownTime.Before(observation.Now.Wall) {
		t.clearRevision.time = latestKnownTime
	}
}

// keepFlag cancels a pending clear, because the flag belongs to a new stop.
func (t *stopTracker) keepFlag() { t.pendingClear = time.Time{} }

// beginObservation keeps the flag after a write that had no event, because that write may be a new stop.
func (t *stopTracker) beginObservation(observation *Observation) {
	updatedAt := observation.Container.UpdatedAt
	if !updatedAt.Equal(t.pendingClear) && updatedAt.After(observation.Events.lastWrite.Time) {
		t.keepFlag()
	}
}

// endObservation records that the flag is clear, if it is.
func (t *stopTracker) endObservation(observation *Observation) {
	t.startReturnedAt = model.Timestamp{}
	if observation.Container.StopFlag {
		return
	}
	t.pendingClear = time.Time{}
	// An event from before the clock was set back must not become a stop when the clock reaches its time.
	isEventInFuture := observation.Events.lastFlagSet.time.After(observation.Now.Wall)
	if t.clearRevision.time.IsZero() || isEventInFuture {
		t.clearFlag(observation)
	}
}

// hasRacedStart reports whether a stop may have found restartd's task still Created, and so sent no signal.
func (t *stopTracker) hasRacedStart(observation *Observation) bool {
	if t.startReturnedAt.IsZero() {
		return false
	}
	timeToWrite := observation.Container.UpdatedAt.Sub(t.startReturnedAt.Wall)
	return min(timeToWrite, observation.Now.Sub(t.startReturnedAt)) < stopStartRaceWindow
}

// mayContainerdHaveClearedFlag reports whether containerd may have restarted since the flag was inherited.
// At startup it clears the flag of each container with the policy always.
func (t *stopTracker) mayContainerdHaveClearedFlag(state *store.State, observation *Observation) bool {
	isAlways := observation.Container.Policy.Mode() == restart.Always
	return store.Is[store.Down](state.Phase) && isAlways && t.inheritedEpoch != observation.Connection.Epoch
}

// hasStopRequest reports whether a restartd command is stopping the current run. Each boot reuses
// pids, so a request for a task other than previousPID is valid only together with the stop flag.
func hasStopRequest(state *store.State, container *store.Container, previousPID uint32) bool {
	pid := state.Run.Pid
	return state.HasLiveRun() && container.HasStopRequest(pid) && (container.StopFlag || pid == previousPID)
}

// isStopRepeated reports whether the flag may have been set again, by an event or by a write that had none.
func isStopRepeated(state *store.State, observation *Observation) bool {
	phase, isStopRequested := state.Phase.(store.StopRequested)
	if !isStopRequested || phase.Stop.Removal || phase.Stop.Explicit {
		return false
	}
	events, stopTime := &observation.Events, phase.Stop.At.Wall
	if events.lastFlagSet.time.After(stopTime) && !events.lastFlagSet.time.After(observation.Now.Wall) {
		return true
	}
	updatedAt := observation.Container.UpdatedAt
	return observation.Container.StopFlag && updatedAt.Sub(stopTime) > maxEventDelay && updatedAt.After(events.lastWrite.Time)
}

// getFlagTime returns the latest time at which the flag can have been set. That is the time of
// the last write if no daemon was running then.
func getFlagTime(state *store.State, observation *Observation) model.Timestamp {
	updatedAt := observation.Container.UpdatedAt
	isOldWrite := observation.Now.Wall.Sub(updatedAt) > maxEventDelay
	if state.HasLiveRun() && isOldWrite && !observation.Events.lastFlagSet.time.After(updatedAt) {
		return model.ConvertWallTime(updatedAt, state.Run.StartedAt, observation.Now)
	}
	return observation.Now
}
