package lifecycle

import (
	"slices"
	"time"

	"github.com/restartd/restartd/internal/model"
)

const maxExitEvents = 4

// EventHistory holds the facts from containerd's events that the task and the container record do not show.
// Steps do not consume it: each rule checks by pid or by time that an event refers to the current run.
type EventHistory struct {
	LastStart model.ContainerdEvent
	// exits holds at most maxExitEvents, oldest first.
	exits     []model.ContainerdEvent
	lastOOM   time.Time
	lastWrite model.ContainerdEvent
	// lastFlagSet is the latest write that set the stop flag.
	lastFlagSet  stopFlagRevision
	lastConflict taskConflict
}

// taskConflict is a write of nerdctl's error label by a command that conflicted with restartd's start.
type taskConflict struct {
	kind     model.TaskConflict
	revision stopFlagRevision
}

// stopFlagRevision orders a state of the stop flag relative to the events that set it.
type stopFlagRevision struct {
	time       time.Time
	eventCount int
}

// isAfter requires both fields to agree, because an event can be delayed and the clock can be set back.
func (r stopFlagRevision) isAfter(other stopFlagRevision) bool {
	return !other.time.IsZero() && r.eventCount > other.eventCount && r.time.After(other.time)
}

// Add records event. It does not modify earlier copies of the EventHistory.
func (e *EventHistory) Add(event model.ContainerdEvent) {
	switch event.Topic {
	case model.TopicTaskStart:
		isClockSetBack := e.LastStart.Time.Sub(event.Time) > minClockSetBack
		if event.Time.After(e.LastStart.Time) || isClockSetBack {
			e.LastStart = event
		}
	case model.TopicTaskExit:
		e.addExit(event)
	case model.TopicTaskOOM:
		e.lastOOM = event.Time
	case model.TopicStopFlagSet, model.TopicContainerUpdate:
		e.addWrite(event)
	default:
	}
}

// Interrupt records that events may have been lost. A failed start is then indistinguishable from a later stop.
func (e *EventHistory) Interrupt() {
	e.lastWrite.Conflict = model.ConflictUnknown
	e.lastConflict = taskConflict{}
}

// DiscardStart drops LastStart if it belongs to state, which is about to be discarded. If the clock
// has been set back, the event would otherwise appear to belong to a recreated container with the same ID.
func (e *EventHistory) DiscardStart(state *State) {
	if state.IsRecentPID(e.LastStart.Pid) {
		e.LastStart = model.ContainerdEvent{}
	}
}

// addExit keeps the first event for each pid. The cleanup of a dead shim repeats the exit with a synthetic code.
func (e *EventHistory) addExit(event model.ContainerdEvent) {
	if _, isKnown := e.findExit(event.Pid); isKnown {
		return
	}
	firstKeptIndex := max(len(e.exits)+1-maxExitEvents, 0)
	e.exits = append(slices.Clone(e.exits[firstKeptIndex:]), event)
}

// addWrite counts a write as a stop if it set the flag, or if it changed nothing while the flag
// was set, which is what a second nerdctl stop does.
func (e *EventHistory) addWrite(write model.ContainerdEvent) {
	previous := e.lastWrite
	if write.Time.Equal(previous.Time) {
		return
	}
	isOutOfOrder := write.Time.Before(previous.Time) && previous.Time.Sub(write.Time) < maxTimestampAge
	if !isOutOfOrder {
		e.lastWrite = write
	}
	wasFlagSet := previous.Topic == model.TopicStopFlagSet
	if write.Topic == model.TopicStopFlagSet && (!wasFlagSet || write.LabelsHash == previous.LabelsHash) {
		e.lastFlagSet = stopFlagRevision{time: write.Time, eventCount: e.lastFlagSet.eventCount + 1}
		return
	}
	isNewConflict := write.Conflict != model.NoConflict && write.Conflict != previous.Conflict
	if isNewConflict && !isOutOfOrder && previous.Conflict != model.ConflictUnknown {
		revision := stopFlagRevision{time: write.Time, eventCount: e.lastFlagSet.eventCount}
		e.lastConflict = taskConflict{kind: write.Conflict, revision: revision}
	}
}

func (e *EventHistory) findExit(pid uint32) (_ model.ContainerdEvent, found bool) {
	index := slices.IndexFunc(e.exits, func(exit model.ContainerdEvent) bool { return exit.Pid == pid })
	if index < 0 || pid == 0 {
		return model.ContainerdEvent{}, false
	}
	return e.exits[index], true
}
