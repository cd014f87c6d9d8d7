package modeltest

import (
	"flag"
	"maps"
	"slices"
	"testing"
)

// indeterminateReason names the ambiguity for which the model accepts either state of a container.
type indeterminateReason string

const (
	reasonWriteAfterBoot       indeterminateReason = "write under a stop flag after a boot"
	reasonNoOpWrite            indeterminateReason = "no-op write after a start conflict"
	reasonRepeatedConflict     indeterminateReason = "repeated start conflict"
	reasonStopEventLost        indeterminateReason = "stop over a leftover flag during event faults"
	reasonRemovalConflict      indeterminateReason = "removal conflicted with a task"
	reasonFlagRolledBack       indeterminateReason = "stop flag rolled back"
	reasonSignalNearStart      indeterminateReason = "signal close to a start"
	reasonFlagAgeUnknown       indeterminateReason = "stop flag age unknown"
	reasonPluginStart          indeterminateReason = "restart plugin started a stopped container"
	reasonConflictUnobserved   indeterminateReason = "start conflict during a fault or before takeover"
	reasonInterrupted          indeterminateReason = "fault after a start conflict or OOM event"
	reasonStopAfterBoot        indeterminateReason = "stop before the first reconcile of a boot"
	reasonKillAfterStart       indeterminateReason = "SIGKILL after an unobserved start"
	reasonExitAfterUpdate      indeterminateReason = "exit after an unobserved policy update"
	reasonCountUnknown         indeterminateReason = "exit with a limit and an unknown restart count"
	reasonPluginCount          indeterminateReason = "restart count left by the restart plugin"
	reasonExitRacesTermination indeterminateReason = "exit concurrent with a termination by restartd"
	reasonSlowStopTaskLost     indeterminateReason = "task deleted after an unobserved slow stop"
	reasonTaskLost             indeterminateReason = "task deleted after an unobserved start or exit"
	reasonFlagReset            indeterminateReason = "unobserved stop flag reset by containerd"
	reasonStateLost            indeterminateReason = "daemon exited with unsaved state"
	reasonReboot               indeterminateReason = "reboot after an unobserved change"
	reasonPolicyUpdate         indeterminateReason = "policy update after an unobserved change or during backoff"
	reasonStopWithdrawn        indeterminateReason = "stop withdrawn without a start"
	reasonClockJump            indeterminateReason = "clock jump after an unobserved slow stop"
)

// maxIndeterminateChecks bounds the indeterminate steady-state checks of the default run, by reason.
// Goroutine scheduling varies between runs, so each bound is a quarter plus 8 above the highest measured count.
// A change to the actions or their weights generates other scripts: measure again with -v -count=20.
var maxIndeterminateChecks = map[indeterminateReason]int{
	reasonWriteAfterBoot:       8,
	reasonNoOpWrite:            8,
	reasonRepeatedConflict:     8,
	reasonStopEventLost:        8,
	reasonRemovalConflict:      13,
	reasonFlagRolledBack:       8,
	reasonSignalNearStart:      54,
	reasonFlagAgeUnknown:       48,
	reasonPluginStart:          8,
	reasonConflictUnobserved:   50,
	reasonInterrupted:          21,
	reasonStopAfterBoot:        55,
	reasonKillAfterStart:       38,
	reasonExitAfterUpdate:      13,
	reasonCountUnknown:         48,
	reasonPluginCount:          8,
	reasonExitRacesTermination: 146,
	reasonSlowStopTaskLost:     15,
	reasonTaskLost:             125,
	reasonFlagReset:            28,
	reasonStateLost:            36,
	reasonReboot:               18,
	reasonPolicyUpdate:         23,
	reasonStopWithdrawn:        8,
	reasonClockJump:            9,
}

// markIndeterminate disables the checks of the expected state until an action determines it again.
// A container that is already indeterminate keeps its first reason.
func (s *containerModel) markIndeterminate(reason indeterminateReason) {
	if s.expected == stateNeverStarted {
		return
	}
	if s.expected != stateIndeterminate {
		s.indeterminateReason = reason
	}
	s.expected = stateIndeterminate
	s.countKnown = false
}

// runStatistics counts restartd's starts and the steady-state checks.
type runStatistics struct {
	startCount          int
	determinateCount    int
	indeterminateCounts map[indeterminateReason]int
}

func newRunStatistics() runStatistics {
	return runStatistics{indeterminateCounts: map[indeterminateReason]int{}}
}

func (r *runStatistics) add(other runStatistics) {
	r.startCount += other.startCount
	r.determinateCount += other.determinateCount
	for reason, count := range other.indeterminateCounts {
		r.indeterminateCounts[reason] += count
	}
}

// isDefaultRun reports whether rapid generates the scripts for which maxIndeterminateChecks was measured.
func isDefaultRun() bool {
	return flag.Lookup("rapid.seed").Value.String() == defaultSeed &&
		flag.Lookup("rapid.checks").Value.String() == defaultScriptCount &&
		!testing.Short()
}

// assertOracleCoverage fails if too many checks were indeterminate: in total for any run, and by reason for the default run.
func assertOracleCoverage(t *testing.T, total runStatistics) {
	t.Helper()
	indeterminateCount := 0
	for _, reason := range slices.Sorted(maps.Keys(total.indeterminateCounts)) {
		count := total.indeterminateCounts[reason]
		limit := maxIndeterminateChecks[reason]
		indeterminateCount += count
		t.Logf("indeterminate checks: %d (%s)", count, reason)
		if isDefaultRun() && count > limit {
			t.Errorf("%d indeterminate checks for reason %q, expected at most %d", count, reason, limit)
		}
	}
	t.Logf("%d starts, %d determinate checks, %d indeterminate checks", total.startCount, total.determinateCount, indeterminateCount)
	if total.startCount == 0 {
		t.Error("restartd started no task in any script")
	}
	const minDeterminateRatio = 5
	if total.determinateCount < minDeterminateRatio*indeterminateCount {
		t.Errorf("%d determinate checks, expected at least %d times the %d indeterminate checks", total.determinateCount, minDeterminateRatio, indeterminateCount)
	}
}
