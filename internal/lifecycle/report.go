package lifecycle

import (
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// getContainerState maps the phase to the state that commands display.
func (m *machine) getContainerState() model.ContainerState {
	if m.container.Invalid != nil {
		return model.StateInvalid
	}
	switch phase := m.Phase.(type) {
	case nil:
		return model.StateCreated
	case store.Down:
		return phase.GetState()
	case store.Pending, store.Prepared:
		if m.GetScheduledStart().WaitingFor != "" {
			return model.StateWaiting
		}
		return model.StateBackoff
	}
	if m.observation.Task.Status == model.TaskPaused {
		return model.StatePaused
	}
	return model.StateRunning
}

func (m *machine) emitEvent(kind model.EventKind, detail string) {
	m.Events = append(m.Events, m.buildEvent(kind, detail))
}

func (m *machine) buildEvent(kind model.EventKind, detail string) model.Event {
	event := model.Event{
		Kind:          kind,
		Time:          m.observation.Now.Wall,
		Detail:        detail,
		Namespace:     m.container.Namespace,
		ID:            m.container.ID,
		Name:          m.container.Name,
		Policy:        m.container.FormatPolicy(),
		State:         m.getContainerState(),
		Health:        m.getHealth(m.container),
		RestartCount:  m.Boot.Count,
		TotalRestarts: m.Lifetime.TotalRestarts,
	}
	event.Condition, event.ConditionMessage = m.getCondition()
	if exit := m.Lifetime.LastExit; exit != nil {
		event.ExitCode = new(exit.Code)
		event.ExitCause = exit.GetCause()
	}
	if kind == model.EventScheduled || kind == model.EventStartFailed || kind == model.EventStarted {
		start := m.GetScheduledStart()
		event.Cause = start.Cause
		event.Delay = start.Delay
	}
	return event
}

func (m *machine) addHistoryEntry(event store.HistoryEvent, detail string) {
	m.Lifetime.AddHistoryEntry(store.HistoryEntry{At: m.observation.Now.Wall, Event: event, Detail: detail})
}

// recordDecision adds reason and delay to the last history entry, which is the cause of the decision.
func (m *machine) recordDecision(reason restart.Reason, delay time.Duration) {
	lastEntry := m.Lifetime.GetLastEntry()
	if lastEntry == nil {
		return
	}
	lastEntry.Reason = reason
	lastEntry.Delay = delay
}

// finishResult sets the parts of the Result that depend only on the final state of the step.
func (m *machine) finishResult() {
	if m.LoadError != nil {
		m.emitEvent(model.EventProblem, m.LoadError.Error())
	}
	for _, problem := range m.container.Problems {
		m.emitEvent(model.EventProblem, problem.Error())
	}
	m.emitEvent(model.EventObserved, "")
	m.NeedsRemovalLock = m.Phase != nil && !store.Is[store.Down](m.Phase)
	m.ProbeTarget = m.getProbeTarget()
	m.Peer = m.buildPeer()
}

func (m *machine) buildPeer() Peer {
	peer := Peer{
		Supervised: m.container.Invalid == nil,
		Status:     m.getContainerState(),
		Finished:   m.hasFinishedSuccessfully(),
		Job:        PeerJob{CanComplete: canComplete(m.container), JobResult: m.Lifetime.Job},
	}
	if m.isRunReady() {
		peer.ReadyPid = m.Run.Pid
	}
	return peer
}

func (m *machine) hasFinishedSuccessfully() bool {
	down, isDown := m.Phase.(store.Down)
	if !isDown || m.container.Invalid != nil {
		return false
	}
	exit := m.Lifetime.LastExit
	hasNoFailure := exit == nil || (exit.Code == 0 && !exit.Unhealthy)
	return (down.Stop == nil && hasNoFailure) || m.Lifetime.Job.Outcome == store.JobSucceeded
}
