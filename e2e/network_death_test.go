//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/testnode"
)

// faultInjectionScript wraps runc or the bridge plugin. At each step, it kills the process whose pid
// is in /run/fault/STEP, and then sleeps so that containerd detects the closed connection.
const faultInjectionScript = `#!/bin/bash
name=${0##*/}
real=/usr/lib/cni/bridge step=bridge
if [[ $name == runc ]]; then
	real=$(type -ap runc | sed -n 2p)
	for word; do
		case $word in create | start | exec | delete) step=$word ;; --force) step=cleanup ;; esac
	done
fi
inject_fault() {
	[[ -e /run/fault/$1 ]] && kill -KILL "$(</run/fault/"$1")" && rm /run/fault/"$1" && sleep 0.2
}
inject_fault "before $step"
"$real" "$@"
status=$?
inject_fault "after $step"
exit $status
`

// startNodeWithFaultInjection boots a node whose runc is faultInjectionScript, installed in wrapperDirectory.
func startNodeWithFaultInjection(t *testing.T) (h *host, wrapperDirectory string) {
	wrapperDirectory = t.TempDir()
	h = startNodeWithoutDaemon(t, testnode.Options{Path: []string{wrapperDirectory}})
	h.requireNoError(os.WriteFile(filepath.Join(wrapperDirectory, "runc"), []byte(faultInjectionScript), 0o755))
	h.startDaemon()
	return h, wrapperDirectory
}

// fastSetupSteps are the steps of a fast network setup. cleanup is the last step of Delete, after the old task is removed.
var fastSetupSteps = []string{"before delete", "after delete", "after cleanup", "before create", "before bridge", "after bridge", "after create", "before start", "after start"}

// runServerWithFlakyPlugin runs a server whose last CNI plugin fails one ADD and the following DEL each time /run/fail is created.
func (h *host) runServerWithFlakyPlugin(name string, port int) server {
	h.runShell(`mkdir /opt/plugins; cp -s /usr/lib/cni/* /opt/plugins; cd /opt/plugins; rm tuning
		printf '#!/bin/sh\n[ $CNI_COMMAND = ADD ] && mv /run/fail /run/failed && exit 1\nrm /run/failed && exit 1\nexec /usr/lib/cni/tuning\n' >tuning; chmod +x tuning`)
	return h.runServer(name, port, "always", "--cni-path", "/opt/plugins")
}

func TestAddressIsKeptAfterTransientSetupFailure(t *testing.T) {
	h := startNode(t)
	s := h.runServerWithFlakyPlugin("web", 8081)
	h.runCommand("touch", "/run/fail")
	h.runCommand("restartd", "restart", s.Name)
	h.runCommand("test", "!", "-e", "/run/fail")
	s.WaitForRuns(2)
	s.assertServing()
	s.assertSameAddresses()
}

func TestPartialSetupFailureLeaksNoNetworkResources(t *testing.T) {
	h := startNode(t)
	s, other := h.runServerWithFlakyPlugin("web", 8081), h.runServer("other", 8082, "always")
	s.crashAndAssertSetup(fastSetup)
	h.runCommand("touch", "/run/fail")
	if _, err := h.node.Run("nerdctl", "restart", s.Name); err == nil {
		t.Fatal("the plugin did not fail the start")
	}
	h.assertNetworkResources(s.getReleasedEndpoint(), other.getExpectedEndpoint())
	h.runCommand("nerdctl", "start", s.Name)
	s.WaitForRuns(3)
	h.assertNetworkResources(s.getExpectedEndpoint(), other.getExpectedEndpoint())
	other.assertServing()
}

func TestAddressIsKeptAfterDaemonCrashDuringStart(t *testing.T) {
	h, wrapperDirectory := startNodeWithFaultInjection(t)
	s := h.runServer("web", 8081, "always")
	h.runShell(`mkdir /run/fault; pgrep -x restartd >"/run/fault/before create"`)
	s.Exit(1)
	h.waitUntilDaemonExits()
	h.waitUntil("containerd to finish its call", func() (any, bool) {
		pids := h.runShell(`pgrep -f "$1/run[c]" || true`, wrapperDirectory)
		return pids, pids == ""
	})
	h.startDaemon()
	s.WaitForRuns(2)
	s.assertServing()
	s.assertSameAddresses()
}

