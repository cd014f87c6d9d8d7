//go:build deploy

package deploy

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/testnode"
)

const (
	statusLabel = "containerd.io/restart.status"
	countLabel  = "containerd.io/restart.count"
	logURILabel = "containerd.io/restart.loguri"
	// disabledLogURIPrefix makes a log URI invalid, so that containerd's restart plugin cannot start the container.
	disabledLogURIPrefix = "%restartd:"

	// restartPluginQuietPeriod is long enough for containerd's restart plugin, which polls every second, to act.
	restartPluginQuietPeriod = 4 * time.Second
)

// testContainer is a nerdctl container whose program records its own runs.
type testContainer struct {
	host
	testnode.WorkloadContainer
	id string
}

func (h host) runContainer(name, policy string, flags ...string) testContainer {
	h.Helper()
	container := testContainer{host: h, WorkloadContainer: h.node.NewWorkloadContainer(h.T, name, waitOptions)}
	container.VolumeFlag = strings.Replace(container.VolumeFlag, h.node.Dir+"/workloads", h.workloadDirectory, 1)
	args := container.BuildRunArgs(policy, append([]string{"--network", h.network}, flags...)...)
	container.id = h.runCommand(append([]string{"nerdctl", "run", "-d"}, args...)...)
	container.waitForCurrentRun(1)
	return container
}

// waitForCurrentRun waits until run n is running, and asserts that it is the latest.
func (container testContainer) waitForCurrentRun(n int) {
	container.Helper()
	container.WaitForRuns(n)
	container.WaitUntilRunning()
	container.assertEqual("runs", strconv.Itoa(container.CountRuns()), strconv.Itoa(n))
}

func (container testContainer) getLabel(key string) string {
	container.Helper()
	var info struct{ Labels map[string]string }
	requireNoError(container.T, json.Unmarshal([]byte(container.runCommand("ctr", "containers", "info", container.id)), &info))
	return info.Labels[key]
}

func (container testContainer) waitForLabel(key, expected string) {
	container.Helper()
	container.waitUntil(func() error {
		if actual := container.getLabel(key); !strings.Contains(actual, expected) {
			return fmt.Errorf("label %s is %q, expected %q", key, actual, expected)
		}
		return nil
	})
}

func (container testContainer) waitUntilTakenOver() {
	container.Helper()
	container.waitForLabel(logURILabel, disabledLogURIPrefix)
}

func (container testContainer) waitForPhase(phase string) {
	container.Helper()
	container.waitForLabel("restartd/state", `"phase":"`+phase+`"`)
}

// crashAndWaitForRestart is Crash, and asserts that exactly one run follows.
func (container testContainer) crashAndWaitForRestart() {
	container.Helper()
	next := container.CountRuns() + 1
	container.Crash()
	container.waitForCurrentRun(next)
}

// assertRestartByRestartd crashes the container while containerd's restart plugin is disabled for it, and asserts that it
// restarts with the restart count count.
func (container testContainer) assertRestartByRestartd(count int) {
	container.Helper()
	container.waitUntilTakenOver()
	container.crashAndWaitForRestart()
	container.assertContains("the restart plugin's log URI", container.getLabel(logURILabel), disabledLogURIPrefix)
	container.assertEqual("restart count", container.getLabel(countLabel), strconv.Itoa(count))
}

// assertRestartByContainerd asserts that the container was released to containerd's restart plugin.
func (container testContainer) assertRestartByContainerd() {
	container.Helper()
	container.assertEqual("status label", container.getLabel(statusLabel), "running")
	container.crashAndWaitForRestart()
	if uri := container.getLabel(logURILabel); strings.HasPrefix(uri, disabledLogURIPrefix) {
		container.Fatalf("the restart plugin's log URI is still %q", uri)
	}
}

func (container testContainer) assertEveryRunLogged() {
	container.Helper()
	var lines []string
	for n := range container.CountRuns() {
		lines = append(lines, fmt.Sprint("run ", n+1))
	}
	container.waitForOutput(strings.Join(lines, "\n"), "nerdctl", "logs", container.id)
}

// assertRemovalLockUsed asserts that the daemon's sandbox allowed it to write to nerdctl's state directory. Otherwise only
// `nerdctl rm` and `nerdctl commit` create the oplock directory.
func (container testContainer) assertRemovalLockUsed() {
	container.Helper()
	container.runCommand("test", "-d", container.getLabel("nerdctl/state-dir")+"/oplock")
}

func assertAllStayStopped(apps ...testContainer) {
	time.Sleep(restartPluginQuietPeriod)
	for _, container := range apps {
		container.Helper()
		if container.IsRunning() {
			container.Errorf("container %s is running, expected it to stay stopped", container.getLabel("nerdctl/name"))
		}
	}
}
