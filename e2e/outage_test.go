//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/restartd/restartd/internal/testnode"
)

// exitAndWait returns once the process has gone, and so its shim has the exit code.
func (a *testContainer) exitAndWait(code int) {
	a.Helper()
	a.Exit(code)
	a.waitUntil(a.Name+" to exit", func() (any, bool) {
		return a.ReadRuns(), !a.IsRunning()
	})
}

func (a *testContainer) assertLastExitCode(expected int) {
	a.Helper()
	if code := a.runCommand("restartd", "ps", "--format", "{{.LastExitCode}}", a.Name); code != fmt.Sprint(expected) {
		a.Errorf("the last exit code of %s is %s, expected %d", a.Name, code, expected)
	}
}

// waitForOrphanedShimRemoval waits out the window in which the daemon's cleanup of a forgotten task fails nerdctl start.
// The daemon creates the bundle before the shim exits, so the shim is checked first.
func (a *testContainer) waitForOrphanedShimRemoval() {
	a.Helper()
	a.waitUntil("the shim and the bundle of "+a.Name+" to be removed", func() (any, bool) {
		remains := a.runShell(`pgrep -af "^[^ ]*containerd-shim.* -id $1 " || ls -d "/run/containerd/io.containerd.runtime.v2.task/default/$1" 2>/dev/null || true`, a.key.ID)
		return remains, remains == ""
	})
}

func TestExitCodeSurvivesContainerdOutage(t *testing.T) {
	for name, version := range map[string]testnode.Version{"latest": testnode.Latest, "1.7": testnode.V17} {
		t.Run(name, func(t *testing.T) {
			runWithEachStopSignal(t, func(t *testing.T, signal syscall.Signal) {
				h := startNodeWithoutDaemon(t, testnode.Options{Version: version})
				h.startDaemon()
				finished, failed := h.runContainer("finished", "on-failure"), h.runContainer("failed", "on-failure")
				h.restartContainerd(signal, func() {
					h.waitForLog("waiting for containerd")
					finished.exitAndWait(0)
					failed.exitAndWait(3)
				})
				failed.WaitForRuns(2)
				failed.assertLastExitCode(3)
				finished.waitForState("exited")
				finished.assertDown(1)
				finished.assertLastExitCode(0)
				h.assertTasks(1)
			})
		})
	}
}

func TestExitCodeSurvivesUpgradeOfBothDaemons(t *testing.T) {
	h := startNode(t)
	finished, failed := h.runContainer("finished", "on-failure"), h.runContainer("failed", "on-failure")
	h.requireNoError(h.node.StopRestartd(syscall.SIGTERM))
	h.restartContainerd(syscall.SIGTERM, func() {
		finished.exitAndWait(0)
		failed.exitAndWait(3)
	})
	h.startDaemon()
	failed.WaitForRuns(2)
	failed.assertLastExitCode(3)
	finished.waitForState("exited")
	finished.assertDown(1)
}

func TestContainerLogsAfterCrashDuringOutage(t *testing.T) {
	runWithEachStopSignal(t, func(t *testing.T, signal syscall.Signal) {
		h := startNode(t)
		s := h.runServer("web", 8081, "always")
		h.restartContainerd(signal, func() { s.exitAndWait(1) })
		s.WaitForRuns(2)
		s.assertServing()
		s.assertSameAddresses()
		// This is several times what a pipe holds.
		h.runCommand("nerdctl", "exec", "web", "sh", "-c", "yes output | head -c 500000 >/proc/1/fd/1; echo end-of-output >/proc/1/fd/1")
		h.waitUntil("the output to be logged", func() (any, bool) {
			lastLine := h.runCommand("nerdctl", "logs", "--tail", "1", "web")
			return lastLine, strings.HasSuffix(lastLine, "end-of-output")
		})
		s.assertRunning(2)
		h.assertTasks(1)
		h.assertNetworkResources(s.getExpectedEndpoint())
	})
}

func TestStartFailsWhileLoggerBinaryIsMissing(t *testing.T) {
	binDirectory := t.TempDir()
	h := startNodeWithoutDaemon(t, testnode.Options{Path: []string{binDirectory}})
	nerdctl := filepath.Join(binDirectory, "nerdctl")
	h.runShell(`cp "$(type -p nerdctl)" "$1"`, nerdctl)
	h.startDaemon()
	a := h.runContainer("web", "always", getLabelFlags("max-delay=500ms")...)
	h.requireNoError(os.Rename(nerdctl, nerdctl+".moved"))
	a.Exit(1)
	h.waitForLog("start failed")
	h.assertContains(h.readLog(), nerdctl)
	a.assertDown(1)

	h.requireNoError(os.Rename(nerdctl+".moved", nerdctl))
	a.WaitForRuns(2)
	h.waitForText("run 2", func() string { return h.runCommand("nerdctl", "logs", "web") })
}

// An outage can kill the hook of a start after it has allocated an address, and before nerdctl has recorded that.
func TestUnrecordedIPAllocationOfStoppedContainerIsReleased(t *testing.T) {
	h := startNode(t)
	s := h.runServer("web", 8081, "always")
	h.runCommand("restartd", "stop", "web")
	s.waitForState("stopped")
	h.killDaemon()
	h.runShell(`printf 'default-%s\r\neth0' "$1" >/var/lib/cni/networks/bridge/10.4.0.99`, s.key.ID)
	h.startDaemon()
	h.assertNetworkResources(s.getReleasedEndpoint())
	s.start("start")
	s.assertServing()
}

func TestNerdctlStartWorksAfterDaemonIsKilledWhileRemovingOrphanedShim(t *testing.T) {
	h, _ := startNodeWithFaultInjection(t)
	a := h.runContainer("web", "unless-stopped")
	h.runCommand("nerdctl", "stop", "web")
	a.waitForState("stopped")
	h.runShell(`mkdir -p /run/fault; pidof restartd >"/run/fault/after delete"`)
	h.restartContainerd(syscall.SIGTERM)
	h.waitUntilDaemonExits()
	h.startDaemon()
	h.waitForCommandSuccess("test", "!", "-e", "/run/containerd/io.containerd.runtime.v2.task/default/"+a.key.ID)
	a.start("start")
}

// nerdctl stop leaves the masquerade rules to the deletion of the task, and nerdctl rm deletes none without a task.
func TestOutageLeavesNoRulesOfStoppedContainer(t *testing.T) {
	runWithEachStopSignal(t, func(t *testing.T, signal syscall.Signal) {
		h := startNode(t)
		s := h.runServer("web", 8081, "unless-stopped")
		h.runCommand("nerdctl", "stop", "web")
		s.waitForState("stopped")
		h.restartContainerd(signal)
		h.waitUntil("the rules to be deleted", func() (any, bool) {
			rules := h.runCommand("iptables-save")
			return rules, !strings.Contains(rules, s.key.ID)
		})
		s.waitForOrphanedShimRemoval()
		s.start("start")
		s.assertServing()
		h.runCommand("nerdctl", "rm", "--force", "web")
		h.assertNetworkResources()
	})
}

func TestRemovalAfterOutageLeavesNoRulesWhileDaemonIsDown(t *testing.T) {
	runWithEachStopSignal(t, func(t *testing.T, signal syscall.Signal) {
		h := startNode(t)
		s := h.runServer("web", 8081, "unless-stopped")
		h.runCommand("nerdctl", "stop", "web")
		s.waitForState("stopped")
		h.killDaemon()
		h.restartContainerd(signal)
		h.runCommand("nerdctl", "rm", "web")
		h.assertNetworkResources()
	})
}
