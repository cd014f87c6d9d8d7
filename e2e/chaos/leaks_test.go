//go:build e2e

package chaos

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/model"
)

func (r *chaosTest) checkTaskLeaks() {
	var leaks map[string]model.Task
	var err error
	waitUntil(r, "orphaned tasks to be deleted", func() (map[string]model.Task, bool) {
		leaks, err = r.client.ListTasks(r.Context(), "default")
		for _, c := range r.containers {
			if c.state != stateRemoved && leaks[c.key.ID].Status != model.TaskCreated {
				delete(leaks, c.key.ID)
			}
		}
		return leaks, err == nil && len(leaks) == 0
	})
	r.assertNoError(err)
	r.statistics[leakedTasks] = len(leaks)
	if len(leaks) > 0 {
		r.Errorf("%s: %v", leakedTasks, leaks)
	}
}

// checkGoroutineLeaks compares the goroutines of the daemon that ran the last rounds with those of a new daemon on the
// same containers. It also fails on any goroutine that is still in a reconcile.
func (r *chaosTest) checkGoroutineLeaks() {
	// All timers of the last round expire within reloadWindow. A reconcile that runs after it is therefore stuck.
	time.Sleep(reloadWindow + quietPeriod)
	actual := r.dumpGoroutines()
	r.assertNoError(r.node.StartRestartd(daemonFlags...))
	time.Sleep(quietPeriod)
	baseline := r.dumpGoroutines()
	for _, leak := range findGoroutineLeaks(actual, baseline) {
		r.incrementStatistic(leakedGoroutines)
		r.Errorf("%s: %s", leakedGoroutines, leak)
	}
}

// dumpGoroutines terminates the daemon with SIGQUIT, and returns the stacks that it prints. The metric go_goroutines is
// unsuitable, since it includes the goroutines of the scrape.
func (r *chaosTest) dumpGoroutines() string {
	r.assertNoError(r.node.StopRestartd(syscall.SIGQUIT))
	_, dump, _ := strings.Cut(r.node.Restartd().ReadLog(), "SIGQUIT")
	if len(groupStacksByCreator(dump)) == 0 {
		r.Fatalf("restartd printed no goroutines:\n%s", dump)
	}
	return dump
}

// findGoroutineLeaks returns a message for each goroutine of dump that is in a reconcile, and for each function that
// created more goroutines in dump than in baselineDump.
func findGoroutineLeaks(dump, baselineDump string) (leaks []string) {
	baseline := groupStacksByCreator(baselineDump)
	for creator, stacks := range groupStacksByCreator(dump) {
		for _, stack := range stacks {
			if strings.Contains(stack, ".reconcile(") {
				leaks = append(leaks, "a reconcile is stuck:\n"+stack)
			}
		}
		if expected := len(baseline[creator]); len(stacks) > expected {
			leaks = append(leaks, fmt.Sprintf("%s created %d goroutines, expected at most %d:\n%s", creator, len(stacks), expected, strings.Join(stacks, "\n\n")))
		}
	}
	return leaks
}

var createdByPattern = regexp.MustCompile(`(?m)^created by (\S+)`)

// groupStacksByCreator groups the stacks of dump by the function that created the goroutine. It omits the runtime's
// goroutines, and one output reader for each health probe in progress.
func groupStacksByCreator(dump string) map[string][]string {
	probeCount := strings.Count(dump, "health.TaskExecutor.Probe(")
	stacks := map[string][]string{}
	for stack := range strings.SplitSeq(dump, "\n\n") {
		match := createdByPattern.FindStringSubmatch(stack)
		if match == nil || strings.HasPrefix(match[1], "runtime.") {
			continue
		}
		creator := match[1]
		if strings.HasSuffix(creator, "health.captureOutput") && probeCount > 0 {
			probeCount--
			continue
		}
		stacks[creator] = append(stacks[creator], stack)
	}
	return stacks
}

func TestFindGoroutineLeaks(t *testing.T) {
	const (
		idleWorker        = "watcher.(*worker).run(0x1)\ncreated by sync.(*WaitGroup).Go in goroutine 1\n\n"
		reconcilingWorker = "watcher.(*worker).reconcile(0x1)\n" + idleWorker
		idleProber        = "health.(*Prober).run(0x1)\ncreated by sync.(*WaitGroup).Go in goroutine 1\n\n"
		activeProber      = "health.TaskExecutor.Probe(0x1)\n" + idleProber
		outputReader      = "health.readProbeOutput(0x1)\ncreated by internal/health.captureOutput in goroutine 2\n\n"
		garbageCollector  = "runtime.gcBgMarkWorker(0x1)\ncreated by runtime.gcBgMarkStartWorkers in goroutine 1\n\n"
	)
	for _, test := range []struct {
		name, dump, baseline string
		expectedCount        int
	}{
		{name: "same goroutines", dump: idleWorker, baseline: idleWorker},
		{name: "runtime goroutine", dump: garbageCollector},
		{name: "extra worker", dump: idleWorker + idleWorker, baseline: idleWorker, expectedCount: 1},
		{name: "stuck reconcile", dump: reconcilingWorker, baseline: idleWorker, expectedCount: 1},
		{name: "reader of an active probe", dump: activeProber + outputReader, baseline: idleProber},
		{name: "reader without a probe", dump: idleProber + outputReader, baseline: idleProber, expectedCount: 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			if leaks := findGoroutineLeaks(test.dump, test.baseline); len(leaks) != test.expectedCount {
				t.Errorf("found the leaks %q, expected %d", leaks, test.expectedCount)
			}
		})
	}
}
