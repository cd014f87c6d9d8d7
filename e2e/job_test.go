//go:build e2e

package e2e

import (
	"syscall"
	"testing"

	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
	"github.com/restartd/restartd/store"
)

const jobLabel = "restartd/job"

func getServiceFlags(service string, flags ...string) []string {
	return append([]string{"--label", "com.docker.compose.project=shop", "--label", "com.docker.compose.service=" + service}, flags...)
}

// runMigration runs the job migrate of the project shop, and has it exit with code.
func (h *host) runMigration(policy string, code int) *testContainer {
	h.Helper()
	migrate := h.runContainer("migrate", policy, getServiceFlags("migrate")...)
	migrate.StartCrashLoop(code)
	h.waitUntil("migrate to exit", func() (any, bool) {
		task := migrate.getTask()
		return task, !task.IsAlive()
	})
	return migrate
}

// runDependant runs the service app of the project shop, which waits for migrate.
func (h *host) runDependant(policy string, settings ...string) *testContainer {
	h.Helper()
	return h.runContainer("app", policy, getServiceFlags("app", getLabelFlags(append(settings, "after=migrate:completed")...)...)...)
}

// waitUntilResultSaved reads the job record of a container without a policy, and the state of a supervised one.
func (a *testContainer) waitUntilResultSaved(expected store.JobOutcome) {
	a.Helper()
	a.waitForSavedState("the job outcome "+string(expected), func(state store.State) bool {
		return state.Lifetime.Job.Outcome == expected || a.parseRecord().LoadJobRecord().Outcome == expected
	})
}

// assertFails runs a command that must fail, and checks its error output.
func (h *host) assertFails(argv []string, expected ...string) {
	h.Helper()
	_, err := h.node.Run(argv...)
	if err == nil {
		h.Fatalf("%q succeeded, expected a failure", argv)
	}
	h.assertContains(err.Error(), expected...)
}

func TestFailedJobBlocksDependants(t *testing.T) {
	for _, policy := range []string{"no", "on-failure:1"} {
		t.Run(policy, func(t *testing.T) {
			h := startNode(t)
			migrate := h.runMigration(policy, 1)
			app := h.runDependant("unless-stopped")
			web := h.runContainer("web", "unless-stopped", getServiceFlags("web", getLabelFlags("after=app", "after-timeout=1h")...)...)
			// The start of control proves that an equal timeout has expired for app.
			h.runContainer("sick", "always", getHealthCheckFlags()...).SetPlan(workload.Plan{Unhealthy: true})
			control := h.runContainer("control", "always", getLabelFlags("after=sick", "after-timeout=3s")...)
			assertHeld := func() {
				t.Helper()
				app.waitForReportedState("waiting")
				h.assertFails([]string{"restartd", "ps", "--check", "app"}, `job "migrate" has failed with code 1`)
				app.assertDown(1)
				web.assertDown(1)
			}

			h.assertFails([]string{"restartd", "restart", "--project", "shop"},
				"app: not started, since job migrate has failed with code 1", "web: not started, since app is not started")
			assertHeld()

			h.runCommand("restartd", "set", "app", "after-timeout=1s")
			migrate.waitUntilResultSaved("failed")
			if policy != "no" {
				migrate.waitForState("gave-up")
			}
			h.reboot(h.node.PowerCut)
			control.WaitForRuns(2)
			assertHeld()
			h.assertContains(app.explain(), "restartd start migrate")

			migrate.SetPlan(workload.Plan{Exits: true})
			h.runCommand("nerdctl", "start", "migrate")
			app.WaitForRuns(2)
			web.WaitForRuns(2)
			h.runCommand("restartd", "wait-ready", "--project", "shop")
			h.runCommand("restartd", "ps", "--check", "app", "web")
		})
	}
}

func TestJobSuccessSurvivesBootAndStop(t *testing.T) {
	h := startNode(t)
	migrate := h.runMigration("no", 0)
	seed := h.runContainer("seed", "no", getServiceFlags("seed")...) // Nothing waits for it.
	bystander := h.runContainer("bystander", "no")
	app := h.runDependant("always")
	seed.Exit(0)
	bystander.Exit(0)
	migrate.waitUntilResultSaved("succeeded")
	seed.waitUntilResultSaved("succeeded")
	h.runCommand("restartd", "stop", "--project", "shop")

	h.reboot(h.node.PowerCut)
	app.WaitForRuns(2)
	h.runCommand("restartd", "wait-ready", "--project", "shop", "--timeout", "30s")
	h.runCommand("restartd", "ps", "--check")
	migrate.assertDown(1)
	if label := bystander.getLabel(jobLabel); label != "" {
		t.Errorf("a container that nothing depends on has the label %s=%s", jobLabel, label)
	}
}

func TestJobWithUnobservedExitIsReportedAndBlocksNoDependant(t *testing.T) {
	h := startNode(t)
	migrate := h.runContainer("migrate", "no")
	app := h.runDependant("always")
	h.waitUntil("the run to be recorded", func() (any, bool) {
		record := migrate.parseRecord().LoadJobRecord()
		return record, record.Running
	})
	h.reboot(h.node.PowerCut)
	app.WaitForRuns(2)
	h.assertFails([]string{"restartd", "ps", "--check"}, `the end of "migrate" was not seen`)
}

func TestStackWithFailedJobStillBootsAfterUpgrade(t *testing.T) {
	for _, policy := range []string{"no", "on-failure:1"} {
		t.Run(policy, func(t *testing.T) {
			h := startNodeWithoutDaemon(t, testnode.Options{})
			binary, err := testnode.GetReleasedBinary(previousRelease)
			h.requireNoError(err)
			oldDaemon, err := h.node.Start(binary, "run")
			h.requireNoError(err)
			h.requireNoError(oldDaemon.WaitForLog("supervising"))
			migrate := h.runMigration(policy, 1)
			if policy != "no" {
				migrate.waitForState("gave-up")
			}
			app := h.runDependant("always")
			app.waitUntilTakenOver()
			h.requireNoError(oldDaemon.Stop(syscall.SIGTERM))

			h.startDaemon()
			app.Crash()
			app.waitUntilSupervised()
			if policy != "no" {
				migrate.waitForState("gave-up")
			}
			h.reboot(h.node.PowerCut)
			app.WaitForRuns(3)
		})
	}
}
