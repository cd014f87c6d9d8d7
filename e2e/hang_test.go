//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
)

func (a *testContainer) getShimPid() string {
	return a.runCommand("ps", "-o", "ppid=", "-p", fmt.Sprint(a.getTask().Pid))
}

func TestSuspendedShimDoesNotExtendDependencyTimeout(t *testing.T) {
	h := startNode(t)
	db, web := h.runContainer("db", "always"), h.runContainer("web", "always", getLabelFlags("after=db", "after-timeout=5s")...)
	consumer := h.runContainer("sharer", "always", "--network", "container:db")
	shim := db.getShimPid()
	h.runCommand("kill", "-STOP", shim)
	web.Crash()
	// A call to the suspended shim would block for the node's timeout of 30 s.
	if wait := web.getDelayAfterRun(1); wait < 5*time.Second || wait > 28*time.Second {
		t.Errorf("the container was down for %v", wait)
	}
	consumer.Exit(1)
	consumer.waitForState("backoff")
	h.runCommand("kill", "-CONT", shim)
	consumer.WaitForRuns(2)
}

func TestShimSuspendedDuringContainerdStartIsReplaced(t *testing.T) {
	runWithEachStopSignal(t, func(t *testing.T, stopSignal syscall.Signal) {
		h := startNodeWithoutDaemon(t, testnode.Options{StockTimeouts: true})
		h.startDaemon()
		a := h.runContainer("web", "always")
		shim := a.getShimPid()
		h.runCommand("kill", "-STOP", shim)
		h.restartContainerd(stopSignal)
		h.runCommand("kill", "-CONT", shim)
		a.waitForRunAfter(2, "the shim was resumed")
		a.waitUntilSupervised()
		a.Crash()
		h.assertTasks(1)
		h.assertContains(h.runCommand("nerdctl", "logs", "web"), "run 3")
	})
}

func TestStaleBundleDirectoryDoesNotBlockStart(t *testing.T) {
	h := startNode(t)
	const bundles = "/run/containerd/io.containerd.runtime.v2.task/default/"
	crashed, stopped := h.runServer("crashed", 8081, "always"), h.runContainer("stopped", "always")
	// Simulate a Create whose caller was killed while the shim was writing.
	h.runShell(`mkdir "$1"; touch "$1/log.json"`, bundles+"."+crashed.key.ID)
	crashed.Exit(1)

	h.runCommand("restartd", "stop", stopped.Name)
	h.runCommand("ctr", "tasks", "rm", stopped.key.ID)
	h.runShell(`mkdir -p "$1/rootfs" /var/lib/files; touch /var/lib/files/kept; mount --bind /var/lib/files "$1/rootfs"`, bundles+stopped.key.ID)
	h.runCommand("restartd", "start", stopped.Name)
	stopped.WaitForRuns(2)
	h.runCommand("test", "-e", "/var/lib/files/kept")

	crashed.WaitForRuns(2)
	crashed.assertServing()
	crashed.assertSameAddresses()
	crashed.assertRestartCount(1)
	if hidden := h.runShell(`find "$1" -maxdepth 1 -name '.*'`, bundles); hidden != "" {
		t.Errorf("%s remains and would block the next restart", hidden)
	}
}

func TestDaemonCrashDuringProbeDoesNotDelayExitDetection(t *testing.T) {
	h, _ := startNodeWithFaultInjection(t)
	a := h.runContainer("web", "always", "--health-cmd", workload.ProbeCommand, "--health-interval", "1s")
	h.runShell(`mkdir /run/fault; pgrep -x restartd >"/run/pid"; mv /run/pid "/run/fault/after exec"`)
	h.waitUntilDaemonExits()
	h.runCommand("restartd", "set", a.Name, "unhealthy=ignore") // Another probe would also unblock the shim.
	h.startDaemon()
	a.Exit(1)
	exited := time.Now()
	h.waitUntil("containerd to report the exit", func() (any, bool) {
		task := a.getTask()
		return task, task.Status != model.TaskRunning || a.CountRuns() > 1
	})
	if elapsed := time.Since(exited); elapsed > 20*time.Second {
		t.Errorf("the exit was detected only after %v", elapsed)
	}
	a.WaitForRuns(2)
}

