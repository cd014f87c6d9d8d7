package lifecycle

import (
	"time"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// applyOutcome applies the result of the previous step's action.
func (m *machine) applyOutcome() {
	outcome := &m.observation.Outcome
	switch outcome.Action {
	case ActionPrepare:
		m.applyPrepareOutcome(outcome)
	case ActionCommit:
		m.applyCommitOutcome(outcome)
	case ActionAbort:
		m.concurrentClients = concurrentClientState{}
	default:
	}
}

func (m *machine) applyPrepareOutcome(outcome *ActionOutcome) {
	for _, repair := range outcome.Repairs {
		m.addHistoryEntry(store.HistoryNote, repair)
	}
	m.stopTracker.recordDeletion(outcome)
	if m.concurrentClients.hadTask && outcome.Task.Status != model.TaskStopped {
		m.concurrentClients = concurrentClientState{} // restartd has deleted the old task, not another client.
	}
	if outcome.Err != nil {
		m.handlePrepareError(outcome)
		return
	}
	start := m.GetScheduledStart()
	start.WaitingFor = ""
	m.Run = store.RunState{
		Pid: outcome.Task.Pid, StartedAt: start.GetDueTimeNotBefore(m.observation.Now), ScheduledStart: start,
	}
	m.setPhase(store.Prepared{ProviderPIDs: outcome.ProviderPIDs})
	m.concurrentClients = concurrentClientState{hadTask: true}
	m.updatePrepareLeadTime(m.observation.Now.Sub(outcome.BeganAt))
}

// updatePrepareLeadTime adds a quarter to prepareDuration, and shrinks the lead time by at most a quarter per start.
func (m *machine) updatePrepareLeadTime(prepareDuration time.Duration) {
	requiredLeadTime := prepareDuration*5/4 + prepareLeadTimeMargin
	m.prepareLeadTime = min(max(requiredLeadTime, m.prepareLeadTime*3/4), maxPrepareLeadTime)
}

func (m *machine) handlePrepareError(outcome *ActionOutcome) {
	clients := &m.concurrentClients
	if errdefs.IsAlreadyExists(outcome.Err) {
		if clients.createConflictSince.IsZero() {
			clients.createConflictSince = m.observation.Now
		}
		if !m.IsCreateBlocked(outcome.BeganAt) {
			return
		}
	} else {
		clients.createConflictSince = model.Timestamp{}
		clients.hasUnconfirmedCreate = clients.hasUnconfirmedCreate || outcome.Task.Status == model.TaskAbsent
	}
	isCausedByOtherClient := !m.observation.Task.IsSame(outcome.Task) && !clients.hasUnconfirmedCreate
	if isCausedByOtherClient || outcome.IsOutage() {
		return
	}
	m.handleStartFailure(outcome.Err)
}

func (m *machine) applyCommitOutcome(outcome *ActionOutcome) {
	m.stopTracker.startReturnedAt = outcome.EndedAt
	if outcome.BeganAt.Sub(m.Run.StartedAt) > maxStartTimeError {
		m.Run.StartedAt = outcome.BeganAt
	}
	switch {
	case outcome.Err == nil:
		m.enterRunning(outcome.EndedAt)
	case outcome.IsOutage():
		m.setPhase(store.Prepared{StartSent: true})
	case !errdefs.IsNotFound(outcome.Err):
		m.handleStartFailure(outcome.Err)
	}
}

// detectUnconfirmedStart enters Running if a Start that got no response has succeeded.
func (m *machine) detectUnconfirmedStart() {
	task := m.observation.Task
	prepared, _ := m.Phase.(store.Prepared)
	isOwnTaskAlive := task.IsAlive() && task.Pid == m.Run.Pid && m.GetScheduledStart() != nil && !m.HasLiveRun()
	if isOwnTaskAlive || (prepared.StartSent && !m.ownsCreatedTask()) {
		m.stopTracker.startReturnedAt = m.observation.Now
		m.enterRunning(m.observation.Now)
	}
}

// enterRunning completes a start by restartd.
func (m *machine) enterRunning(startedAt model.Timestamp) {
	m.Run.ScheduledStart = m.GetScheduledStart()
	m.setPhase(store.Running{})
	event := m.buildEvent(model.EventStarted, "")
	if event.Cause.HasDowntime() && m.Lifetime.LastExit != nil {
		event.Downtime = startedAt.Sub(m.Lifetime.LastExit.At)
	}
	m.Events = append(m.Events, event)
}
