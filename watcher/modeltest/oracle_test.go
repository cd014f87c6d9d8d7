package modeltest

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// expectedState is the state that a container must have in steady state.
type expectedState string

const (
	stateNeverStarted expectedState = "never started"
	stateRunning      expectedState = "running"
	stateStopped      expectedState = "stopped"
	stateFinished     expectedState = "finished"
	// stateIndeterminate applies when the only evidence of a change was lost before restartd could
	// observe it. See indeterminateReason, and the limits in docs/behaviour.md.
	stateIndeterminate expectedState = "indeterminate"
)

// unobservedChanges holds the changes that restartd may not have observed, because they are recent or faults are active.
type unobservedChanges struct {
	start, stop, exit, policy, boot bool
	// ambiguousStop is set for an exit that is a stop only because of a flag older than stopFlagTimeout.
	ambiguousStop bool
}

// containerModel is the model of a container.
type containerModel struct {
	role
	key      model.ContainerKey
	exists   bool
	policy   string
	expected expectedState
	// indeterminateReason is why expected became indeterminate. It is stale in any other state.
	indeterminateReason indeterminateReason
	unobserved          unobservedChanges
	// hasUnsavedState is set while restartd's latest write has failed or been rolled back.
	hasUnsavedState bool
	// takenOver is set once restartd must have disabled containerd's restart plugin for the container.
	takenOver bool
	// saveCount counts restartd's label writes that have not been rolled back.
	saveCount int
	flag      staleStopFlag
	// unreportedStarts counts restartd's Start calls that still require an event; optionalStartEvents, those whose event is optional.
	unreportedStarts, optionalStartEvents int

	// restartCount counts restarts since the last manual start or boot. It is checked only while countKnown is set.
	restartCount, consecutiveRestarts int
	countKnown                        bool

	changedAt, startedAt, stoppedAt, downSince, notBefore time.Time
	// startConflictAt is when nerdctl start last failed because a task existed.
	startConflictAt time.Time
	// classifiedByOOMEventAt is when an OOM event was the only evidence that an exit was not a stop.
	classifiedByOOMEventAt time.Time
	// pluginActedAt is the time of the restart plugin's last call for the container.
	pluginActedAt time.Time
	// externalCreateAt is set while a user or the restart plugin is starting a task.
	externalCreateAt time.Time
	lastExitCode     uint32
	// terminationCause is why restartd signalled the current run.
	terminationCause string

	oom oomEventOrder

	// logURILost is set once a ctr container has been started with no record of its log URI.
	logURILost bool

	// removalFailed is set from an rm that conflicted with a task until the next start.
	// That stop persists across a reboot if restartd observed it.
	removalFailed bool

	isUnhealthy, createFails bool
}

func (s *containerModel) recordUserStart() {
	s.expected = stateRunning
	s.restartCount = 0
	s.consecutiveRestarts = 0
	s.countKnown = true
	s.flag = staleStopFlag{}
	s.removalFailed = false
	s.unobserved = unobservedChanges{start: true, policy: s.unobserved.policy}
	s.startedAt = time.Now()
	s.changedAt = time.Now()
}

// recordStartConflict expects restartd to complete the user's start. Only events show that
// no stop followed, so the result is indeterminate during faults.
func (w *simulation) recordStartConflict(s *containerModel) {
	s.startConflictAt = time.Now()
	s.countKnown = false
	s.notBefore = time.Time{}
	if !s.takenOver || !w.isFaultFreeSince(time.Now()) || s.expected == stateIndeterminate {
		s.markIndeterminate(reasonConflictUnobserved)
		return
	}
	if s.expected != stateRunning || !w.Task(s.key).IsAlive() {
		s.restartCount = 0
		s.consecutiveRestarts = 0
		s.countKnown = !w.Task(s.key).IsAlive()
	}
	s.expected = stateRunning
	s.unobserved.stop = false
	s.flag = staleStopFlag{}
}

// recordFault marks the containers for which a fault can discard evidence that restartd holds only in memory.
func (w *simulation) recordFault() {
	for _, s := range w.containers {
		if (time.Since(s.startConflictAt) < prepareTime || time.Since(s.classifiedByOOMEventAt) < raceWindow) && s.expected != stateStopped {
			s.markIndeterminate(reasonInterrupted)
		}
	}
}

func (s *containerModel) recordUserStop() {
	if s.expected != stateNeverStarted {
		s.expected = stateStopped
		s.stoppedAt = time.Now()
		s.unobserved.stop = true
		s.changedAt = time.Now()
	}
	// A stop before restartd's first reconcile is indistinguishable from one before the boot.
	if s.unobserved.boot && s.policy == "always" {
		s.markIndeterminate(reasonStopAfterBoot)
	}
}

// shouldRestart is an independent implementation of Docker's restart rule.
func (s *containerModel) shouldRestart(code uint32, unhealthy bool) bool {
	mode, limitText, _ := strings.Cut(s.policy, ":")
	limit, _ := strconv.Atoi(limitText)
	switch {
	case mode == "no", code == 78 && s.labels["restartd/no-restart-codes"] != "":
		return false
	case mode != "on-failure":
		return true
	}
	return (code != 0 || unhealthy) && (limit == 0 || s.restartCount < limit)
}

func (s *containerModel) hasRestartLimit() bool { return strings.Contains(s.policy, ":") }