func TestHungCNIPluginIsReported(t *testing.T) {
	h := startNode(t)
	h.runShell(`mkdir -p /opt/cni /etc/cni/net.d; cp /usr/lib/cni/* /opt/cni/
printf '#!/bin/sh\n[ -e /run/hang ] && exec sleep 600\nexec /usr/lib/cni/tuning\n' >/opt/cni/slow; chmod +x /opt/cni/slow
echo '{"cniVersion":"1.0.0","name":"odd","plugins":[{"type":"bridge","bridge":"odd0","ipam":{"type":"host-local","subnet":"10.9.0.0/24"}},{"type":"slow"}]}' >/etc/cni/net.d/odd.conflist`)
	hung := h.runContainer("culprit", "always", "--cni-path", "/opt/cni", "--network", "odd")
	victim, bare := h.runContainer("victim", "always", "--network", "odd", "--cni-path", "/opt/cni"), h.runWithCtr("bare", "always")
	h.runCommand("touch", "/run/hang")
	hung.Exit(1)
	h.waitUntil("the plugin to hang", func() (any, bool) {
		pids := h.runShell("pgrep -x sleep || true")
		return pids, pids != ""
	})
	h.assertContains(h.runCommand("restartd", "ps"), "starting, for")
	victim.Exit(1)
	bare.Crash()

	const named = "a hook of culprit hangs in sleep; end that with kill -9"
	h.waitForLog(named)
	h.waitForText("stuck", victim.explain)
	h.assertContains(victim.explain(), named)
	for _, command := range [][]string{{"restartd", "doctor"}, {"restartd", "ps", "--check"}} {
		out, err := h.node.Run(command...)
		h.assertContains(fmt.Sprint(out, err), named)
		if err == nil {
			t.Errorf("%v passed", command)
		}
	}
	h.runShell("rm /run/hang; pkill -9 -x sleep")
	hung.WaitForRuns(2)
	victim.WaitForRuns(2)
}

func TestMaxStartsLimitsSlowStarts(t *testing.T) {
	const slowStart = 6 * time.Second
	runc, err := testnode.GetToolDirectory("runc")
	directory := t.TempDir()
	h := startNodeWithoutDaemon(t, testnode.Options{Path: []string{directory}})
	h.requireNoError(err)
	script := fmt.Sprintf("#!/bin/sh\ncase \"$*\" in *' create '*) [ -e /var/tmp/slow ] && sleep %v;; esac\nexec %s/runc \"$@\"\n", slowStart.Seconds(), runc)
	h.requireNoError(os.WriteFile(filepath.Join(directory, "runc"), []byte(script), 0o755))
	h.flags = []string{"--max-starts", "2"}
	h.startDaemon()
	var containers []*testContainer
	for i := range 4 {
		containers = append(containers, h.runWithCtr(fmt.Sprint("app", i), "always"))
	}
	h.runCommand("touch", "/var/tmp/slow")
	h.reboot(h.node.PowerCut)
	h.assertContains(h.runCommand("restartd", "ps"), "starting, for")
	maxConcurrentStarts := 0
	h.waitUntil("all containers to restart", func() (any, bool) {
		maxConcurrentStarts = max(maxConcurrentStarts, len(strings.Fields(h.runShell("pgrep -x sleep || true"))))
		var runCounts []int
		for _, a := range containers {
			runCounts = append(runCounts, a.CountRuns())
		}
		return runCounts, slices.Min(runCounts) >= 2
	})
	if maxConcurrentStarts != 2 {
		t.Errorf("%d starts were in progress at once", maxConcurrentStarts)
	}
}

func TestKilledLoggerFailsPsCheck(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("web", "always")
	time.Sleep(6 * time.Second) // Exceed the grace period of 5 s for the logger of a new task.
	h.runCommand("restartd", "ps", "--check")
	h.runCommand("pkill", "-9", "-f", "_NERDCTL_INTERNAL_LOGGING")
	h.waitForText("its logger has died", a.explain)
	if _, err := h.node.Run("restartd", "ps", "--check"); err == nil {
		t.Error("ps --check passed")
	}
}

func TestSocketPermissionErrorSuggestsSupplementaryGroup(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	h.runCommand("chown", "1234:5678", testnode.Address)
	confined := []string{"setpriv", "--bounding-set", "-all", "--inh-caps", "-all"}
	h.assertCommandFails(1, append(confined, "restartd", "run"), "user 1234 and group 5678", "SupplementaryGroups=5678")
	daemon, err := h.node.Start(append(confined, "--groups", "5678", "restartd", "run")...)
	h.requireNoError(err)
	h.requireNoError(daemon.WaitForLog("supervising"))
}
