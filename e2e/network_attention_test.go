//go:build e2e

package e2e

import (
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/restartd/restartd/internal/testnode"
)

func (h *host) assertNeedsAttention(name string, texts ...string) {
	h.Helper()
	if _, err := h.node.Run("restartd", "ps", "--check"); err == nil {
		h.Error("ps --check passes")
	}
	h.assertContains(h.runCommand("restartd", "explain", name), texts...)
}

func TestReleasedPortOfRunningContainerFailsPsCheck(t *testing.T) {
	h := startNode(t)
	s := h.runServer("app", 8081, "always")
	h.runCommand("restartd", "ps", "--check")
	h.runCommand("nerdctl", "kill", "-s", "HUP", "app")
	if answer, _ := h.node.SendRequest("tcp", "127.0.0.1", s.port); answer != "" {
		t.Fatalf("the port answered %q", answer)
	}
	h.assertNeedsAttention("app", "lost its address and ports", "nerdctl restart")
	s.start("restart")
	s.assertServing()
	h.runCommand("restartd", "ps", "--check")
}

func TestRemovedNamespaceProviderFailsPsCheck(t *testing.T) {
	h := startNode(t)
	h.runServer("vpn", 8081, "always")
	h.runContainer("app", "always", "--network", "container:vpn")
	h.runCommand("restartd", "ps", "--check")
	h.runCommand("nerdctl", "rm", "-f", "vpn")
	h.runCommand("nerdctl", "run", "-d", "--name", "vpn", "--restart", "always", testnode.Image, "sleep", "1h")
	h.assertNeedsAttention("app", "it has no network", "run it again")
}

func TestTerminalContainerReleasesNetworkAndKeepsName(t *testing.T) {
	h := startNode(t)
	exhausted, finished := h.runServer("spent", 8081, "on-failure:1"), h.runServer("finished", 8082, "on-failure")
	exhausted.Crash()
	exhausted.Exit(3)
	finished.Exit(0)
	h.assertNetworkResources(exhausted.getReleasedEndpoint(), finished.getReleasedEndpoint())
	h.assertContains(h.runCommand("nerdctl", "ps", "-a"), "(3)", "Exited (0)")
	h.runCommand("restartd", "start", "spent")
	exhausted.WaitForRuns(3)
	exhausted.assertServing()
	exhausted.assertSameAddresses()

	// With no task to delete, nerdctl rm would release nothing.
	h.reboot(h.node.PowerCut)
	h.runCommand("nerdctl", "rm", "finished")
	exhausted.WaitForRuns(4)
	h.assertNetworkResources(exhausted.getExpectedEndpoint())
}

func TestAddressIsKeptAfterShimIsKilled(t *testing.T) {
	h := startNode(t)
	s := h.runServer("app", 8081, "always")
	h.waitForCommandSuccess("test", "-e", s.getLabel("nerdctl/state-dir")+"/restartd/last-place.json")
	h.runCommand("pkill", "-KILL", "-f", "containerd-shim.* -id "+s.key.ID)
	s.WaitForRuns(2)
	s.assertServing()
	s.assertSameLinks()
}

func TestReleaseRestoresOriginalSpec(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	s := h.runServer("app", 8081, "always")
	getSpec := func() any {
		return decodeLines[any](h, h.runShell(`ctr containers info --spec "$1" | tr -d '\n'`, s.key.ID))[0]
	}
	before := getSpec()
	h.startDaemon()
	s.crashAndAssertSetup(fastSetup)
	if cmp.Equal(before, getSpec()) {
		t.Fatal("the restart left nothing in the spec to undo")
	}
	h.requireNoError(h.node.StopRestartd(syscall.SIGTERM))
	h.runCommand("restartd", "release")
	if diff := cmp.Diff(before, getSpec()); diff != "" {
		t.Error(diff)
	}
	s.Crash()
	s.assertServing()
	h.assertNetworkResources(s.getExpectedEndpoint())
}
