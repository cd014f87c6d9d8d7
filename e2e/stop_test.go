//go:build e2e

package e2e

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/testnode/workload"
	"github.com/restartd/restartd/store"
)

func TestStopPersistsAcrossRestartsOfBothDaemons(t *testing.T) {
	runWithEachStopSignal(t, func(t *testing.T, stopSignal syscall.Signal) {
		h := startNode(t)
		var containers []*testContainer
		for _, command := range []string{"stop", "kill"} {
			for i, policy := range []string{"always", "unless-stopped", "on-failure"} {
				a := h.runContainer(fmt.Sprint(command, i), policy)
				a.SetPlan(workload.Plan{StopCode: 1})
				h.runCommand("nerdctl", command, a.Name)
				a.waitForState("stopped")
				containers = append(containers, a)
			}
		}
		h.restartContainerd(stopSignal)
		containers[0].waitForOrphanedShimRemoval()
		h.restartDaemon()
		for _, a := range containers {
			a.assertStaysDown("stopped", 1)
		}
		containers[0].start("start")
		h.runCommand("ctr", "tasks", "kill", "-s", "KILL", containers[0].key.ID)
		containers[0].WaitForRuns(3)
	})
}

func TestNerdctlCommandsCancelBackoff(t *testing.T) {
	h := startNode(t)
	stopped, killed, started, restarted, pruned := h.runInBackoff("stopped", "always"), h.runInBackoff("killed", "always"),
		h.runInBackoff("started", "always"), h.runInBackoff("restarted", "always"), h.runInBackoff("pruned", "always")
	h.runCommand("nerdctl", "stop", "stopped")
	_, _ = h.node.Run("nerdctl", "kill", "killed") // It sets the flag, then finds nothing to kill.
	started.start("start")
	restarted.start("restart")
	for _, a := range []*testContainer{stopped, killed, started, restarted} {
		a.endBackoff()
	}
	for _, a := range []*testContainer{stopped, killed} {
		a.waitForReconcile()
		a.assertStaysDown("stopped", 1)
	}
	pruned.assertStaysInBackoff(1)
	h.runCommand("nerdctl", "container", "prune", "-f")
	for _, a := range []*testContainer{stopped, killed, pruned} {
		a.assertDown(1)
	}
	for _, a := range []*testContainer{started, restarted} {
		a.assertStaysRunning(2)
		a.assertRestartCount(0)
		a.Crash()
	}
	h.assertTasks(2)
}

func TestStaleStopFlagIsClearedAfterSIGHUP(t *testing.T) {
	h := startNode(t, "--stale-stop-after", "1s")
	crashed, stopped := h.runContainer("crashed", "always", "--stop-timeout", "1"), h.runContainer("stopped", "always", "--stop-timeout", "1")
	for _, a := range []*testContainer{crashed, stopped} {
		h.runCommand("nerdctl", "kill", "-s", "HUP", a.Name)
		h.waitUntil("the stop flag to be cleared", func() (any, bool) {
			stopFlag := a.getLabel(stopLabel)
			return stopFlag, stopFlag == "false"
		})
		a.assertRunning(1)
	}
	crashed.Crash()
	h.runCommand("nerdctl", "stop", "stopped")
	stopped.assertStaysDown("stopped", 1)
}

func TestStopPersistsAfterSlowDrain(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("drainer", "always", "--stop-timeout", "1")
	a.SetPlan(workload.Plan{StopDelay: 4 * time.Second, StopCode: 1})
	h.runCommand("nerdctl", "stop", "-t", "60", "drainer")
	a.assertStaysDown("stopped", 1)
	if run := a.ReadRuns()[0]; run.Code != 1 {
		t.Errorf("the container was killed before it had drained: %+v", run)
	}
}

func TestStopPersistsAfterStopFlagRollback(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("web", "unless-stopped")
	for _, set := range []bool{true, false} {
		_, err := h.containerd.SetLabels(t.Context(), a.key, store.SetStopFlag(set))
		h.requireNoError(err)
	}
	a.waitUntilStopSaved()
	a.Exit(1)
	a.assertStaysDown("stopped", 1)
}

func TestStopOfCtrContainerPersistsUntilManualStart(t *testing.T) {
	h := startNode(t)
	a := h.runWithCtr("bare", "always")
	h.runCommand("restartd", "stop", "bare")
	a.assertStaysDown("stopped", 1)
	// ctr leaves the stop flag set.
	h.runShell(`ctr tasks rm bare; ctr tasks start -d --null-io bare`)
	a.WaitForRuns(2)
	a.waitUntilSupervised()
	a.Crash()
}

func TestManualStartWithoutDaemonPersistsAcrossReboot(t *testing.T) {
	h := startNode(t)
	containers := []*testContainer{h.runContainer("by-nerdctl", "on-failure"), h.runContainer("by-restartd", "on-failure")}
	for _, a := range containers {
		h.runCommand("nerdctl", "stop", a.Name)
		a.waitForState("stopped")
	}
	h.killDaemon()
	h.runShell("nerdctl start by-nerdctl; restartd start by-restartd")
	for _, a := range containers {
		a.WaitForRuns(2)
	}
	h.reboot(h.node.PowerCut)
	for _, a := range containers {
		a.WaitForRuns(3)
	}
}

func TestRemovalThatConflictsWithRestartIsTreatedAsStop(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("web", "always")
	for round := range 2 {
		a.Crash()
		// nerdctl rm sets this label if a task is created during the removal.
		_, err := h.containerd.SetLabels(t.Context(), a.key, store.Patch{"nerdctl/error": "cannot delete running task web: failed precondition"})
		h.requireNoError(err)
		a.waitForState("stopped")
		h.reboot(h.node.PowerCut)
		a.assertStaysDown("stopped", 2+2*round)
		a.start("start")
	}
}
