//go:build e2e

package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/testnode"
)

// The main scenarios run on every other supported node configuration.
func TestSupervisionWorksOnEachSupportedNodeConfiguration(t *testing.T) {
	runWithEachStopSignal(t, func(t *testing.T, stopSignal syscall.Signal) {
		for name, options := range map[string]testnode.Options{
			"stock config": {StockConfig: true}, "containerd 1.7": {Version: testnode.V17}, "Debian's containerd": {Version: testnode.Debian},
			"cgroup v2": {CgroupV2: true},
		} {
			t.Run(name, func(t *testing.T) {
				h := startNodeWithoutDaemon(t, options)
				h.startDaemon()
				run := h.runContainer
				if options.Version == testnode.Debian {
					// With the status label, since the restart plugin of 1.6 restarts whatever has it.
					run = func(name, policy string, flags ...string) *testContainer {
						a := h.runWithCtr(name, policy, flags...)
						h.runCommand("ctr", "containers", "label", name, statusLabel+"=running")
						a.waitUntilSupervised()
						return a
					}
				}
				job, finished, web := run("job", "on-failure:2"), run("finished", "on-failure"), run("web", "always")
				stopped, waiting := run("stopped", "always"), run("waiting", "unless-stopped", getLabelFlags("delay=1h")...)
				job.StartCrashLoop(1)
				finished.Exit(0)
				waiting.Exit(1)
				web.Crash()
				h.runCommand("restartd", "stop", "stopped", "waiting")
				for a, phase := range map[*testContainer]string{job: "gave-up", finished: "exited", stopped: "stopped", waiting: "stopped"} {
					a.waitForState(phase)
				}
				waiting.endBackoff()
				h.restartContainerd(stopSignal, func() { web.Exit(1) })
				web.WaitForRuns(3)
				h.restartDaemon()
				web.assertStaysRunning(3)
				web.assertRestartCount(2)
				stopped.assertStaysDown("stopped", 1)

				h.reboot(h.node.PowerCut)
				web.WaitForRuns(4)
				stopped.WaitForRuns(2)
				h.requireNoError(h.node.StopRestartd(syscall.SIGTERM))
				h.runCommand("restartd", "release")
				web.Crash()
				h.runCommand("restartd", "stop", "stopped")
				time.Sleep(restartPluginPeriod)
				stopped.assertDown(2)
				job.assertDown(3)
				job.assertDelays(100*ms, 200*ms)
				job.assertReportedDelays(100*ms, 200*ms, 0)
				finished.assertDown(1)
				waiting.assertDown(1)
			})
		}
	})
}
