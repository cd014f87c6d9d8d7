//go:build deploy

package deploy

import (
	"fmt"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/testnode/workload"
)

const (
	// The messages of restartd doctor for each supervisor.
	daemonWithStandby = "the daemon is supervising, and its standby is ready"
	standbyAlone      = "the standby is supervising"

	// maxStandbyDowntime is the maximum time that the standby may take to restart a container.
	maxStandbyDowntime = 15 * time.Second
)

// waitForStandbyProc waits until exactly one standby runs, and returns its /proc directory.
func (h host) waitForStandbyProc() string {
	h.Helper()
	var pids []string
	h.waitUntil(func() error {
		out, err := h.tryCommand("pgrep", "--full", "^/restartd standby")
		pids = strings.Fields(out)
		if len(pids) != 1 {
			return fmt.Errorf("the standbys are %v: %w", pids, err)
		}
		return nil
	})
	return "/proc/" + pids[0]
}

func (h host) waitForStandbyVersion(expected string) {
	h.Helper()
	h.waitForOutput(expected, "sh", "-c", `/proc/"$(pgrep --full '^/restartd standby')"/exe --version`)
}

func (h host) assertNoStandby() {
	h.Helper()
	h.assertEqual("the standby's remaining processes and files", h.runShell(`grep -lsxz '/restart[d]' /proc/[0-9]*/cmdline || true
		ctr namespaces list -q 2>/dev/null | grep standby || true
		find /var/lib/containerd/*.native /run/containerd -xdev -type f \( -name restartd -o -path '*restartd-standby*' \)`), "")
}

func (c cluster) waitForSupervisor(expectedMessage string) {
	c.Helper()
	c.waitForOutput(expectedMessage, getDistPath(c.T, "restartd-linux-"+runtime.GOARCH), "doctor")
}

func (c cluster) waitForNoDaemon() {
	c.Helper()
	c.waitUntil(func() error {
		if daemons := c.listDaemonPIDs(); len(daemons) > 0 {
			return fmt.Errorf("restartd still runs as %v", daemons)
		}
		return nil
	})
}

func (container testContainer) getLatestStartTime() time.Time {
	return container.ReadRuns()[container.CountRuns()-1].Start
}

func (h host) assertWithinMaxDowntime(description string, duration time.Duration) {
	h.Helper()
	h.Logf("%s took %v", description, duration.Round(time.Millisecond))
	if duration > maxStandbyDowntime {
		h.Errorf("%s took %v, expected at most %v", description, duration, maxStandbyDowntime)
	}
}

func (container testContainer) assertRestartWithinMaxDowntime() {
	container.Helper()
	crashed := time.Now()
	container.crashAndWaitForRestart()
	container.assertWithinMaxDowntime("the restart", container.getLatestStartTime().Sub(crashed))
}

// assertIdleStandbyMemory bounds the standby's anonymous memory, which the kernel cannot reclaim.
func (c cluster) assertIdleStandbyMemory() {
	c.Helper()
	standby := c.waitForStandbyProc()
	usage := c.runShell(`for p in $1 /proc/$(awk '/^PPid/ {print $2}' $1/status); do echo $(cat $p/comm; grep -E '^(Rss|Pss|Anonymous):' $p/smaps_rollup); done`, standby)
	c.Log("memory of the idle standby and its shim:\n" + usage)
	const maxKiB = 6 << 10
	if kiB, err := strconv.Atoi(regexp.MustCompile(`Anonymous: (\d+)`).FindStringSubmatch(usage)[1]); err != nil || kiB > maxKiB {
		c.Errorf("the idle standby has %d KiB of anonymous memory, expected at most %d (%v)", kiB, maxKiB, err)
	}
}

func (c cluster) assertStandbyConfined() {
	c.Helper()
	standby := c.waitForStandbyProc()
	for _, line := range []string{"CapEff:\t0000000000000000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1"} {
		c.assertContains("the standby's status", c.runCommand("cat", standby+"/status"), line)
	}
	c.assertReadOnly(standby, "/", "/var/lib/cni")
	c.assertEqual("the standby's interfaces", c.runShell(`awk '/:/ {print $1}' $1/net/dev`, standby), "lo:")
	if visibleConfig := c.runShell(`cat $1/cmdline $1/environ $1/mounts`, standby); strings.Contains(strings.ToLower(visibleConfig), "webhook") {
		c.Errorf("the standby has access to the webhook's configuration: %q", visibleConfig)
	}
}

