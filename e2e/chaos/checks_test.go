//go:build e2e

package chaos

import (
	"fmt"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
)

const (
	missedRestart    = "VIOLATION: missed restarts"
	extraRestart     = "VIOLATION: extra restarts"
	restartAfterStop = "VIOLATION: stopped or removed containers restarted"
	leakedTasks      = "VIOLATION: leaked tasks"
	leakedGoroutines = "VIOLATION: leaked goroutines"
	unresponsivePort = "VIOLATION: ports that did not respond"
	changedAddress   = "VIOLATION: changed addresses"
	leakedNetwork    = "VIOLATION: leaked or missing network resources"
)

var violationKinds = []string{missedRestart, extraRestart, restartAfterStop, leakedTasks, leakedGoroutines, unresponsivePort, changedAddress, leakedNetwork}

// quietPeriod exceeds the maximum backoff delay, and restartd's grace period for a concurrent client.
const quietPeriod = 2500 * time.Millisecond

var waitOptions = testnode.WaitOptions{Timeout: time.Minute, Interval: 50 * time.Millisecond}

// waitUntil reports whether poll succeeded in time. It counts and logs a timeout, and leaves it to the caller or to the
// checks at the end of the round to fail the test.
func waitUntil[T any](r *chaosTest, description string, poll func() (T, bool)) bool {
	r.Helper()
	_, err := testnode.WaitUntil(description, waitOptions, poll)
	if err != nil {
		r.incrementStatistic("waits that timed out")
		r.Log(err)
	}
	return err == nil
}

// waitForRunCount reports whether the workload recorded at least minCount runs in time.
func (c *containerModel) waitForRunCount(minCount int) bool {
	return waitUntil(c.chaosTest, fmt.Sprintf("run %d of %s", minCount, c.name), func() (int, bool) {
		runCount := len(c.readRuns())
		return runCount, runCount >= minCount
	})
}

func (c *containerModel) reportViolation(kind, format string, args ...any) {
	c.incrementStatistic(kind)
	explanation, _ := c.node.Run("restartd", "explain", c.name) // The output is only diagnostic.
	c.Errorf("%s: %s (%s, after %s) was expected to be %s with %d to %d runs: %s\n%s\n%s",
		kind, c.name, c.policy, c.lastAction, c.state, c.minRunCount, c.maxRunCount, fmt.Sprintf(format, args...),
		strings.Join(c.commandLog[max(len(c.commandLog)-6, 0):], "\n"), explanation)
}

// checkRound waits for all expected state changes, then for quietPeriod to expose unexpected ones, and checks the result.
func (r *chaosTest) checkRound(f fault) {
	waitUntil(r, "all containers to reach their expected state", func() ([]string, bool) {
		var pendingNames []string
		for _, c := range r.containers {
			if !c.hasReachedExpectedState() {
				pendingNames = append(pendingNames, c.name)
			}
		}
		return pendingNames, len(pendingNames) == 0
	})
	time.Sleep(quietPeriod)
	r.checkNetwork()
	for _, c := range r.containers {
		c.checkRuns()
	}
	if r.Failed() {
		r.Fatalf("in a round with the fault %q; statistics: %v", f, r.statistics)
	}
}

func (c *containerModel) hasReachedExpectedState() bool {
	if c.state != stateRunning {
		return c.state == statePaused || !c.workload.IsRunning()
	}
	return len(c.readRuns()) >= c.minRunCount && c.workload.IsRunning() && c.isTakenOver()
}

func (c *containerModel) checkRuns() {
	runs, running := c.readRuns(), c.workload.IsRunning()
	expectedRunning := c.state == stateRunning || c.state == statePaused
	matchesModel := running == expectedRunning && len(runs) >= c.minRunCount && len(runs) <= c.maxRunCount
	switch {
	case !c.stoppedAt.IsZero() && (running || len(runs) > c.maxRunCount):
		c.reportViolation(restartAfterStop, "%d runs, running %v", len(runs), running)
	case len(runs) > c.maxRunCount || (running && !expectedRunning):
		c.reportViolation(extraRestart, "%d runs, running %v", len(runs), running)
	case !matchesModel:
		c.reportViolation(missedRestart, "%d runs, running %v", len(runs), running)
	case c.provider != nil && runs[len(runs)-1].Namespaces.Net != c.provider.readRuns()[len(c.provider.readRuns())-1].Namespaces.Net:
		c.reportViolation(missedRestart, "its network namespace differs from its provider's")
	default:
		c.checkStartAfterStop(runs)
	}
	c.minRunCount, c.maxRunCount, c.startedByUser = len(runs), len(runs), false
}

// checkStartAfterStop allows a run to start after a stop command returned only if its task already existed then.
// restartd reads the stop flag between Create and Start, so only a Start that is in progress can miss it.
func (c *containerModel) checkStartAfterStop(runs []workload.Run) {
	if c.stoppedAt.IsZero() || len(runs) <= c.minRunCount {
		return
	}
	lag := runs[len(runs)-1].Start.Sub(c.stoppedAt)
	switch {
	case lag <= 0:
	case c.hadTaskAtStop:
		c.incrementStatistic("stops that raced with a Start, and were completed by restartd")
	default:
		c.reportViolation(restartAfterStop, "a run started %v after the stop, though no task existed at the stop", lag)
	}
}
