package lifecycle

import (
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// waitForStartEvent delays the step for a task that ctr has started while the stop flag was set.
// Only the time in the TaskStart event shows that the flag is older than the start.
func (m *machine) waitForStartEvent() (isWaiting bool) {
	task := m.observation.Task
	isStartedUnderFlag := store.Is[store.Down](m.Phase) && task.IsAlive() && m.container.StopFlag
	if !isStartedUnderFlag || m.isNerdctlContainer() || m.observation.Events.LastStart.Pid == task.Pid {
		return false
	}
	return m.waitForGracePeriod(graceStartEvent, task.Pid, maxEventDelay)
}

func (m *machine) isNerdctlContainer() bool { return m.container.StateDir != "" }

// detectStart handles a task that was started after the previous step.
func (m *machine) detectStart() {
	m.detectUnconfirmedStart()
	task, startEvent := m.observation.Task, m.observation.Events.LastStart
	isNewPID := task.Pid != m.Run.Pid
	switch {
	case isKilled(task) && m.mayHaveTask() && task.Pid != startEvent.Pid:
		m.setPID(task.Pid) // restartd created this task, and killed it in order to delete it.
	case task.IsAlive() && (isNewPID || !m.HasLiveRun()):
		m.adoptTask(task.Pid)
	case task.Status == model.TaskStopped && (isNewPID || m.Phase == nil):
		m.adoptTask(task.Pid)
	case m.hasStartEventOfDeletedTask():
		m.adoptTask(startEvent.Pid)
		m.concurrentClients.isTaskDeleted = task.Status == model.TaskAbsent
	}
}

// hasStartEventOfDeletedTask reports whether the latest TaskStart is for a task that no observation has included.
func (m *machine) hasStartEventOfDeletedTask() bool {
	task, startEvent := m.observation.Task, m.observation.Events.LastStart
	isDeleted := task.Status == model.TaskAbsent || (task.Status == model.TaskCreated && task.Pid != startEvent.Pid)
	isNewer := startEvent.Time.After(m.Run.StartedAt.Wall) && startEvent.Time.After(m.container.CreatedAt)
	return isDeleted && isNewer && !m.IsRecentPID(startEvent.Pid)
}

// detectUnobservedRun handles a task that was started and deleted while no daemon was running. The only evidence
// is what nerdctl start wrote: the status running, or a cleared flag that containerd would have kept.
func (m *machine) detectUnobservedRun() {
	container := m.container
	if m.observation.Task.Status != model.TaskAbsent || container.Status != store.StatusRunning || container.StopFlag {
		return
	}
	down, isDown := m.Phase.(store.Down)
	isStatusOverwritten := isDown && !down.KeepsStatus
	isFlagClearedByStart := m.GetStop() != nil && container.Policy.Mode() != restart.Always
	if isStatusOverwritten || isFlagClearedByStart {
		m.beginUserRun(0, m.observation.Now)
		m.addHistoryEntry(store.HistoryUserStart, "")
	}
}

// adoptTask begins to supervise a task that another client has started.
func (m *machine) adoptTask(pid uint32) {
	isFirstTask := m.Phase == nil
	isRestart := m.isRestartByUser()
	startedAt := m.estimateStartTime(pid)
	m.recordReplacedRun(pid, isRestart)
	m.beginUserRun(pid, startedAt)
	if m.observation.Task.Pid == pid && !m.isNerdctlContainer() {
		m.saveLogURI()
	}
	m.handleInheritedFlag(pid)

	hasStartEvent := m.observation.Events.LastStart.Pid == pid
	isOldContainer := m.observation.Now.Wall.Sub(m.container.CreatedAt) > maxTimestampAge
	if isFirstTask && !hasStartEvent && isOldContainer {
		m.addHistoryEntry(store.HistoryFound, "")
		return
	}
	m.recordUserStart(isRestart)
	if !isFirstTask {
		m.emitEvent(model.EventUserStart, "")
	}
}

func (m *machine) estimateStartTime(pid uint32) model.Timestamp {
	now, task, startEvent := m.observation.Now, m.observation.Task, m.observation.Events.LastStart
	if startEvent.Pid == pid && now.Wall.Sub(startEvent.Time) < maxTimestampAge {
		return now.RewindTo(startEvent.Time)
	}
	if task.Status == model.TaskStopped {
		return now.RewindTo(task.ExitedAt) // The duration of the run is unknown.
	}
	return now
}

// recordReplacedRun records the exit of a run that newPID has replaced before any step handled that exit.
func (m *machine) recordReplacedRun(newPID uint32, isRestart bool) {
	_, hasExitEvent := m.observation.Events.findExit(m.Run.Pid)
	if !hasExitEvent || !m.HasLiveRun() || newPID == m.Run.Pid {
		return
	}
	m.recordExit(m.readExit())
	if isRestart {
		m.recordDecision(restart.Stopped, 0)
	}
}

// handleInheritedFlag handles a stop flag that is set when the task pid is adopted.
func (m *machine) handleInheritedFlag(pid uint32) {
	if !m.container.StopFlag {
		return
	}
	now, task, startEvent := m.observation.Now, m.observation.Task, m.observation.Events.LastStart
	if !m.isNerdctlContainer() && startEvent.Pid == pid && m.container.UpdatedAt.Before(startEvent.Time) {
		m.stopTracker.clearFlag(m.observation) // The flag is older than the start, and ctr never clears it.
		return
	}
	hasOldExit := task.Status == model.TaskStopped && now.Wall.Sub(task.ExitedAt) > maxTimestampAge
	m.setPhase(store.StopRequested{Stop: store.Stop{At: now, Inherited: !hasOldExit}})
	m.stopTracker.inheritedEpoch = m.observation.Connection.Epoch
}

// isRestartByUser reports whether a user's start closely follows a stop. No label marks nerdctl restart.
// The result affects only the history.
func (m *machine) isRestartByUser() bool {
	if m.HasLiveRun() { // No step has handled the exit.
		return m.Run.Pid != 0 && (m.GetStop() != nil || m.stopTracker.isFlagged(m.observation))
	}
	lastEntry := m.Lifetime.GetLastEntry()
	if lastEntry == nil || (lastEntry.Event != store.HistoryExit && lastEntry.Event != store.HistoryCancelled) {
		return false
	}
	return lastEntry.Reason == restart.Stopped && m.observation.Now.Wall.Sub(lastEntry.At).Abs() < maxRestartGap
}

func (m *machine) recordUserStart(isRestart bool) {
	entry := store.HistoryEntry{At: m.observation.Now.Wall, Event: store.HistoryUserStart, IsRestart: isRestart}
	m.Lifetime.AddHistoryEntry(entry)
}

// beginUserRun enters Running for a task that another client has started, which resets the restart count.
func (m *machine) beginUserRun(pid uint32, startedAt model.Timestamp) {
	m.resetRestartCounters()
	m.Run = store.RunState{Pid: pid, StartedAt: startedAt}
	m.stopTracker.resetForNewRun()
	m.setPhase(store.Running{})
}

// saveLogURI saves the log URI of the observed task, which ctr stores nowhere else.
func (m *machine) saveLogURI() {
	m.logURI = store.GetPersistentLogURI(m.observation.Task.Stdout)
	if store.CanSaveLogURI(m.logURI) {
		m.Lifetime.LogURI = m.logURI
		return
	}
	m.Lifetime.LogURI = ""
	m.emitEvent(model.EventProblem, "the log URI is too long to save, so output is dropped after the next reboot; use a shorter one")
}

// completeFailedUserStart performs a nerdctl start or restart that failed in a conflict with restartd's
// own start. Otherwise the stop flag that nerdctl restart leaves would keep the container down.
func (m *machine) completeFailedUserStart() {
	if !m.stopTracker.hasNewConflict(m.observation) {
		return
	}
	m.stopTracker.markConflictHandled(&m.observation.Events)
	if !m.stopTracker.isConflictFromStart(&m.observation.Events) {
		return
	}
	m.stopTracker.clearFlagOfFailedStart(m.observation)
	if m.HasLiveRun() {
		m.withdrawStop()
		return
	}
	m.scheduleUserStart()
}

// scheduleUserStart enters Pending on behalf of a user, which resets the restart count.
func (m *machine) scheduleUserStart() {
	m.resetRestartCounters()
	m.recordUserStart(m.isRestartByUser())
	m.scheduleStart(model.CauseUser)
	m.emitEvent(model.EventUserStart, "")
}

// acceptStartRequest schedules a start that a command has deferred until a job succeeds.
func (m *machine) acceptStartRequest() {
	if !m.container.HasStartRequest() || m.HasLiveRun() || store.Is[store.Prepared](m.Phase) {
		return
	}
	if start := m.GetScheduledStart(); start != nil && start.Cause == model.CauseUser {
		return // The request stays in the labels while the state cannot be saved.
	}
	m.stopTracker.clearFlag(m.observation)
	m.scheduleUserStart()
}
