//go:build deploy

package deploy

import (
	"os"
	"syscall"
	"testing"

	"github.com/restartd/restartd/internal/testnode"
)

const machineRoot = "/var/lib/machine"

// machine is a Debian system inside a test node, with systemd as PID 1 and containerd as a service. The output of `make
// dist` is in /packages/VERSION.
type machine struct {
	host
	systemd *testnode.Process
}

func bootMachine(t *testing.T) *machine {
	t.Helper()
	requireNoError(t, buildDist())
	h := newHost(t, testnode.Options{})
	requireNoError(t, h.node.StopContainerd(syscall.SIGTERM))
	h.runCommand(getTestdataPath("prepare-debian.sh"), runOnHost(t, "hack/fetch", "debian"), machineRoot)
	requireNoError(t, os.MkdirAll(h.workloadDirectory, 0o755))
	image, err := testnode.ImageSpec{Name: testnode.Image}.Archive()
	requireNoError(t, err)
	requireNoError(t, os.WriteFile(h.node.GetHostPath(machineRoot+"/root/image.tar"), image, 0o644))
	requireNoError(t, os.WriteFile(h.node.GetHostPath(machineRoot+"/etc/hosts"), []byte("127.0.0.1 localhost\n"), 0o644))

	h.enterPrefix = []string{"sh", "-ec", `pid=$(pgrep --oldest --exact systemd)
		exec nsenter --mount --pid --target "$pid" env PATH=/usr/local/bin:/usr/sbin:/usr/bin "$@"`, "enter"}
	h.workloadDirectory, h.network = "/workloads", "none"
	m := &machine{host: h}
	t.Cleanup(func() {
		if t.Failed() {
			journal, _ := m.tryCommand("journalctl", "--no-pager", "--lines", "80")
			t.Log(journal)
		}
	})
	m.powerOn()
	m.runCommand("ctr", "images", "import", "/root/image.tar")
	return m
}

func (m *machine) powerOn() {
	m.Helper()
	m.systemd = m.startProcess("unshare", "--mount", "--pid", "--fork", "--kill-child",
		getTestdataPath("boot-systemd.sh"), machineRoot, m.node.Dir+"/workloads", artifactDirectory)
	m.waitForOutput("running", "systemctl", "is-system-running")
}

// reboot shuts down cleanly, so that systemd stops every service and container in dependency order, and boots again.
func (m *machine) reboot() {
	m.Helper()
	_, _ = m.tryCommand("systemctl", "--no-block", "poweroff") // The shutdown may kill this command.
	_, err := m.systemd.Wait()
	requireNoError(m.T, err)
	m.powerOn()
}

func (m *machine) getServiceProperty(property string) string {
	m.Helper()
	return m.runCommand("systemctl", "show", "--value", "--property", property, "restartd")
}

func (m *machine) configure(settings string) {
	m.Helper()
	m.runShell(`printf '%s\n' "$1" >/etc/restartd/restartd.env`, settings)
}

func (m *machine) assertDaemonVersion(expected string) {
	m.Helper()
	m.assertContains("the running daemon's version", m.runCommand("/proc/"+m.getServiceProperty("MainPID")+"/exe", "--version"), expected)
}
