package restart

import (
	"errors"
	"math/rand/v2"
	"sync"
	"time"
)

var (
	// ErrRestartCanceled is the result of a delay that was canceled, and of every call after Cancel.
	ErrRestartCanceled = errors.New("restart canceled")
	// ErrAlreadyWaiting is returned by ShouldRestart while the previous delay is running.
	ErrAlreadyWaiting = errors.New("a restart is already waiting")
)

// Manager decides on the restarts of one container and runs their backoff delays. It is safe for
// concurrent use. It has no goroutine, so a caller does not have to read the channels that it returns.
type Manager struct {
	mu         sync.Mutex
	policy     Policy
	rules      Rules
	counters   Counters
	isCanceled bool
	// delay is that of the latest decision to restart, or nil.
	delay *backoffDelay
}

// backoffDelay is a decision to restart, with its inputs and its timer.
type backoffDelay struct {
	policy   Policy
	rules    Rules
	request  Request
	decision Decision
	timer    *time.Timer
	result   chan error
	hasEnded bool
}

// Option configures a new Manager.
type Option func(*Manager)

// WithRules replaces the default, DockerRules.
func WithRules(rules Rules) Option { return func(m *Manager) { m.rules = rules } }

// New returns a Manager for a container that has been restarted restartCount times.
func New(policy Policy, restartCount int, options ...Option) *Manager {
	m := &Manager{policy: policy, rules: DockerRules(), counters: Counters{Count: max(restartCount, 0)}}
	for _, option := range options {
		option(m)
	}
	return m
}

// ShouldRestart decides what follows an exit after a run of the given duration. If the decision is to restart,
// the channel yields one value: nil when the delay has elapsed, or ErrRestartCanceled. Otherwise it is nil.
func (m *Manager) ShouldRestart(exitCode uint32, manuallyStopped bool, duration time.Duration) (Decision, <-chan error, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isCanceled {
		return Decision{}, nil, ErrRestartCanceled
	}
	if m.delay != nil && !m.delay.hasEnded {
		return Decision{}, nil, ErrAlreadyWaiting
	}
	run := Run{ExitCode: exitCode, ManuallyStopped: manuallyStopped, Duration: duration}
	request := Request{Counters: m.counters, JitterSample: rand.Float64(), IncrementsRestartCount: true, Run: run}
	decision, result := m.decideAndSchedule(request, 0)
	return decision, result, nil
}

// Schedule is ShouldRestart for a caller that saves its requests. The delay ends at request.Since plus
// the decision's Delay; now is the current time on the same clock.
//
// If the request, the policy and the rules equal those of the latest delay, Schedule returns the same
// decision and channel again. Otherwise it cancels that delay and decides again.
func (m *Manager) Schedule(request Request, now time.Duration) (Decision, <-chan error, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isCanceled {
		return Decision{}, nil, ErrRestartCanceled
	}
	if delay := m.delay; delay != nil && delay.request == request && delay.policy == m.policy && delay.rules == m.rules {
		return delay.decision, delay.result, nil
	}
	decision, result := m.decideAndSchedule(request, now-request.Since)
	return decision, result, nil
}

// decideAndSchedule replaces the latest delay. elapsed is the part of the new delay that has already passed.
func (m *Manager) decideAndSchedule(request Request, elapsed time.Duration) (Decision, <-chan error) {
	m.discardDelay()
	decision := request.Decide(m.policy, m.rules)
	m.counters = decision.Counters
	if !decision.ShouldRestart() {
		return decision, nil
	}
	delay := &backoffDelay{policy: m.policy, rules: m.rules, request: request, decision: decision, result: make(chan error, 1)}
	delay.timer = time.AfterFunc(decision.Delay-elapsed, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delay.end(nil)
	})
	m.delay = delay
	return decision, delay.result
}

func (m *Manager) discardDelay() {
	if m.delay == nil {
		return
	}
	m.delay.end(ErrRestartCanceled)
	m.delay = nil
}

func (d *backoffDelay) end(result error) {
	if d.hasEnded {
		return
	}
	d.hasEnded = true
	d.timer.Stop()
	d.result <- result
}

// CancelDelay cancels the running delay, if there is one. Unlike Cancel, it allows further decisions.
func (m *Manager) CancelDelay() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.discardDelay()
}

// Cancel cancels the running delay and makes all further decisions fail. It may be called repeatedly.
func (m *Manager) Cancel() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.isCanceled = true
	m.discardDelay()
}

// SetPolicy sets the policy for the next decision. It keeps the counters and the running delay.
func (m *Manager) SetPolicy(policy Policy) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.policy = policy
}

// SetRules sets the rules for the next decision. It keeps the counters and the running delay.
func (m *Manager) SetRules(rules Rules) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rules = rules
}
