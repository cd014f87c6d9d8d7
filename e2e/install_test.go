//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/testnode"
)

func TestFirstInstallPreservesContainerStates(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	finished, exhausted, stopped, running := h.runContainer("finished", "on-failure"), h.runContainer("exhausted", "on-failure:1"),
		h.runContainer("stopped", "always"), h.runContainer("running", "on-failure:2")
	finished.Exit(0)
	exhausted.StartCrashLoop(1)
	exhausted.WaitForRuns(2)
	h.runCommand("nerdctl", "stop", "stopped")
	h.runCommand("ctr", "containers", "label", running.key.ID, countLabel+"=9")
	h.runCommand("ctr", "tasks", "rm", finished.key.ID)
	crashed := h.runWithCtr("crashed", "always")
	crashed.Exit(1)
	crashed.waitForTaskStatus(model.TaskStopped)

	before := running.getRecord().UpdatedAt
	h.assertContains(h.runCommand("restartd", "run", "--dry-run"),
		"running on-failure:2 running take over", "stopped always stopped take over", "crashed always backoff start", "nothing was changed", "and start 1.")
	if !running.getRecord().UpdatedAt.Equal(before) || h.runShell("ls /run/containerd/restartd.lock 2>/dev/null || true") != "" {
		t.Error("the dry run changed something")
	}

	h.startDaemon()
	h.assertContains(h.readLog(), "socket=/run/containerd/containerd.sock", "namespaces=default", "supervised=5", "skipped=0")
	crashed.WaitForRuns(2)
	finished.assertStaysDown("exited", 1)
	exhausted.assertStaysDown("gave-up", 2)
	stopped.assertStaysDown("stopped", 1)
	running.waitUntilSupervised()
	running.assertRunning(1)
	running.StartCrashLoop(1)
	running.waitForState("gave-up")
	running.assertDown(3)
}

func TestReleaseEnablesRestartPlugin(t *testing.T) {
	runWithEachStopSignal(t, func(t *testing.T, stopSignal syscall.Signal) {
		h := startNode(t)
		running, due, stopped := h.runContainer("running", "always"), h.runInBackoff("due", "always"), h.runContainer("stopped", "always")
		gaveUp := h.runContainer("gave-up", "always", "--label", "restartd/give-up-after=1")
		h.runCommand("nerdctl", "stop", "stopped")
		gaveUp.StartCrashLoop(1)
		gaveUp.waitForState("gave-up")
		h.assertCommandFails(1, []string{"restartd", "release"}, "a daemon is running")

		h.requireNoError(h.node.StopRestartd(syscall.SIGTERM))
		if !running.isTakenOver() {
			t.Error("SIGTERM released a container")
		}
		h.assertContains(h.runCommand("restartd", "release"), "running always restarted by containerd's restart plugin", "stopped always stays down", "Released 4 containers")
		h.assertContains(h.runCommand("restartd", "release"), "Released 0 containers")
		due.WaitForRuns(2)
		due.waitForTaskStatus(model.TaskRunning)
		h.restartContainerd(stopSignal)
		running.Crash()
		h.assertContains(h.runCommand("nerdctl", "logs", "due"), "run 2")

		// A new daemon takes the containers over again, and starts none that was down.
		h.startDaemon()
		running.waitUntilSupervised()
		running.assertStaysRunning(2)
		stopped.assertStaysDown("stopped", 1)
		gaveUp.assertStaysDown("gave-up", 2)
	})
}

func TestIgnoreSettingEnablesRestartPlugin(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("base", "always")
	h.runCommand("restartd", "set", "base", "ignore=true")
	h.waitUntil("the release", func() (any, bool) {
		return a.getRecord().Labels, !a.isTakenOver()
	})
	a.Crash()
	if strings.Contains(h.readLog(), "restart scheduled") {
		t.Error("restartd acted on an ignored container")
	}
	h.runCommand("restartd", "set", "base", "ignore=")
	a.waitUntilSupervised()
	a.Crash()
	h.waitForLog("restart scheduled")
}

func TestDaemonRejectsInvalidFlagsAndUnusableSocket(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	h.assertCommandFails(2, []string{"restartd", "run", "--max-delay", "5"}, `--max-delay "5"`, "no unit", "such as 5m")
	h.assertCommandFails(2, []string{"env", "RESTARTD_LOG_FORMAT=xml", "restartd", "run", "--dry-run"}, "--log-format", "text, json")
	h.assertCommandFails(2, []string{"restartd", "run", "--frobnicate"}, "frobnicate", "--help")
	h.assertCommandFails(2, []string{"restartd", "run", "-n", "moby"}, "belongs to Docker")
	h.assertCommandFails(1, []string{"restartd", "run", "-a", "/run/containerd"}, "is not a socket")
	h.runShell(`cp "$(command -v restartd)" /var/tmp/`)
	h.assertCommandFails(1, []string{"setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups", "/var/tmp/restartd", "run"}, "permission denied", "as root")
	h.flags = []string{"-n", "dflt"}
	h.startDaemon()
	h.assertContains(h.readLog(), `level=warning msg="the namespace does not exist`, "existing=default")
	h.assertCommandFails(1, []string{"restartd", "run"}, "another restartd already supervises")
}

func TestDaemonExitsWhenMountedSocketDirectoryIsDeleted(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	pod, err := h.node.Start("unshare", "--mount", "sh", "-c", "mount -m --bind /run/containerd /run/pod && exec restartd run -a /run/pod/containerd.sock")
	h.requireNoError(err)
	h.requireNoError(pod.WaitForLog("supervising"))
	h.requireNoError(h.node.StopContainerd(syscall.SIGTERM))
	h.requireNoError(pod.WaitForLog("waiting for containerd"))
	h.runCommand("rm", "-r", "/run/containerd")
	if code, err := pod.Wait(); code != 1 || err != nil {
		t.Errorf("the daemon exited with code %d, error %v", code, err)
	}
	h.assertContains(pod.ReadLog(), "has been deleted on the host")
}

func TestDaemonWaitsForContainerdAndLogsJSON(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	h.requireNoError(h.node.StopContainerd(syscall.SIGTERM))
	h.runCommand("rm", "-r", "/run/containerd")
	_, err := h.node.LaunchRestartd("--log-format", "json")
	h.requireNoError(err)
	h.waitForLog("waiting for containerd")
	h.requireNoError(h.node.StartContainerd())
	h.waitForLog("supervising")
	a := h.runContainer("web", "always")
	a.Exit(7)
	h.waitForLog(`"msg":"started"`)

	type line struct {
		Msg, Namespace, Name, Delay string
		Count                       int
		ExitCode                    int `json:"exit_code"`
	}
	lines := slices.DeleteFunc(decodeLines[line](h, h.readLog()), func(l line) bool { return l.Msg != "restart scheduled" })
	if expected := []line{{"restart scheduled", "default", "web", "100ms", 1, 7}}; !slices.Equal(lines, expected) {
		t.Errorf("decisions = %+v, expected %+v", lines, expected)
	}
}
