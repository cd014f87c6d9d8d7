//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
)

const (
	logPipe     = "/run/restartd.log"
	noLinesLost = "restartd_log_lines_lost_total 0\n"
)

// startOnPipe starts a daemon after a script that has redirected the shell's standard error to logPipe.
func (h *host) startOnPipe(script string) *testnode.Process {
	h.Helper()
	daemon, err := h.node.Start("sh", "-c", script+"; exec restartd run --listen "+metricsAddress)
	h.requireNoError(err)
	h.waitForStatus("/readyz", http.StatusOK)
	return daemon
}

// startWithFullLogPipe starts a daemon whose log is a full pipe.
func (h *host) startWithFullLogPipe() *testnode.Process {
	h.Helper()
	return h.startOnPipe(fmt.Sprintf("mkfifo %s; exec 2<>%[1]s; yes | head -c 65536 >&2", logPipe))
}

// assertLossReported reads the log again, and compares its count of lost lines with the metric.
func (h *host) assertLossReported(triggerLogLine func()) {
	h.Helper()
	reader, err := h.node.Start("grep", "--line-buffered", "were lost", logPipe)
	h.requireNoError(err)
	h.waitUntil("the loss to be logged", func() (any, bool) {
		triggerLogLine()
		output := reader.ReadLog()
		return output, strings.HasSuffix(output, "\n")
	})
	h.waitForMetric("restartd_log_lines_lost_total "+regexp.MustCompile(`lines=(\d+)`).FindStringSubmatch(reader.ReadLog())[1]+"\n", true)
}

func TestFullLogPipeDoesNotBlockRestarts(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	h.startWithFullLogPipe()
	looping, noisy := h.runContainer("looping", "always", "--label", "restartd/max-delay=1s"), h.runContainer("noisy", "always")
	looping.StartCrashLoop(1)
	for i, body := 0, noLinesLost; strings.Contains(body, noLinesLost); _, body = h.httpGet("http://" + metricsAddress + "/metrics") {
		if i > 50_000 {
			t.Fatal("no line was lost")
		}
		for range 50 { // Each distinct invalid value logs one line.
			i++
			_, err := h.containerd.SetLabels(h.Context(), noisy.key, map[string]string{"restartd/delay": fmt.Sprint("soon", i)})
			h.requireNoError(err)
		}
	}
	h.waitForMetric(noLinesLost, false)
	looping.WaitForRuns(looping.CountRuns() + 3)
	h.waitForStatus("/healthz", http.StatusOK)
	looping.SetPlan(workload.Plan{})
	looping.WaitUntilRunning()
	h.assertLossReported(func() {})
}

func TestFullLogPipeDoesNotBlockShutdown(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	daemon := h.startWithFullLogPipe()
	h.runContainer("web", "always").Crash()
	h.requireNoError(daemon.Signal(syscall.SIGTERM))
	if code, err := daemon.Wait(); code != 0 || err != nil {
		t.Errorf("the daemon exited with code %d, error %v", code, err)
	}
}

func TestDaemonContinuesAfterLogReaderExits(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	h.startOnPipe(fmt.Sprintf("mkfifo %s; exec 3<>%[1]s 2>%[1]s 3>&-", logPipe))
	a := h.runContainer("web", "always")
	a.Crash()
	h.waitForMetric(noLinesLost, false)
	h.assertLossReported(a.Crash)
}
