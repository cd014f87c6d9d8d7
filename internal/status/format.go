package status

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// describeEntry describes entry without its restart decision. precedingEntries is the history up to entry.
func describeEntry(precedingEntries []store.HistoryEntry, entry store.HistoryEntry) string {
	switch entry.Event {
	case store.HistoryExit:
		predicate := text.DescribeExit(entry.Code, entry.Cause).Predicate
		if entry.Duration == 0 {
			return predicate
		}
		return fmt.Sprintf("ran %s, %s", formatRunDuration(precedingEntries, entry.Duration), predicate)
	case store.HistoryStartFailed:
		if entry.RepeatCount > 0 {
			return fmt.Sprintf("failed to start, %d times: %s", entry.RepeatCount+1, entry.Detail)
		}
		return "failed to start: " + entry.Detail
	case store.HistoryUserStart:
		if entry.IsRestart {
			return "restarted by a user"
		}
		return "started by a user"
	case store.HistoryChildOOM:
		if entry.RepeatCount > 0 {
			return fmt.Sprintf("processes in it were killed for lack of memory, %d times", entry.RepeatCount+1)
		}
		return "a process in it was killed for lack of memory"
	case HistoryRemoved:
		return "removed"
	case store.HistoryFound:
		return "first seen by restartd"
	case store.HistoryBoot:
		if entry.Cause == model.CauseHostDown {
			return "the host booted; a power cut or shutdown had ended its run"
		}
		return "the host booted"
	case store.HistoryCancelled:
		return "no restart to come"
	default:
		return entry.Detail
	}
}

func describeDecision(entry store.HistoryEntry) string {
	switch {
	case entry.Reason == "":
		return ""
	case entry.Reason != restart.Restart:
		return "left down: " + model.DescribeReason(entry.Reason)
	case entry.Delay == 0:
		return "start at once"
	}
	return "wait " + text.FormatDuration(entry.Delay)
}

// describeAwaited describes the conditions of entries, a list from the after setting such as "db:healthy, cache".
func describeAwaited(entries string) string {
	conditions := map[string]string{"started": "runs", "healthy": "is healthy", "completed": "has completed"}
	var clauses []string
	for entry := range strings.SplitSeq(entries, ", ") {
		name, condition, _ := strings.Cut(entry, ":")
		clauses = append(clauses, name+" "+cmp.Or(conditions[condition], "is ready"))
	}
	return strings.Join(clauses, " and ")
}
