//go:build e2e

package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/testnode"
)

// The supervisor status lines of doctor.
const (
	daemonWithStandby = "the daemon is supervising, and its standby is ready"
	standbyOnly       = "the standby is supervising"
)

func (h *host) waitForSupervisor(expectedStatus string) {
	h.Helper()
	h.waitUntil(expectedStatus, func() (any, bool) {
		output, _ := h.node.Run("restartd", "doctor") // It fails while there is none.
		return output, strings.Contains(output, expectedStatus)
	})
}

func (h *host) listStandbyIDs() string {
	return h.runCommand("ctr", "-n", "restartd-standby", "containers", "list", "-q")
}

func (h *host) listStandbyPids() string {
	pids, _ := h.node.Run("pgrep", "--full", "^/restartd standby") // It fails if there is none.
	return pids
}

func (h *host) startWithStandby(flags ...string) {
	h.Helper()
	h.flags = append(flags, "--standby")
	h.startDaemon()
	h.waitForLog("the standby is ready")
}

func (h *host) leaveToStandby() {
	h.Helper()
	h.requireNoError(h.node.StopRestartd(syscall.SIGTERM))
	h.waitForSupervisor(standbyOnly)
}

func (h *host) assertNoStandby() {
	h.Helper()
	// Its binary is the one large file of the node.
	files := h.runShell(`find /var/lib/containerd /run/containerd -xdev -type f \( -size +10M -o -path '*restartd-standby*' \)`)
	if pids, namespaces := h.listStandbyPids(), h.runCommand("ctr", "namespaces", "list", "-q"); pids+files != "" || strings.Contains(namespaces, "standby") {
		h.Errorf("leaked standby resources: processes %q, files %q, namespaces %q", pids, files, namespaces)
	}
}

func TestStandbySupervisesWhileDaemonIsStopped(t *testing.T) {
	for name, options := range map[string]testnode.Options{
		"stock config": {StockConfig: true}, "containerd 1.7": {Version: testnode.V17}, "Debian's containerd": {Version: testnode.Debian},
	} {
		t.Run(name, func(t *testing.T) {
			h := startNodeWithoutDaemon(t, options)
			h.startWithStandby("--delay", "700ms")
			// containerd's restart plugin never restarts a container that ctr created.
			web := h.runWithCtr("web", "on-failure")
			h.leaveToStandby()
			web.Crash()
			web.assertDelays(700 * ms)
			web.assertReportedDelays(700 * ms)
			h.assertContains(h.runCommand("cat", "/run/containerd/restartd-standby.log"), "restart scheduled")
			h.assertContains(h.runShell("restartd ps --check 2>&1"), standbyOnly)

			h.requireNoError(h.node.PowerCut())
			h.requireNoError(h.node.PowerOn())
			web.WaitForRuns(3)

			standby := h.listStandbyIDs()
			h.startDaemon()
			h.assertContains(h.readLog(), "taking over from the standby")
			h.waitForSupervisor(daemonWithStandby)
			web.Crash()
			h.waitForLog("restart scheduled")
			h.assertContains(h.runShell("restartd ps 2>&1"), daemonWithStandby)
			if now := h.listStandbyIDs(); now != standby || strings.Contains(h.readLog(), "the standby is ready") {
				t.Errorf("a standby that was up to date was replaced: %s, then %s", standby, now)
			}

			h.leaveToStandby()
			h.assertContains(h.runCommand("restartd", "release"), "Removed the standby", "Released 1 container")
			h.assertNoStandby()
			web.assertRunning(4)
		})
	}
}

func TestStandbyInheritsDaemonFlagsExceptSecrets(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	h.startWithStandby()
	first := h.listStandbyIDs()
	h.leaveToStandby()
	h.startWithStandby("--max-delay", "7m", "--webhook-url", "http://127.0.0.1:9/s3cret", "--listen", metricsAddress)
	second := h.listStandbyIDs()
	record := h.runCommand("ctr", "-n", "restartd-standby", "containers", "info", second)
	if second == first || !strings.Contains(record, "--max-delay=7m") || strings.Contains(record, "s3cret") || strings.Contains(record, metricsAddress) {
		t.Errorf("standby %s was not replaced, or the new record has the wrong flags: %s", first, record)
	}

	h.leaveToStandby()
	h.flags = nil
	h.startDaemon()
	h.waitForLog("removed the standby")
	h.assertNoStandby()
}

