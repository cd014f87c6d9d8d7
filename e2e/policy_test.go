//go:build e2e

package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
)

func TestOnFailureLimitAndManualStart(t *testing.T) {
	h := startNode(t)
	job, fine := h.runContainer("job", "on-failure:3"), h.runContainer("fine", "on-failure:3")
	job.StartCrashLoop(1)
	fine.Exit(0)
	job.assertStaysDown("gave-up", 4)
	job.assertRestartCount(3)
	fine.assertStaysDown("exited", 1)
	if actual := h.runCommand("nerdctl", "inspect", "--format", "{{.RestartCount}} {{.State.ExitCode}}", "job"); actual != "3 1" {
		t.Errorf("nerdctl inspect shows the count and code %q, expected 3 1", actual)
	}

	job.SetPlan(workload.Plan{})
	job.start("start")
	job.assertRestartCount(0)
	job.StartCrashLoop(1)
	job.assertStaysDown("gave-up", 8)
	if actual := job.getReport().TotalRestarts; actual != 6 {
		t.Errorf("total restarts = %d, expected 6", actual)
	}
}

func TestBackoffDoublesAndResetsAfterStableRun(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("web", "always")
	for range 6 {
		a.Crash()
	}
	time.Sleep(10 * time.Second) // Reach the run duration that resets the backoff delay.
	a.Exit(0)
	a.WaitForRuns(8)
	expected := []time.Duration{100 * ms, 200 * ms, 400 * ms, 800 * ms, 1600 * ms, 3200 * ms, 100 * ms}
	a.assertDelays(expected...)
	if actual := a.getDelays(); !slices.Equal(actual, expected) || a.getDelayAfterRun(7) > 6400*ms {
		t.Errorf("delays = %v, the last wait %v; expected %v", actual, a.getDelayAfterRun(7), expected)
	}
	a.assertRestartCount(7)
}

func TestExecAndPauseCauseNoRestart(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("web", "always")
	h.runShell(`for i in $(seq 10); do if nerdctl exec web false; then exit 1; fi; done; nerdctl pause web`)
	a.waitForReconcile()
	if actual := a.getReport().State; actual != "paused" {
		t.Errorf("state = %s, expected paused", actual)
	}
	h.runCommand("nerdctl", "unpause", "web")
	a.assertStaysRunning(1)
	a.assertRestartCount(0)
}

func TestUpdatedPolicyAppliesWithoutStartingExitedContainers(t *testing.T) {
	h := startNode(t)
	late := h.runContainer("late", "no")
	h.runCommand("nerdctl", "update", "--restart", "always", "late")
	late.waitUntilSupervised()
	late.Crash()
	h.runCommand("nerdctl", "update", "--restart", "no", "late")
	late.Exit(1)
	late.waitForState("exited")

	waiting := h.runInBackoff("waiting", "always")
	h.runCommand("nerdctl", "update", "--restart", "no", "waiting")
	waiting.waitForState("exited")
	waiting.endBackoff()

	// As in Docker, a policy update does not start an exited container.
	ended := h.runContainer("ended", "no")
	ended.Exit(1)
	ended.waitForTaskStatus(model.TaskStopped)
	for _, name := range []string{"late", "waiting", "ended"} {
		h.runCommand("nerdctl", "update", "--restart", "always", name)
	}
	bare := h.runWithCtr("bare", "no")
	bare.Exit(1)
	bare.waitForTaskStatus(model.TaskStopped)
	h.runCommand("restartd", "set", "bare", "policy=always")
	finished := h.runContainer("finished", "on-failure")
	finished.Exit(0)
	finished.waitForState("exited")
	for a, runCount := range map[*testContainer]int{late: 2, waiting: 1, ended: 1} {
		a.waitForReconcile()
		a.assertStaysDown("exited", runCount)
	}
	bare.waitForReconcile()
	bare.assertNoStartScheduled(1)
	h.killDaemon()
	h.runCommand("restartd", "set", "finished", "policy=always")
	time.Sleep(restartPluginPeriod)
	bare.assertDown(1)
	finished.assertDown(1)
	late.assertDown(2)
	waiting.assertDown(1)
	ended.assertDown(1)
}

func TestSuccessfulForegroundCtrRunIsNotRestarted(t *testing.T) {
	h := startNode(t)
	quick, slow, failing := h.newContainer("quick"), h.newContainer("slow"), h.newContainer("failing")
	quick.SetPlan(workload.Plan{Exits: true})
	slow.SetPlan(workload.Plan{Exits: true, After: time.Second})
	failing.SetPlan(workload.Plan{Exits: true, Code: 1})
	for _, a := range []*testContainer{quick, slow, failing} {
		_, _ = h.node.Run(append([]string{"ctr", "run"}, a.BuildCtrArgs("on-failure:1", getLabelFlags("delay=1h")...)...)...) // It ends with the workload's code.
	}
	// The backoff must end after ctr has exited, because ctr kills any task that exists at its exit.
	for _, a := range []*testContainer{quick, slow, failing} {
		a.endBackoff()
	}
	quick.assertStaysDown("exited", 1)
	slow.assertStaysDown("exited", 1)
	failing.assertStaysDown("gave-up", 2)
}

func TestNamespaceFlagRestrictsSupervision(t *testing.T) {
	h := startNode(t)
	h.requireNoError(h.node.ImportImage("edge", testnode.ImageSpec{Name: testnode.Image}))
	far := h.newContainer("far")
	far.key.Namespace = "edge"
	far.runWithNerdctl("always").Crash()

	near := h.runContainer("near", "always")
	h.flags = []string{"-n", "default"}
	h.restartDaemon()
	savedState := far.getLabel(stateLabel)
	far.Exit(1)
	near.Crash()
	h.restartDaemon()
	if actual := far.getLabel(stateLabel); actual != savedState {
		t.Errorf("the saved state of far changed from %s to %s", savedState, actual)
	}
	far.assertRestartPluginDisabled()
	far.assertDown(2)
	h.assertContains(far.explain(), "no restartd daemon is supervising")
}