// assertStandbyHandlesPowerCut restores the cluster's state: afterwards the DaemonSet's pod is supervising.
func (c cluster) assertStandbyHandlesPowerCut(web testContainer) {
	c.Helper()
	const warmUp, delay = 2 * time.Second, 300 * time.Millisecond
	db := c.runContainer("db", "unless-stopped", "--health-cmd", workload.ProbeCommand, "--health-interval", "200ms")
	job := c.runContainer("job", "on-failure", "--label", "restartd/after=db", "--label", "restartd/factor=1", "--label", "restartd/delay="+delay.String())
	db.SetPlan(workload.Plan{HealthyAfter: warmUp})
	db.waitForPhase("running")
	job.waitForPhase("running")

	c.Log("after a power cut with no API server, the standby starts the containers in dependency order")
	webRuns := web.CountRuns()
	requireNoError(c.T, c.node.PowerCut())
	poweredOn := time.Now()
	requireNoError(c.T, c.node.PowerOn())
	kubelet := c.startKubelet()
	web.waitForCurrentRun(webRuns + 1)
	db.waitForCurrentRun(2)
	job.waitForCurrentRun(2)
	c.assertWithinMaxDowntime("the first start after power-on", min(web.getLatestStartTime().Sub(poweredOn), db.getLatestStartTime().Sub(poweredOn)))
	if lag := job.getLatestStartTime().Sub(db.getLatestStartTime()); lag < warmUp {
		c.Errorf("job began %v after db, which is healthy only after %v", lag, warmUp)
	}
	c.Log("the last start came", job.getLatestStartTime().Sub(poweredOn), "after power-on")
	web.assertRestartByRestartd(1)
	web.assertEveryRunLogged()
	c.assertEqual("the daemons", fmt.Sprint(c.listDaemonPIDs()), "[]")
	c.waitForSupervisor(standbyAlone)
	c.assertContains("ps", c.runShell(strings.Replace(readDocumentedScript(c.T, "install-kubernetes.md", "run --rm"), "restartd release", "restartd ps", 1)), standbyAlone)

	c.Log("the pod returns, and takes over in a crash loop with no run lost or duplicated")
	// Suspend kubelet until the control plane, whose startup saturates the CPUs, is ready.
	requireNoError(c.T, kubelet.Signal(syscall.SIGSTOP))
	c.startControlPlane()
	job.StartCrashLoop(1)
	job.WaitForRuns(job.CountRuns() + 2)
	c.assertEqual("the daemons", fmt.Sprint(c.listDaemonPIDs()), "[]")
	requireNoError(c.T, kubelet.Signal(syscall.SIGCONT))
	c.waitForSupervisor(daemonWithStandby)
	job.WaitForRuns(job.CountRuns() + 3)
	job.SetPlan(workload.Plan{Exits: true})
	job.waitForPhase("exited")
	runs := job.ReadRuns()[1:]
	c.assertEqual("restarts counted", job.getLabel(countLabel), strconv.Itoa(len(runs)-1))
	for i, run := range runs[1:] {
		if downtime := run.Start.Sub(runs[i].End); runs[i].End.IsZero() || downtime < delay || downtime > maxStandbyDowntime {
			c.Errorf("restart %d of %d followed %+v after %v", i+1, len(runs)-1, runs[i], downtime)
		}
	}
	c.assertEqual("runs of web and db", fmt.Sprint(web.CountRuns(), db.CountRuns()), fmt.Sprint(webRuns+2, 2))
	c.runCommand("nerdctl", "rm", "-f", db.id, job.id)
	c.waitForRollout()
	c.assertIdleStandbyMemory()
}

// assertStandbyHandlesLostPod leaves the DaemonSet deleted.
func (c cluster) assertStandbyHandlesLostPod(web testContainer) {
	c.Helper()
	c.Log("the standby restarts a crash while the pod has a bad image")
	c.runKubectl("patch", "daemonset/restartd", "--patch",
		`{"spec": {"template": {"spec": {"containers": [{"name": "restartd", "image": "localhost/restartd:missing", "imagePullPolicy": "Never"}]}}}}`)
	c.waitForNoDaemon()
	web.assertRestartWithinMaxDowntime()

	c.Log("it does not depend on the image, which kubelet's garbage collection can remove")
	c.runShell(`ctr -n k8s.io images rm --sync $(ctr -n k8s.io images list -q "target.digest==$(ctr -n k8s.io images list name==localhost/restartd:local | awk 'NR==2 {print $3}')")`)
	c.runShell(`kill -KILL ${1#/proc/}`, c.waitForStandbyProc())
	web.assertRestartWithinMaxDowntime()
	c.runCommand("ctr", "-n", "k8s.io", "images", "import", filepath.Join(c.node.Dir, "restartd-"+runtime.GOARCH+".tar"))

	c.Log("the pod replaces a standby of another version")
	other := c.startProcess(filepath.Join(artifactDirectory, nextVersion, "restartd-linux-"+runtime.GOARCH), "run", "--standby")
	requireNoError(c.T, other.WaitForLog("the standby is ready"))
	requireNoError(c.T, other.Stop(syscall.SIGTERM))
	c.waitForStandbyVersion(nextVersion)
	c.runCommand("kubectl", "apply", "-k", getManifestPath(""))
	c.waitForRollout()
	c.waitForStandbyVersion(version)
	c.waitForSupervisor(daemonWithStandby)

	c.Log("the standby restarts a crash after the pod is deleted")
	c.runKubectl("delete", "daemonset/restartd", "--wait=false")
	c.waitForNoDaemon()
	web.assertRestartWithinMaxDowntime()
	c.waitForSupervisor(standbyAlone)
}

func TestFailoverBetweenServiceAndStandby(t *testing.T) {
	t.Parallel()
	m := bootMachine(t)
	m.runShell(deb.install, version)
	m.configure("RESTARTD_STANDBY=true")
	m.runCommand("systemctl", "restart", "restartd")
	m.waitForOutput(daemonWithStandby, "restartd", "doctor")
	web := m.runContainer("web", "on-failure")
	web.assertRestartByRestartd(1)

	t.Log("both start at a boot, and the service acquires the lock")
	m.reboot()
	web.waitForCurrentRun(3)
	m.waitForOutput(daemonWithStandby, "restartd", "doctor")
	m.assertEqual("restarts of the service", m.getServiceProperty("NRestarts"), "0")

	t.Log("the standby takes over from a stopped service")
	m.runCommand("systemctl", "stop", "restartd")
	web.assertRestartByRestartd(1)

	t.Log("an uninstall removes it")
	m.runShell(deb.remove)
	m.assertNoStandby()
	web.assertRestartByContainerd()
}
