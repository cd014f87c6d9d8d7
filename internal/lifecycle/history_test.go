package lifecycle_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// formatHistory lists the saved entries after the first, and then the cause of the last exit.
func (f *fixture) formatHistory() string {
	saved, _ := new(store.ParseContainer(f.record, f.Defaults)).LoadState()
	var fields []string
	for _, entry := range saved.Lifetime.History[1:] {
		field := string(entry.Event)
		if entry.IsRestart {
			field = "restarted"
		}
		if entry.Cause != "" {
			field += ":" + string(entry.Cause)
		}
		if entry.RepeatCount > 0 {
			field += fmt.Sprint("x", entry.RepeatCount+1)
		}
		fields = append(fields, field)
	}
	if saved.Lifetime.LastExit != nil {
		fields = append(fields, "=> "+string(saved.Lifetime.LastExit.GetCause()))
	}
	return strings.Join(fields, " ")
}

func TestHistoryEntries(t *testing.T) {
	oom := func(f *fixture) *fixture { return f.withEvent(model.TopicTaskOOM).step() }
	survived := func(f *fixture) *fixture { return oom(f).advance(2 * second).step() }
	for name, test := range map[string]struct {
		fixture  *fixture
		expected string
	}{
		"power cut":                       {running().reboot(), "boot:host-down => host-down"},
		"crash, and later a power cut":    {restarted().reboot(), "exit:failure boot:host-down => host-down"},
		"power cut during a backoff":      {pending().reboot(), "exit:failure boot => failure"},
		"power cut during a stop":         {stopRequested().reboot(), "boot:host-down => host-down"},
		"started before restartd is back": {running().reboot().withTask(model.TaskRunning, 30), "boot:host-down started-by-user => host-down"},
		"only the boot's token is lost":   {running().reboot().withTask(model.TaskRunning, usersPid), "started-by-user"},

		"restart":                         {stopped().advance(second).withTask(model.TaskRunning, 30), "exit:exit restarted => exit"},
		"restart with no exit seen":       {running().setStopFlag().withTask(model.TaskRunning, 30), "restarted"},
		"restart with only an exit event": {running().setStopFlag().withEvent(model.TopicTaskExit).withTask(model.TaskRunning, 30), "exit:exit restarted => exit"},
		"restart during a backoff":        {pending().setStopFlag().step().withTask(model.TaskRunning, 30), "exit:failure cancelled restarted => failure"},
		"start long after a stop":         {stopped().advance(time.Minute).withTask(model.TaskRunning, 30), "exit:exit started-by-user => exit"},
		"start during a backoff":          {pending().withTask(model.TaskRunning, 30), "exit:failure started-by-user => failure"},

		"OOM event, within the grace period":            {oom(running()).advance(second), ""},
		"OOM event, then exit 137":                      {oom(running()).advance(second).exit(137), "exit:oom => oom"},
		"OOM event, no exit":                            {survived(running()).advance(time.Minute), "child-oom"},
		"two OOM kills of children":                     {survived(survived(running())), "child-oomx2"},
		"OOM kill of a child, then of the main process": {oom(survived(running())).exit(137), "child-oom exit:oom => oom"},
		"OOM kill of a child, then exit 1":              {oom(running()).exit(1), "child-oom exit:failure => failure"},
		"child's OOM event after the exit":              {pending().withEvent(model.TopicTaskOOM), "child-oom exit:failure => failure"},
		"OOM event after the next start": {
			survived(running().exit(137).step().withTask(model.TaskCreated, ourPid).withOutcome(lifecycle.ActionPrepare, nil).step().
				withTask(model.TaskRunning, ourPid).withOutcome(lifecycle.ActionCommit, nil).step().advance(second)), "exit:failure => failure",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if actual := test.fixture.step().formatHistory(); actual != test.expected {
				t.Errorf("got %q, expected %q", actual, test.expected)
			}
		})
	}
}
