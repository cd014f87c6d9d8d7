//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
	"github.com/restartd/restartd/store"
)

var removals = flag.Int("removals", 40, "how many containers TestRemovalIsFinal runs and removes")

// runAndRemove creates and immediately removes containers, and checks that nothing leaks. It describes
// each removal that raced with a restart: the container ran again, or the removal had to be repeated.
func (h *host) runAndRemove(times int) (collided []string) {
	containers, output := make([]*testContainer, times), make([]string, times)
	var group errgroup.Group
	group.SetLimit(3)
	for i := range times {
		a := h.newContainer(fmt.Sprint("brief", i))
		containers[i] = a
		group.Go(func() (err error) {
			output[i], err = h.node.Shell(`name=$1; shift; nerdctl run -d "$@" >/dev/null; sleep 0.1; nerdctl rm -f "$name" 2>&1`,
				append([]string{a.Name}, a.BuildRunArgs("always")...)...)
			return err
		})
	}
	h.requireNoError(group.Wait())
	for i, a := range containers {
		if output[i] != a.Name {
			h.runCommand("nerdctl", "rm", "-f", a.Name)
		}
	}
	h.assertTasks(0)
	if left := h.runShell(`ctr containers ls -q; find /var/lib/nerdctl/*/containers/default -mindepth 1`); left != "" {
		h.Errorf("leaked resources: %s", left)
	}
	for i, a := range containers {
		if runs := a.CountRuns(); runs > 1 || output[i] != a.Name {
			collided = append(collided, fmt.Sprintf("%s ran %d times, and rm printed %q", a.Name, runs, output[i]))
		}
	}
	return collided
}

// slowPlugin polls once an hour. It is for race tests, in which a poll of the restart plugin
// just before the takeover would be attributed to restartd.
var slowPlugin = testnode.Options{Config: `version = 3
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.cri.v1.images", "io.containerd.cri.v1.runtime"]
[plugins."io.containerd.monitor.container.v1.restart"]
interval = "1h"
`}

func TestRemovalIsFinal(t *testing.T) {
	h := startNodeWithoutDaemon(t, slowPlugin)
	h.startDaemon()
	if collided := h.runAndRemove(*removals); len(collided) > 0 {
		t.Error(collided)
	}
}

func TestRemovalIsFinalWithoutNerdctlLock(t *testing.T) {
	h := startNodeWithoutDaemon(t, slowPlugin)
	daemon, err := h.node.Start("unshare", "--mount", "sh", "-c", "mount -m -t tmpfs -o ro tmpfs /var/lib/nerdctl && exec restartd run")
	h.requireNoError(err)
	h.requireNoError(daemon.WaitForLog("supervising"))
	if collided := h.runAndRemove(15); len(collided) > 0 {
		t.Error(collided)
	}
	h.runContainer("web", "always").Crash()
	h.requireNoError(daemon.WaitForLog("cannot open nerdctl's lock"))
}

func TestRestartWaitsForRemovalIfNerdctlTakesNoLock(t *testing.T) {
	h := startNode(t)
	h.runCommand("mkdir", "/run/state")
	a := h.runWithCtr("old", "always", "--annotation", "nerdctl/state-dir=/run/state")
	h.assertContains(h.runCommand("restartd", "doctor"), "old is of a nerdctl that may remove it without a lock")
	killed := time.Now()
	h.runCommand("ctr", "tasks", "kill", "-s", "KILL", "old")
	if waited := a.WaitForRuns(2)[1].Start.Sub(killed); waited < 5*time.Second {
		t.Errorf("the restart followed the kill after %v, expected at least 5s", waited)
	}
}

func TestStopAndRemovalSucceedDuringCrashLoop(t *testing.T) {
	h := startNodeWithoutDaemon(t, slowPlugin)
	h.flags = []string{"--max-delay", "100ms"}
	h.startDaemon()
	random := rand.New(rand.NewPCG(3, 4))
	// waitUntilMidRestart starts a crash loop and returns at a random offset into a restart.
	waitUntilMidRestart := func(a *testContainer) {
		runs := a.CountRuns()
		a.StartCrashLoop(1)
		a.WaitForRuns(runs + 1)
		time.Sleep(time.Duration(random.IntN(200)) * ms)
	}

	a := h.runContainer("looper", "always")
	for range 8 {
		waitUntilMidRestart(a)
		_, _ = h.node.Run("nerdctl", "stop", "looper") // It may find the task gone as it signals.
		a.waitForState("stopped")
		runs := a.CountRuns()
		a.waitForReconcile()
		a.assertStaysDown("stopped", runs)
		a.SetPlan(workload.Plan{})
		a.start("start")
	}
	for range 8 {
		waitUntilMidRestart(a)
		h.runCommand("nerdctl", "rm", "-f", "looper")
		h.assertTasks(0)
		// Reuse the name immediately, as compose does.
		runs := a.CountRuns()
		a.SetPlan(workload.Plan{})
		a.runWithNerdctl("always").WaitForRuns(runs + 1)
		a.assertRestartCount(0)
	}
}

func TestRecreatedContainerInheritsNoState(t *testing.T) {
	h := startNode(t)
	a := h.runWithCtr("twin", "always", "--label", "restartd/delay=1h")
	a.Exit(1)
	a.waitForState("backoff")
	h.runShell(`ctr containers rm twin; ctr containers create "$@"`, a.BuildCtrArgs("always")...)
	h.waitForFullReconcile()
	a.assertDown(1)
	if saved := a.getLabel(stateLabel); saved != "" {
		t.Errorf("the recreated container has the state %s", saved)
	}
}

func TestRolledBackLabelsAreRepaired(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("job", "on-failure:2")
	old := a.getRecord().Labels
	a.Crash()
	_, err := h.containerd.SetLabels(t.Context(), a.key, store.Patch{stateLabel: old[stateLabel], countLabel: "0", statusLabel: "running"})
	h.requireNoError(err)
	a.waitUntilSupervised()
	a.assertRestartCount(1)
	h.restartDaemon()
	a.StartCrashLoop(1)
	a.waitForState("gave-up")
	a.assertDown(3)
}
