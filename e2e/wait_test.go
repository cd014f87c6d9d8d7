//go:build e2e

package e2e

import (
	"crypto/rand"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/store"
)

const pollInterval = 20 * ms

// condition returns the value that it observed, and whether the wait is complete.
type condition func() (value any, isMet bool)

// pollUntil calls check until it is met. After timeout it returns an error with the last observed value.
func pollUntil(timeout time.Duration, description string, check condition) error {
	_, err := testnode.WaitUntil(description, testnode.WaitOptions{Timeout: timeout, Interval: pollInterval}, check)
	return err
}

func (h *host) waitWithTimeout(timeout time.Duration, description string, check condition) {
	h.Helper()
	h.requireNoError(pollUntil(timeout, description, check))
}

// waitUntil fails the test unless check is met within waitTimeout.
func (h *host) waitUntil(description string, check condition) {
	h.Helper()
	h.waitWithTimeout(waitTimeout, description, check)
}

// waitForText waits until the result of getText contains expected.
func (h *host) waitForText(expected string, getText func() string) {
	h.Helper()
	h.waitUntil(fmt.Sprintf("the text %q", expected), func() (any, bool) {
		text := getText()
		return text, strings.Contains(text, expected)
	})
}

func (h *host) waitForCount(description string, minCount int, getCount func() int) {
	h.Helper()
	h.waitUntil(fmt.Sprintf("at least %d %s", minCount, description), func() (any, bool) {
		count := getCount()
		return count, count >= minCount
	})
}

func (h *host) waitForCommandSuccess(argv ...string) {
	h.Helper()
	h.waitUntil(fmt.Sprintf("%q to succeed", argv), func() (any, bool) {
		_, err := h.node.Run(argv...)
		return err, err == nil
	})
}

func (h *host) waitUntilDaemonExits() {
	h.Helper()
	h.waitUntil("the daemon to exit", func() (any, bool) {
		return h.readLog(), !h.node.Restartd().IsRunning()
	})
}

func (a *testContainer) waitUntilTakenOver() {
	a.Helper()
	a.waitUntil(a.Name+" to be taken over", func() (any, bool) { return a.getRecord().Labels, a.isTakenOver() })
}

func (a *testContainer) waitForTaskStatus(expected model.TaskStatus) {
	a.Helper()
	a.waitUntil(fmt.Sprintf("the task of %s to be %s", a.Name, expected), func() (any, bool) {
		task := a.getTask()
		return task, task.Status == expected
	})
}

// waitForProbeCount waits until the run with runNumber, counted from 1, has recorded minCount probes.
func (a *testContainer) waitForProbeCount(runNumber, minCount int) {
	a.Helper()
	a.waitForCount("probes of "+a.Name, minCount, func() int { return len(a.ReadRuns()[runNumber-1].Probes) })
}

// waitForRunAfter waits at most one minute for the run with runNumber, which trigger must cause.
func (a *testContainer) waitForRunAfter(runNumber int, trigger string) {
	a.Helper()
	err := pollUntil(time.Minute, fmt.Sprintf("run %d of %s after %s", runNumber, a.Name, trigger), func() (any, bool) {
		runCount := a.CountRuns()
		return runCount, runCount >= runNumber
	})
	if err != nil {
		a.Fatalf("%v\n%s", err, a.explain())
	}
}

// waitForReportedState waits until restartd explain reports the expected state.
func (a *testContainer) waitForReportedState(expected string) {
	a.Helper()
	a.waitUntil("explain to report "+a.Name+" as "+expected, func() (any, bool) {
		actual := a.getReport()
		return actual, actual.State == expected
	})
}

// waitForSavedState waits until the state label can be decoded and satisfies isExpected.
func (a *testContainer) waitForSavedState(description string, isExpected func(store.State) bool) {
	a.Helper()
	a.waitUntil("the saved state of "+a.Name+" to have "+description, func() (any, bool) {
		container := a.parseRecord()
		state, err := container.LoadState()
		return container.Labels[stateLabel], err == nil && isExpected(state)
	})
}

func (a *testContainer) waitUntilStopSaved() {
	a.Helper()
	a.waitForSavedState("a stop request", func(state store.State) bool { return state.GetStop() != nil })
}