func TestStandbyIsUnsupervisedAndRetainsNoContainerMounts(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	web := h.runContainer("web", "always", "--network", "bridge", "--ipc", "shareable")
	h.startWithStandby("--resync", "1s")
	standby, pid := h.listStandbyIDs(), h.listStandbyPids()
	h.runCommand("nerdctl", "rm", "-f", web.Name)
	h.runCommand("nerdctl", "system", "prune", "--all", "--force")
	h.assertContains(h.runCommand("nerdctl", "-n", "restartd-standby", "ps"), "Up")
	if mounts := h.runCommand("cat", "/proc/"+pid+"/mounts"); strings.Contains(mounts, web.key.ID) {
		t.Errorf("the standby retains a removed container's mounts:\n%s", mounts)
	}

	h.assertCommandFails(1, []string{"restartd", "set", standby, "ignore="}, "belongs to restartd's standby")
	h.runCommand("kill", "-KILL", pid)
	h.waitUntil("the restart plugin to restart the standby", func() (any, bool) {
		currentPid := h.listStandbyPids()
		return currentPid, currentPid != "" && currentPid != pid
	})
	h.restartContainerd(syscall.SIGKILL) // The daemon reconciles every container when it reconnects.
	if record := h.runCommand("ctr", "-n", "restartd-standby", "containers", "info", standby); strings.Contains(record, stateLabel) {
		t.Errorf("the daemon has taken the standby over: %s", record)
	}
	if listed := h.runCommand("restartd", "ps", "-q"); listed != "" {
		t.Errorf("ps lists %s", listed)
	}
}

func TestPausedStandbyDoesNotBlockDaemon(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	h.startWithStandby()
	web := h.runWithCtr("web", "always")
	h.leaveToStandby()
	h.runCommand("ctr", "-n", "restartd-standby", "tasks", "pause", h.listStandbyIDs())
	h.startWithStandby()
	h.assertContains(h.readLog(), "does not yield")
	web.Crash()
}

// A power cut soon after an install truncates the binary if containerd does not sync unpacked files.
func TestStandbyWithEmptyBinaryIsRecreated(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{OnBoot: "truncate --no-create --size 0 /var/lib/containerd/*.native/snapshots/*/restartd"})
	h.startWithStandby()
	h.reboot(h.node.PowerCut)
	h.waitForSupervisor("FAIL  standby")
	h.waitForLog("the standby is ready")
	h.leaveToStandby()
}

func TestStandbyWithWrongSocketMountIsReported(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	h.runCommand("mkdir", "/run/other")
	h.flags = []string{"--standby", "--standby-mounts", "/run/other:/run/containerd"}
	h.startDaemon()
	h.waitForLog("specify it with --standby-mounts")
	h.waitForSupervisor("FAIL  standby")
	h.runWithCtr("web", "always").Crash()
}

func TestStandbyExitsAfterItsRecordIsDeleted(t *testing.T) {
	for name, keepFiles := range map[string]string{"with its files": "yes", "without": ""} {
		t.Run(name, func(t *testing.T) {
			h := startNodeWithoutDaemon(t, testnode.Options{})
			h.startWithStandby()
			key := model.ContainerKey{Namespace: "restartd-standby", ID: h.listStandbyIDs()}
			const pinFiles = `ctr -n restartd-standby snapshots --snapshotter native label "$1" containerd.io/gc.root="$2"`
			h.runShell(pinFiles, key.ID, keepFiles)
			h.requireNoError(h.node.Restartd().Signal(syscall.SIGSTOP))
			h.requireNoError(h.containerd.Uninstall(t.Context(), key))
			h.killDaemon()
			h.waitUntil("the standby to exit", func() (any, bool) {
				pids := h.listStandbyPids()
				return pids, pids == ""
			})
			if keepFiles != "" {
				h.runShell(pinFiles, key.ID, "")
			}
			h.startWithStandby()
		})
	}
}

func TestStandbyIsReplacedAfterSocketDirectoryIsRecreated(t *testing.T) {
	runWithEachStopSignal(t, func(t *testing.T, stopSignal syscall.Signal) {
		h := startNodeWithoutDaemon(t, testnode.Options{})
		h.startWithStandby()
		h.requireNoError(h.node.StopRestartd(syscall.SIGTERM))
		old := h.listStandbyPids()
		h.restartContainerd(stopSignal, func() {
			h.runShell(`umount /run/containerd/*.task/restartd-standby/*/rootfs; rm -r /run/containerd`)
		})
		h.waitForSupervisor(standbyOnly)
		h.waitUntil("the previous standby to exit", func() (any, bool) {
			pids := h.listStandbyPids()
			return pids, !strings.Contains(" "+pids+" ", " "+old+" ")
		})
		h.runWithCtr("web", "always").Crash()
	})
}
