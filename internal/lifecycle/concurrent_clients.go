package lifecycle

import (
	"fmt"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// concurrentClientState distinguishes the task operations of other containerd clients from restartd's own.
type concurrentClientState struct {
	// hadTask is set if the previous observation had a task.
	hadTask bool
	// isTaskDeleted is set after another client has deleted the task.
	isTaskDeleted bool
	// hasUnconfirmedCreate is set while a failed Create of restartd's may have left a task of unknown pid.
	hasUnconfirmedCreate bool
	// createConflictSince is when Create first returned AlreadyExists although no task exists.
	createConflictSince model.Timestamp
}

func (m *machine) trackConcurrentClients() {
	clients, task := &m.concurrentClients, m.observation.Task
	hasTask := task.Status != model.TaskAbsent
	clients.isTaskDeleted = !hasTask && (clients.hadTask || clients.isTaskDeleted)
	clients.hadTask = hasTask
	if hasTask || !store.Is[store.Pending](m.Phase) {
		clients.createConflictSince = model.Timestamp{}
	}
	if !clients.hasUnconfirmedCreate || task.Status == model.TaskCreated {
		return
	}
	if task.IsAlive() {
		clients.hasUnconfirmedCreate = false
		return
	}
	clients.hasUnconfirmedCreate = m.waitForGracePeriod(graceUnconfirmedCreate, 0, unconfirmedTaskTimeout)
}

// mayHaveTask reports whether restartd may have created a task whose pid it does not know.
func (s *State) mayHaveTask() bool {
	down, _ := s.Phase.(store.Down)
	return down.MayHaveTask || store.Is[store.Pending](s.Phase)
}

// IsCreateBlocked reports whether Create has returned AlreadyExists for longer than another client's start can take.
func (s *State) IsCreateBlocked(now model.Timestamp) bool {
	since := s.concurrentClients.createConflictSince
	return !since.IsZero() && now.Sub(since) >= model.CreateBlockedTimeout
}

// waitForOtherClients delays a start while another client may be starting or removing the container.
func (m *machine) waitForOtherClients() (isWaiting bool) {
	task, lock := m.observation.Task, m.observation.RemovalLock
	if lock == model.LockUnreachable && m.isNerdctlContainer() {
		m.emitEvent(model.EventProblem, fmt.Sprintf("cannot open nerdctl's lock in %s, so some restarts are slower and "+
			"nerdctl rm can conflict with one; give restartd write access to that directory", m.container.StateDir))
	}
	isRemovalExcluded := lock == model.LockHeld && m.container.HasRemovalLock()
	switch {
	case lock == model.LockUntried:
		m.scheduleWakeupAfter(0)
		return true
	case lock == model.LockBusy:
		m.scheduleWakeupAfter(lockPollInterval)
		return true
	case task.Status == model.TaskCreated:
		return m.waitForCreatedTask()
	case m.isKilledByOtherClient() && !isRemovalExcluded:
		return m.waitForGracePeriod(graceRemovalAfterKill, task.Pid, m.getRemovalTimeout(ctrRemovalAfterKillTimeout))
	case !m.concurrentClients.isTaskDeleted:
		return false
	case isRemovalExcluded:
		return m.waitForGracePeriod(graceAfterDelete, 0, nerdctlCreateAfterDeleteTimeout)
	}
	return m.waitForGracePeriod(graceAfterDelete, 0, m.getRemovalTimeout(ctrRemovalAfterDeleteTimeout))
}

func (m *machine) isKilledByOtherClient() bool {
	exit := m.Lifetime.LastExit
	return isKilled(m.observation.Task) && (exit == nil || (!exit.OOM && !exit.Unhealthy))
}

// getRemovalTimeout returns how long a removal can take when no lock excludes it. ctrTimeout applies to ctr's containers.
func (m *machine) getRemovalTimeout(ctrTimeout time.Duration) time.Duration {
	if m.isNerdctlContainer() {
		return nerdctlRemovalTimeout
	}
	return ctrTimeout
}

// waitForCreatedTask gives the client that created the task time to start it.
func (m *machine) waitForCreatedTask() (isWaiting bool) {
	if m.ownsCreatedTask() {
		return false
	}
	task := m.observation.Task
	if task == model.IncompleteTask {
		m.scheduleWakeupAfter(taskPollInterval)
	}
	if m.concurrentClients.hasUnconfirmedCreate {
		return m.waitForGracePeriod(graceCreatedTask, task.Pid, unconfirmedTaskTimeout)
	}
	return m.waitForGracePeriod(graceCreatedTask, task.Pid, foreignTaskTimeout)
}

// abortStaleCreatedTask deletes a Created task that no client will start, because it makes every start fail.
func (m *machine) abortStaleCreatedTask() {
	task := m.observation.Task
	expectsNoTask := store.Is[store.Pending](m.Phase) || store.Is[store.Down](m.Phase)
	if !expectsNoTask || task.Status != model.TaskCreated {
		return
	}
	if m.observation.RemovalLock == model.LockBusy || m.observation.SkipGracePeriods {
		return
	}
	if m.container.Invalid != nil && !m.ownsCreatedTask() {
		return
	}
	isWaiting := m.waitForCreatedTask()
	if isWaiting {
		return
	}
	if m.GetStop() != nil && m.ownsCreatedTask() {
		// nerdctl stop is reading the task, and fails if it is deleted. The next start deletes it.
		m.Action = ActionKill
		return
	}
	m.Action = ActionAbort
	if task != model.IncompleteTask {
		m.setPID(task.Pid) // The deletion causes an exit, which must not count as a run.
	}
}
