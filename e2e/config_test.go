//go:build e2e

package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
)

// startDaemonWithVariables starts a daemon that the node does not track.
func (h *host) startDaemonWithVariables(variables ...string) *testnode.Process {
	h.Helper()
	daemon, err := h.node.Start(append(append([]string{"env"}, variables...), "restartd", "run")...)
	h.requireNoError(err)
	h.requireNoError(daemon.WaitForLog("supervising"))
	return daemon
}

func TestDaemonSupervisesInSpiteOfInvalidVariables(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("web", "always")
	h.requireNoError(h.node.PowerCut())
	h.requireNoError(h.node.PowerOn())
	daemon := h.startDaemonWithVariables("RESTARTD_MAX_DELAY=60", "RESTARTD_LOG_FORMAT=xml", "RESTARTD_DEBUG=maybe", "RESTARTD_UNHEALTHYY=restart",
		"RESTARTD_NODE_NAME=https://example.test/s3cret", "RESTARTD_FACTOR=3", "RESTARTD_LISTEN="+metricsAddress, "RESTARTD_SERVICE_HOST=10.0.0.1")
	a.WaitForRuns(2)

	invalid := []string{"RESTARTD_MAX_DELAY", "RESTARTD_LOG_FORMAT", "RESTARTD_DEBUG", "RESTARTD_NODE_NAME"}
	const suggestion = "RESTARTD_UNHEALTHYY has no effect; did you mean RESTARTD_UNHEALTHY?"
	h.waitForStatus("/healthz", http.StatusOK)
	status, readiness := h.httpGet("http://" + metricsAddress + "/readyz")
	if status != http.StatusServiceUnavailable {
		t.Errorf("/readyz answered %d, expected 503", status)
	}
	doctor := h.runShell("! restartd doctor")
	h.assertContains(readiness, invalid...)
	h.assertContains(doctor, append(invalid, suggestion)...)
	h.assertContains(daemon.ReadLog(), append(invalid, suggestion)...)
	h.assertContains(a.explain(), "by flag: factor=3", "max-delay=1m")
	if output := readiness + doctor + daemon.ReadLog(); strings.Contains(output, "s3cret") || strings.Contains(output, "SERVICE_HOST") {
		t.Errorf("the output has the URL or a variable of Kubernetes:\n%s", output)
	}

	h.requireNoError(daemon.Stop(syscall.SIGTERM))
	h.assertCommandFails(2, []string{"restartd", "run", "--max-delay", "60"}, "no unit")
	h.assertCommandFails(2, []string{"env", "RESTARTD_MAX_DELAY=60", "restartd", "run", "--dry-run"}, "RESTARTD_MAX_DELAY", "no unit")
	for _, assignment := range []string{"RESTARTD_ADDRESS=tcp://localhost", "RESTARTD_NAMESPACE=a b", "RESTARTD_DRY_RUN=maybe"} {
		h.assertCommandFails(2, []string{"env", assignment, "restartd", "run"})
	}
}

func TestInvalidStandbyVariableLeavesStandbyUnchanged(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	h.startWithStandby()
	a := h.runContainer("web", "always")
	expected := h.listStandbyIDs()
	h.requireNoError(h.node.StopRestartd(syscall.SIGTERM))
	for _, variables := range [][]string{{"RESTARTD_STANDBY=ture"}, {"RESTARTD_STANDBY=true", "RESTARTD_STANDBY_MOUNTS=relative", "RESTARTD_FACTOR=3"}} {
		daemon := h.startDaemonWithVariables(variables...)
		a.Crash()
		h.assertContains(h.runShell("! restartd doctor"), "cannot use RESTARTD_STANDBY")
		h.requireNoError(daemon.Stop(syscall.SIGTERM))
		if listStandbyIDs := h.listStandbyIDs(); listStandbyIDs != expected {
			t.Fatalf("with %v the standbys are %q, expected %q", variables, listStandbyIDs, expected)
		}
	}
}

func TestReleaseOfOneNamespaceKeepsStandbyForOthers(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	h.requireNoError(h.node.ImportImage("edge", testnode.ImageSpec{Name: testnode.Image}))
	h.startWithStandby()
	kept, released := h.runContainer("kept", "always"), h.newContainer("released")
	released.key.Namespace = "edge"
	released.runWithNerdctl("always")
	h.leaveToStandby()

	h.runCommand("restartd", "release", "-n", "edge")
	if h.listStandbyPids() == "" {
		t.Fatal("the standby was removed")
	}
	kept.Crash()
	released.Crash() // containerd's restart plugin restarts it.
	kept.Crash()
	if released.isTakenOver() {
		t.Error("the standby has taken the released container over again")
	}
	h.runCommand("restartd", "release")
	h.assertNoStandby()
}

func TestSoftRebootResetsRestartCount(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("web", "on-failure:1")
	a.Crash()
	a.waitUntilSupervised()
	a.SetPlan(workload.Plan{StopCode: 143})
	// As under systemctl soft-reboot, every process ends, and the boot ID and /run stay.
	h.beginShutdown()
	h.requireNoError(h.node.StopContainerd(syscall.SIGTERM))
	h.runShell(`pkill -KILL -x containerd-shim || true`)
	h.requireNoError(h.node.StartContainerd())
	h.startDaemon()
	h.waitUntil("the third run or the state gave-up", func() (any, bool) {
		state := a.getReport().State
		return state, a.CountRuns() == 3 || state == "gave-up"
	})
	a.assertRunning(3)
	a.assertRestartCount(0)
}

func TestExplainShowsOutputWithoutHistoryLabel(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("job", "on-failure")
	a.Exit(0)
	a.waitForState("exited")
	h.killDaemon()
	h.runCommand("ctr", "containers", "label", a.key.ID, "restartd/history=")
	h.assertContains(a.explain(), "| run 1")
}
