//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/store"
)

var containerID = regexp.MustCompile(`[0-9a-f]{64}`)

// testContainer is a container of the workload.
type testContainer struct {
	*host
	testnode.WorkloadContainer
	key model.ContainerKey
}

func (h *host) newContainer(name string) *testContainer {
	h.Helper()
	container := h.node.NewWorkloadContainer(h.T, name, testnode.WaitOptions{Timeout: waitTimeout, Interval: pollInterval})
	return &testContainer{h, container, model.ContainerKey{Namespace: "default", ID: name}}
}

// runContainer calls nerdctl run and waits until the workload runs and a running daemon supervises it.
func (h *host) runContainer(name, policy string, flags ...string) *testContainer {
	h.Helper()
	return h.newContainer(name).runWithNerdctl(policy, flags...)
}

func (a *testContainer) runWithNerdctl(policy string, flags ...string) *testContainer {
	a.Helper()
	// With no log driver, the output can include the workload's first line.
	a.key.ID = containerID.FindString(a.runCommand(append([]string{"nerdctl", "-n", a.key.Namespace, "run", "-d"}, a.BuildRunArgs(policy, flags...)...)...))
	a.WaitForRuns(1)
	a.waitUntilSupervised()
	return a
}

func (h *host) runWithCtr(name, policy string, flags ...string) *testContainer {
	h.Helper()
	a := h.newContainer(name)
	if !slices.Contains(flags, "--log-uri") {
		flags = append(flags, "--null-io")
	}
	h.runCommand(append([]string{"ctr", "run", "-d"}, a.BuildCtrArgs(policy, flags...)...)...)
	a.WaitForRuns(1)
	a.waitUntilSupervised()
	return a
}

// waitUntilSupervised waits until the daemon has saved the current task and disabled the restart plugin for it.
func (a *testContainer) waitUntilSupervised() {
	a.Helper()
	c := a.parseRecord()
	if daemon := a.node.Restartd(); daemon == nil || !daemon.IsRunning() || c.Excluded != store.Included || c.Invalid != nil || c.Settings.Ignore {
		return
	}
	a.waitForSavedState("the current task and no stop request", func(state store.State) bool {
		isTaskSaved := state.Run.Pid != 0 && state.Run.Pid == a.getTask().Pid
		return isTaskSaved && state.GetStop() == nil && (a.getLabel(statusLabel) == "" || a.isTakenOver())
	})
}

func (a *testContainer) parseRecord() *store.Container {
	a.Helper()
	return new(store.ParseContainer(a.getRecord().ContainerRecord, store.DefaultSettings()))
}

func (a *testContainer) isTakenOver() bool {
	return strings.HasPrefix(a.getLabel("containerd.io/restart.loguri"), "%restartd:")
}

// start runs nerdctl start or nerdctl restart once, and waits until the new run is supervised.
// Both commands fail on a Created task, so it first waits until the daemon has started or deleted such a task.
func (a *testContainer) start(command string) {
	a.Helper()
	a.waitUntil(a.Name+" to have no Created task", func() (any, bool) {
		task := a.getTask()
		return task, task.Status != model.TaskCreated
	})
	runCount := a.CountRuns()
	a.runCommand("nerdctl", command, a.Name)
	a.WaitForRuns(runCount + 1)
	a.waitUntilSupervised()
}

func (a *testContainer) getRecord() containerd.Container {
	a.Helper()
	var record containerd.Container
	// The test's client reconnects shortly after containerd restarts.
	a.waitUntil("the record of "+a.Name, func() (any, bool) {
		var err error
		record, err = a.containerd.GetContainer(a.Context(), a.key)
		return err, err == nil
	})
	return record
}

func (a *testContainer) getLabel(key string) string { return a.getRecord().Labels[key] }

func (a *testContainer) getTask() (task model.Task) {
	a.Helper()
	a.waitUntil("the task of "+a.Name, func() (any, bool) {
		var err error
		task, err = a.containerd.GetTask(a.Context(), a.key)
		return err, err == nil
	})
	return task
}

