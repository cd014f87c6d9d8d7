//go:build deploy

package deploy

import (
	"syscall"
	"testing"

	"github.com/restartd/restartd/internal/testnode"
)

func TestRescueWithCtrAlone(t *testing.T) {
	t.Parallel()
	// The restart plugin of Debian's containerd ignores the stop flag, so it exposes any container that the script wrongly
	// enables.
	for name, test := range map[string]struct {
		containerd testnode.Version
		// isOldRelease runs the release that takes containers over through their status label.
		released bool
	}{"latest": {containerd: testnode.Latest}, "debian": {containerd: testnode.Debian}, "after the last release": {testnode.Latest, true}} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, testnode.Options{Version: test.containerd})
			binary, err := testnode.BuildRestartd()
			requireNoError(t, err)
			takeoverLabel, expectedValue := logURILabel, disabledLogURIPrefix
			if test.released {
				binary, takeoverLabel, expectedValue = runOnHost(t, "hack/released", "cd64abd")+"/restartd", statusLabel, "restartd"
			}
			daemon := h.startProcess(binary, "run")
			requireNoError(t, daemon.WaitForLog("supervising"))
			running := h.runContainer("running", "always")
			crashed := h.runContainer("crashed", "always")
			stopped := h.runContainer("stopped", "always")
			stoppedWithoutDaemon := h.runContainer("stopped-unseen", "always")
			finalCode := h.runContainer("final-code", "always", "--label", "restartd/no-restart-codes=78")
			for _, container := range []testContainer{running, crashed, stopped, stoppedWithoutDaemon, finalCode} {
				container.waitForLabel(takeoverLabel, expectedValue)
				container.waitForPhase("running")
			}
			h.runCommand("nerdctl", "stop", stopped.id)
			stopped.waitForPhase("stopped")
			finalCode.Exit(78)
			finalCode.waitForLabel("restartd/state", `"verdict"`)

			requireNoError(t, daemon.Stop(syscall.SIGKILL))
			// The latest containerd clears the stop flag here, which leaves only restartd's state.
			requireNoError(t, h.node.StopContainerd(syscall.SIGTERM))
			requireNoError(t, h.node.StartContainerd())
			h.runCommand("nerdctl", "stop", stoppedWithoutDaemon.id)
			crashed.Exit(1)
			assertAllStayStopped(crashed)

			h.runShell(readDocumentedScript(t, "rescue.md", "containers label"))

			crashed.waitForCurrentRun(2)
			running.assertRestartByContainerd()
			assertAllStayStopped(stopped, stoppedWithoutDaemon, finalCode)
		})
	}
}
