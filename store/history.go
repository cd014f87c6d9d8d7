package store

import (
	"slices"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
)

// HistoryEvent is the kind of a HistoryEntry.
type HistoryEvent string

// The events.
const (
	HistoryExit        HistoryEvent = "exit"
	HistoryStartFailed HistoryEvent = "start-failed"
	HistoryUserStart   HistoryEvent = "started-by-user"
	HistoryFound       HistoryEvent = "found"
	HistoryBoot        HistoryEvent = "boot"
	HistoryCancelled   HistoryEvent = "cancelled"
	HistoryChildOOM    HistoryEvent = "child-oom"
	HistoryNote        HistoryEvent = "note"
)

// HistoryEntry is one line of a container's history.
type HistoryEntry struct {
	At    time.Time    `json:"at"`
	Event HistoryEvent `json:"event"`
	// Code and Duration describe a HistoryExit.
	Code     uint32        `json:"code,omitempty"`
	Duration time.Duration `json:"ranFor,omitempty"`
	Cause    model.Cause   `json:"cause,omitempty"`
	// Reason and Delay are the restart decision, if there was one.
	Reason restart.Reason `json:"verdict,omitempty"`
	Delay  time.Duration  `json:"delay,omitempty"`
	Detail string         `json:"detail,omitempty"`
	// IsRestart marks a HistoryUserStart that immediately followed a user's stop.
	IsRestart bool `json:"restart,omitempty"`
	// RepeatCount is the number of preceding equivalent entries that this one replaces.
	RepeatCount int `json:"repeats,omitempty"`
}

const maxHistoryEntries = 16

// AddHistoryEntry appends entry to the history, and drops the oldest entries beyond maxHistoryEntries.
// Consecutive start failures or child OOM kills with the same Detail are merged into one entry.
func (l *LifetimeState) AddHistoryEntry(entry HistoryEntry) {
	entry.Detail = TruncateMessage(entry.Detail)
	isMergeable := entry.Event == HistoryStartFailed || entry.Event == HistoryChildOOM
	last := l.GetLastEntry()
	if isMergeable && last != nil && last.Event == entry.Event && last.Detail == entry.Detail {
		entry.RepeatCount = last.RepeatCount + 1
		*last = entry
		return
	}
	if excessCount := len(l.History) + 1 - maxHistoryEntries; excessCount > 0 {
		l.History = slices.Delete(l.History, 0, excessCount)
	}
	l.History = append(l.History, entry)
}

// GetLastEntry returns the newest entry, or nil.
func (l *LifetimeState) GetLastEntry() *HistoryEntry {
	if len(l.History) == 0 {
		return nil
	}
	return &l.History[len(l.History)-1]
}
