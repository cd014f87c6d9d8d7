package status

import (
	"fmt"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// Summary is a line of ps. Its JSON is part of restartd's interface.
type Summary struct {
	Namespace      string               `json:"namespace"`
	ID             string               `json:"id"`
	Name           string               `json:"name"`
	Policy         string               `json:"policy"`
	State          model.ContainerState `json:"state"`
	Health         *model.Health        `json:"health"`
	RestartCount   int                  `json:"restartCount"`
	TotalRestarts  int                  `json:"totalRestarts"`
	LastExitCode   *uint32              `json:"lastExitCode"`
	LastExitAt     *time.Time           `json:"lastExitAt"`
	LastExitCause  *model.Cause         `json:"lastExitCause"`
	OOMKilled      bool                 `json:"oomKilled"`
	NextRestartAt  *time.Time           `json:"nextRestartAt"`
	StartError     string               `json:"startError"`
	NeedsAttention bool                 `json:"needsAttention"`
	Problems       []string             `json:"problems"`
	// Status is a short human-readable description of the state.
	Status string `json:"status"`
}

// Summarize returns the line of ps for a container.
func Summarize(item *Item) Summary {
	summary := Summary{
		Namespace:      item.Container.Namespace,
		ID:             item.Container.ID,
		Name:           item.Container.Name,
		Policy:         item.Container.FormatPolicy(),
		State:          item.Peer.Status,
		RestartCount:   item.State.Boot.Count,
		TotalRestarts:  item.State.Lifetime.TotalRestarts,
		NeedsAttention: item.NeedsAttention(),
		Problems:       append([]string{}, item.Problems...),
		Status:         formatStatus(item),
	}
	if health := item.GetHealth(); health != "" {
		summary.Health = &health
	}
	if exit := item.State.Lifetime.LastExit; exit != nil {
		summary.LastExitCode = &exit.Code
		summary.LastExitAt = &exit.At.Wall
		summary.LastExitCause = new(exit.GetCause())
		summary.OOMKilled = exit.OOM
	}
	if item.Peer.Status == model.StateBackoff {
		// The remaining delay comes from the boot clock, so the result is correct after a step of the wall clock.
		summary.NextRestartAt = new(item.Now.Wall.Add(getTimeUntilDue(item)).Round(time.Millisecond))
	}
	if pending, isPending := item.State.Phase.(store.Pending); isPending {
		summary.StartError = pending.ScheduledStart.Error
	}
	return summary
}

func getTimeUntilDue(item *Item) time.Duration {
	return item.State.GetScheduledStart().GetDueTime().Sub(item.Now)
}

func formatDueTime(item *Item) string {
	if remaining := getTimeUntilDue(item); remaining > 0 {
		return "in " + text.FormatDuration(remaining)
	}
	return "now"
}

// describeStartProgress describes a start that is in progress or queued in the daemon, or returns "".
func describeStartProgress(item *Item) string {
	switch progress := item.Activity; {
	case progress.Starting > 0:
		return "starting, for " + text.FormatDuration(progress.Starting)
	case progress.Queued:
		return "in line behind other starts"
	}
	return ""
}

// formatUptime formats the age of the live run. It returns "" if the start time is unknown and restartd has just found the run.
func formatUptime(item *Item) string {
	switch age, isExact := item.GetUptime(); {
	case isExact:
		return text.FormatDuration(age)
	case age >= time.Second:
		return "at least " + text.FormatDuration(age)
	}
	return ""
}

func formatStatus(item *Item) string {
	switch item.Peer.Status {
	case "":
		return ""
	case model.StateInvalid:
		return "bad policy"
	default:
	}
	switch phase := item.State.Phase.(type) {
	case store.StopRequested, store.Terminating:
		if item.State.GetStop() != nil {
			return "asked to stop"
		}
		return "stopping, to start again"
	case store.Running:
		uptime := strings.TrimSpace("up " + formatUptime(item))
		if health := item.GetHealth(); health != "" {
			return fmt.Sprintf("%s (%s)", uptime, health)
		}
		return uptime
	case store.Pending:
		return formatPendingStatus(item, phase)
	case store.Down:
		if phase.Reason == restart.Succeeded {
			return "finished"
		}
		return model.DescribeReason(phase.Reason)
	}
	return "never started"
}

func formatPendingStatus(item *Item, pending store.Pending) string {
	if progress := describeStartProgress(item); progress != "" {
		return progress
	}
	if pending.ScheduledStart.WaitingFor != "" {
		return "for " + pending.ScheduledStart.WaitingFor
	}
	if pending.ScheduledStart.FailureCount > 0 {
		return "failed to start; next try " + formatDueTime(item)
	}
	return "restart due " + formatDueTime(item)
}

// LastExit returns the short form of the latest exit, such as "137 (OOM)".
func (s Summary) LastExit() string {
	switch {
	case s.LastExitCode == nil:
		return "-"
	case *s.LastExitCause == model.CauseHostDown:
		return "host down"
	case s.OOMKilled:
		return fmt.Sprint(*s.LastExitCode, " (OOM)")
	}
	return fmt.Sprint(*s.LastExitCode)
}

// Color returns the color in which State is printed.
func (s Summary) Color() text.Color {
	switch {
	case s.State == model.StateGaveUp || s.State == model.StateInvalid || s.StartError != "":
		return text.Red
	case s.NeedsAttention:
		return text.Yellow
	case s.State == model.StateRunning:
		return text.Green
	}
	return text.Plain
}
