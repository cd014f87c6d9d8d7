//go:build e2e

package e2e

import (
	"reflect"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/testnode"
)

// releasedDaemon is an earlier release of restartd, running as the node's daemon.
type releasedDaemon struct {
	*host
	binary string
	daemon *testnode.Process
}

// The commits of the releases that upgrade tests start from.
const (
	// legacyRelease disables the restart plugin through the status label.
	legacyRelease   = "cd64abd"
	previousRelease = "aaf69f7"
)

func (h *host) startReleased(commit string, flags ...string) *releasedDaemon {
	h.Helper()
	binary, err := testnode.GetReleasedBinary(commit)
	h.requireNoError(err)
	r := &releasedDaemon{host: h, binary: binary}
	r.daemon, err = h.node.Start(append([]string{binary, "run"}, flags...)...)
	h.requireNoError(err)
	h.requireNoError(r.daemon.WaitForLog("supervising"))
	return r
}

// runContainer waits until the legacy release has disabled containerd's restart plugin for the container.
func (r *releasedDaemon) runContainer(name, policy string, flags ...string) *testContainer {
	r.Helper()
	a := r.host.runContainer(name, policy, flags...)
	r.waitUntil(name+" to be taken over", func() (any, bool) {
		return a.getRecord().Labels, a.getLabel(statusLabel) == "restartd" && a.getLabel(stateLabel) != ""
	})
	return a
}

func (r *releasedDaemon) stop() { r.requireNoError(r.daemon.Stop(syscall.SIGTERM)) }

// containerHistory holds the fields of explain's JSON that an upgrade must preserve.
type containerHistory struct {
	Name, State                 string
	RestartCount, TotalRestarts int
	LastExitCode                *int
	LastExitAt                  time.Time
	Problems                    []string
	Timeline                    []struct {
		Time                        time.Time
		Event, Cause                string
		ExitCode                    *int
		RanForSeconds, DelaySeconds float64
	}
}

func (h *host) getHistories(binary string, containers ...*testContainer) []containerHistory {
	argv := []string{binary, "explain", "--format", "json"}
	for _, a := range containers {
		argv = append(argv, a.Name)
	}
	return decodeLines[containerHistory](h, h.runCommand(argv...))
}

// getRestartTime returns the scheduled restart time that binary reports.
func (a *testContainer) getRestartTime(binary string) time.Time {
	a.Helper()
	output := a.runCommand(binary, "explain", "--format", "json", a.Name)
	return decodeLines[struct{ NextRestartAt time.Time }](a.host, output)[0].NextRestartAt
}

func TestLiveUpgradeFromLegacyReleasePreservesState(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	old := h.startReleased(legacyRelease)
	job, stopped, gaveUp := old.runContainer("job", "on-failure:3"), old.runContainer("stopped", "always"), old.runContainer("gave-up", "always", getLabelFlags("give-up-after=1")...)
	finished, waiting := old.runContainer("finished", "on-failure"), old.runContainer("waiting", "always", getLabelFlags("delay=1h")...)
	bare := h.runWithCtr("bare", "always", "--log-uri", "file:///var/tmp/bare.log")
	job.Crash()
	job.Crash()
	bare.Crash()
	stopped.Crash()
	h.runCommand("nerdctl", "stop", "stopped")
	gaveUp.StartCrashLoop(1)
	finished.Exit(0)
	waiting.Exit(1)
	for a, phase := range map[*testContainer]string{stopped: "stopped", gaveUp: "gave-up", finished: "exited", waiting: "backoff", job: "running", bare: "running"} {
		a.waitForState(phase)
	}
	// containerd clears the stop flag at startup, after which only the saved state records the stop.
	h.runCommand("ctr", "containers", "label", stopped.key.ID, stopLabel+"=false")
	containers := []*testContainer{job, stopped, gaveUp, finished, waiting, bare}
	before := h.getHistories(old.binary, containers...)
	previousRestartTime := waiting.getRestartTime(old.binary)

	old.stop()
	h.startDaemon()
	for _, a := range containers {
		a.waitForReconcile()
	}
	for i, after := range h.getHistories("restartd", containers...) {
		if len(after.Timeline) < 2 || !reflect.DeepEqual(after, before[i]) {
			t.Errorf("the upgrade changed\n%+v into\n%+v", before[i], after)
		}
	}
	if moved := waiting.getRestartTime("restartd").Sub(previousRestartTime); moved.Abs() > time.Second {
		t.Errorf("the scheduled restart time changed by %v", moved)
	}
	// A boot would have started these three.
	stopped.assertStaysDown("stopped", 2)
	gaveUp.assertStaysDown("gave-up", 2)
	waiting.assertStaysInBackoff(1)
	finished.assertStaysDown("exited", 1)
	job.assertStaysRunning(3)

	waiting.endBackoff()
	waiting.WaitForRuns(2)
	waiting.assertRestartCount(1)
	job.StartCrashLoop(1)
	job.waitForState("gave-up")
	job.assertDown(4)
	bare.Crash()
	h.waitForText("run 3", func() string { return h.runCommand("cat", "/var/tmp/bare.log") })

	h.reboot(h.node.PowerCut)
	stopped.WaitForRuns(3)
	finished.assertStaysDown("exited", 1)
	job.assertStaysDown("gave-up", 4)
}

