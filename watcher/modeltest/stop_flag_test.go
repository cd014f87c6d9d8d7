package modeltest

import (
	"time"

	"github.com/restartd/restartd/store"
)

// staleStopFlag is a stop flag on a task that is still running. Whether the exit is a stop depends on the flag's age,
// which restartd measures from when it observed the flag. The model therefore keeps lower and upper bounds.
type staleStopFlag struct {
	// firstSetAt and lastSetAt are when the flag was written; observedBy is the deadline for restartd to observe the last write.
	firstSetAt, lastSetAt, observedBy time.Time
	// minObservedAge is the lower bound of the flag's age as restartd measures it.
	minObservedAge time.Duration
	// predatesRun is set if the flag is older than the run. restartd clears such a flag if it receives
	// the start event and the timestamps establish the order.
	predatesRun bool
	// nearStart is set while a new daemon may classify the flag as a stop that preceded restartd's Start.
	nearStart bool
}

// The row boundaries of the table under "Stops and signals" in docs/behaviour.md.
const (
	stopFlagTimeout = stopTimeout + 5*time.Second
	maxStopFlagAge  = stopFlagTimeout + staleStopAfter
)

// oomEventOrder is the order of an OOM event relative to the exit event.
type oomEventOrder int

const (
	noOOM oomEventOrder = iota
	oomEarly
	oomLate
	oomLost
)

// labelSnapshot is the state that a write of the whole record can roll back.
type labelSnapshot struct {
	saveCount   int
	hasStopFlag bool
}

func (w *simulation) takeSnapshot(s *containerModel) labelSnapshot {
	record, _ := w.Record(s.key)
	return labelSnapshot{s.saveCount, store.HasStopFlag(record.Labels)}
}

// recordRollback updates s after a write of the whole record has replaced overwritten with read.
func (w *simulation) recordRollback(s *containerModel, overwritten, read labelSnapshot) {
	s.hasUnsavedState = s.hasUnsavedState || overwritten.saveCount != read.saveCount
	s.saveCount = read.saveCount
	s.changedAt = time.Now()
	if overwritten.hasStopFlag != read.hasStopFlag && w.takeSnapshot(s).hasStopFlag == read.hasStopFlag {
		s.markIndeterminate(reasonFlagRolledBack)
		w.recordLeftoverFlag(s)
	}
}

func (w *simulation) recordLeftoverFlag(s *containerModel) {
	if w.takeSnapshot(s).hasStopFlag && w.Task(s.key).IsAlive() {
		s.flag = staleStopFlag{firstSetAt: time.Now(), lastSetAt: time.Now(), predatesRun: true}
	}
}

func (w *simulation) recordReloadSignal(s *containerModel) {
	first := s.flag.firstSetAt
	if first.IsZero() || s.flag.minObservedAge > maxStopFlagAge {
		first = time.Now()
	}
	since := time.Since(s.startedAt)
	s.flag = staleStopFlag{firstSetAt: first, lastSetAt: time.Now(), nearStart: since < 2*time.Second || w.clockJumpedAt.After(s.startedAt)}
	if since < raceWindow || s.flag.nearStart && !w.isFaultFreeSince(s.startedAt) {
		s.markIndeterminate(reasonSignalNearStart)
	}
}

func (w *simulation) markFlagObserved(s *containerModel) {
	const observationDelay = 2 * raceWindow
	f := &s.flag
	switch {
	case f.firstSetAt.IsZero(), time.Since(f.lastSetAt) < observationDelay:
	case f.predatesRun && s.usesCtr && s.expected == stateRunning && w.isFaultFreeSince(f.lastSetAt) && w.clockJumpedAt.IsZero():
		*f = staleStopFlag{}
	case f.observedBy.IsZero() && w.isFaultFreeSince(f.lastSetAt):
		f.observedBy = f.lastSetAt.Add(observationDelay)
	case f.observedBy.IsZero():
		f.observedBy = time.Now()
	default:
		f.minObservedAge = time.Since(f.observedBy) - observationDelay
		f.nearStart = false
	}
}

// classifyExit decides whether an exit is a stop, by the table in docs/behaviour.md.
func (w *simulation) classifyExit(s *containerModel, code uint32) {
	if w.shuttingDown {
		return // recordReboot determines the state.
	}
	hasStopExitCode := code == 0 || code == 143 || code == 137
	certainStopAge := stopFlagTimeout
	possibleStopAge := stopFlagTimeout
	exitTimeKnown := w.isFaultFreeSince(time.Now()) || !w.clockJumpedAt.After(s.startedAt) // Otherwise restartd may overestimate the exit time.
	if hasStopExitCode && s.oom == noOOM && s.terminationCause == "" && !s.isUnhealthy && exitTimeKnown {
		certainStopAge = staleStopAfter
	}
	if hasStopExitCode && (s.oom == noOOM || s.oom == oomLost || !w.isFaultFreeSince(time.Now())) {
		possibleStopAge = maxStopFlagAge
	}
	s.unobserved.ambiguousStop = s.classifyFlagAge(certainStopAge, possibleStopAge) > stopFlagTimeout
}

func (s *containerModel) classifyFlagAtBoot() {
	if s.policy != "always" {
		s.classifyFlagAge(stopFlagTimeout, stopFlagTimeout)
	}
	s.flag = staleStopFlag{}
}

// classifyFlagAge classifies the end of a run as a stop if the flag is younger than certainStopAge, and as indeterminate
// up to possibleStopAge. It returns the age of the flag for a stop, and 0 otherwise.
func (s *containerModel) classifyFlagAge(certainStopAge, possibleStopAge time.Duration) time.Duration {
	f := s.flag
	s.flag = staleStopFlag{}
	switch {
	case f.firstSetAt.IsZero() || s.expected != stateRunning || f.minObservedAge > possibleStopAge:
	case !f.predatesRun && time.Since(f.firstSetAt) < certainStopAge:
		s.recordUserStop()
		return time.Since(f.firstSetAt)
	default:
		s.markIndeterminate(reasonFlagAgeUnknown)
	}
	return 0
}