func (w *simulation) recordExit(s *containerModel, code uint32) {
	w.addTrace(fmt.Sprintf("  %s exits %d", s.name, code))
	now := time.Now()
	terminationCause := s.terminationCause
	w.classifyExit(s, code)
	s.isUnhealthy = false
	s.terminationCause = ""
	s.lastExitCode = code
	s.downSince = now
	s.notBefore = time.Time{}
	s.changedAt = now
	s.unobserved.exit = true
	if code == 137 && s.unobserved.start {
		// Without its start event, this is indistinguishable from a prepared task that restartd was discarding.
		s.countKnown = false
		if !s.stoppedAt.IsZero() && !w.isFaultFreeSince(s.startedAt) {
			s.markIndeterminate(reasonKillAfterStart)
		}
	}
	switch {
	case s.expected != stateRunning, w.shuttingDown:
	case s.unobserved.policy:
		s.markIndeterminate(reasonExitAfterUpdate)
	case s.hasRestartLimit() && !s.countKnown:
		s.markIndeterminate(reasonCountUnknown)
	case s.hasRestartLimit() && s.saveCount == 0 && !s.pluginActedAt.IsZero():
		s.markIndeterminate(reasonPluginCount) // The plugin's count survives a manual start, and restartd adopts it if it has reached the limit.
	case terminationCause == "provider":
	case terminationCause == "restart":
		s.countKnown = false
	case s.networkProvider != "" || s.labels["restartd/unhealthy"] != "" && terminationCause == "" && !s.shouldRestart(code, false):
		// restartd may have decided to terminate the task just before it exited.
		s.countKnown = false
		if !s.shouldRestart(code, false) || s.hasRestartLimit() {
			s.markIndeterminate(reasonExitRacesTermination)
		}
	case !s.shouldRestart(code, terminationCause == "unhealthy"):
		s.expected = stateFinished
	default:
		// In these cases restartd may overestimate the run's duration and reset the backoff delay.
		if now.Sub(s.startedAt) > 9*time.Second || !s.countKnown || s.unobserved.start || w.callFaults || w.clockJumpedAt.After(s.startedAt) {
			s.consecutiveRestarts = 0
		}
		s.notBefore = now.Add(min(100*ms<<min(s.consecutiveRestarts, 10), 10*time.Second))
		s.restartCount++
		s.consecutiveRestarts++
	}
}

// recordTaskDeletion records the loss of a stopped task, including its pid and exit code.
func (s *containerModel) recordTaskDeletion() {
	s.makeStartEventsOptional()
	s.consecutiveRestarts = 0 // A run whose exit time was lost may be classified as stable.
	if s.unobserved.ambiguousStop {
		s.markIndeterminate(reasonSlowStopTaskLost)
	}
	if s.unobserved.start || (s.unobserved.exit && (s.expected == stateFinished || s.lastExitCode == 78)) {
		if s.expected != stateStopped {
			s.markIndeterminate(reasonTaskLost)
		}
	}
}

func (w *simulation) recordContainerdStart(s *containerModel) {
	if !s.exists {
		return
	}
	if w.Task(s.key).Status == model.TaskAbsent {
		s.recordTaskDeletion()
	}
	record, _ := w.Record(s.key)
	if s.policy == "always" && record.Labels[statusLabel] != "" && store.HasStopFlag(record.Labels) {
		_ = w.Patch(s.key, store.Patch{stopLabel: "false"}) // The container exists.
		s.flag.predatesRun = s.flag.predatesRun || !s.flag.firstSetAt.IsZero() && s.flag.observedBy.IsZero()
		if s.unobserved.stop {
			s.markIndeterminate(reasonFlagReset)
		}
	}
}

// makeStartEventsOptional records that no evidence remains of whether a Start took effect.
func (s *containerModel) makeStartEventsOptional() {
	s.optionalStartEvents += s.unreportedStarts
	s.unreportedStarts = 0
}

func (s *containerModel) recordDaemonExit() {
	s.makeStartEventsOptional()
	if s.hasUnsavedState && s.expected != stateStopped || s.flag.nearStart && s.expected == stateRunning {
		s.markIndeterminate(reasonStateLost)
	}
}

func (s *containerModel) recordReboot() {
	s.classifyFlagAtBoot()
	previous := s.expected
	unobserved := s.unobserved
	s.isUnhealthy = false
	s.terminationCause = ""
	s.notBefore = time.Time{}
	s.downSince = time.Now()
	s.changedAt = time.Now()
	s.unobserved.boot = true
	switch {
	case previous == stateNeverStarted || !s.exists:
	case previous == stateIndeterminate, unobserved.ambiguousStop, unobserved.start, unobserved.policy, previous == stateFinished && unobserved.exit,
		previous == stateStopped && s.removalFailed && s.policy == "always":
		s.markIndeterminate(reasonReboot)
	case s.policy == "no":
		if previous == stateRunning {
			s.expected = stateFinished
		}
	case s.policy == "always", previous == stateRunning, previous == stateFinished && s.policy == "unless-stopped":
		s.expected = stateRunning
		s.restartCount = 0
		s.consecutiveRestarts = 0
		s.countKnown = true
	}
}

func (s *containerModel) recordPolicyUpdate(policy string, alive bool) {
	if policy == s.policy {
		return
	}
	s.policy = policy
	s.unobserved.policy = true
	switch {
	case s.expected == stateStopped && !s.unobserved.boot:
	case s.unobserved.start || s.unobserved.boot || s.unobserved.exit || (!alive && s.expected == stateRunning):
		s.markIndeterminate(reasonPolicyUpdate)
	}
}
