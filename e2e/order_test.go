//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
)

func TestDependantWaitsForHealthAfterBootAndCrash(t *testing.T) {
	h := startNode(t)
	const warmUp = 3 * time.Second
	db, app := h.runContainer("db", "always", getHealthCheckFlags(getLabelFlags("unhealthy=ignore")...)...), h.runContainer("app", "always", getLabelFlags("after=db")...)
	db.SetPlan(workload.Plan{HealthyAfter: warmUp})
	assertStartOrder := func(run int) {
		t.Helper()
		if lag := app.WaitForRuns(run)[run-1].Start.Sub(db.WaitForRuns(run)[run-1].Start); lag < warmUp {
			t.Errorf("run %d of app began %v after that of db", run, lag)
		}
	}
	h.reboot(h.node.PowerCut)
	assertStartOrder(2)
	db.Exit(1)
	h.waitUntil("db's task to exit", func() (any, bool) {
		task := db.getTask()
		return task, task.Status != model.TaskRunning || db.CountRuns() > 2
	})
	app.Exit(1)
	assertStartOrder(3)

	app.waitForReconcile()
	db.waitForReconcile()
	time.Sleep(healthRetryPeriod) // A probe may be in flight.
	probes := len(db.ReadRuns()[2].Probes)
	time.Sleep(time.Second) // This is five probe intervals.
	if len(db.ReadRuns()[2].Probes) != probes {
		t.Error("db is still probed, though nothing waits for it")
	}
}

func TestDependantWaitsForStartedAndCompletedConditions(t *testing.T) {
	h := startNode(t, "--after-timeout", "1h")
	unhealthy, job, bareJob := h.runContainer("sick", "always", getHealthCheckFlags()...), h.runContainer("job", "on-failure"), h.runContainer("bare-job", "no")
	unhealthy.SetPlan(workload.Plan{Unhealthy: true})
	web := h.runContainer("web", "always", getLabelFlags("after=sick:started,job:completed,bare-job:completed")...)
	plain := h.runContainer("plain", "always", getLabelFlags("after=bare-job")...)
	web.Exit(1)
	for _, a := range []*testContainer{job, bareJob} {
		h.waitForText("for "+a.Name+":completed", func() string { return h.runCommand("restartd", "ps") })
		web.assertDown(1)
		a.Exit(0)
	}
	web.WaitForRuns(2)
	h.assertContains(web.explain(), "waits for job:completed, bare-job:completed")

	unhealthy.SetPlan(workload.Plan{})
	job.waitForState("exited")
	h.reboot(h.node.PowerCut)
	web.WaitForRuns(3)
	plain.WaitForRuns(2)
	unhealthy.waitForHealth("healthy")
	h.runCommand("restartd", "ps", "--check")
	job.assertDown(1)
	bareJob.assertDown(1)
}

func TestUnsatisfiableDependencyDoesNotBlockStart(t *testing.T) {
	h := startNode(t, "--after-timeout", "1h")
	h.runContainer("stopped", "unless-stopped")
	h.runCommand("nerdctl", "stop", "stopped")
	unhealthy := h.runContainer("sick", "always", getHealthCheckFlags()...)
	unhealthy.SetPlan(workload.Plan{Unhealthy: true})
	containers := []*testContainer{
		h.runContainer("cycle-a", "always", getLabelFlags("after=cycle-b")...), h.runContainer("cycle-b", "always", getLabelFlags("after=cycle-a")...),
		h.runContainer("lost", "always", getLabelFlags("after=nobody, stopped")...), h.runContainer("short-timeout", "always", getLabelFlags("after=sick", "after-timeout=10s")...),
	}
	stuck := h.runContainer("stuck", "always", getLabelFlags("after=sick")...)
	h.reboot(h.node.PowerCut)
	for _, a := range containers {
		a.WaitForRuns(2)
	}
	h.assertContains(h.readLog(), "cycle", `named \"nobody\"`, `\"stopped\" is down`, "did not come up within 10s")
	h.assertContains(h.runCommand("restartd", "explain", "cycle-a", "lost", "stuck"), "cycle", `named "nobody"`, `"stopped" is down`, "once sick is ready")
	h.assertContains(containers[3].explain(), "waits for sick, for at most 10s", "sick did not come up within 10s")
	stuck.assertDown(1)
	h.runCommand("restartd", "set", "stuck", "after=")
	stuck.WaitForRuns(2)
}

func TestComposeExampleRecoversFromFailureAndReboot(t *testing.T) {
	h := startNode(t)
	h.requireNoError(h.node.ImportImage("default", testnode.ImageSpec{Name: "restartd.test/busybox:latest"}))
	compose := func(args ...string) string {
		return h.runCommand(append([]string{"env", "IMAGE=restartd.test/busybox:latest", "nerdctl", "compose", "-p", "shop",
			"-f", filepath.Join(testnode.GetCheckoutPath(), "docs/examples/compose.yaml")}, args...)...)
	}
	// Each service prints a line when it starts, and app says whether db was ready.
	waitForServiceLog := func(service, line string, times int) {
		t.Helper()
		h.waitUntil(fmt.Sprintf("%s to print %q %d times", service, line, times), func() (any, bool) {
			out, _ := h.node.Run("nerdctl", "logs", "shop-"+service+"-1") // It can fail while a task is being created.
			return out, strings.Count(out, line) >= times
		})
	}
	waitForPage := func() {
		t.Helper()
		h.waitUntil("db's page", func() (any, bool) {
			status, _ := h.httpGet("http://127.0.0.1:8080/")
			return status, status == http.StatusOK
		})
	}
	compose("up", "-d")
	waitForPage()
	h.runCommand("nerdctl", "exec", "shop-db-1", "rm", "/tmp/index.html")
	waitForServiceLog("db", "db starts", 2)
	waitForServiceLog("report", "report made", 2)

	ready := strings.Count(h.runCommand("nerdctl", "logs", "shop-app-1"), "db is ready")
	h.reboot(h.node.PowerCut)
	waitForServiceLog("app", "db is ready", ready+1)
	compose("up", "-d", "--force-recreate")
	waitForPage()
	compose("down")
	h.assertTasks(0)
}
