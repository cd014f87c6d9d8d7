//go:build deploy

package deploy

import (
	"fmt"
	"testing"

	"github.com/restartd/restartd/internal/testnode/workload"
)

// assertNetworkPreserved crashes a server twice. The first restart must skip nerdctl's hook, and the second must run it.
func (h host) assertNetworkPreserved(restartd ...string) {
	h.Helper()
	web := h.runContainer("web", "always", "-e", workload.AnswerVariable+"=web", "--label", "restartd/stable-after=1h")
	address := web.ReadRuns()[0].Addresses()[0]
	waitForResponse := func() {
		h.waitUntil(func() error {
			if response, err := h.node.SendRequest("tcp", address, workload.Port); response != "web" {
				return fmt.Errorf("%s responded with %q: %w", address, response, err)
			}
			return nil
		})
	}
	getHookLogModTime := func() string {
		return h.runCommand("stat", "--format", "%y", web.getLabel("nerdctl/state-dir")+"/oci-hook.createRuntime.log")
	}
	first := getHookLogModTime()
	web.assertRestartByRestartd(1)
	waitForResponse()
	h.assertEqual("the last run of nerdctl's hook, after the fast network setup", getHookLogModTime(), first)
	web.assertRestartByRestartd(2)
	waitForResponse()
	if getHookLogModTime() == first {
		h.Error("the second consecutive crash did not cause the full network setup")
	}

	h.runShell(`rm /etc/resolv.conf; echo nameserver 198.51.100.53 >/etc/resolv.conf`)
	h.runCommand(append(restartd, "stop", "web")...)
	h.assertEqual("the IP allocations after a stop", h.runCommand("find", "/var/lib/cni/networks", "-name", address), "")
	h.runCommand(append(restartd, "start", "web")...)
	waitForResponse()
	h.assertContains("the container's resolv.conf", h.runCommand("nerdctl", "exec", "web", "cat", "/etc/resolv.conf"), "198.51.100.53")
}

func TestServicePreservesNetwork(t *testing.T) {
	t.Parallel()
	m := bootMachine(t)
	m.runShell(deb.install, version)
	// The machine has no iptables and cannot set a sysctl, so its network is a bare bridge.
	_, err := m.node.Shell(`cp -r /usr/lib/cni "$1/usr/lib"; echo 1 >/proc/sys/net/ipv4/ip_forward`, machineRoot)
	requireNoError(t, err)
	m.runShell(`mkdir -p /etc/cni/net.d; echo "$1" >/etc/cni/net.d/bare.conflist`, `{"cniVersion": "1.0.0", "name": "bare", "plugins": [
		{"type": "bridge", "bridge": "bare0", "isGateway": true, "ipam": {"type": "host-local", "subnet": "10.8.0.0/24"}}]}`)
	m.network = "bare"
	m.assertNetworkPreserved("restartd")
}

func TestPodPreservesNetwork(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.startControlPlane()
	c.startKubelet()
	c.runCommand("kubectl", "apply", "-k", getManifestPath(""))
	c.waitForRollout()
	c.assertNetworkPreserved("kubectl", "--namespace", "restartd", "exec", "daemonset/restartd", "--", "restartd")
}
