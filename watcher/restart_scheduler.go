package watcher

import (
	"time"

	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/restart"
)

// restartScheduler connects a container's restart.Manager to lifecycle.Step, which gets the manager's
// decision, and to the worker, which waits on the manager's channel.
type restartScheduler struct {
	manager *restart.Manager
	// uptime is the time of the current step.
	uptime time.Duration
	// delayResult is the channel of the latest decision, or nil.
	delayResult <-chan error
	// hasResult is set once delayResult has yielded its value.
	hasResult bool
	// isElapsed is set if that value was nil.
	isElapsed bool
}

// step calls lifecycle.Step with the observed policy and rules, and cancels a delay that is no longer needed.
func (s *restartScheduler) step(state *lifecycle.State, observation *lifecycle.Observation) (*lifecycle.State, lifecycle.Result) {
	s.uptime = observation.Now.Uptime
	s.manager.SetPolicy(observation.Container.Policy)
	s.manager.SetRules(observation.Container.Settings.Rules)
	nextState, result := lifecycle.Step(*state, observation, s)
	if !result.KeepBackoffTimer {
		s.manager.CancelDelay()
		s.setDelayResult(nil)
	}
	return &nextState, result
}

// Schedule implements lifecycle.RestartManager.
func (s *restartScheduler) Schedule(request restart.Request) restart.Decision {
	// The only error is for a canceled manager, and the worker discards the scheduler when it cancels that.
	decision, delayResult, _ := s.manager.Schedule(request, s.uptime)
	if delayResult != s.delayResult {
		s.setDelayResult(delayResult)
	}
	return decision
}

func (s *restartScheduler) setDelayResult(delayResult <-chan error) {
	s.delayResult = delayResult
	s.hasResult = false
	s.isElapsed = false
}

// getPendingResult returns the channel of the running delay, or nil. Pass its value to recordResult.
func (s *restartScheduler) getPendingResult() <-chan error {
	if s.hasResult {
		return nil
	}
	return s.delayResult
}

func (s *restartScheduler) recordResult(err error) {
	s.hasResult = true
	s.isElapsed = err == nil
}

// pollDelay reports whether the delay has elapsed, without waiting.
func (s *restartScheduler) pollDelay() (isElapsed bool) {
	select {
	case err := <-s.getPendingResult():
		s.recordResult(err)
	default:
	}
	return s.isElapsed
}
