//go:build e2e && long

package e2e

import (
	"testing"

	"github.com/restartd/restartd/internal/testnode"
)

func TestNetworkSetupWithOlderNerdctl(t *testing.T) {
	for version, first := range map[string]setupKind{"nerdctl-2.0": fastSetup, "nerdctl-1.7": fullSetup} {
		t.Run(version, func(t *testing.T) {
			directory, err := testnode.GetToolDirectory(version)
			if err != nil {
				t.Fatal(err)
			}
			h := startNodeWithoutDaemon(t, testnode.Options{Path: []string{directory}})
			h.startDaemon()
			s := h.runServer("app", 8081, "always")
			for _, setup := range []setupKind{first, fullSetup, first} {
				s.crashAndAssertSetup(setup)
				s.assertServing()
			}
			h.reboot(h.node.PowerCut)
			s.WaitForRuns(5)
			s.assertServing()
			h.runCommand("restartd", "stop", "app")
			other := h.runServer("other", 8081, "no")
			other.assertServing()
			h.runCommand("nerdctl", "rm", "-f", "other")
			h.runCommand("restartd", "start", "app")
			s.WaitForRuns(6)
			s.assertServing()
			s.assertSameAddresses()

			h.killDaemon()
			h.runCommand("nerdctl", "restart", "app")
			s.WaitForRuns(7)
			s.assertServing()
			h.runCommand("nerdctl", "rm", "-f", "app")
			if left := h.runShell(`find /var/lib/cni/networks /var/lib/nerdctl -name '10.*' -o -name app; iptables-save | grep -e --to-destination || true`); left != "" {
				t.Errorf("leaked resources: %s", left)
			}
		})
	}
}
