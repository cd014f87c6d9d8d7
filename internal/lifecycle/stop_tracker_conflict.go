package lifecycle

import (
	"time"

	"github.com/restartd/restartd/internal/model"
)

// conflictState identifies the nerdctl command that failed because restartd deleted or created the task.
// A failed nerdctl restart leaves the stop flag set, although the user expects a running container.
type conflictState struct {
	handled taskConflict
	// Between allocatedFrom and allocatedUntil the container held its IP allocations.
	allocatedFrom, allocatedUntil time.Time
	// allocationsLostAt is the uptime at which a deletion last found them released, or 0.
	allocationsLostAt time.Duration
}

// recordDeletion records the status of the IP allocations at the time when Prepare deleted the old task.
func (t *stopTracker) recordDeletion(outcome *ActionOutcome) {
	conflicts := &t.conflicts
	conflicts.allocatedFrom = time.Time{}
	conflicts.allocatedUntil = time.Time{}
	if outcome.Allocations == model.AllocationsLost {
		conflicts.allocationsLostAt = outcome.EndedAt.Uptime
		return
	}
	mayBeStopping := conflicts.allocationsLostAt != 0 && outcome.BeganAt.Uptime-conflicts.allocationsLostAt <= maxReleaseToFlagDelay
	if outcome.Allocations == model.AllocationsHeld && !mayBeStopping {
		conflicts.allocatedFrom = outcome.BeganAt.Wall.Add(-maxEventDelay)
		conflicts.allocatedUntil = outcome.DeletedAt
	}
}

// hasNewConflict is false until the event of the last write has arrived, because that write may be a stop.
func (t *stopTracker) hasNewConflict(observation *Observation) bool {
	events := &observation.Events
	return !observation.Container.UpdatedAt.After(events.lastWrite.Time) && events.lastConflict != t.conflicts.handled
}

func (t *stopTracker) markConflictHandled(events *EventHistory) {
	t.conflicts.handled = events.lastConflict
}

// isConflictFromStart reports whether the failed command was nerdctl start or restart. Unlike
// restart, nerdctl stop releases the IP allocations before it sets the flag.
func (t *stopTracker) isConflictFromStart(events *EventHistory) bool {
	flagSet, conflict := events.lastFlagSet, events.lastConflict
	if flagSet.eventCount != conflict.revision.eventCount {
		return false // A later stop takes precedence.
	}
	if conflict.kind == model.ConflictTaskNotFound {
		return flagSet.time.After(t.conflicts.allocatedFrom) && flagSet.time.Before(t.conflicts.allocatedUntil)
	}
	return conflict.kind == model.ConflictTaskExists
}

// clearFlagOfFailedStart is clearFlag, except that any stop after the failed command's write is a new stop.
func (t *stopTracker) clearFlagOfFailedStart(observation *Observation) {
	t.clearFlag(observation)
	t.clearRevision.time = observation.Events.lastWrite.Time
}
