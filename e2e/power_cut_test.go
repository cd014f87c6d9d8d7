//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/testnode"
)

func (h *host) getFileSize(path string) int64 {
	h.Helper()
	info, err := os.Stat(h.node.GetHostPath(path))
	h.requireNoError(err)
	return info.Size()
}

func TestFilesCorruptedByPowerCutAreRepaired(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{OwnDisk: true})
	gone := h.runServer("gone", 8083, "no")
	h.runCommand("sync", "-f", "/var/lib")
	time.Sleep(2 * time.Second) // Make the IP allocation clearly older than the boot.
	// With no daemon, nothing syncs these.
	fixed, free := h.runServer("fixed", 8081, "unless-stopped", "--ip", "10.4.0.50"), h.runServer("free", 8082, "unless-stopped")
	h.disablePlugin(fixed.testContainer, free.testContainer)

	h.requireNoError(h.node.PowerCut())
	h.requireNoError(h.node.PowerOn())
	if size := h.getFileSize("/var/lib/cni/networks/bridge/10.4.0.50"); size != 0 {
		t.Fatalf("the IP allocation has %d bytes after the power cut, expected 0", size)
	}
	h.runCommand("nerdctl", "rm", gone.Name) // With no task, that releases nothing.
	stateDir := free.getLabel("nerdctl/state-dir")
	h.runShell(`printf '{"log":"half\0\0\0\0\0\0' >>"$1/$2-json.log"; : >"$1/lifecycle.json"`, stateDir, free.key.ID)
	h.startDaemon()
	for _, s := range []server{fixed, free} {
		s.WaitForRuns(2)
		s.assertServing()
		s.assertSameAddresses()
	}
	h.assertNetworkResources(fixed.getExpectedEndpoint(), free.getExpectedEndpoint())
	h.waitForText("run 2", func() string { return h.runCommand("nerdctl", "logs", "free") })
	h.assertContains(free.explain(), "of its log that a power cut had corrupted", "lifecycle.json")
	h.assertContains(fixed.explain()+free.explain(), "10.4.0.50, whose allocation file a power cut had emptied",
		gone.getLastRun().Addresses()[0]+", whose container is gone")
}

func TestTruncatedFileOnReadOnlyMountIsReported(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	fixed := h.runServer("fixed", 8081, "always", "--ip", "10.4.0.50")
	h.disablePlugin(fixed.testContainer)
	h.requireNoError(h.node.PowerCut())
	h.requireNoError(h.node.PowerOn())
	lifecycle, allocationPath := fixed.getLabel("nerdctl/state-dir")+"/lifecycle.json", "/var/lib/cni/networks/bridge/10.4.0.50"
	h.runCommand("truncate", "-s", "0", lifecycle, allocationPath)
	_, err := h.node.Start("unshare", "--mount", "sh", "-ec", "mount --bind -o ro /var/lib/nerdctl /var/lib/nerdctl; exec restartd run")
	h.requireNoError(err)
	for _, file := range []string{lifecycle, allocationPath} {
		h.waitForText(file, fixed.explain)
		h.assertContains(h.runShell("! restartd doctor"), file, "remove that file")
		h.runCommand("rm", file)
	}
	fixed.WaitForRuns(2)
}

// disablePlugin prevents containerd's restart plugin from starting containers at the next boot, as a daemon would.
func (h *host) disablePlugin(containers ...*testContainer) {
	for _, a := range containers {
		h.runCommand("ctr", "containers", "label", a.key.ID, "containerd.io/restart.loguri=%restartd:"+a.getLabel("nerdctl/log-uri"))
	}
}

func TestNewImageIsUsableAfterPowerCut(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{OwnDisk: true})
	h.startDaemon()
	const image = "restartd.test/fresh:latest"
	h.requireNoError(h.node.ImportImage("default", testnode.ImageSpec{Name: image, Note: "a unique layer"}))
	a := h.newContainer("app")
	h.runCommand("nerdctl", "run", "-d", "--name", "app", "--restart", "always", "--network", "none", "-v", a.VolumeFlag, image)
	time.Sleep(5 * time.Second)
	h.reboot(h.node.PowerCut)
	a.WaitForRuns(2)
}

