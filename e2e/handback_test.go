//go:build e2e

package e2e

import (
	"encoding/json"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/testnode"
)

const logURILabel = "containerd.io/restart.loguri"

// canPluginStart reports whether labels allow containerd's restart plugin to start the container after a crash.
func canPluginStart(labels map[string]string) bool {
	_, err := url.Parse(labels[logURILabel])
	return labels[statusLabel] == "running" && err == nil
}

func TestLegacyLabelMigrationNeverEnablesRestartPlugin(t *testing.T) {
	h := startNodeWithoutDaemon(t, fastPlugin)
	old := h.startReleased(legacyRelease)
	running, waiting, stopped := old.runContainer("running", "always"), old.runContainer("waiting", "always", getLabelFlags("delay=1h")...), old.runContainer("stopped", "always")
	running.Crash()
	waiting.Exit(1)
	h.runCommand("nerdctl", "stop", "stopped")
	running.waitForState("running")
	waiting.waitForState("backoff")
	stopped.waitForState("stopped")
	old.stop()

	events, err := h.node.Start("ctr", "events", `topic=="/containers/update"`)
	h.requireNoError(err)
	h.waitUntil("ctr to subscribe", func() (any, bool) {
		h.runCommand("ctr", "containers", "label", running.key.ID, "listening=yes")
		output := events.ReadLog()
		return output, strings.Contains(output, "listening")
	})
	h.startDaemon()
	running.assertStaysRunning(2)
	running.assertInspected("running", 1)
	waiting.assertInspected("restarting", 1)
	waiting.assertStaysInBackoff(1)
	stopped.assertStaysDown("stopped", 1)
	stopped.start("start")
	for line := range strings.Lines(events.ReadLog()) {
		var update struct{ Labels map[string]string }
		_, payload, _ := strings.Cut(line, "/containers/update ")
		h.requireNoError(json.Unmarshal([]byte(payload), &update))
		if canPluginStart(update.Labels) {
			t.Errorf("a label update enabled the restart plugin: %v", update.Labels)
		}
	}
	running.Crash()
	h.waitUntil("the output of run 3", func() (any, bool) {
		out, _ := h.node.Run("nerdctl", "logs", "running") // It can fail while a task is being created.
		return out, strings.Contains(out, "run 3")
	})
}

func TestReleaseRestoresContainersOfLegacyAndCurrentVersion(t *testing.T) {
	runWithEachStopSignal(t, func(t *testing.T, stopSignal syscall.Signal) {
		h := startNodeWithoutDaemon(t, testnode.Options{})
		h.requireNoError(h.node.ImportImage("new", testnode.ImageSpec{Name: testnode.Image}))
		old := h.startReleased(legacyRelease)
		var running, waiting, stopped []*testContainer
		populate := func(run func(name string, flags ...string) *testContainer) {
			running, waiting, stopped = append(running, run("running")), append(waiting, run("waiting", getLabelFlags("delay=1h")...)), append(stopped, run("stopped"))
			due, down := waiting[len(waiting)-1], stopped[len(stopped)-1]
			due.Exit(1)
			h.runCommand("nerdctl", "-n", down.key.Namespace, "stop", down.Name)
			due.waitForState("backoff")
			down.waitForState("stopped")
		}
		populate(func(name string, flags ...string) *testContainer {
			return old.runContainer("old-"+name, "always", flags...)
		})
		old.stop()
		h.flags = []string{"-n", "new"}
		h.startDaemon()
		populate(func(name string, flags ...string) *testContainer {
			return h.newContainerInNamespace("new", "new-"+name).runWithNerdctl("always", flags...)
		})
		h.requireNoError(h.node.StopRestartd(syscall.SIGTERM))

		h.assertContains(h.runCommand("restartd", "release"), "6 containers")
		assertRestartedWithOutput := func(a *testContainer, run int) {
			t.Helper()
			a.waitForRunAfter(run, "the release")
			h.waitUntil("the output of "+a.Name, func() (any, bool) {
				out, _ := h.node.Run("nerdctl", "-n", a.key.Namespace, "logs", a.Name) // It can fail while a task is being created.
				return out, strings.Count(out, "run ") == run
			})
		}
		for i := range running {
			running[i].Exit(1)
			assertRestartedWithOutput(running[i], 2)
			assertRestartedWithOutput(waiting[i], 2)
		}
		h.restartContainerd(stopSignal)
		time.Sleep(restartPluginPeriod)
		// The restart plugin also manages a stopped container after a manual start.
		for _, a := range stopped {
			a.assertDown(1)
			h.runCommand("nerdctl", "-n", a.key.Namespace, "start", a.Name)
			a.WaitForRuns(2)
			a.Exit(1)
			assertRestartedWithOutput(a, 3)
		}
		h.requireNoError(h.node.PowerCut())
		h.requireNoError(h.node.PowerOn())
		for _, a := range running {
			a.waitForRunAfter(3, "a boot with no restartd")
		}
	})
}

func TestIgnoreReleasesContainerInBackoffOrStopped(t *testing.T) {
	h := startNode(t)
	waiting, stopped := h.runInBackoff("waiting", "always"), h.runContainer("stopped", "always")
	h.runCommand("nerdctl", "stop", "stopped")
	stopped.waitForState("stopped")
	for _, a := range []*testContainer{waiting, stopped} {
		h.runCommand("restartd", "set", a.Name, "ignore=true")
	}
	waiting.waitForRunAfter(2, "the release")
	h.waitUntil("the release of stopped", func() (any, bool) {
		labels := stopped.getRecord().Labels
		return labels, labels[releasedLabel] != ""
	})
	time.Sleep(restartPluginPeriod)
	h.killDaemon()
	stopped.assertDown(1)
	h.runCommand("nerdctl", "start", "stopped")
	stopped.WaitForRuns(2)
	stopped.Exit(1)
	stopped.waitForRunAfter(3, "a crash with no daemon")
}
