//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/store"
)

func TestRandomDaemonCrashesPreserveRunCount(t *testing.T) {
	h := startNode(t)
	containers := []*testContainer{h.runContainer("first", "on-failure:5"), h.runWithCtr("second", "on-failure:5")}
	for _, a := range containers {
		a.StartCrashLoop(1)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for kills := 0; kills < 40 && containers[0].CountRuns() < 6; kills++ {
		time.Sleep(time.Duration(random.IntN(400)) * ms)
		h.restartDaemon()
	}
	for _, a := range containers {
		a.assertStaysDown("gave-up", 6)
		// A daemon crash can extend a downtime by a grace period, so only the reported delay is exact.
		a.assertMinDelays(100*ms, 200*ms, 400*ms, 800*ms, 1600*ms)
		a.assertReportedDelays(100*ms, 200*ms, 400*ms, 800*ms, 1600*ms, 0)
	}
}

func TestCrashDuringOutageCausesOneRestart(t *testing.T) {
	runWithEachStopSignal(t, func(t *testing.T, stopSignal syscall.Signal) {
		h := startNode(t)
		containers := []*testContainer{h.runContainer("web", "on-failure:5"), h.runWithCtr("bare", "always")}
		each := func(f func(*testContainer)) {
			for _, a := range containers {
				f(a)
			}
		}
		each((*testContainer).Crash)
		h.killDaemon()
		each(func(a *testContainer) { a.Exit(1) })
		time.Sleep(restartPluginPeriod)
		each(func(a *testContainer) { a.assertDown(2) })
		h.startDaemon()
		each(func(a *testContainer) { a.WaitForRuns(3) })
		// Wait for Start to return: an interrupted Start is a different scenario.
		each(func(a *testContainer) {
			a.waitForTaskStatus(model.TaskRunning)
		})
		h.restartContainerd(stopSignal, func() { each(func(a *testContainer) { a.Exit(1) }) })
		each(func(a *testContainer) { a.WaitForRuns(4) })
		each(func(a *testContainer) {
			a.assertStaysRunning(4)
			a.assertRestartCount(3)
		})
	})
}

func TestPolicyAndSavedStateDetermineStartAtBoot(t *testing.T) {
	for name, down := range map[string]func(*testnode.Node) error{
		"power cut": (*testnode.Node).PowerCut, "orderly shutdown": (*testnode.Node).ShutDownInOrder, "all at once": (*testnode.Node).ShutDownAtOnce,
	} {
		t.Run(name, func(t *testing.T) {
			h := startNode(t)
			returns := map[*testContainer]bool{}
			for i, policy := range []string{"always", "unless-stopped", "on-failure:1"} {
				running, stopped := h.runContainer(fmt.Sprint("running", i), policy), h.runContainer(fmt.Sprint("stopped", i), policy)
				ended := h.runContainer(fmt.Sprint("ended", i), policy, "--label", "restartd/no-restart-codes=78")
				running.Crash()
				h.runCommand("nerdctl", "stop", stopped.Name)
				ended.Exit(78)
				stopped.waitForState("stopped")
				ended.waitForState("exited")
				returns[running], returns[stopped], returns[ended] = true, i == 0, i < 2
			}
			finished, unstarted := h.runContainer("finished", "on-failure"), h.newContainer("unstarted")
			finished.Exit(0)
			unstarted.key.ID = containerID.FindString(h.runCommand(append([]string{"nerdctl", "create"}, unstarted.BuildRunArgs("always")...)...))
			finished.waitForState("exited")
			returns[finished], returns[unstarted] = false, false
			before := map[*testContainer]int{}
			for a := range returns {
				before[a] = a.CountRuns()
			}

			time.Sleep(shutdownAttributionPeriod)
			// The programs end with code 0 on SIGTERM.
			h.reboot(func() error { return down(h.node) })
			for a, returns := range returns {
				if returns {
					h.waitUntil(a.Name+" to start at boot", func() (any, bool) {
						runCount := a.CountRuns()
						return runCount, a.IsRunning() && runCount > before[a]
					})
					a.assertRestartCount(0)
				}
			}
			for a, returns := range returns {
				if !returns {
					a.assertNoStartScheduled(before[a])
				}
			}
		})
	}
}

func TestFailedStartIsReportedAndRetried(t *testing.T) {
	h := startNode(t, "--max-delay", "500ms")
	h.runCommand("mkdir", "/var/tmp/data")
	a := h.runContainer("web", "on-failure:1", "-v", "/var/tmp/data:/data")
	h.runCommand("rmdir", "/var/tmp/data")
	a.Exit(1)
	h.waitForLog("times=4")
	h.assertContains(a.getReport().StartError, "/var/tmp/data")
	h.assertContains(a.explain(), "could not be started", "no such file or directory")
	if strings.Contains(h.readLog(), "times=3") {
		t.Error("a repeated error was not deduplicated in the log")
	}
	h.restartDaemon()
	h.runCommand("mkdir", "/var/tmp/data")
	a.WaitForRuns(2)
	a.assertRestartCount(1)
	h.assertTasks(1)
}

func TestKilledShimCausesOneRestart(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("web", "on-failure:5")
	h.runShell(`kill -KILL $(ps -o ppid= -p "$1")`, fmt.Sprint(a.getTask().Pid))
	a.WaitForRuns(2)
	a.assertStaysRunning(2)
	a.assertRestartCount(1)
}

func TestUnreadableStateIsReportedAndReplaced(t *testing.T) {
	h := startNode(t)
	running, crashed, stopped := h.runContainer("running", "on-failure:2"), h.runContainer("crashed", "always"), h.runContainer("stopped", "always")
	running.Crash()
	h.runCommand("nerdctl", "stop", "stopped")
	h.killDaemon()
	crashed.Exit(1)
	for a, state := range map[*testContainer]string{running: `{"v":1,"crea`, crashed: `{"v":99}`, stopped: "\x1b[2J"} {
		_, err := h.containerd.SetLabels(t.Context(), a.key, store.Patch{stateLabel: state})
		h.requireNoError(err)
	}
	h.startDaemon()
	h.assertContains(h.readLog(), "the saved state is damaged", "from a newer restartd")
	crashed.WaitForRuns(2)
	running.StartCrashLoop(1)
	running.assertStaysDown("gave-up", 3)
	crashed.waitUntilSupervised()
	crashed.assertRunning(2)
	stopped.assertStaysDown("stopped", 1)
	h.assertContains(stopped.explain(), "damaged")
}

func TestFullDiskDoesNotBlockRestarts(t *testing.T) {
	const database = "/var/lib/containerd/io.containerd.metadata.v1.bolt"
	h := startNodeWithoutDaemon(t, testnode.Options{OnBoot: "mount -m -t tmpfs -o size=8m tmpfs " + database})
	h.startDaemon()
	a := h.runContainer("web", "on-failure:2")
	h.runShell(`cat /dev/zero >"$1/filler" || true`, database)
	// Exhaust the database's free pages.
	for i, size, failureCount := 0, 4000, 0; failureCount < 30; i++ {
		if _, err := h.containerd.SetLabels(t.Context(), a.key, store.Patch{fmt.Sprint("filler", i): strings.Repeat("x", size)}); err == nil {
			failureCount = 0
			continue
		}
		size, failureCount = max(size/2, 1), failureCount+1
		time.Sleep(30 * ms) // A reader may be holding pages that are about to be free.
	}
	a.StartCrashLoop(1)
	h.waitForLog("no space left on device")
	a.WaitForRuns(3)
	a.waitForReportedState("gave-up")
	h.assertContains(a.explain(), "exited with code 1", "2 restarts of 2", "its state cannot be saved", "no space left on device")
	h.runCommand("rm", database+"/filler")
	a.waitForState("gave-up")
	a.assertDown(3)
	a.assertRestartCount(2)
}
