package status

import (
	"slices"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// TimelineEntry is a line of the timeline.
type TimelineEntry struct {
	Time          time.Time          `json:"time"`
	Event         store.HistoryEvent `json:"event"`
	What          string             `json:"what"`
	Decision      string             `json:"decision,omitempty"`
	ExitCode      *uint32            `json:"exitCode,omitempty"`
	Signal        string             `json:"signal,omitempty"`
	Cause         model.Cause        `json:"cause,omitempty"`
	RanForSeconds float64            `json:"ranForSeconds,omitempty"`
	DelaySeconds  float64            `json:"delaySeconds,omitempty"`
}

func newTimelineEntry(precedingEntries []store.HistoryEntry, entry store.HistoryEntry) TimelineEntry {
	result := TimelineEntry{
		Time:          entry.At,
		Event:         entry.Event,
		What:          describeEntry(precedingEntries, entry),
		Decision:      describeDecision(entry),
		Cause:         entry.Cause,
		RanForSeconds: entry.Duration.Seconds(),
		DelaySeconds:  entry.Delay.Seconds(),
	}
	if entry.Event == store.HistoryExit {
		result.ExitCode = &entry.Code
		result.Signal = text.GetSignalName(entry.Code)
	}
	return result
}

func buildTimeline(history []store.HistoryEntry) []TimelineEntry {
	entries := []TimelineEntry{}
	for i, entry := range history {
		if entry.IsRestart && i > 0 && history[i-1].Reason == restart.Stopped {
			entries[i-1].Decision = "stopped for a restart"
		}
		entries = append(entries, newTimelineEntry(history[:i], entry))
	}
	return entries
}

// TimelineEvent is a line of events. Its JSON is part of restartd's interface.
type TimelineEvent struct {
	Namespace string `json:"namespace"`
	ID        string `json:"id"`
	Name      string `json:"name"`
	TimelineEntry
}

// NewTimelineEvent returns the event for an entry of a container's history.
func NewTimelineEvent(container *store.Container, entry store.HistoryEntry) TimelineEvent {
	state, _ := container.LoadState()
	history := state.Lifetime.History
	precedingEntries := history[:max(slices.Index(history, entry), 0)]
	return TimelineEvent{
		Namespace:     container.Namespace,
		ID:            container.ID,
		Name:          container.Name,
		TimelineEntry: newTimelineEntry(precedingEntries, entry),
	}
}

// String formats the event, without its time.
func (e TimelineEvent) String() string {
	name := strings.TrimPrefix(e.Namespace+"/", "default/") + e.Name
	return name + ": " + strings.TrimSuffix(e.What+"; "+e.Decision, "; ")
}

// findRunStart returns the index of the last entry that a new run may have followed, or -1.
func findRunStart(history []store.HistoryEntry) int {
	for i, entry := range slices.Backward(history) {
		if entry.Event == store.HistoryUserStart || entry.Event == store.HistoryFound || entry.Reason != "" {
			return i
		}
	}
	return -1
}

func isRunEnd(entry store.HistoryEntry) bool {
	return entry.Event == store.HistoryExit || entry.Cause == model.CauseHostDown
}

// getEntriesBeforeLastEnd returns the entries that precede the end of the latest run.
func getEntriesBeforeLastEnd(history []store.HistoryEntry) []store.HistoryEntry {
	for i, entry := range slices.Backward(history) {
		if isRunEnd(entry) {
			return history[:i]
		}
	}
	return nil
}

// formatRunDuration formats the duration of the run that ended after precedingEntries.
// For a run that restartd found already running, duration is a lower bound.
func formatRunDuration(precedingEntries []store.HistoryEntry, duration time.Duration) string {
	startIndex := findRunStart(precedingEntries)
	if startIndex >= 0 && precedingEntries[startIndex].Event == store.HistoryFound && precedingEntries[startIndex].Reason == "" {
		return "at least " + text.FormatDuration(duration)
	}
	return text.FormatDuration(duration)
}
