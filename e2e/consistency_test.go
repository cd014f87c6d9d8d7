//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/store"
)

// These tests check that the commands and the daemon apply the same rules.

func TestStopOfCreatedContainerDoesNotStartIt(t *testing.T) {
	h := startNode(t)
	var containers []*testContainer
	for _, policy := range []string{"always", "unless-stopped"} {
		a := h.newContainer(policy)
		a.key.ID = containerID.FindString(h.runCommand(append([]string{"nerdctl", "create"}, a.BuildRunArgs(policy)...)...))
		h.runCommand("ctr", "containers", "label", a.key.ID, statusLabel+"=created") // As nerdctl before 2.4 does.
		h.runCommand("restartd", "stop", a.Name)
		containers = append(containers, a)
	}
	h.waitForFullReconcile()
	h.reboot(h.node.PowerCut)
	for _, a := range containers {
		a.assertNoStartScheduled(0)
		if state := a.getReport().State; state != "created" {
			t.Errorf("%s is %s, expected created", a.Name, state)
		}
	}
}

func TestStartCommandClearsStopFlagSetBySignal(t *testing.T) {
	h := startNode(t)
	watched, clean, unwatched := h.runContainer("watched", "always"), h.runContainer("clean", "always"), h.runContainer("unwatched", "unless-stopped")
	stoppedAgain := h.runContainer("stopped-again", "always")
	h.runCommand("nerdctl", "kill", "-s", "HUP", "watched", "clean", "unwatched", "stopped-again")
	for _, a := range []*testContainer{watched, clean, unwatched, stoppedAgain} {
		a.waitUntilStopSaved()
	}
	h.runCommand("restartd", "start", "watched", "clean", "stopped-again")
	watched.Exit(1)
	clean.Exit(0)
	h.runCommand("nerdctl", "stop", "stopped-again")
	h.killDaemon()
	h.runCommand("restartd", "start", "unwatched")
	unwatched.Exit(1)
	h.startDaemon()
	for _, a := range []*testContainer{watched, clean, unwatched} {
		a.assertRestarted(2)
	}
	stoppedAgain.assertStaysDown("stopped", 1)
}

// assertRestarted waits for run, and fails early if restartd reports a terminal state.
func (a *testContainer) assertRestarted(run int) {
	a.Helper()
	var state string
	a.waitUntil(a.Name+" to restart or reach a terminal state", func() (any, bool) {
		state = a.getReport().State
		return state, a.CountRuns() >= run || slices.Contains([]string{"stopped", "exited", "gave-up"}, state)
	})
	if a.CountRuns() < run {
		a.Errorf("%s is %s, and has had no run %d", a.Name, state, run)
	}
}

func TestDiskBackedSharedMemoryIsReportedAfterAnyStart(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("owner", "always", "--ipc", "shareable")
	assertContainerState := func(when string, onDisk bool) {
		t.Helper()
		a.waitUntilSupervised()
		mount := h.runCommand("nerdctl", "exec", "owner", "grep", " /dev/shm ", "/proc/mounts")
		if strings.Contains(mount, " tmpfs ") == onDisk {
			t.Fatalf("%s, the mount is %s", when, mount)
		}
		for _, output := range []string{a.explain(), h.runCommand("restartd", "doctor")} {
			output = strings.Join(strings.Fields(output), " ")
			if strings.Contains(output, "/dev/shm") != onDisk || onDisk && !strings.Contains(output, "nerdctl restart") {
				t.Errorf("%s, /dev/shm on disk is %v, and the output is: %s", when, onDisk, output)
			}
		}
	}
	a.Crash()
	assertContainerState("after a crash", false)
	h.runCommand("nerdctl", "stop", "owner")
	h.runCommand("restartd", "start", "owner")
	a.WaitForRuns(3)
	assertContainerState("after restartd start", true)
	a.Crash()
	assertContainerState("after a crash of that run", true)
	a.start("restart")
	assertContainerState("after nerdctl restart", false)
	h.reboot(h.node.PowerCut)
	a.WaitForRuns(6)
	assertContainerState("after a boot", true)
}

func TestExplainPredictsStartAtBoot(t *testing.T) {
	h := startNode(t)
	removed, stopped := h.runContainer("removed", "always"), h.runContainer("stopped", "always")
	gaveUp, exhausted := h.runContainer("gave-up", "unless-stopped", getLabelFlags("give-up-after=1")...), h.runContainer("exhausted", "on-failure:1")
	removed.Crash()
	// nerdctl rm sets this label if a task is created during the removal.
	_, err := h.containerd.SetLabels(t.Context(), removed.key, store.Patch{"nerdctl/error": "cannot delete running task removed: failed precondition"})
	h.requireNoError(err)
	h.runCommand("nerdctl", "stop", "stopped")
	gaveUp.StartCrashLoop(1)
	exhausted.StartCrashLoop(1)
	predictions, runs := map[*testContainer]string{}, map[*testContainer]int{}
	for a, phase := range map[*testContainer]string{removed: "stopped", stopped: "stopped", gaveUp: "gave-up", exhausted: "gave-up"} {
		a.waitForState(phase)
		predictions[a], runs[a] = a.getExplanation().Next, a.CountRuns()
	}
	h.reboot(h.node.PowerCut)
	stopped.WaitForRuns(2)
	gaveUp.WaitForRuns(3)
	for a, next := range predictions {
		a.waitForSavedState("a terminal phase, or for a new run", func(state store.State) bool {
			return store.Is[store.Down](state.Phase) || a.CountRuns() > runs[a]
		})
		a.assertRestartPluginDisabled()
		if returned := a.CountRuns() > runs[a]; returned == strings.Contains(next, "even through a reboot") {
			t.Errorf("%s started at boot: %v; explain predicted: %s", a.Name, returned, next)
		}
	}
}

type explanation struct{ Why, Next string }

func (a *testContainer) getExplanation() explanation {
	a.Helper()
	return decodeLines[explanation](a.host, a.runCommand("restartd", "explain", "--format", "json", a.Name))[0]
}

func TestGaveUpReasonPersistsAcrossReboot(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("job", "on-failure", getLabelFlags("give-up-after=2")...)
	a.StartCrashLoop(1)
	a.waitForState("gave-up")
	h.assertContains(a.getExplanation().Why, "2 consecutive restarts")
	h.reboot(h.node.PowerCut)
	h.assertContains(a.getExplanation().Why, "2 consecutive restarts")
	a.assertDown(3)
}

func TestCommandsUseStaleStopTimeoutOfDaemon(t *testing.T) {
	h := startNode(t, "--stale-stop-after", "1s")
	a := h.runContainer("web", "unless-stopped", "--stop-timeout", "1")
	h.runCommand("nerdctl", "kill", "-s", "HUP", "web")
	a.waitUntilStopSaved()
	h.requireNoError(h.node.Restartd().Signal(syscall.SIGSTOP)) // The commands must now evaluate the stop flag without the daemon.
	// Exceed the stop timeout plus the stale stop timeout.
	time.Sleep(7 * time.Second)
	if status := h.runCommand("restartd", "ps"); strings.Contains(status, "asked to stop") {
		t.Errorf("ps reports a stale stop flag:\n%s", status)
	}
	h.assertContains(a.getExplanation().Next, "If it fails now, it is restarted")
}

func TestDryRunPrintsUnescapedNewlines(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	h.runContainer("web", "always")
	if out := h.runCommand("restartd", "run", "--dry-run"); strings.Contains(out, `\n`) || !strings.Contains(out, "\n\nDry run") {
		t.Errorf("the output has escaped newlines:\n%s", out)
	}
}
