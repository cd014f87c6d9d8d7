package lifecycle

import (
	"math"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// scheduleStart enters Pending for a start that does not increment the restart count.
func (m *machine) scheduleStart(cause model.Cause) {
	m.enterPending(store.ScheduledStart{Cause: cause, Since: m.observation.Now})
}

// scheduleRestart enters Pending, where the restart manager applies the policy to the last exit.
func (m *machine) scheduleRestart() {
	m.enterPending(store.ScheduledStart{
		Cause:                  m.Lifetime.LastExit.GetCause(),
		Since:                  m.Lifetime.LastExit.At,
		IncrementsRestartCount: true,
		Count:                  m.Boot.Count,
		ConsecutiveRestarts:    m.Boot.ConsecutiveRestarts,
	})
}

func (m *machine) enterPending(start store.ScheduledStart) {
	start.JitterSample = math.Round(m.observation.JitterSample*1000) / 1000 // Three digits keep the label short.
	m.setPhase(store.Pending{ScheduledStart: start})
	m.isDecisionPending = true
}

// stepPending applies the restart manager's decision, and prepares the task shortly before the delay ends.
func (m *machine) stepPending(start store.ScheduledStart) {
	decision := m.requestDecision(&start)
	if start.IncrementsRestartCount {
		m.setRestartCounters(decision.Counters)
	}
	if !decision.ShouldRestart() {
		m.cancelStart(store.Down{Reason: decision.Reason})
		return
	}
	if decision.Reason == restart.Planned {
		start.Cause = model.CausePlanned
	}
	isNewDelay := m.isDecisionPending || start.Delay != decision.Delay
	start.Delay = decision.Delay
	m.setPhase(store.Pending{ScheduledStart: start})
	m.isDecisionPending = false
	m.KeepBackoffTimer = true
	if isNewDelay {
		m.recordDecision(restart.Restart, start.Delay)
		m.emitEvent(model.EventScheduled, "")
	}
	m.prepareWhenDue(start)
}

func (m *machine) setRestartCounters(counters restart.Counters) {
	totalRestarts := m.Lifetime.TotalRestarts + counters.Count - m.Boot.Count
	m.Lifetime.TotalRestarts = max(min(totalRestarts, math.MaxInt32), 0)
	m.Boot.Counters = counters
}

func (m *machine) prepareWhenDue(start store.ScheduledStart) {
	// The grace periods for other clients run concurrently with the backoff delay.
	isWaitingForClients := m.waitForOtherClients()
	prepareTime := start.GetDueTime().Add(-m.prepareLeadTime)
	if m.observation.Now.IsBefore(prepareTime) {
		m.scheduleWakeup(prepareTime)
		return
	}
	if isWaitingForClients {
		return
	}
	isWaitingForDependencies := m.waitForDependencies()
	taskStatus := m.observation.Task.Status
	if isWaitingForDependencies || taskStatus == model.TaskCreated || m.observation.ShuttingDown {
		return
	}
	if errdefs.IsAlreadyExists(m.observation.Outcome.Err) && taskStatus == model.TaskAbsent {
		m.scheduleWakeupAfter(taskPollInterval) // Another client's Create is in progress.
		return
	}
	m.Action = ActionPrepare
}

// cancelStart is the transition from Pending or Prepared to Down.
func (m *machine) cancelStart(down store.Down) {
	if !m.isDecisionPending {
		m.addHistoryEntry(store.HistoryCancelled, "")
	}
	down.MayHaveTask = true
	m.enterDown(down)
}

// handleStartFailure schedules a retry. The restart has already been counted, so the retry is not.
func (m *machine) handleStartFailure(err error) {
	previous := m.GetScheduledStart()
	retry := store.ScheduledStart{
		Cause:               previous.Cause,
		Since:               previous.GetDueTimeNotBefore(m.observation.Now), // Create can fail before the delay ends.
		JitterSample:        previous.JitterSample,
		Count:               previous.Count,
		ConsecutiveRestarts: m.Boot.ConsecutiveRestarts,
		FailureCount:        min(previous.FailureCount, math.MaxInt32-1) + 1,
		Error:               store.TruncateMessage(err.Error()),
	}
	retry.Delay = m.requestDecision(&retry).Delay
	m.setPhase(store.Pending{ScheduledStart: retry})
	m.Lifetime.AddHistoryEntry(store.HistoryEntry{
		At:     m.observation.Now.Wall,
		Event:  store.HistoryStartFailed,
		Detail: retry.Error,
		Reason: restart.Restart,
		Delay:  retry.Delay,
	})
	m.emitEvent(model.EventStartFailed, retry.Error)
}

// IsStartUrgent reports whether the scheduled start has priority over repeated and planned restarts.
func (s *State) IsStartUrgent() bool {
	start := s.GetScheduledStart()
	return s.Boot.ConsecutiveRestarts <= maxUrgentRestarts && start.FailureCount == 0 && start.Cause != model.CausePlanned
}
