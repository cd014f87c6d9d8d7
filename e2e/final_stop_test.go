//go:build e2e

package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
)

// slowDrain exceeds a stop timeout of 1 s plus the 5 s margin, after which a stop label alone is treated as a reload.
const slowDrain = 12 * time.Second

// startCommand runs a command in the background. The result waits for it, and requires that it succeed.
func (h *host) startCommand(argv ...string) (wait func()) {
	result := make(chan error, 1)
	go func() {
		_, err := h.node.Run(argv...)
		result <- err
	}()
	return func() {
		h.Helper()
		h.requireNoError(<-result)
	}
}

func (a *testContainer) waitUntilSignalled() {
	a.Helper()
	a.waitForCount("signals to "+a.Name, 1, func() int { return len(a.ReadRuns()[0].Signals) })
}

func TestStopCommandPersistsAfterSlowDrain(t *testing.T) {
	h := startNode(t)
	failing := h.runContainer("failing", "unless-stopped", "--stop-timeout", "1")
	interrupted := h.runContainer("interrupted", "unless-stopped", "--stop-timeout", "1")
	control := h.runContainer("control", "unless-stopped")
	failing.SetPlan(workload.Plan{StopDelay: slowDrain, StopCode: 1})
	interrupted.SetPlan(workload.Plan{StopDelay: time.Hour})

	_, err := h.node.Start("restartd", "stop", "--time", "600", "interrupted")
	h.requireNoError(err)
	interrupted.waitUntilSignalled()
	h.runCommand("restartd", "stop", "--time", "600", "failing")
	control.Crash()
	failing.assertDown(1)
	if state := failing.getReport().State; state != "stopped" {
		t.Fatalf("state after the stop is %q, expected stopped", state)
	}

	h.reboot(h.node.PowerCut)
	control.WaitForRuns(3)
	for _, a := range []*testContainer{failing, interrupted} {
		a.waitForState("stopped")
		a.assertDown(1)
	}
}

func TestHealthCheckDoesNotInterruptNerdctlStop(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("db", "always", getHealthCheckFlags("--label", "autoheal=true", "--stop-timeout", "1")...)
	a.SetPlan(workload.Plan{StopDelay: slowDrain})
	waitForStop := h.startCommand("nerdctl", "stop", "-t", "600", "db")
	a.waitUntilSignalled()
	a.SetPlan(workload.Plan{Unhealthy: true})
	waitForStop()

	run := a.ReadRuns()[0]
	if run.End.IsZero() || len(run.Signals) != 1 || run.Signals[0].Signal != syscall.SIGTERM {
		t.Fatalf("the run ended at %v after signals %v; expected a clean exit after one SIGTERM", run.End, run.Signals)
	}
	a.waitForState("stopped")
	a.assertDown(1)
}

func TestFailedRemovalOnFullDiskIsTreatedAsStop(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{OnBoot: "mount -m -t tmpfs -o size=8m tmpfs /var/lib/nerdctl"})
	h.startDaemon()
	watched, unwatched, control := h.runContainer("watched", "always"), h.runContainer("unwatched", "always"), h.runContainer("control", "always")
	h.runShell(`cat /dev/zero >/var/lib/nerdctl/filler || true`)
	h.runCommand("nerdctl", "rm", "-f", "watched")
	h.killDaemon()
	h.runCommand("nerdctl", "rm", "-f", "unwatched")
	h.runCommand("rm", "/var/lib/nerdctl/filler")
	h.startDaemon()
	control.Crash()

	for _, a := range []*testContainer{watched, unwatched} {
		if state := a.getReport().State; state != "stopped" {
			t.Fatalf("%s is %q, expected stopped", a.Name, state)
		}
		a.assertDown(1)
		h.assertContains(a.explain(), "repeat the removal")
	}
	h.runCommand("nerdctl", "rm", "-f", "watched")
	h.assertCommandFails(1, []string{"restartd", "explain", "watched"}, "no container is called")
	h.runCommand("restartd", "start", "unwatched")
	unwatched.WaitForRuns(2)
	unwatched.waitUntilSupervised()
	unwatched.Crash()
}

func TestImageLabelsOfNerdctlAreIgnoredUnderCtr(t *testing.T) {
	h := startNode(t)
	db := h.runContainer("db", "always")
	// ctr copies an image's labels to the container, where they are indistinguishable from these.
	mislabelled := h.runWithCtr("impostor", "always", "--label", "nerdctl/name=db", "--label", "nerdctl/stop-timeout=2000000000")
	mislabelled.SetPlan(workload.Plan{StopDelay: time.Hour})
	h.runCommand("restartd", "stop", "db")
	db.assertDown(1)
	mislabelled.assertRunning(1)

	h.requireNoError(h.node.StopRestartd(syscall.SIGTERM))
	h.runCommand("restartd", "host-shutdown")
	mislabelled.assertDown(1)
}
