//go:build e2e

package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
)

// inspectResult holds fields of the output of nerdctl inspect.
type inspectResult struct {
	Status       string
	RestartCount int
}

func (a *testContainer) inspect() inspectResult {
	a.Helper()
	var shown string
	a.waitUntil("nerdctl inspect to succeed", func() (any, bool) {
		var err error // It can fail while a task is being replaced.
		shown, err = a.node.Run("nerdctl", "inspect", "--format", `{"RestartCount":{{.RestartCount}},"Status":"{{.State.Status}}"}`, a.Name)
		return err, err == nil
	})
	return decodeLines[inspectResult](a.host, shown)[0]
}

func (a *testContainer) assertInspected(status string, count int) {
	a.Helper()
	if actual, expected := a.inspect(), (inspectResult{status, count}); actual != expected {
		a.Errorf("nerdctl inspect %s: %+v, expected %+v", a.Name, actual, expected)
	}
}

func (a *testContainer) assertListedAs(status string) {
	a.Helper()
	if actual := a.runCommand("nerdctl", "ps", "-a", "--filter", "name=^"+a.Name+"$", "--format", "{{.Status}}"); !strings.HasPrefix(actual, status) {
		a.Errorf("nerdctl ps shows %s as %q, expected %s", a.Name, actual, status)
	}
}

// fastPlugin polls every 50 ms, to expose any interval in which the restart plugin is enabled.
var fastPlugin = testnode.Options{Config: strings.Replace(slowPlugin.Config, `"1h"`, `"50ms"`, 1)}

func TestNerdctlShowsRestartCountAndBackoff(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("web", "always")
	a.Crash()
	a.waitUntilSupervised()
	a.assertInspected("running", 1)
	a.assertListedAs("Up")
	waiting := h.runInBackoff("waiting", "on-failure")
	waiting.assertInspected("restarting", 1)
	waiting.assertListedAs("Restarting (1)")
	a.start("restart")
	a.assertInspected("running", 0)
}

func TestNerdctlShowsTerminalStatesAsExited(t *testing.T) {
	h := startNode(t)
	gaveUp, final := h.runContainer("gave-up", "always", getLabelFlags("give-up-after=1")...), h.runContainer("final", "unless-stopped", getLabelFlags("no-restart-codes=78")...)
	finalJob, stopped := h.runContainer("final-job", "on-failure", getLabelFlags("no-restart-codes=78")...), h.runContainer("stopped", "always")
	gaveUp.StartCrashLoop(1)
	final.Exit(78)
	finalJob.Exit(78)
	h.runCommand("nerdctl", "stop", "stopped")
	down := map[*testContainer]string{gaveUp: "gave-up", final: "exited", finalJob: "exited", stopped: "stopped"}
	for a, phase := range down {
		a.waitForState(phase)
	}
	time.Sleep(restartPluginPeriod)
	logged := h.node.Containerd().ReadLog()
	for a := range down {
		a.assertListedAs("Exited")
		if actual := a.inspect().Status; actual != "exited" {
			t.Errorf("nerdctl inspect %s: %s", a.Name, actual)
		}
	}
	time.Sleep(restartPluginPeriod)
	if added := strings.TrimPrefix(h.node.Containerd().ReadLog(), logged); strings.Contains(added, "apply change") {
		t.Errorf("containerd's restart plugin keeps retrying:\n%s", added)
	}
}

func TestManualStartDoesNotEnableRestartPlugin(t *testing.T) {
	h := startNodeWithoutDaemon(t, fastPlugin)
	h.startDaemon()
	stopped, restarted, gaveUp := h.runContainer("stopped", "always"), h.runContainer("restarted", "unless-stopped"), h.runContainer("gave-up", "on-failure", getLabelFlags("give-up-after=1")...)
	h.runCommand("nerdctl", "stop", "stopped")
	stopped.waitForState("stopped")
	gaveUp.Crash()
	gaveUp.Exit(1)
	gaveUp.waitForState("gave-up")

	h.requireNoError(h.node.Restartd().Signal(syscall.SIGSTOP))
	h.runShell("nerdctl start stopped gave-up; nerdctl restart restarted")
	runs := map[*testContainer]int{stopped: 2, restarted: 2, gaveUp: 3}
	for a, run := range runs {
		a.WaitForRuns(run)
		a.Exit(1)
	}
	time.Sleep(restartPluginPeriod)
	for a, run := range runs {
		a.assertDown(run)
	}
	h.requireNoError(h.node.Restartd().Signal(syscall.SIGCONT))
	for a, run := range runs {
		a.assertRestarted(run + 1)
	}
}

// These cases mirror nerdctl's tests of --restart. The containers exit immediately, so a restart
// plugin that polled every second would sometimes run before restartd's first reconcile.
func TestRestartPoliciesMatchNerdctlTestSuite(t *testing.T) {
	runWithEachStopSignal(t, func(t *testing.T, stopSignal syscall.Signal) {
		h := startNodeWithoutDaemon(t, slowPlugin)
		h.startDaemon()
		runFailing := func(name, policy string, flags ...string) *testContainer {
			a := h.newContainer(name)
			a.SetPlan(workload.Plan{Exits: true, Code: 1})
			a.key.ID = containerID.FindString(h.runCommand(append([]string{"nerdctl", "run", "-d"}, a.BuildRunArgs(policy, flags...)...)...))
			return a
		}

		limited := runFailing("limited", "on-failure:2")
		limited.waitForState("gave-up")
		limited.assertInspected("exited", 2)

		// The factor makes the second backoff delay long enough for the stop command.
		stopped := runFailing("stopped", "unless-stopped", getLabelFlags("delay=600ms", "factor=100")...)
		h.waitUntil("a restart count of 2", func() (any, bool) {
			result := stopped.inspect()
			return result, result.RestartCount == 2
		})
		h.runCommand("nerdctl", "stop", "stopped")
		stopped.waitForState("stopped")
		stopped.assertInspected("exited", 2)

		raised := runFailing("raised", "on-failure:1", getLabelFlags("delay=1h")...)
		h.runCommand("nerdctl", "update", "--restart", "on-failure:2", "raised")
		raised.endBackoff()
		raised.waitForState("gave-up")
		raised.assertInspected("exited", 2)

		added := h.runContainer("added", "no")
		h.runCommand("nerdctl", "update", "--restart", "on-failure", "added")
		h.runCommand("kill", "-KILL", strconv.Itoa(int(added.getTask().Pid)))
		added.WaitForRuns(2)
		added.waitUntilSupervised()
		added.assertInspected("running", 1)

		created := h.newContainer("created")
		created.key.ID = containerID.FindString(h.runCommand(append([]string{"nerdctl", "create"}, created.BuildRunArgs("always")...)...))
		h.runCommand("nerdctl", "run", "-d", "--name", "web", "--restart", "always", "-p", "127.0.0.1:8080:80", "--entrypoint", "sh", testnode.Image,
			"-c", "echo hello >/tmp/index.html; exec httpd -f -h /tmp")
		waitForPage := func() {
			h.waitUntil("the page", func() (any, bool) {
				status, page := h.httpGet("http://127.0.0.1:8080/")
				return page, fmt.Sprint(status, " ", strings.TrimSpace(page)) == "200 hello"
			})
		}
		waitForPage()
		// As systemctl kill does to containerd's whole unit.
		h.restartContainerd(stopSignal, func() { h.runShell(`pkill -KILL -x containerd-shim; pkill -KILL -x httpd`) })
		waitForPage()
		if status := created.getLabel(statusLabel); status != "" {
			t.Errorf("a container that was only created has the status %q", status)
		}
	})
}
