//go:build e2e

package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
)

func TestSIGTERMLeavesNoIncompleteStart(t *testing.T) {
	h := startNode(t, "--max-delay", "200ms")
	waiting := h.runInBackoff("waiting", "always")
	var containers []*testContainer
	for i := range 8 {
		containers = append(containers, h.runContainer(fmt.Sprint("looper", i), "always"))
	}
	for round := range 3 {
		for _, a := range containers {
			a.StartCrashLoop(1)
		}
		containers[0].WaitForRuns(containers[0].CountRuns() + 1)
		time.Sleep(time.Duration(round*70) * ms)
		h.requireNoError(h.node.Restartd().Signal(syscall.SIGTERM))
		if code, err := h.node.Restartd().Wait(); code != 0 || err != nil || strings.Contains(h.readLog(), "did not return in time") {
			t.Fatalf("the daemon exited with code %d, error %v", code, err)
		}
		// An in-flight Start has returned, but its process may still be loading.
		const maxLoadTime = 2500 * ms
		ended := time.Now().Add(maxLoadTime)
		time.Sleep(maxLoadTime + time.Second) // The restart plugin polls once more after that time.
		for _, a := range append(containers, waiting) {
			runs := a.ReadRuns()
			if a.getTask().Status == model.TaskCreated || a.getLabel(stopLabel) != "false" || runs[len(runs)-1].Start.After(ended) {
				t.Errorf("%s: task %+v, stop flag %s", a.Name, a.getTask(), a.getLabel(stopLabel))
			}
			if counted, _ := strconv.Atoi(a.getLabel(countLabel)); counted != len(runs) && counted != len(runs)-1 {
				t.Errorf("%s: %d runs, and a count of %d", a.Name, len(runs), counted)
			}
		}
		h.startDaemon()
	}
}

func TestSuspendedShimDoesNotBlockOtherContainers(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{StockTimeouts: true})
	h.flags = []string{"--max-starts", "1", "--resync", "1s"}
	h.startDaemon()
	frozen, other := h.runContainer("frozen", "always"), h.runContainer("other", "always")
	shim := h.runCommand("ps", "-o", "ppid=", "-p", fmt.Sprint(frozen.getTask().Pid))
	h.runCommand("kill", "-STOP", shim)
	frozen.Exit(1)
	other.Crash()
	h.restartDaemon()
	other.Crash()
	// A call to the suspended shim would block for a minute or more.
	if wait := max(other.getDelayAfterRun(1), other.getDelayAfterRun(2)); wait > 20*time.Second {
		t.Errorf("the other container was down for %v", wait)
	}
	h.assertContains(frozen.explain(), "its shim does not answer")
	h.runCommand("kill", "-CONT", shim)
	frozen.WaitForRuns(2)
	frozen.assertRestartCount(1)
}

func TestCPUThrottledBootExceedsNoTimeout(t *testing.T) {
	h := startNodeWithoutDaemon(t, slowPlugin) // A poll every second would use much of the node's CPU quota.
	h.flags = []string{"--max-starts", "2"}
	h.startDaemon()
	var containers []*testContainer
	for i := range 20 {
		containers = append(containers, h.runContainer(fmt.Sprint("app", i), "always"))
	}
	h.requireNoError(h.node.LimitCPU(0.1))
	h.reboot(h.node.PowerCut)
	for _, a := range containers {
		a.WaitForRuns(2)
	}
	if log := h.readLog(); strings.Contains(log, "level=warning") || strings.Contains(log, "level=error") {
		t.Error("the daemon logged a warning or an error")
	}
	for _, a := range containers {
		a.assertRunning(2)
	}
}

func TestIdleContainersAreNotUpdated(t *testing.T) {
	h := startNode(t, "--resync", "1s")
	probed := h.runContainer("probed", "always", "--label", "restartd/unhealthy=restart", "--health-cmd", workload.ProbeCommand, "--health-interval", "200ms")
	containers := []*testContainer{probed, h.runInBackoff("waiting", "always")}
	var before []time.Time
	for _, a := range containers {
		before = append(before, a.getRecord().UpdatedAt)
	}
	time.Sleep(resyncPeriod)
	h.restartDaemon()
	probes := len(probed.ReadRuns()[0].Probes)
	probed.waitForProbeCount(1, probes+6)
	for i, a := range containers {
		if !a.getRecord().UpdatedAt.Equal(before[i]) {
			t.Errorf("%s was updated", a.Name)
		}
	}
}
