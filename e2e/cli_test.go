//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
)

func (a *testContainer) restart() {
	a.Helper()
	runs := a.CountRuns()
	a.runCommand("restartd", "restart", a.Name)
	a.WaitForRuns(runs + 1)
	a.waitUntilSupervised()
}

func TestRestartCommandRunsFullNetworkSetupAndKeepsAddress(t *testing.T) {
	h := startNode(t)
	web := h.runServer("web", 8080, "on-failure")
	web.Crash()
	web.waitUntilSupervised()
	previousHookTime := web.getLastHookTime()
	web.restart()
	web.assertServing()
	web.assertRestartCount(0)
	if stopped := web.ReadRuns()[1]; web.getLastHookTime().Equal(previousHookTime) || stopped.End.IsZero() {
		t.Errorf("nerdctl's hook did not run, or the stop was not graceful: %+v", stopped)
	}
	h.assertContains(web.explain(), "A user restarted it", "stopped for a restart", "restarted by a user")

	h.killDaemon()
	web.restart()
	web.assertServing()
	h.startDaemon()
	web.Crash()
	web.assertServing()
	web.assertSameAddresses()
	h.assertNetworkResources(web.getExpectedEndpoint())
	web.assertRunning(5)
}

func TestRestartCommandKeepsRestartPluginEnabled(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	web := h.runContainer("web", "always")
	web.restart()
	time.Sleep(restartPluginPeriod)
	web.assertRunning(2)
	web.Crash()
}

// Each restart command runs at a different offset into the automatic restart.
func TestRestartCommandSucceedsDuringAutomaticRestart(t *testing.T) {
	h := startNode(t, "--max-delay", "200ms")
	for _, a := range []*testContainer{h.runContainer("nerd", "always"), h.runWithCtr("bare", "always")} {
		for round := range 8 {
			a.Exit(1)
			time.Sleep(time.Duration(round) * 20 * ms)
			a.runCommand("restartd", "restart", a.Name)
			a.WaitUntilRunning()
			a.waitUntilSupervised()
			a.assertRestartCount(0)
		}
	}
	h.assertTasks(2)
}

func TestRestartCommandCompletesAfterSIGHUP(t *testing.T) {
	h := startNode(t)
	vpn := h.runContainer("vpn", "unless-stopped")
	vpn.SetPlan(workload.Plan{StopDelay: time.Second})
	restart, err := h.node.Start("restartd", "restart", "vpn")
	h.requireNoError(err)
	vpn.waitUntilSignalled()
	h.requireNoError(restart.Stop(syscall.SIGHUP))
	vpn.WaitForRuns(2)
}

func TestKillCommandStopsOnlyWithSIGKILLOrStopSignal(t *testing.T) {
	h := startNode(t)
	web := h.runServer("web", 8080, "always")
	h.runCommand("restartd", "kill", "-s", "hup", "web")
	web.waitUntilSignalled()
	web.assertServing()
	h.assertNetworkResources(web.getExpectedEndpoint())
	web.Exit(0) // With the stop flag set, this exit would be final.
	web.WaitForRuns(2)
	web.waitUntilSupervised()

	matchingSignal, other := h.runContainer("polite", "always", "--stop-signal", "INT"), h.runContainer("other", "always", "--stop-signal", "INT")
	h.runCommand("restartd", "kill", "web")
	h.runCommand("restartd", "kill", "-s", "SIGINT", "polite")
	h.runCommand("restartd", "kill", "-s", "15", "other")
	other.WaitForRuns(2)
	web.assertStaysDown("stopped", 2)
	matchingSignal.assertStaysDown("stopped", 1)
	h.assertNetworkResources(web.getReleasedEndpoint(), matchingSignal.getReleasedEndpoint(), other.getReleasedEndpoint())
	h.assertCommandFails(1, []string{"restartd", "kill", "-s", "HUP", "web"}, "web: it is not running")
}

func TestEventsPrintsEachNewEventOnce(t *testing.T) {
	runWithEachStopSignal(t, func(t *testing.T, stopSignal syscall.Signal) {
		h := startNode(t)
		web, other := h.runContainer("web", "always"), h.runWithCtr("other", "always")
		web.Crash()
		events, err := h.node.Start("restartd", "events", "--format", "json", "web")
		h.requireNoError(err)
		h.requireNoError(events.WaitForLog("following 1 container"))
		other.Crash()
		web.Exit(3)
		web.WaitForRuns(3)
		h.requireNoError(events.WaitForLog(`"exitCode":3`))
		h.restartContainerd(stopSignal)
		h.runCommand("restartd", "set", "web", "delay=1h")
		web.Exit(4)
		h.requireNoError(events.WaitForLog(`"exitCode":4`))
		h.runCommand("nerdctl", "container", "prune", "-f")
		h.waitForLog("removed while it was due to restart")
		h.requireNoError(events.WaitForLog("removed"))
		h.runCommand(append([]string{"nerdctl", "run", "-d"}, web.BuildRunArgs("always")...)...)
		h.requireNoError(events.WaitForLog("started-by-user"))
		h.requireNoError(events.Stop(syscall.SIGINT))

		var actual []string
		for line := range strings.Lines(events.ReadLog()) {
			if !strings.HasPrefix(line, "restartd: ") {
				event := decodeLines[struct{ Name, Event string }](h, line)[0]
				actual = append(actual, event.Name+" "+event.Event)
			}
		}
		if expected := []string{"web exit", "web exit", "web removed", "web started-by-user"}; !slices.Equal(actual, expected) {
			t.Errorf("events = %q, expected %q", actual, expected)
		}
	})
}

func TestStatusReportsExistingTaskManualRestartAndPowerCut(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	web := h.runContainer("web", "always")
	time.Sleep(2 * time.Second) // Give the task an uptime that predates the daemon.
	h.startDaemon()
	atLeast := time.Since(web.ReadRuns()[0].Start).Truncate(time.Second)
	status := strings.TrimSpace(h.runCommand("restartd", "ps", "--format", "{{.Status}}"))
	if up, err := time.ParseDuration(strings.TrimPrefix(status, "up ")); err != nil || up < atLeast || up > atLeast+time.Minute {
		t.Errorf("the status is %q, expected an uptime of at least %v", status, atLeast)
	}

	web.start("restart")
	h.assertContains(web.explain(), "A user restarted it", "restarted by a user")
	web.Crash()
	web.waitUntilSupervised()
	h.waitForText("run 3", func() string { return h.runCommand("nerdctl", "logs", "web") })
	h.runShell(`head -c 100000 /dev/zero >>"$(echo /var/lib/nerdctl/*/containers/default/*/*-json.log)"; sync`)
	h.reboot(h.node.PowerCut)
	web.WaitForRuns(4)
	web.waitUntilSupervised()
	h.assertContains(web.explain(), "An earlier run ended when the host lost power or shut down", ": | run 3 Settings")
	h.assertContains(h.runCommand("restartd", "ps"), "host down")
}

func TestExplainReportsOOMKillOfChildProcess(t *testing.T) {
	h := startNode(t)
	web := h.runContainer("web", "always", "--memory", "32m", "--memory-swap", "32m")
	// containerd emits no event for some OOM kills.
	h.waitUntil("explain to report the OOM kill", func() (any, bool) {
		if _, err := h.node.Run("nerdctl", "exec", "web", "dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1"); err == nil {
			t.Fatal("the child was not killed")
		}
		time.Sleep(2500 * ms) // The daemon attributes the OOM event to a child if no exit follows within 2 s.
		output := web.explain()
		return output, strings.Contains(output, "A process in it was killed for lack of memory")
	})
	web.assertRunning(1)
}