// getDelayAfterRun returns the time from the end of one run, counted from 1, to the start of the next.
func (a *testContainer) getDelayAfterRun(afterRun int) time.Duration {
	a.Helper()
	runs := a.WaitForRuns(afterRun + 1)
	return runs[afterRun].Start.Sub(runs[afterRun-1].End)
}

// maxStartLatency is the time allowed for exit detection and task creation on a machine under load.
const maxStartLatency = 15 * time.Second

// assertMinDelays checks that the downtime after each of the first runs is at least the expected delay.
func (a *testContainer) assertMinDelays(expectedDelays ...time.Duration) {
	a.Helper()
	for i, expected := range expectedDelays {
		if actual := a.getDelayAfterRun(i + 1); actual < expected {
			a.Errorf("%s was down for %v after run %d, expected at least %v", a.Name, actual, i+1, expected)
		}
	}
}

// assertDelays checks that each downtime is between the expected delay and that delay plus maxStartLatency.
func (a *testContainer) assertDelays(expectedDelays ...time.Duration) {
	a.Helper()
	a.assertMinDelays(expectedDelays...)
	for i, expected := range expectedDelays {
		if actual := a.getDelayAfterRun(i + 1); actual > expected+maxStartLatency {
			a.Errorf("%s was down for %v after run %d, expected at most %v", a.Name, actual, i+1, expected+maxStartLatency)
		}
	}
}

// assertReportedDelays checks the exact backoff delay of every exit in the timeline. A final exit has the delay 0.
func (a *testContainer) assertReportedDelays(expected ...time.Duration) {
	a.Helper()
	if actual := a.getDelays(); !slices.Equal(actual, expected) {
		a.Errorf("%s: reported delays = %v, expected %v", a.Name, actual, expected)
	}
}

func (a *testContainer) assertRunning(runs int) { a.Helper(); a.assertRuns(runs, true) }
func (a *testContainer) assertDown(runs int)    { a.Helper(); a.assertRuns(runs, false) }

func (a *testContainer) assertRuns(runs int, up bool) {
	a.Helper()
	if actual := a.CountRuns(); actual != runs || a.IsRunning() != up {
		a.Errorf("%s: %d runs, running %v; expected %d, %v", a.Name, actual, a.IsRunning(), runs, up)
	}
}

func (a *testContainer) assertRestartCount(expected int) {
	a.Helper()
	if actual := a.getLabel(countLabel); actual != fmt.Sprint(expected) {
		a.Errorf("%s: the restart count is %q, expected %d", a.Name, actual, expected)
	}
}

// report is the part of explain's JSON that tests read.
type report struct {
	State, StartError           string
	RestartCount, TotalRestarts int
	Timeline                    []struct {
		Event, Cause string
		DelaySeconds float64
	}
}

func (a *testContainer) getReport() report {
	a.Helper()
	return decodeLines[report](a.host, a.runCommand("restartd", "explain", "--format", "json", a.Name))[0]
}

func (a *testContainer) explain() string { return a.runCommand("restartd", "explain", a.Name) }

// getDelays returns the backoff delay that restartd reports for each exit.
func (a *testContainer) getDelays() (delays []time.Duration) {
	for _, entry := range a.getReport().Timeline {
		if entry.Event == "exit" {
			delays = append(delays, time.Duration(entry.DelaySeconds*float64(time.Second)).Round(ms))
		}
	}
	return delays
}

// runInBackoff returns a container with a pending backoff delay of one hour.
func (h *host) runInBackoff(name, policy string) *testContainer {
	h.Helper()
	a := h.runContainer(name, policy, "--label", "restartd/delay=1h")
	a.Exit(1)
	a.waitForState("backoff")
	return a
}

// endBackoff resets the delay setting to its default, so that the pending backoff expires.
func (a *testContainer) endBackoff() { a.runCommand("restartd", "set", a.Name, "delay=") }