// waitForState waits until the daemon has saved the expected phase and it is not provisional.
func (a *testContainer) waitForState(expected string) {
	a.Helper()
	a.waitForSavedState("the phase "+expected, func(state store.State) bool {
		expectedState := model.ContainerState(expected)
		switch phase := state.Phase.(type) {
		case store.Down:
			return !phase.Provisional && phase.GetState() == expectedState
		case store.Pending:
			return expectedState == model.StateBackoff
		default:
			return state.HasLiveRun() && expectedState == model.StateRunning
		}
	})
}

// assertStaysDown waits until the daemon has saved a terminal phase, and checks runCount. No start can
// follow: the daemon schedules none in that phase, and the labels must disable containerd's restart plugin.
// After startDaemon the saved phase is current, because the daemon has reconciled every container once.
// If the phase was terminal before the change under test, call waitForReconcile first.
func (a *testContainer) assertStaysDown(expectedPhase string, runCount int) {
	a.Helper()
	a.waitForState(expectedPhase)
	a.assertRestartPluginDisabled()
	a.assertDown(runCount)
}

// assertNoStartScheduled is assertStaysDown for a container that may have no saved state. It does not wait,
// so the daemon must have reconciled the container since its last change.
func (a *testContainer) assertNoStartScheduled(runCount int) {
	a.Helper()
	if phase := a.loadSavedState().Phase; phase != nil && !store.Is[store.Down](phase) {
		a.Errorf("%s has the phase %#v, expected a terminal phase or none", a.Name, phase)
	}
	a.assertRestartPluginDisabled()
	a.assertDown(runCount)
}

// assertStaysRunning checks that the daemon keeps the current task after a reconcile, and checks runCount.
func (a *testContainer) assertStaysRunning(runCount int) {
	a.Helper()
	a.waitForReconcile()
	state, task := a.loadSavedState(), a.getTask()
	if !store.Is[store.Running](state.Phase) || task.Status != model.TaskRunning || task.Pid != state.Run.Pid {
		a.Errorf("%s has the phase %#v, the saved pid %d and the task %+v; expected that pid to be running", a.Name, state.Phase, state.Run.Pid, task)
	}
	a.assertRestartPluginDisabled()
	a.assertRunning(runCount)
}

// assertStaysInBackoff checks that a backoff delay of one hour is pending after a reconcile, and checks runCount.
func (a *testContainer) assertStaysInBackoff(runCount int) {
	a.Helper()
	a.waitForReconcile()
	phase := a.loadSavedState().Phase
	if pending, isPending := phase.(store.Pending); !isPending || pending.ScheduledStart.Delay != time.Hour {
		a.Errorf("%s has the phase %#v, expected a pending delay of 1h", a.Name, phase)
	}
	a.assertRestartPluginDisabled()
	a.assertDown(runCount)
}

func (a *testContainer) assertRestartPluginDisabled() {
	a.Helper()
	if labels := a.getRecord().Labels; canPluginStart(labels) {
		a.Errorf("the labels of %s enable the restart plugin: %v", a.Name, labels)
	}
}

func (a *testContainer) loadSavedState() store.State {
	a.Helper()
	state, err := a.parseRecord().LoadState()
	a.requireNoError(err)
	return state
}

// waitForReconcile waits until a reconcile of a supervised container has begun after this call and saved its state.
// It removes the count label and waits until the daemon restores it. It does so twice, because the first
// restoration can come from a reconcile that read the task before this call.
func (a *testContainer) waitForReconcile() {
	a.Helper()
	for range 2 {
		// The test's client reconnects shortly after containerd restarts.
		a.waitUntil("the removal of the count label of "+a.Name, func() (any, bool) {
			_, err := a.containerd.SetLabels(a.Context(), a.key, store.Patch{countLabel: ""})
			return err, err == nil
		})
		a.waitUntil("the daemon to restore the count label of "+a.Name, func() (any, bool) {
			labels := a.getRecord().Labels
			return labels, labels[countLabel] != ""
		})
	}
}

// waitForEventDispatch waits until the daemon has passed every earlier event to its worker. Events arrive in
// order, so it runs a sentinel container until that is supervised, and then removes it.
func (h *host) waitForEventDispatch() {
	h.Helper()
	sentinel := h.runContainer("sentinel-"+rand.Text(), "always")
	h.runCommand("nerdctl", "rm", "-f", sentinel.Name)
}

// waitForFullReconcile is the barrier for containers that must have no saved state. It restarts containerd,
// because the daemon then reconciles every container, and keeps its in-memory state.
func (h *host) waitForFullReconcile() {
	h.Helper()
	h.waitForEventDispatch()
	h.restartContainerd(syscall.SIGKILL)
}
