//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/restartd/restartd/internal/testnode"
)

// startInTerminal starts a daemon on a pseudoterminal and returns the master side, which nothing reads.
func (h *host) startInTerminal(argv ...string) (*testnode.Process, *os.File) {
	h.Helper()
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	h.requireNoError(err)
	h.Cleanup(func() { _ = terminal.Close() })
	h.requireNoError(unix.IoctlSetPointerInt(int(terminal.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPTN)
	h.requireNoError(err)
	// The tests themselves may run under nohup.
	daemon, err := h.node.Start(append([]string{"sh", "-c", `exec <>"$0" >&0 2>&0 env --default-signal setsid --ctty "$@"`, fmt.Sprint("/dev/pts/", number)}, argv...)...)
	h.requireNoError(err)
	h.waitForStatus("/readyz", 200)
	return daemon, terminal
}

// runTakenOver returns a container that restartd would restart after an hour, and the restart plugin after a second.
func (h *host) runTakenOver(name string) *testContainer {
	h.Helper()
	a := h.runContainer(name, "always", getLabelFlags("delay=1h")...)
	a.waitUntilTakenOver()
	return a
}

func (h *host) assertExit(daemon *testnode.Process, expected int) {
	h.Helper()
	if code, err := daemon.Wait(); code != expected || err != nil {
		h.Fatalf("the daemon exited with code %d, error %v; expected %d", code, err, expected)
	}
}

func TestTerminalInterruptOrHangupReleasesContainers(t *testing.T) {
	for name, end := range map[string]func(*os.File) error{
		"Ctrl-C":          func(terminal *os.File) error { _, err := terminal.WriteString("\x03"); return err },
		"closed terminal": (*os.File).Close,
	} {
		t.Run(name, func(t *testing.T) {
			h := startNodeWithoutDaemon(t, testnode.Options{})
			daemon, terminal := h.startInTerminal("restartd", "run", "--standby", "--listen", metricsAddress)
			stopped, web := h.runAndStop(), h.runTakenOver("web")
			h.waitForSupervisor(daemonWithStandby)
			h.requireNoError(end(terminal))
			h.assertExit(daemon, 0)
			h.assertNoStandby()
			web.Crash()
			time.Sleep(restartPluginPeriod)
			stopped.assertDown(1)
		})
	}
}

func TestSIGTERMDoesNotReleaseContainers(t *testing.T) {
	h := startNode(t)
	web := h.runTakenOver("web")
	h.requireNoError(h.node.Restartd().Signal(syscall.SIGTERM))
	h.assertExit(h.node.Restartd(), 0)
	web.Exit(1)
	time.Sleep(restartPluginPeriod)
	web.assertDown(1)
}

func TestDaemonIgnoresHangupUnderNohup(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	daemon, terminal := h.startInTerminal("env", "--ignore-signal=HUP", "restartd", "run", "--listen", metricsAddress)
	h.requireNoError(terminal.Close())
	h.runWithCtr("web", "always").Crash()
	if !daemon.IsRunning() {
		t.Error("the daemon has exited")
	}
}

func TestRepeatedSignalsDoNotAbortRelease(t *testing.T) {
	h := startNode(t)
	web, daemon := h.runTakenOver("web"), h.node.Restartd()
	h.requireNoError(h.node.Containerd().Signal(syscall.SIGSTOP))
	h.requireNoError(daemon.Signal(syscall.SIGINT))
	h.waitForLog("stopping")
	h.requireNoError(daemon.Signal(syscall.SIGINT))
	h.requireNoError(daemon.Signal(syscall.SIGHUP))
	h.requireNoError(h.node.Containerd().Signal(syscall.SIGCONT))
	h.assertExit(daemon, 0)
	web.Crash()
}

func TestInterruptReportsFailedRelease(t *testing.T) {
	h := startNode(t)
	h.requireNoError(h.node.StopContainerd(syscall.SIGTERM))
	h.requireNoError(h.node.Restartd().Signal(syscall.SIGINT))
	h.assertExit(h.node.Restartd(), 1)
	h.assertContains(h.readLog(), "until you run restartd release")
}
