//go:build e2e

// Package e2e runs the restartd binary as a user would, on temporary nodes with real containerd.
// Runs are counted from the records that the workloads write. containerd's restart plugin
// (the restart plugin) polls every second, which exposes races with it.
package e2e

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/testnode"
)

const (
	ms = time.Millisecond

	// A test sleeps only to wait out a timer. To wait for the daemon, use waitForReconcile or waitForFullReconcile.

	// restartPluginPeriod covers two polls of containerd's restart plugin.
	restartPluginPeriod = 2500 * ms
	// resyncPeriod covers the resync one second after a connection, and with --resync 1s the next one.
	resyncPeriod = 2500 * ms
	// healthRetryPeriod exceeds the interval of getHealthCheckFlags multiplied by its retries.
	healthRetryPeriod = 2500 * ms
	// shutdownAttributionPeriod exceeds the 2 s after an exit in which the daemon attributes it to a shutdown.
	shutdownAttributionPeriod = 2500 * ms

	policyLabel   = "containerd.io/restart.policy"
	statusLabel   = "containerd.io/restart.status"
	countLabel    = "containerd.io/restart.count"
	stopLabel     = "containerd.io/restart.explicitly-stopped"
	stateLabel    = "restartd/state"
	releasedLabel = "restartd/released"
)

// waitTimeout is the timeout of waitUntil. It is long because the machine may be under load.
var waitTimeout = 4 * time.Minute

func init() {
	flag.DurationVar(&waitTimeout, "wait-timeout", waitTimeout, "how long a test waits for a condition")
}

// host is the node of one test.
type host struct {
	*testing.T
	node       *testnode.Node
	containerd *containerd.Client
	// flags are those of the daemon.
	flags []string
}

// startNodeWithoutDaemon returns a node on which restartd has not been started.
func startNodeWithoutDaemon(t *testing.T, options testnode.Options) *host {
	t.Helper()
	t.Parallel()
	h := &host{T: t, node: testnode.StartForTest(t, options)}
	_, err := testnode.BuildRestartd()
	h.requireNoError(err)
	h.connectToContainerd(h.node.GetSocketPath())
	return h
}

// connectToContainerd sets the client through which the test reads records and tasks.
func (h *host) connectToContainerd(socketPath string) {
	h.Helper()
	client, err := containerd.NewClient(socketPath)
	h.requireNoError(err)
	h.Cleanup(func() { _ = client.Close() })
	h.containerd = client
}

func startNode(t *testing.T, flags ...string) *host {
	t.Helper()
	h := startNodeWithoutDaemon(t, testnode.Options{})
	h.flags = flags
	h.startDaemon()
	return h
}

func (h *host) requireNoError(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

// runCommand runs a command that must succeed.
func (h *host) runCommand(argv ...string) string {
	h.Helper()
	out, err := h.node.Run(argv...)
	h.requireNoError(err)
	return out
}

func (h *host) runShell(script string, args ...string) string {
	h.Helper()
	out, err := h.node.Shell(script, args...)
	h.requireNoError(err)
	return out
}

// assertCommandFails requires that argv exits with code and prints one error line that contains all texts.
func (h *host) assertCommandFails(code int, argv []string, texts ...string) {
	h.Helper()
	_, err := h.node.Run(argv...)
	var failure *testnode.CommandError
	var exit *exec.ExitError
	if !errors.As(err, &failure) || !errors.As(err, &exit) || exit.ExitCode() != code || strings.Contains(failure.Stderr, "\n") {
		h.Fatalf("%q: got %v, expected code %d and one line", argv, err, code)
	}
	h.assertContains(failure.Stderr, texts...)
}

// assertContains checks that actual contains each expected value, after normalizing its whitespace.
func (h *host) assertContains(actual string, expectedValues ...string) {
	h.Helper()
	for _, expected := range expectedValues {
		if !strings.Contains(strings.Join(strings.Fields(actual), " "), expected) {
			h.Errorf("%q is missing from:\n%s", expected, actual)
		}
	}
}

func (h *host) startDaemon() {
	h.Helper()
	h.requireNoError(h.node.StartRestartd(h.flags...))
}

func (h *host) killDaemon() {
	h.Helper()
	h.requireNoError(h.node.StopRestartd(syscall.SIGKILL))
}

func (h *host) restartDaemon() {
	h.Helper()
	h.killDaemon()
	h.startDaemon()
}

func (h *host) readLog() string { return h.node.Restartd().ReadLog() }

func (h *host) waitForLog(text string) {
	h.Helper()
	h.requireNoError(h.node.Restartd().WaitForLog(text))
}

// runWithEachStopSignal runs test once per signal that stops containerd. After SIGTERM, which a package
// upgrade sends, the socket is deleted, so nerdctl's hooks fail and the shims of stopped tasks keep running.
func runWithEachStopSignal(t *testing.T, test func(*testing.T, syscall.Signal)) {
	t.Parallel()
	t.Run("SIGTERM", func(t *testing.T) { test(t, syscall.SIGTERM) })
	t.Run("SIGKILL", func(t *testing.T) { test(t, syscall.SIGKILL) })
}

// restartContainerd calls duringOutage while containerd is stopped, and waits until a running daemon has reconnected.
func (h *host) restartContainerd(signal syscall.Signal, duringOutage ...func()) {
	h.Helper()
	daemon := h.node.Restartd()
	countConnections := func() int { return strings.Count(daemon.ReadLog(), "supervising") }
	before := countConnections()
	h.requireNoError(h.node.StopContainerd(signal))
	for _, f := range duringOutage {
		f()
	}
	h.requireNoError(h.node.StartContainerd())
	h.waitUntil("the daemon to reconnect", func() (any, bool) {
		connectionCount := countConnections()
		return connectionCount, !daemon.IsRunning() || connectionCount > before
	})
}

// reboot calls powerOff, then powers the node on and starts the daemon.
func (h *host) reboot(powerOff func() error) {
	h.Helper()
	h.requireNoError(powerOff())
	h.requireNoError(h.node.PowerOn())
	h.startDaemon()
}

// decodeLines reads one JSON value from each line.
func decodeLines[T any](h *host, lines string) (values []T) {
	h.Helper()
	for line := range strings.Lines(lines) {
		var value T
		h.requireNoError(json.Unmarshal([]byte(line), &value))
		values = append(values, value)
	}
	return values
}

// assertTasks waits until the task count and the shim count both equal n.
func (h *host) assertTasks(n int) {
	h.Helper()
	h.waitUntil(fmt.Sprint(n, " tasks and shims"), func() (any, bool) {
		tasks, err := h.containerd.ListTasks(h.Context(), "default")
		shims, _ := h.node.Run("pgrep", "-x", "containerd-shim") // It fails if there is none.
		return fmt.Sprintf("tasks %v, shim pids %q, error %v", tasks, shims, err), err == nil && len(tasks) == n && len(strings.Fields(shims)) == n
	})
}
