//go:build e2e

package e2e

import (
	"strconv"
	"strings"
	"testing"

	"github.com/restartd/restartd/internal/testnode"
)

func TestLargeContainerFilesDoNotIncreaseDaemonRSS(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("web", "always", "--network", "host")
	h.runShell(`touch -r "$1/resolv.conf" /run/original-time`, a.getLabel("nerdctl/state-dir"))
	h.runCommand("nerdctl", "exec", "web", "truncate", "-s", "600M", "/etc/hosts", "/etc/resolv.conf")
	h.runShell(`touch -r /run/original-time "$1/resolv.conf"`, a.getLabel("nerdctl/state-dir")) // As the container can, too.
	a.Crash()
	a.waitUntilSupervised()
	peakKiB, err := strconv.Atoi(h.runShell(`awk '/^VmHWM/ {print $2}' /proc/"$(pgrep -x restartd)"/status`))
	h.requireNoError(err)
	if peakKiB >= 50<<10 {
		t.Errorf("the daemon's peak RSS is %d KiB, expected under 50 MiB", peakKiB)
	}
}

func TestAddHostIsRewrittenOnlyAfterHostIsRenumbered(t *testing.T) {
	h := startNode(t)
	h.runShell(`ip link add uplink type bridge; ip address add 192.0.2.10/24 dev uplink`)
	a := h.runServer("app", 8081, "always", "--add-host", "broker:192.0.2.10")
	assertBroker := func(expected string) {
		t.Helper()
		a.waitUntilSupervised()
		h.assertContains(h.runCommand("nerdctl", "exec", "app", "cat", "/etc/hosts"), expected+" broker")
	}
	a.crashAndAssertSetup(fastSetup)

	h.reboot(h.node.PowerCut) // The reboot deletes the link, as if DHCP had not completed.
	a.WaitForRuns(3)
	assertBroker("192.0.2.10")
	h.runShell(`ip link add uplink type bridge; ip address add 169.254.7.7/16 dev uplink`)
	a.Crash()
	assertBroker("192.0.2.10")

	h.runCommand("ip", "address", "add", "198.51.100.10/24", "dev", "uplink")
	a.Crash()
	assertBroker("10.4.0.1")
	h.assertContains(a.explain(), "changed broker from 192.0.2.10 to 10.4.0.1")
}

func TestIPAllocationOfAnotherDataRootIsKept(t *testing.T) {
	h := startNode(t)
	a := h.runServer("app", 8081, "always", getLabelFlags("delay=1h")...)
	otherID := h.runCommand("nerdctl", "--data-root", "/var/lib/other", "run", "-d", "--pull", "never", "--ip", "10.4.0.50", testnode.Image, "sleep", "1h")
	const allocationPath = "/var/lib/cni/networks/bridge/10.4.0.50"
	h.runCommand("touch", "-d", "2001-01-01", allocationPath) // As after the clock has been stepped forward.
	a.Exit(1)
	a.waitForState("backoff")
	h.runCommand("ctr", "tasks", "delete", a.key.ID)
	a.endBackoff()
	a.WaitForRuns(2)
	if allocationOwner := h.runShell(`cat "$1" || true`, allocationPath); !strings.Contains(allocationOwner, otherID) {
		t.Errorf("the IP allocation contains %q, expected %s", allocationOwner, otherID)
	}
}

func TestDeviceThatOverridesPrivilegedOneIsKept(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("web", "always", "--privileged", "--device", "/dev/zero:/dev/full")
	getNumbers := func() string { return h.runCommand("nerdctl", "exec", "web", "stat", "-c", "%t:%T", "/dev/full") }
	expected := getNumbers()
	a.Crash()
	a.waitUntilSupervised()
	if numbers := getNumbers(); numbers != expected {
		t.Errorf("/dev/full is %s after the restart, expected %s", numbers, expected)
	}
	if timeline := a.explain(); strings.Contains(timeline, "/dev/full") {
		t.Errorf("the spec was rewritten:\n%s", timeline)
	}
}
