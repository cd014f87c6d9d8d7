//go:build e2e

package e2e

import (
	"testing"

	"github.com/restartd/restartd/internal/testnode/workload"
)

func TestNamespaceConsumersRestartWithProvider(t *testing.T) {
	h := startNode(t)
	provider := h.runContainer("owner", "always", "--ipc", "shareable")
	consumers := map[*testContainer]func(workload.Namespaces) string{
		h.runContainer("net", "on-failure:1", "--network", "container:owner"): func(n workload.Namespaces) string { return n.Net },
		h.runContainer("pid", "on-failure:1", "--pid", "container:owner"):     func(n workload.Namespaces) string { return n.PID },
		h.runContainer("ipc", "on-failure:1", "--ipc", "container:owner"):     func(n workload.Namespaces) string { return n.IPC },
	}
	assertNamespacesJoined := func(run int) {
		t.Helper()
		providerNamespaces := provider.WaitForRuns(run)[run-1].Namespaces
		for a, namespace := range consumers {
			runs := a.WaitForRuns(run)
			if actual := namespace(runs[run-1].Namespaces); actual != namespace(providerNamespaces) || actual == "" {
				t.Errorf("run %d of %s is in %s, the namespace provider in %s", run, a.Name, actual, namespace(providerNamespaces))
			}
			if a.Name != "pid" && run == 2 && len(runs[0].Signals) != 1 {
				t.Errorf("%s was not stopped gracefully: %+v", a.Name, runs[0])
			}
			a.assertRunning(run)
			a.assertRestartCount(0)
		}
	}
	provider.Crash()
	assertNamespacesJoined(2)
	provider.Crash()
	assertNamespacesJoined(3)
	h.reboot(h.node.PowerCut)
	assertNamespacesJoined(4)
	h.assertContains(provider.explain(), "only nerdctl can mount")
	h.assertContains(h.runCommand("restartd", "doctor"), "only nerdctl can mount")
}

func TestDryRunReportsRestartOfStaleNamespaceConsumer(t *testing.T) {
	h := startNodeWithoutDaemon(t, slowPlugin)
	provider := h.runContainer("owner", "always")
	consumer := h.runContainer("sharer", "always", "--network", "container:owner")
	h.assertContains(h.runCommand("restartd", "run", "--dry-run"), "and start 0.")
	provider.start("restart")
	h.assertContains(h.runCommand("restartd", "run", "--dry-run"), "sharer always running take over, restart in the new namespace", "and start 1.")
	h.startDaemon()
	consumer.WaitForRuns(2)
}

func TestStoppedShareableContainerStartsAtBoot(t *testing.T) {
	h := startNode(t)
	a := h.runContainer("owner", "always", "--ipc", "shareable")
	h.runCommand("nerdctl", "stop", "owner")
	h.reboot(h.node.PowerCut)
	a.WaitForRuns(2)
	h.runCommand("nerdctl", "exec", "--user", "1000", "owner", "touch", "/dev/shm/segment")
}

func TestNamespaceConsumerWaitsForStoppedProvider(t *testing.T) {
	h := startNode(t)
	provider := h.runContainer("owner", "always")
	consumer := h.runContainer("sharer", "always", "--network", "container:owner")
	h.runCommand("nerdctl", "stop", "owner")
	consumer.Exit(1)
	consumer.waitForReportedState("waiting")
	provider.start("start")
	if actual, expected := consumer.WaitForRuns(2)[1].Namespaces.Net, provider.ReadRuns()[1].Namespaces.Net; actual != expected {
		t.Errorf("the namespace consumer is in %s, the provider in %s", actual, expected)
	}
}