func TestLiveUpgradeFromPreviousReleasePreservesStateAndAddresses(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	old := h.startReleased(previousRelease)
	runServer := func(name string, port int, policy string, flags ...string) server {
		s := h.runServer(name, port, policy, flags...)
		s.waitUntilTakenOver()
		s.waitForState("running")
		return s
	}
	running := runServer("running", 8081, "always")
	waiting := runServer("waiting", 8082, "always", getLabelFlags("delay=1h")...)
	stopped := runServer("stopped", 8083, "unless-stopped")
	finished := runServer("finished", 8084, "on-failure")

	running.Crash()
	running.assertServing()
	waiting.Exit(3)
	waiting.waitForState("backoff")
	h.runCommand(old.binary, "stop", stopped.Name)
	stopped.waitForState("stopped")
	finished.Exit(0)
	finished.waitForState("exited")
	running.waitForTaskStatus(model.TaskRunning)

	containers := []*testContainer{running.testContainer, waiting.testContainer, stopped.testContainer, finished.testContainer}
	expectedHistories := h.getHistories(old.binary, containers...)
	expectedRestartTime := waiting.getRestartTime(old.binary)
	expectedPid := running.getTask().Pid
	old.stop()
	h.startDaemon()

	running.waitUntilSupervised()
	waiting.waitForState("backoff")
	stopped.assertStaysDown("stopped", 1)
	finished.assertStaysDown("exited", 1)
	histories := h.getHistories("restartd", containers...)
	if diff := cmp.Diff(expectedHistories, histories); diff != "" {
		t.Errorf("the upgrade changed the output of explain (-before +after):\n%s", diff)
	}
	for _, history := range histories {
		if len(history.Timeline) < 2 {
			t.Errorf("the timeline of %s is %+v, expected at least a start and an exit", history.Name, history.Timeline)
		}
	}
	if restartTime := waiting.getRestartTime("restartd"); restartTime.IsZero() || restartTime.Sub(expectedRestartTime).Abs() > time.Second {
		t.Errorf("the scheduled restart time is %v, expected %v", restartTime, expectedRestartTime)
	}
	if pid := running.getTask().Pid; pid != expectedPid {
		t.Errorf("the pid of the running task is %d, expected %d", pid, expectedPid)
	}
	running.assertServing()
	waiting.assertDown(1)

	// The new daemon starts each container from the spec and network state that the previous release wrote.
	running.Crash()
	waiting.endBackoff()
	h.runCommand("restartd", "start", stopped.Name, finished.Name)
	var endpoints []testnode.ExpectedEndpoint
	for s, expected := range map[server]struct{ runCount, restartCount int }{running: {3, 2}, waiting: {2, 1}, stopped: {2, 0}, finished: {2, 0}} {
		s.WaitForRuns(expected.runCount)
		s.waitUntilSupervised()
		s.assertServing()
		s.assertSameAddresses()
		s.assertRunning(expected.runCount)
		s.assertRestartCount(expected.restartCount)
		endpoints = append(endpoints, s.getExpectedEndpoint())
	}
	h.assertNetworkResources(endpoints...)
}
