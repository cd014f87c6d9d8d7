//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/testnode/workload"
)

func getLabelFlags(labels ...string) (flags []string) {
	for _, label := range labels {
		flags = append(flags, "--label", "restartd/"+label)
	}
	return flags
}

func TestBackoffLabelsApplyPerContainer(t *testing.T) {
	h := startNode(t, "--factor", "3")
	expectedDelays := map[*testContainer][]time.Duration{
		h.runContainer("capped", "always", getLabelFlags("max-delay=500 MS")...):                   {100 * ms, 300 * ms, 500 * ms, 500 * ms},
		h.runContainer("gentle", "always", getLabelFlags("delay=200ms", "factor=1.5")...):          {200 * ms, 300 * ms, 450 * ms},
		h.runContainer("typo", "always", getLabelFlags("delay=5", "maxdelay=1s", "factor=1,5")...): {100 * ms, 300 * ms, 900 * ms},
	}
	for a, expected := range expectedDelays {
		for range expected {
			a.Crash()
		}
		a.assertDelays(expected...)
		a.assertReportedDelays(expected...)
	}
	if actual := strings.Count(h.readLog(), "needs attention"); actual != 3 {
		t.Errorf("three bad labels were reported %d times", actual)
	}
}

func TestStableAfterJitterAndCleanExitDelay(t *testing.T) {
	h := startNode(t, "--stable-after", "1s")
	brief, demanding := h.runContainer("brief", "always"), h.runContainer("demanding", "always", getLabelFlags("stable-after=1m")...)
	for range 2 {
		time.Sleep(1500 * ms) // Exceed --stable-after.
		brief.Crash()
		demanding.Crash()
	}
	if actual := fmt.Sprint(brief.getDelays(), demanding.getDelays()); actual != "[100ms 100ms] [100ms 200ms]" {
		t.Errorf("delays = %s", actual)
	}

	worker := h.runContainer("worker", "always", getLabelFlags("clean-exit-delay=400ms", "jitter=1", "give-up-after=1")...)
	worker.StartCrashLoop(0)
	worker.assertDelays(400*ms, 400*ms, 400*ms, 400*ms, 400*ms)
	if delays := worker.getDelays(); slices.Min(delays) == slices.Max(delays) || slices.Max(delays) > 800*ms {
		t.Errorf("delays = %v, expected them to vary from 400ms to 800ms", delays)
	}
}

func TestNoRestartCodesAndGiveUpAfterPreventRestart(t *testing.T) {
	h := startNode(t)
	final, other := h.runContainer("final", "always", getLabelFlags("no-restart-codes=2, 64-78")...), h.runContainer("other", "always", getLabelFlags("no-restart-codes=78")...)
	crashLooping := h.runContainer("hopeless", "unless-stopped", getLabelFlags("give-up-after=2")...)
	final.Exit(78)
	other.Crash()
	crashLooping.StartCrashLoop(1)
	final.assertStaysDown("exited", 1)
	crashLooping.assertStaysDown("gave-up", 3)
	h.assertContains(final.explain(), "exited with code 78", "no-restart-codes")
	h.assertContains(crashLooping.explain(), "give-up-after")
}

func TestChangedLabelAppliesDuringBackoff(t *testing.T) {
	h := startNode(t)
	shortened, ended := h.runInBackoff("shortened", "always"), h.runInBackoff("ended", "always")
	h.runCommand("ctr", "containers", "label", shortened.key.ID, "restartd/delay=1s")
	shortened.assertDelays(time.Second)
	shortened.assertRestartCount(1)
	h.runCommand("restartd", "set", "ended", "no-restart-codes=1", "delay=")
	ended.waitForState("exited")
	ended.assertDown(1)
}

func TestExplainDistinguishesOOMKillFromSIGKILL(t *testing.T) {
	h := startNode(t)
	outOfMemory, killed := h.runContainer("hog", "on-failure:3", "-m", "16m", "--memory-swap", "16m"), h.runContainer("killed", "always", "-m", "64m")
	outOfMemory.SetPlan(workload.Plan{AllocateMiB: 200})
	outOfMemory.Exit(1)
	for run := 2; run <= 3; run++ {
		h.runCommand("ctr", "tasks", "kill", "-s", "KILL", killed.key.ID)
		killed.WaitForRuns(run)
	}
	outOfMemory.waitForState("gave-up")
	h.restartDaemon()
	h.assertContains(outOfMemory.explain(), "It ran out of memory")
	if actual := killed.explain(); strings.Contains(actual, "OOM") || !strings.Contains(actual, "SIGKILL") {
		t.Errorf("explain misreports a SIGKILL without OOM:\n%s", actual)
	}
}
