//go:build e2e

package e2e

import (
	"syscall"
	"testing"

	"github.com/restartd/restartd/internal/testnode"
)

const lockFile = "/run/containerd/restartd.lock"

// runAndStop returns a stopped container with policy always, which only a boot restarts.
func (h *host) runAndStop() *testContainer {
	h.Helper()
	a := h.runContainer("stopped", "always")
	h.runCommand("nerdctl", "stop", a.Name)
	a.waitForState("stopped")
	return a
}

func TestDeletedLockFileIsNotTreatedAsReboot(t *testing.T) {
	runWithEachStopSignal(t, func(t *testing.T, stopSignal syscall.Signal) {
		for name, loss := range map[string]string{"file": lockFile, "directory": "/run/containerd"} {
			t.Run(name, func(t *testing.T) {
				h := startNode(t)
				a := h.runAndStop()
				h.requireNoError(h.node.StopRestartd(syscall.SIGTERM))
				h.runCommand("ctr", "tasks", "rm", a.key.ID)
				h.restartContainerd(stopSignal, func() { h.runCommand("rm", "-r", loss) })
				h.assertContains(h.runCommand("restartd", "ps"), "always stopped")
				h.startDaemon()
				a.assertStaysDown("stopped", 1)

				h.reboot(h.node.PowerCut)
				a.WaitForRuns(2)
			})
		}
	})
}

func TestLegacyBootTokenIsReusedWithinBoot(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	const randomToken = "MFRGGZDFMZTWQ2LK"
	h.runShell(`printf '%s\n{}\n' "$1" >"$2"`, randomToken, lockFile)
	h.startDaemon()
	h.assertContains(h.runAndStop().getLabel(stateLabel), randomToken)
}

func TestSecondDaemonIsRejectedAfterLockFileDeletion(t *testing.T) {
	runWithEachStopSignal(t, func(t *testing.T, stopSignal syscall.Signal) {
		h := startNode(t, "--max-delay", "7m")
		a := h.runContainer("web", "always")
		h.runCommand("rm", lockFile)
		h.assertCommandFails(1, []string{"restartd", "run"}, "another restartd already supervises")
		h.assertCommandFails(1, []string{"restartd", "release"}, "a daemon is running")
		a.Crash()
		h.restartContainerd(stopSignal)
		h.assertContains(a.explain(), "max-delay=7m")
	})
}
