package lifecycle

import (
	"fmt"
	"maps"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// stepPrepared starts the Created task when the delay ends, if the inputs of its creation are unchanged.
func (m *machine) stepPrepared(phase store.Prepared) {
	if phase.StartSent {
		m.waitForUnconfirmedStart()
		return
	}
	task := m.observation.Task
	isLockBusy := m.observation.RemovalLock == model.LockBusy
	// Without a backoff, a task that always exits before its Start would be created in a busy loop.
	if task.Status == model.TaskStopped && task.Pid == m.Run.Pid && !isLockBusy {
		m.handleStartFailure(fmt.Errorf("the task ended with code %d before it was started", task.ExitCode))
		return
	}
	decision := m.requestDecision(m.Run.ScheduledStart)
	isSameDecision := decision.ShouldRestart() && decision.Delay == m.Run.ScheduledStart.Delay
	// If a namespace provider exited before the Create, the task may have joined a process that reused its pid.
	hasSameProviders := maps.Equal(phase.ProviderPIDs, m.observation.ProviderPIDs) && !m.hasProviderRestarted()
	if !m.ownsCreatedTask() || !hasSameProviders || !isSameDecision || m.observation.ShuttingDown {
		m.revertToPending()
		return
	}
	m.KeepBackoffTimer = true
	m.NeedsFinalStep = true
	if isLockBusy {
		m.scheduleWakeupAfter(lockPollInterval)
		return
	}
	if m.observation.DelayElapsed {
		m.Action = ActionCommit
	}
}

// waitForUnconfirmedStart reverts a start whose task is still Created after unconfirmedStartTimeout.
// That does not count as a failure.
func (m *machine) waitForUnconfirmedStart() {
	isWaiting := m.waitForGracePeriod(graceUnconfirmedStart, m.Run.Pid, unconfirmedStartTimeout)
	if isWaiting {
		return
	}
	if stop := m.GetStop(); stop != nil {
		m.cancelStart(store.Down{Reason: restart.Stopped, Stop: stop})
		return
	}
	m.revertToPending()
}

// revertToPending must be saved before the Created task is deleted. Otherwise that would look like a lost run.
func (m *machine) revertToPending() {
	m.setPhase(store.Pending{ScheduledStart: *m.Run.ScheduledStart})
}

func (m *machine) ownsCreatedTask() bool {
	task := m.observation.Task
	return task.Status == model.TaskCreated && task.Pid == m.Run.Pid && task.Pid != 0
}

// GetPreparedTask returns the task that restartd has created and not started. outcome is the result
// of an action that no step has applied yet.
func (s *State) GetPreparedTask(outcome ActionOutcome) (_ model.Task, exists bool) {
	if outcome.Action == ActionPrepare {
		return outcome.Task, outcome.Err == nil
	}
	isStillCreated := outcome.Action == ActionNone || outcome.Err != nil
	return model.Task{Status: model.TaskCreated, Pid: s.Run.Pid}, store.Is[store.Prepared](s.Phase) && isStillCreated
}
