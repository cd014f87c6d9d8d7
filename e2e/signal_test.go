//go:build e2e

package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
	"github.com/restartd/restartd/store"
)

// staleStopDelay is past a stop timeout of 1 s and the 5 s after it.
const staleStopDelay = 8500 * ms

// runAndReload returns a container that has survived nerdctl kill -s HUP.
func (h *host) runAndReload(name, policy string, flags ...string) *testContainer {
	h.Helper()
	a := h.runContainer(name, policy, append([]string{"--stop-timeout", "1"}, flags...)...)
	h.runCommand("nerdctl", "kill", "-s", "HUP", name)
	a.waitForSavedState("a stop request or a cleared stop flag", func(state store.State) bool {
		return state.GetStop() != nil || !state.Run.StopClearedAt.IsZero()
	})
	return a
}

func TestReloadSignalIsNotTreatedAsStop(t *testing.T) {
	h := startNode(t)
	crashed, job, cut, cutJob := h.runAndReload("crashed", "unless-stopped"), h.runAndReload("job", "on-failure"), h.runAndReload("cut", "unless-stopped"), h.runAndReload("cut-job", "on-failure")
	unwatched, clean, stopped := h.runAndReload("unwatched", "unless-stopped"), h.runAndReload("clean", "unless-stopped"), h.runAndReload("stopped", "unless-stopped")
	early, earlyCut := h.runAndReload("early", "unless-stopped", "--stop-timeout", "600"), h.runAndReload("early-cut", "unless-stopped", "--stop-timeout", "600")
	time.Sleep(staleStopDelay)

	for _, a := range []*testContainer{crashed, job, early} {
		a.Exit(1)
	}
	clean.Exit(0) // It may be the end of a slow stop.
	stopped.SetPlan(workload.Plan{StopCode: 1})
	h.runCommand("nerdctl", "stop", "stopped")
	crashed.assertRestarted(2)
	job.assertRestarted(2)
	if t.Failed() {
		return
	}
	crashed.waitUntilSupervised()
	crashed.Crash() // The stop flag does not affect the next run.
	for _, a := range []*testContainer{early, clean, stopped} {
		a.waitForState("stopped")
	}
	h.killDaemon()
	unwatched.Exit(1)
	h.startDaemon()
	unwatched.assertRestarted(2)

	h.reboot(h.node.PowerCut)
	cut.assertRestarted(2)
	cutJob.assertRestarted(2)
	for _, a := range []*testContainer{early, earlyCut, clean, stopped} {
		a.assertStaysDown("stopped", 1)
	}
}

func TestPolicyAppliesAfterStaleStopFlagIsCleared(t *testing.T) {
	h := startNode(t, "--stale-stop-after", "1s")
	clean, killed, job, stopped := h.runAndReload("clean", "always"), h.runAndReload("killed", "unless-stopped"), h.runAndReload("job", "on-failure"), h.runAndReload("stopped", "always")
	time.Sleep(staleStopDelay + time.Second)
	clean.Exit(0)
	h.runCommand("ctr", "tasks", "kill", "-s", "KILL", killed.key.ID)
	job.Exit(0)
	h.runCommand("nerdctl", "stop", "stopped")
	clean.assertRestarted(2)
	killed.assertRestarted(2)
	stopped.assertStaysDown("stopped", 1)
	job.assertStaysDown("exited", 1)
	if state := job.getReport().State; state != "exited" {
		t.Errorf("a job that finished is %s", state)
	}
}

// exitAndWaitUntilSaved makes the run exit with code, and returns as soon as restartd has saved the exit.
func (a *testContainer) exitAndWaitUntilSaved(code int) {
	a.Helper()
	a.Exit(code)
	a.waitForSavedState("the exit", func(state store.State) bool { return !state.HasLiveRun() })
}

func TestJobFinishedBeforePowerCutIsNotRestarted(t *testing.T) {
	h := startNode(t)
	finished, exhausted, cut := h.runContainer("finished", "on-failure"), h.runContainer("exhausted", "on-failure:1"), h.runContainer("cut", "on-failure")
	exhausted.Crash()
	exhausted.waitUntilSupervised()
	exhausted.exitAndWaitUntilSaved(143)
	finished.exitAndWaitUntilSaved(0)
	time.Sleep(1500 * ms) // Exceed the interval in which an exit can be attributed to a shutdown.
	h.reboot(h.node.PowerCut)
	cut.WaitForRuns(2)
	finished.assertStaysDown("exited", 1)
	exhausted.assertStaysDown("gave-up", 2)
}

func TestCleanExitIsRestartedAtBootOnlyIfCausedByShutdown(t *testing.T) {
	for name, shutDown := range map[string]func(*testnode.Node) error{
		"in order": (*testnode.Node).ShutDownInOrder, "at once": (*testnode.Node).ShutDownAtOnce,
	} {
		t.Run(name, func(t *testing.T) {
			h := startNode(t)
			upgraded, finished, interrupted := h.runContainer("upgraded", "on-failure"), h.runContainer("finished", "on-failure"), h.runContainer("interrupted", "on-failure")
			finished.exitAndWaitUntilSaved(0)
			// SIGTERM to restartd alone is not a shutdown, because the daemon starts again in the same boot.
			upgraded.exitAndWaitUntilSaved(0)
			h.requireNoError(h.node.StopRestartd(syscall.SIGTERM))
			h.startDaemon()
			time.Sleep(shutdownAttributionPeriod)
			h.reboot(func() error { return shutDown(h.node) })
			interrupted.assertRestarted(2)
			finished.assertStaysDown("exited", 1)
			upgraded.assertStaysDown("exited", 1)
		})
	}
}
