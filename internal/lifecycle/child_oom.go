package lifecycle

import (
	"time"

	"github.com/restartd/restartd/store"
)

// detectChildOOM adds a history entry for an OOM kill that the main process survived. It changes no phase.
func (m *machine) detectChildOOM() {
	oomTime, lastExit := m.observation.Events.lastOOM, m.Lifetime.LastExit
	if oomTime.Equal(m.lastChildOOM) || oomTime.After(m.observation.Now.Wall) {
		return
	}
	if lastExit != nil && m.isOOMKill(*lastExit) {
		return
	}
	if m.HasLiveRun() && oomTime.After(m.Run.StartedAt.Wall) {
		m.recordChildOOMOfLiveRun(oomTime)
		return
	}
	lastEntry := m.Lifetime.GetLastEntry()
	if lastEntry != nil && lastEntry.Event == store.HistoryExit && lastExit != nil && isDuringRun(oomTime, lastExit) {
		m.recordChildOOMBeforeExit(oomTime)
	}
}

func (m *machine) recordChildOOMOfLiveRun(oomTime time.Time) {
	if !m.observation.Task.IsAlive() {
		return
	}
	isWaiting := m.waitForGracePeriod(graceOOMExit, m.Run.Pid, maxOOMEventGap)
	if isWaiting {
		return
	}
	m.endGracePeriod(graceOOMExit) // The next OOM event gets a full grace period.
	m.recordChildOOM(oomTime)
}

// recordChildOOMBeforeExit keeps the exit as the last entry, because recordDecision updates that entry.
func (m *machine) recordChildOOMBeforeExit(oomTime time.Time) {
	exitEntry := *m.Lifetime.GetLastEntry()
	m.Lifetime.History = m.Lifetime.History[:len(m.Lifetime.History)-1]
	m.recordChildOOM(oomTime)
	m.Lifetime.AddHistoryEntry(exitEntry)
}

func (m *machine) recordChildOOM(oomTime time.Time) {
	m.Lifetime.AddHistoryEntry(store.HistoryEntry{At: oomTime, Event: store.HistoryChildOOM})
	m.lastChildOOM = oomTime
}

// isDuringRun reports whether eventTime is in the run that ended with exit, or within maxOOMEventGap after it.
func isDuringRun(eventTime time.Time, exit *store.Exit) bool {
	return !eventTime.Before(exit.At.Wall.Add(-exit.Duration)) && eventTime.Sub(exit.At.Wall) < maxOOMEventGap
}