func TestStartAppliesHostDNSChanges(t *testing.T) {
	h := startNode(t)
	readFile := func(a *testContainer, path string) string {
		return h.runCommand("nerdctl", "exec", a.Name, "cat", path)
	}
	plain := h.runContainer("plain", "always", "--network", "bridge")
	chosen := h.runContainer("chosen", "always", "--network", "bridge", "--dns", "192.0.2.99")
	edited := h.runContainer("edited", "always", "--network", "bridge")
	onHost := h.runContainer("host", "always", "--network", "host", "--add-host", "db:192.0.2.9")
	h.runCommand("nerdctl", "exec", "edited", "sh", "-c", "echo nameserver 192.0.2.7 >/etc/resolv.conf")
	h.runShell(`printf 'search site.test\nnameserver 127.0.0.1\nnameserver 198.51.100.53\n' >/etc/resolv.conf; echo 198.51.100.8 printer >>/etc/hosts`)
	h.reboot(h.node.PowerCut)
	assertResolvConf := func(a *testContainer, expected string) {
		t.Helper()
		a.waitUntilSupervised()
		if actual := readFile(a, "/etc/resolv.conf"); actual != expected {
			t.Errorf("%s has\n%s\nexpected\n%s", a.Name, actual, expected)
		}
	}
	for a, expected := range map[*testContainer]string{
		plain:  "search site.test\nnameserver 198.51.100.53",
		chosen: "search site.test\nnameserver 192.0.2.99",
		edited: "nameserver 192.0.2.7",
		onHost: "search site.test\nnameserver 127.0.0.1\nnameserver 198.51.100.53",
	} {
		a.WaitForRuns(2)
		assertResolvConf(a, expected)
	}
	h.assertContains(readFile(onHost, "/etc/hosts"), "198.51.100.8 printer", "192.0.2.9 db")
	h.assertContains(plain.explain(), "updated its DNS settings from the host")

	h.runShell(`echo nameserver 127.0.0.53 >/etc/resolv.conf; mkdir -p /run/systemd/resolve; echo nameserver 203.0.113.53 >/run/systemd/resolve/resolv.conf`)
	plain.crashAndAssertSetup(fastSetup)
	assertResolvConf(plain, "nameserver 203.0.113.53")
	h.runShell(`: >/etc/resolv.conf`) // As before DHCP has answered.
	plain.Crash()
	assertResolvConf(plain, "nameserver 203.0.113.53")
}

func TestStartAppliesHostDeviceAndAddressChanges(t *testing.T) {
	h := startNode(t)
	// Many drivers get their numbers by the order in which they load.
	h.runShell(`mkdir /run/dev /run/dev/snd; cd /run/dev; mknod radio c 1 3; mknod snd/card0 c 1 7
		ip link add uplink type bridge; ip address add 192.0.2.10/24 dev uplink`)
	a := h.runServer("app", 8081, "always", "--device", "/run/dev/radio:/dev/radio", "--device", "/run/dev/snd:/dev/snd",
		"--add-host", "host.docker.internal:host-gateway", "--add-host", "db:192.0.2.9")
	assertContainerState := func(texts ...string) {
		t.Helper()
		a.waitUntilSupervised()
		h.assertContains(h.runCommand("nerdctl", "exec", a.Name, "sh", "-c", `stat -c "%n %t:%T" /dev/radio /dev/snd/*; tr -s "\t " " " </etc/hosts`), texts...)
	}
	a.crashAndAssertSetup(fastSetup)
	assertContainerState("/dev/radio 1:3", "192.0.2.10 host.docker.internal")

	h.runShell(`cd /run/dev; rm radio; mknod radio c 1 5; mknod snd/card1 c 1 11; ip address flush dev uplink; ip address add 198.51.100.10/24 dev uplink`)
	address := a.getLastRun().Addresses()
	a.Crash()
	assertContainerState("/dev/radio 1:5", "/dev/snd/card0 1:7", "/dev/snd/card1 1:b", "10.4.0.1 host.docker.internal", "192.0.2.9 db")
	h.assertContains(a.explain(), "updated from the host: /dev/radio, /dev/snd/card1")
	if now := a.getLastRun().Addresses(); !slices.Equal(now, address) {
		t.Errorf("the addresses changed from %v to %v", address, now)
	}

	h.runCommand("rm", "-r", "/run/dev") // As before the kernel has found them.
	a.crashAndAssertSetup(fastSetup)
	assertContainerState("/dev/radio 1:5", "10.4.0.1 host.docker.internal")
}

func TestOutputIsWritableInUserNamespaceAfterRestart(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	h.runCommand("umount", "/proc/sys/kernel/random/boot_id") // A user namespace may not mount proc while a part of it is covered.
	h.startDaemon()
	h.runCommand("ctr", "run", "-d", "--uidmap", "0:100000:65536", "--gidmap", "0:100000:65536", "--label", policyLabel+"=always",
		"--log-uri", "file:///var/log/app.log", testnode.Image, "app", "sh", "-c", "echo reopened >/proc/self/fd/1; sleep 1h")
	waitForLines := func(n int) (lines []string) {
		h.waitUntil(fmt.Sprint("line ", n), func() (any, bool) {
			lines = slices.Collect(strings.Lines(h.runCommand("cat", "/var/log/app.log")))
			return lines, len(lines) >= n
		})
		return lines
	}
	waitForLines(1)
	h.newContainer("app").waitUntilSupervised()
	h.runCommand("ctr", "tasks", "kill", "-s", "KILL", "app")
	if second := waitForLines(2)[1]; second != "reopened" {
		t.Errorf("the second run printed %q, expected reopened", second)
	}
}
