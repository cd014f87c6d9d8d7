package lifecycle

import (
	"fmt"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// The thresholds for repeated restarts.
const (
	// maxUrgentRestarts is the number of consecutive restarts up to which a start has priority for a start slot.
	maxUrgentRestarts = 1
	// minUnstableRestarts is the number of consecutive restarts from which a running container
	// has the condition restarting until its run is stable.
	minUnstableRestarts = 3
	// A crash loop is CrashLoopRestarts within CrashLoopWindow, however stable each run is.
	CrashLoopRestarts = 5
	CrashLoopWindow   = 10 * time.Minute
)

// getCondition returns the condition that needs an operator's attention, or "" for none.
// ps --check, the webhooks and the metrics all use it.
func (m *machine) getCondition() (_ model.Condition, message string) {
	down, _ := m.Phase.(store.Down)
	containerState, start := m.getContainerState(), m.GetScheduledStart()
	switch {
	case containerState == model.StateInvalid:
		return model.ConditionProblem, m.container.Invalid.Error()
	case containerState == model.StateGaveUp:
		return model.ConditionGaveUp, model.DescribeReason(down.Reason)
	case down.Reason == restart.FinalCode && m.Lifetime.LastExit != nil && m.Lifetime.LastExit.Code != 0:
		return model.ConditionFinalCode, model.DescribeReason(down.Reason)
	case containerState == model.StateWaiting:
		return model.ConditionWaiting, "its start waits for " + start.WaitingFor
	case containerState == model.StateBackoff && start.FailureCount > 0:
		return model.ConditionStartFailing, start.Error
	case containerState == model.StateBackoff && start.Cause != model.CausePlanned:
		return model.ConditionRestarting, "it is down, and due to be started again"
	case containerState == model.StateRunning:
		return m.getRunningCondition()
	}
	return "", ""
}

func (m *machine) getRunningCondition() (_ model.Condition, message string) {
	restartCount := m.Boot.ConsecutiveRestarts
	isStable := m.observation.Now.Sub(m.Run.StartedAt) >= m.container.Settings.StableAfter
	switch {
	case m.getHealth(m.container) == model.HealthUnhealthy:
		return model.ConditionUnhealthy, m.Run.Health.Detail
	case store.Is[store.Terminating](m.Phase):
		return model.ConditionRestarting, "restartd is stopping it"
	case restartCount >= minUnstableRestarts && !isStable:
		return model.ConditionRestarting, fmt.Sprintf("it is not yet stable after %d consecutive restarts", restartCount)
	}
	return "", ""
}

// GetStatusEvent returns the EventObserved that a daemon would emit, or a zero Event for an unsupervised container.
func (a *Assessment) GetStatusEvent() model.Event {
	if a.Peer.Status == "" {
		return model.Event{}
	}
	return a.newSimulation().buildEvent(model.EventObserved, "")
}

// HasCondition reports whether the container needs an operator's attention.
func (a *Assessment) HasCondition() bool { return a.GetStatusEvent().Condition != "" }
