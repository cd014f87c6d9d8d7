//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
	"github.com/restartd/restartd/store"
)

// getHealthCheckFlags returns flags for a health check with a short interval and the default timeout.
func getHealthCheckFlags(flags ...string) []string {
	return append([]string{"--health-cmd", workload.ProbeCommand, "--health-interval", "200ms", "--health-retries", "2"}, flags...)
}

func getFailedProbes(run workload.Run) []workload.Probe {
	return slices.DeleteFunc(run.Probes, func(probe workload.Probe) bool { return probe.Passed })
}

var restartUnhealthy = getLabelFlags("unhealthy=restart")

func TestUnhealthyContainerIsRestartedOncePerFailure(t *testing.T) {
	h := startNode(t)
	const startPeriod = 2 * time.Second
	a := h.runContainer("web", "on-failure:2", getHealthCheckFlags(append(restartUnhealthy, "--health-start-period", startPeriod.String())...)...)
	bystander := h.runContainer("bystander", "always", getHealthCheckFlags(getLabelFlags("unhealthy=ignore")...)...)
	// The interval is long enough that no probe runs between the unhealthy result and the stop signal.
	longInterval := h.runContainer("unhurried", "on-failure:1", getHealthCheckFlags(append(restartUnhealthy, "--health-interval", "4s")...)...)
	longInterval.SetPlan(workload.Plan{Unhealthy: true})
	a.waitForProbeCount(1, 1)
	a.SetPlan(workload.Plan{Unhealthy: true}) // It ends with code 0 on SIGTERM.
	a.waitForState("gave-up")
	a.assertDown(3)
	for i, run := range a.ReadRuns() {
		failed := getFailedProbes(run)
		graceful := len(run.Signals) == 1 && run.Signals[0].Signal == syscall.SIGTERM
		if len(failed) < 2 || !graceful || (i > 0 && run.End.Sub(a.ReadRuns()[i-1].End) < startPeriod) {
			t.Errorf("run %d: %d failed probes, signals %v, lasted %v", i+1, len(failed), run.Signals, run.End.Sub(run.Start))
		}
	}
	if failed := getFailedProbes(longInterval.WaitForRuns(2)[0]); len(failed) != 2 {
		t.Errorf("it was stopped after %d failed probes, expected 2", len(failed))
	}
	if probes := len(bystander.ReadRuns()[0].Probes); probes > 0 || a.getLabel(stopLabel) != "false" {
		t.Errorf("%d unexpected probes; stop flag %s", probes, a.getLabel(stopLabel))
	}
	h.assertContains(a.explain(), "stopped for being unhealthy", "the check exited with code 1")
}

func TestUnhealthyStopEscalatesToSIGKILLAfterDaemonRestart(t *testing.T) {
	h := startNode(t)
	h.requireNoError(h.node.ImportImage("default", testnode.ImageSpec{
		Name: testnode.Image, StopSignal: "SIGINT",
		Healthcheck: &testnode.Healthcheck{Test: []string{"CMD", "/bin/workload", "probe"}, Interval: 200 * ms, Retries: 1},
	}))
	a := h.runContainer("deaf", "on-failure", append(restartUnhealthy, "--stop-timeout", "4")...)
	a.SetPlan(workload.Plan{Unhealthy: true, StopDelay: time.Hour})
	a.waitUntilSignalled()
	h.killDaemon()
	a.SetPlan(workload.Plan{})
	h.startDaemon()
	runs := a.WaitForRuns(2)
	firstFailureTime := getFailedProbes(runs[0])[0].Time
	if runs[0].Signals[0].Signal != syscall.SIGINT || runs[1].Start.Sub(firstFailureTime) < 4*time.Second || a.getLabel(stopLabel) != "false" {
		t.Errorf("signals %v, back after %v, stop flag %s", runs[0].Signals, runs[1].Start.Sub(firstFailureTime), a.getLabel(stopLabel))
	}
	a.assertRestartCount(1)
}

func TestPauseOrOutageDoesNotMarkContainerUnhealthy(t *testing.T) {
	runWithEachStopSignal(t, func(t *testing.T, stopSignal syscall.Signal) {
		h := startNode(t)
		a := h.runContainer("web", "always", getHealthCheckFlags(append(restartUnhealthy, "--health-retries", "1")...)...)
		waitForProbes := func() {
			before := len(a.ReadRuns()[0].Probes)
			a.waitForProbeCount(1, before+2)
		}
		waitForProbes()
		h.runCommand("nerdctl", "pause", "web")
		time.Sleep(healthRetryPeriod)
		h.runCommand("nerdctl", "unpause", "web")
		waitForProbes()
		h.restartContainerd(stopSignal, func() { time.Sleep(time.Second) })
		waitForProbes()
		h.restartDaemon()
		waitForProbes()
		a.assertRunning(1)
	})
}

