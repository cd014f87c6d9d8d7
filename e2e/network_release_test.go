//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/restartd/restartd/internal/testnode"
)

// failingRunc fails to create the container that runs a teardown hook, for as long as /run/fail-teardown exists.
const failingRunc = `#!/bin/bash
if [[ $* == *" create "*hook-runner-* && -e /run/fail-teardown ]]; then
	touch /run/teardown-failed
	exit 1
fi
exec "$(type -ap runc | sed -n 2p)" "$@"
`

func (h *host) waitUntilTeardownFails() {
	h.Helper()
	h.waitForCommandSuccess("rm", "/run/teardown-failed")
}

func TestNetworkReleaseIsRetriedAfterRuncFailure(t *testing.T) {
	binDirectory := t.TempDir()
	h := startNodeWithoutDaemon(t, testnode.Options{Path: []string{binDirectory}})
	h.requireNoError(os.WriteFile(filepath.Join(binDirectory, "runc"), []byte(failingRunc), 0o755))
	h.startDaemon()
	s := h.runServer("web", 8081, "on-failure:1")
	h.runCommand("touch", "/run/fail-teardown")

	h.runCommand("restartd", "restart", "web")
	s.WaitForRuns(2)
	s.waitUntilSupervised()
	s.assertServing()
	s.assertSameAddresses()

	h.runCommand("rm", "-f", "/run/teardown-failed")
	s.StartCrashLoop(1)
	s.waitForState("gave-up")
	h.waitUntilTeardownFails()
	h.waitUntilTeardownFails()
	h.runCommand("rm", "/run/fail-teardown")
	h.assertNetworkResources(s.getReleasedEndpoint())
}

func TestNetworkReleaseIsRetriedAfterPluginFailure(t *testing.T) {
	h := startNode(t)
	h.runShell(`mkdir /opt/plugins; cp -s /usr/lib/cni/* /opt/plugins; cd /opt/plugins; rm tuning
		printf '#!/bin/sh\n[ $CNI_COMMAND = DEL ] && [ -e /run/fail-teardown ] && touch /run/teardown-failed && exit 1\nexec /usr/lib/cni/tuning\n' >tuning
		chmod +x tuning`)
	s := h.runServer("web", 8081, "on-failure", "--cni-path", "/opt/plugins")
	h.runCommand("touch", "/run/fail-teardown")
	s.Exit(0)
	h.waitUntilTeardownFails()
	h.waitForLog("release the addresses and ports")
	h.runCommand("rm", "/run/fail-teardown")
	h.assertNetworkResources(s.getReleasedEndpoint())
}
