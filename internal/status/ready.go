package status

import (
	"cmp"
	"fmt"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/store"
)

// DescribeNotReady returns why item is not ready, or "" if it is ready.
func DescribeNotReady(item *Item) string {
	switch {
	case item.IsReady():
		return ""
	case item.Peer.Status == "":
		return describeUnsupervisedNotReady(item)
	case item.Peer.Status == model.StateRunning && store.Is[store.Running](item.State.Phase):
		return describeRunningNotReady(item)
	}
	summary := Summarize(item)
	return fmt.Sprintf("%s (%s)", item.Peer.Status, cmp.Or(summary.StartError, summary.Status))
}

func describeUnsupervisedNotReady(item *Item) string {
	switch {
	case item.Peer.Job.Outcome == store.JobFailed:
		return fmt.Sprintf("not supervised, and ended with code %d", item.Peer.Job.ExitCode)
	case item.Peer.Job.Outcome == store.JobUnobserved:
		return "not supervised, and the end of its last run was not seen; start it again"
	case item.Task.Status == model.TaskStopped:
		return fmt.Sprintf("not supervised, and ended with code %d", item.Task.ExitCode)
	}
	return "not supervised, and not running"
}

func describeRunningNotReady(item *Item) string {
	switch {
	case item.GetHealth() == model.HealthUnhealthy:
		return "unhealthy: " + item.State.Run.Health.Detail
	case item.HasCondition():
		return "running, but not yet stable after " + text.FormatCount(item.State.Boot.ConsecutiveRestarts, "consecutive restart")
	}
	return "its health check has not passed yet"
}