func TestHungProbeIsKilledWithChildProcesses(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("web", "always", append(restartUnhealthy, "--health-cmd", workload.ProbeCommand+"; true",
		"--health-interval", "200ms", "--health-timeout", "1s", "--health-retries", "1000")...)
	a.SetPlan(workload.Plan{ProbeHangs: true})
	countHungProbes := func() int { return len(getFailedProbes(a.ReadRuns()[0])) }
	h.waitForCount("hung probes", 2, countHungProbes)
	h.restartDaemon() // This most likely interrupts a probe.
	h.waitForCount("hung probes", 4, countHungProbes)
	h.requireNoError(h.node.StopRestartd(syscall.SIGTERM))
	h.waitUntil("all probe processes to exit", func() (any, bool) {
		pids := h.runShell(`pgrep -f '^/bin/(sh -c /bin/)?workload probe' || true`)
		return pids, pids == ""
	})
	// The workload reaps no child.
	if zombies := h.runShell(`pgrep -l -r Z -P "$1" || true`, fmt.Sprint(a.getTask().Pid)); zombies != "" {
		t.Errorf("zombies were left: %s", zombies)
	}
	a.assertRunning(1)
}

func (a *testContainer) getHealth() string {
	return a.runCommand("restartd", "ps", "--format", `{{if eq .Name "`+a.Name+`"}}{{json .Health}}{{end}}`)
}

func (a *testContainer) waitForHealth(health string) {
	a.Helper()
	a.waitUntil(a.Name+" to be "+health, func() (any, bool) {
		actual := a.getHealth()
		return actual, actual == `"`+health+`"`
	})
}

func TestHealthIsReportedByDefaultAndAfterReboot(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("web", "always", getHealthCheckFlags("--health-cmd", `workload probe || { printf 'db is \033[2Jaway'; exit 1; }`)...)
	a.waitForHealth("healthy")
	h.reboot(h.node.PowerCut)
	a.WaitForRuns(2)
	a.waitForHealth("healthy")
	h.runCommand("restartd", "ps", "--check")

	a.SetPlan(workload.Plan{Unhealthy: true})
	a.waitForHealth("unhealthy")
	h.assertCommandFails(1, []string{"restartd", "ps", "--check"}, "web")
	h.assertContains(a.explain(), "It is unhealthy: the check exited with code 1: db is [2Jaway")
	h.assertContains(h.runCommand("nerdctl", "ps"), "(unhealthy)")
	written, probes := a.getRecord().UpdatedAt, len(a.ReadRuns()[1].Probes)
	a.waitForProbeCount(2, probes+4)
	if !a.getRecord().UpdatedAt.Equal(written) {
		t.Error("the container was updated although its health status is unchanged")
	}

	a.SetPlan(workload.Plan{})
	a.waitForHealth("healthy")
	h.assertContains(h.runCommand("nerdctl", "ps"), "(healthy)")
	a.assertRunning(2)
}

func TestDaemonSkipsProbesWhileNerdctlRunsThem(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("web", "always", getHealthCheckFlags("--health-interval", "8s", "--health-retries", "1")...)
	a.SetPlan(workload.Plan{Unhealthy: true})
	// This is what nerdctl's timer runs.
	byNerdctl := 0
	h.waitUntil("web to be unhealthy", func() (any, bool) {
		h.runCommand("nerdctl", "container", "healthcheck", "web")
		byNerdctl++
		health := a.getHealth()
		return health, health == `"unhealthy"`
	})
	if probes := len(a.ReadRuns()[0].Probes); probes != byNerdctl {
		t.Errorf("%d probes, of which nerdctl ran %d", probes, byNerdctl)
	}
	a.waitForProbeCount(1, byNerdctl+1)
}

func TestUnrunnableHealthCheckCausesNoRestartAndBlocksNoDependant(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("bare", "always", getHealthCheckFlags(restartUnhealthy...)...)
	_, err := h.containerd.SetLabels(t.Context(), a.key, store.Patch{"nerdctl/healthcheck": `{"Test":["CMD","/missing"],"Interval":200000000}`})
	h.requireNoError(err)
	h.waitForLog("the health check cannot be run")
	h.runContainer("dependant", "always", getLabelFlags("after=bare", "after-timeout=1h")...).Crash()
	h.assertContains(a.explain(), "the health check cannot be run", "/missing")
	time.Sleep(healthRetryPeriod)
	a.assertStaysRunning(1)
}

func TestShellFormHealthCheckRunsWithoutShell(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("web", "always", getHealthCheckFlags(restartUnhealthy...)...)
	h.runCommand("nerdctl", "exec", "web", "rm", "/bin/sh")
	probes := len(a.ReadRuns()[0].Probes)
	a.waitForProbeCount(1, probes+4)
	a.waitForHealth("healthy")
	a.assertRunning(1)
}

func TestFullRunDirectoryDoesNotMarkContainerUnhealthy(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("web", "always", getHealthCheckFlags(append(restartUnhealthy, "--health-retries", "1")...)...)
	a.waitForHealth("healthy")
	h.runShell(`mount -o remount,size=8m /run; cat /dev/zero >/run/filler || true`)
	h.waitForLog("the health check cannot be run")
	time.Sleep(healthRetryPeriod)
	h.assertContains(a.explain(), "no space left on device")
	h.runCommand("rm", "/run/filler")
	a.waitForHealth("healthy")
	a.assertRunning(1)
}