func TestStopWithoutNerdctlTeardownReleasesNetwork(t *testing.T) {
	h := startNode(t)
	s := h.runServer("web", 8081, "always")
	// Simulate a nerdctl stop whose teardown ran before the network was set up.
	h.runCommand("ctr", "containers", "label", s.key.ID, "containerd.io/restart.explicitly-stopped=true")
	s.Exit(0)
	h.assertNetworkResources(s.getReleasedEndpoint())
	s.assertDown(1)
}

func TestPortReservationIsReleasedAfterSkippedTeardown(t *testing.T) {
	h := startNode(t)
	s := h.runServer("web", 8081, "always")
	s.crashAndAssertSetup(fastSetup)
	// Make the hook skip the teardown, as when containerd is killed during task creation.
	h.runShell(`echo '{"create_error":true}' >"$1/lifecycle.json"`, s.getLabel("nerdctl/state-dir"))
	h.runCommand("nerdctl", "restart", s.Name)
	s.WaitForRuns(3)
	s.assertServing()
	// Without this file, nerdctl's teardown ends early.
	h.runShell(`rm /var/lib/nerdctl/*/etchosts/default/"$1"/meta.json`, s.key.ID)
	h.runCommand("nerdctl", "rm", "-f", s.Name)
	h.waitUntil("the port reservation process to exit", func() (any, bool) {
		pids := h.runShell("pgrep -x sleep || true")
		return pids, pids == ""
	})
}

// startAfterDaemonCrash runs nerdctl start. containerd can keep the shim of a client that was killed during a call.
// Only if nerdctl then fails as docs/network.md describes is the shim killed, which is the documented remediation.
func (s server) startAfterDaemonCrash() {
	s.Helper()
	isBundleDeleted := func() bool {
		_, err := os.Stat(s.node.GetHostPath("/run/containerd/io.containerd.runtime.v2.task/default/" + s.key.ID))
		return os.IsNotExist(err)
	}
	s.waitUntil("containerd to finish the interrupted call", func() (any, bool) {
		task := s.getTask()
		return task, task.IsAlive() || task.Status == model.TaskCreated || isBundleDeleted()
	})
	hasCreatedTask := s.getTask().Status == model.TaskCreated
	_, err := s.node.Run("nerdctl", "start", s.Name)
	if err == nil {
		return
	}
	if !hasCreatedTask || !strings.Contains(err.Error(), "already exists") {
		s.Fatalf("nerdctl start failed with %v; Created task: %v", err, hasCreatedTask)
	}
	s.Log("killing the leftover shim")
	_, _ = s.node.Run("pkill", "-KILL", "-f", "containerd-shim.* -id "+s.key.ID) // It may already have exited.
	s.waitUntil("containerd to delete the bundle", func() (any, bool) { return s.getTask(), isBundleDeleted() })
	s.runCommand("nerdctl", "start", s.Name)
}

func TestNerdctlWorksAfterDaemonCrashDuringFastSetup(t *testing.T) {
	t.Parallel()
	for name, runNextCommands := range map[string]func(server){
		"rm": func(server) {},
		"start and stop": func(s server) {
			s.startAfterDaemonCrash()
			s.WaitForRuns(2)
			s.assertServing()
			s.assertNetworkResources(s.getExpectedEndpoint())
			s.runCommand("nerdctl", "stop", s.Name)
		},
	} {
		t.Run(name, func(t *testing.T) {
			wrapperDirectory := t.TempDir()
			h := startNodeWithoutDaemon(t, testnode.Options{Path: []string{wrapperDirectory}})
			h.requireNoError(os.WriteFile(filepath.Join(wrapperDirectory, "runc"), []byte(faultInjectionScript), 0o755))
			h.runShell(`mkdir /run/fault /opt/plugins; cp -s /usr/lib/cni/* /opt/plugins; rm /opt/plugins/bridge; cp "$1/runc" /opt/plugins/bridge`, wrapperDirectory)
			for i, step := range fastSetupSteps {
				t.Log("restartd is killed", step)
				h.startDaemon()
				s := h.runServer(fmt.Sprint("app", i), 8081, "always", "--cni-path", "/opt/plugins")
				h.runShell(`pgrep -x restartd >"/run/fault/$1"`, step)
				s.Exit(1)
				h.waitUntilDaemonExits()
				h.waitUntil("containerd to finish its call", func() (any, bool) {
					pids, err := h.node.Run("pgrep", "-f", wrapperDirectory+"/runc|/opt/plugins/bridge")
					return pids, err != nil
				})
				runNextCommands(s)
				h.runCommand("nerdctl", "rm", "-f", s.Name)
				h.assertNetworkResources()
			}
		})
	}
}
