package status

import (
	"strings"
	"time"

	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// OutputLine is a line of a container's log.
type OutputLine struct {
	Time   time.Time `json:"time"`
	Stream string    `json:"stream"`
	Text   string    `json:"text"`
}

// readOutput sets r.LastOutput to the last log lines of the last ended run, unless a user stopped that run.
func (r *Report) readOutput(item *Item) error {
	const lineCount, maxLineRunes = 10, 303
	files := nerdctl.Open(item.Container.ContainerRecord)
	from, until, hasSpan := getLastRunSpan(&item.State.State)
	if files == nil || !hasSpan {
		return nil
	}
	entries, err := files.ReadLastLines(lineCount, from, until)
	for _, entry := range entries {
		r.LastOutput = append(r.LastOutput, OutputLine{
			Time:   entry.Time,
			Stream: entry.Stream,
			Text:   text.Truncate(entry.Log, maxLineRunes),
		})
	}
	return err
}

// maxLoggerLag bounds how long after an exit the logger may read, and so timestamp, a line of that run.
const maxLoggerLag = 2 * time.Second

// getLastRunSpan returns the range of log timestamps of the last ended run. from is zero if the run's start is unknown.
// hasSpan is false if no run has ended or a user stopped the last one.
func getLastRunSpan(state *store.State) (from, until time.Time, hasSpan bool) {
	exit := state.Lifetime.LastExit
	if exit == nil {
		return time.Time{}, time.Time{}, false
	}
	history := state.Lifetime.History
	precedingEntries := getEntriesBeforeLastEnd(history)
	if endIndex := len(precedingEntries); endIndex < len(history) && history[endIndex].Reason == restart.Stopped {
		return time.Time{}, time.Time{}, false
	}
	return getSpanStart(exit, precedingEntries), getSpanEnd(exit, state), true
}

// getSpanStart returns the earliest log timestamp of the run that ended with exit after precedingEntries, or zero if it is unknown.
func getSpanStart(exit *store.Exit, precedingEntries []store.HistoryEntry) time.Time {
	runStartedAt := exit.At.Wall.Add(-exit.Duration - time.Millisecond)
	if len(precedingEntries) == 0 {
		return runStartedAt
	}
	startIndex := findRunStart(precedingEntries)
	if startIndex >= 0 {
		startEntry := precedingEntries[startIndex]
		if exit.HostDown && startEntry.Event != store.HistoryFound && startEntry.Reason != "" {
			return startEntry.At.Add(startEntry.Delay)
		}
		if startEntry.Reason == restart.Restart {
			return runStartedAt
		}
	}
	previousEnd := precedingEntries[len(getEntriesBeforeLastEnd(precedingEntries))]
	if !isRunEnd(previousEnd) {
		return time.Time{}
	}
	return estimateRunBoundary(previousEnd.At, precedingEntries[max(startIndex, 0)].At)
}

// getSpanEnd returns the latest log timestamp of the run that ended with exit. It excludes the lines of a live run.
func getSpanEnd(exit *store.Exit, state *store.State) time.Time {
	until := exit.At.Wall.Add(maxLoggerLag)
	nextStartedAt := state.Run.StartedAt.Wall
	if !state.HasLiveRun() || !nextStartedAt.Before(until.Add(maxLoggerLag)) {
		return until
	}
	if state.Run.ScheduledStart != nil {
		return nextStartedAt // restartd records its own start before the task runs.
	}
	return estimateRunBoundary(exit.At.Wall, nextStartedAt)
}

// estimateRunBoundary returns a timestamp that separates the log lines of two runs, where a user started the second.
// nextStartedAt is too late for that, because restartd records a user's start only after the task runs.
func estimateRunBoundary(endedAt, nextStartedAt time.Time) time.Time {
	return endedAt.Add(min(nextStartedAt.Sub(endedAt)/2, maxLoggerLag))
}

func (r Report) formatOutputLines() []string {
	if len(r.LastOutput) == 0 {
		return nil
	}
	lastLine := r.LastOutput[len(r.LastOutput)-1]
	lines := []string{"The last lines of the run that ended, up to " + r.formatTime(lastLine.Time) + ":"}
	for _, line := range r.LastOutput {
		lines = append(lines, "| "+text.Escape(strings.ReplaceAll(line.Text, "\t", "    ")))
	}
	return lines
}
