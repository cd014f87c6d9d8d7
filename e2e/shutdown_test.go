//go:build e2e

package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
)

// beginShutdown does what systemd does before it stops containerd.
func (h *host) beginShutdown() {
	h.Helper()
	h.requireNoError(h.node.StopRestartd(syscall.SIGTERM))
	h.runCommand("restartd", "host-shutdown")
}

// assertSignalled returns when the first run got the signal, which must be its only one.
func (a *testContainer) assertSignalled(expected syscall.Signal) time.Time {
	a.Helper()
	signals := a.ReadRuns()[0].Signals
	if len(signals) != 1 || signals[0].Signal != expected {
		a.Fatalf("%s got the signals %v, expected one %v", a.Name, signals, expected)
	}
	return signals[0].Time
}

func TestShutdownStopsDependantsFirstAndOthersConcurrently(t *testing.T) {
	h := startNode(t)
	const drain = 2 * time.Second
	db, provider := h.runContainer("db", "on-failure:1", "--stop-signal", "INT"), h.runContainer("owner", "unless-stopped")
	api := h.runContainer("api", "on-failure:1", getLabelFlags("after=db")...)
	consumer := h.runContainer("sharer", "no", "--network", "container:owner")
	slowStopping, paused := h.runContainer("stubborn", "always", "--stop-timeout", "2"), h.runWithCtr("paused", "always")
	db.SetPlan(workload.Plan{StopCode: 3})
	api.SetPlan(workload.Plan{StopDelay: drain})
	consumer.SetPlan(workload.Plan{StopDelay: drain})
	slowStopping.SetPlan(workload.Plan{StopDelay: time.Hour})
	h.runCommand("ctr", "tasks", "pause", "paused")

	h.assertCommandFails(1, []string{"restartd", "host-shutdown"}, "a daemon is running")
	h.beginShutdown()
	if elapsed := time.Since(slowStopping.assertSignalled(syscall.SIGTERM)); elapsed < 1500*ms || elapsed > 9*time.Second {
		t.Errorf("the shutdown ended %v after the signal to a container with a stop timeout of 2 s", elapsed)
	}
	apiEnd, consumerEnd := api.ReadRuns()[0].End, consumer.ReadRuns()[0].End
	if apiEnd.IsZero() || consumerEnd.IsZero() || db.assertSignalled(syscall.SIGINT).Before(apiEnd) || provider.assertSignalled(syscall.SIGTERM).Before(consumerEnd) {
		t.Errorf("a dependant did not end first: db %v, api %v, owner %v, sharer %v", db.ReadRuns(), api.ReadRuns(), provider.ReadRuns(), consumer.ReadRuns())
	}
	if api.assertSignalled(syscall.SIGTERM).After(consumerEnd) || consumer.assertSignalled(syscall.SIGTERM).After(apiEnd) {
		t.Errorf("api and sharer were stopped one after the other: %v, %v", api.ReadRuns(), consumer.ReadRuns())
	}
	paused.assertSignalled(syscall.SIGTERM)
	time.Sleep(restartPluginPeriod)
	returning := []*testContainer{db, provider, api, slowStopping, paused}
	for _, a := range returning {
		a.assertDown(1)
	}

	h.reboot(h.node.ShutDownInOrder)
	for _, a := range returning {
		a.WaitForRuns(2)
		a.assertRestartCount(0)
	}
	consumer.assertDown(1)
}

func TestShutdownSavesTransitionsMissedByDaemon(t *testing.T) {
	h := startNode(t, "--no-restart-codes", "78")
	stopped, restarted := h.runContainer("stopped", "unless-stopped"), h.runContainer("revived", "unless-stopped")
	justDone, done, final := h.runContainer("just-done", "on-failure"), h.runContainer("done", "on-failure"), h.runContainer("final", "on-failure")
	ignored := h.runContainer("ignored", "always", getLabelFlags("ignore=true")...)
	h.runCommand("nerdctl", "stop", "stopped", "revived")
	restarted.waitForState("stopped")
	justDone.Exit(0)
	justDone.waitForState("exited")

	h.requireNoError(h.node.StopRestartd(syscall.SIGTERM))
	done.Exit(0)
	final.Exit(78)
	restarted.start("start")
	restarted.WaitForRuns(2)
	monitors := h.runContainer("monitors", "always")
	h.beginShutdown()
	time.Sleep(restartPluginPeriod)
	restarted.assertDown(2)
	ignored.assertRunning(1)
	monitors.assertRunning(1)

	h.reboot(h.node.ShutDownInOrder)
	restarted.WaitForRuns(3)
	monitors.WaitForRuns(2)
	stopped.assertStaysDown("stopped", 1)
	for _, a := range []*testContainer{justDone, done, final} {
		a.assertStaysDown("exited", 1)
	}
}

func TestShutdownKillsPreparedTask(t *testing.T) {
	h := startNodeWithBlockingRunc(t)
	web := h.runWithConstantDelay("web", "on-failure")
	runs := web.prepareTask()
	h.killDaemon()
	h.runCommand("restartd", "host-shutdown")
	if status := web.getTask().Status; status != model.TaskStopped {
		t.Errorf("its task is %s", status)
	}
	web.assertDown(runs)
	h.reboot(h.node.ShutDownInOrder)
	web.WaitForRuns(runs + 1)
	web.assertRestartCount(0)
}

func TestStandbyIsInactiveDuringShutdownAndResumesAtBoot(t *testing.T) {
	for name, leave := range map[string]func(*host){"idle": func(*host) {}, "supervising": (*host).leaveToStandby} {
		t.Run(name, func(t *testing.T) {
			h := startNodeWithoutDaemon(t, testnode.Options{})
			h.startWithStandby()
			web := h.runContainer("web", "on-failure")
			web.SetPlan(workload.Plan{StopCode: 1})
			leave(h)
			h.beginShutdown()
			time.Sleep(6 * time.Second) // This is twice the standby's takeover delay.
			web.assertDown(1)
			h.requireNoError(h.node.ShutDownInOrder())
			h.requireNoError(h.node.PowerOn())
			web.WaitForRuns(2)
		})
	}
}
