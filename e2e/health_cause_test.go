//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/testnode/workload"
)

var autoheal = []string{"--label", "autoheal=true"}

func TestDependencyProbesDoNotCountTowardRetries(t *testing.T) {
	h := startNode(t)
	db := h.runContainer("db", "always", getHealthCheckFlags(append(autoheal, "--health-interval", "1h", "--health-start-interval", "200ms")...)...)
	app := h.runContainer("app", "always", getLabelFlags("after=db", "after-timeout=1h")...)
	db.SetPlan(workload.Plan{Unhealthy: true})
	app.Exit(1)
	h.waitUntil("five times as many failed probes as retries", func() (any, bool) {
		runs := db.ReadRuns()
		return runs, len(runs) > 1 || len(getFailedProbes(runs[0])) >= 10
	})
	db.SetPlan(workload.Plan{})
	app.WaitForRuns(2)
	db.assertRunning(1)
}

func TestMissingProbeExecutableIsReportedWithoutRestart(t *testing.T) {
	h := startNode(t)
	for i, check := range []string{"curl -f http://localhost", "curl -f http://localhost || exit 1", "curl -f http://localhost >/dev/null 2>&1 || exit 1"} {
		a := h.runContainer(fmt.Sprint("web", i), "always", getHealthCheckFlags(append(autoheal, "--health-cmd", check)...)...)
		h.waitUntil("a restart or the report of an unrunnable check", func() (any, bool) {
			output := a.explain()
			return output, a.CountRuns() > 1 || strings.Contains(output, "cannot be run")
		})
		time.Sleep(healthRetryPeriod)
		a.assertStaysRunning(1)
		h.assertFails([]string{"restartd", "ps", "--check", a.Name}, `the container has no executable "curl"`)
	}
}

func TestAutohealStopTimeoutIsHonoured(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("db", "always", getHealthCheckFlags(append(autoheal, "--stop-timeout", "1", "--label", "autoheal.stop.timeout=600")...)...)
	a.SetPlan(workload.Plan{Unhealthy: true, StopDelay: 4 * time.Second})
	a.waitUntilSignalled()
	a.SetPlan(workload.Plan{})
	if run := a.WaitForRuns(2)[0]; run.End.IsZero() {
		t.Error("the container was killed before its shutdown had ended")
	}
}

func TestProbeThatPidsLimitPreventsCountsAsFailed(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("web", "always", getHealthCheckFlags(append(autoheal, "--pids-limit", "60", "--health-retries", "8")...)...)
	a.waitForHealth("healthy")
	// Lowering the limit to what the workload uses has the same effect as a leak of processes, and cannot race a probe.
	h.runShell(`cd "$(dirname "$(find /sys/fs/cgroup -path "*$1*" -name pids.max)")"; ls /proc/"$2"/task | wc -l >pids.max`, a.key.ID, fmt.Sprint(a.getTask().Pid))
	a.WaitForRuns(2)
	h.assertContains(a.explain(), "could not start within the container's pids limit")
}

func TestProbeOutputReachesNeitherLogNorLabelsAfterRecovery(t *testing.T) {
	// Delivery to this URL fails, so the message stays saved in a label.
	h := startNode(t, "--debug", "--webhook-url", "http://127.0.0.1:1/hook")
	const password = "swordfish"
	a := h.runContainer("web", "always", getHealthCheckFlags("--health-cmd", `workload probe || { echo sword"fish"; exit 1; }`)...)
	a.SetPlan(workload.Plan{Unhealthy: true})
	a.waitForHealth("unhealthy")
	h.assertContains(a.explain(), password)
	h.waitForText(password, func() string { return a.getLabel("restartd/alert") })

	a.SetPlan(workload.Plan{})
	a.waitForHealth("healthy")
	h.waitUntil("the probe output to be removed from the labels", func() (any, bool) {
		labels := a.getRecord().Labels
		return labels, !strings.Contains(fmt.Sprint(labels), password)
	})
	if strings.Contains(h.readLog(), password) {
		t.Errorf("the log has the check's output:\n%s", h.readLog())
	}
}
