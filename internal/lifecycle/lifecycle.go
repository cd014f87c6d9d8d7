// Package lifecycle is the state machine of one container: see Step. It performs no I/O and has
// no goroutine or timer, so the daemon and the commands evaluate the same rules.
//
// Each phase has its own file, and so has each event that can occur in any phase: a boot, and a
// start or a stop by a user. docs/architecture.md has the transition table.
package lifecycle

import (
	"slices"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// State is the saved state of a container plus the daemon's in-memory state for it. Once loaded, it
// is authoritative and the labels are a copy, because other clients can roll labels back.
type State struct {
	store.State
	// LoadError is the reason why the saved state could not be decoded, or nil.
	LoadError error

	// isRecovered is set once recoverState has handled the time before the first observation.
	isRecovered bool
	// logURI duplicates Lifetime.LogURI, which is empty if the URI exceeds the label size limit.
	logURI string
	// recentPIDs lists the latest tasks, newest first, so that their delayed events are ignored.
	recentPIDs [8]uint32
	// prepareLeadTime is how long before the end of the backoff delay the task is created.
	prepareLeadTime time.Duration
	// lastChildOOM is the time of the latest OOM event that the history attributes to a child process.
	lastChildOOM      time.Time
	stopTracker       stopTracker
	concurrentClients concurrentClientState
	gracePeriods      gracePeriods
}

// Load decodes the state that is saved in the labels of the observed container.
func Load(observation *Observation) State {
	state := State{prepareLeadTime: initialPrepareLeadTime}
	state.State, state.LoadError = observation.Container.LoadState()
	state.logURI = state.Lifetime.LogURI
	state.stopTracker = newStopTracker(&state.State, observation)
	if state.Boot.Token == observation.BootToken {
		state.concurrentClients = concurrentClientState{hasUnconfirmedCreate: state.mayHaveTask(), hadTask: state.Run.Pid != 0}
	}
	return state
}

// IsRecentPID reports whether pid belongs to one of the container's latest tasks.
func (s *State) IsRecentPID(pid uint32) bool {
	return pid == s.Run.Pid || slices.Contains(s.recentPIDs[:], pid)
}

// GetLogURI returns the log URI for a new task of container.
func (s *State) GetLogURI(container *store.Container) string { return container.GetLogURI(s.logURI) }

// Action is the operation to perform on the task after the state has been saved.
type Action int

// The actions. The observation after ActionPrepare, ActionCommit or ActionAbort must include its Outcome.
const (
	ActionNone Action = iota
	// ActionPrepare deletes the old task and creates the next one.
	ActionPrepare
	// ActionCommit starts the Created task.
	ActionCommit
	// ActionAbort deletes the Created task.
	ActionAbort
	// ActionSignal sends the container's stop signal.
	ActionSignal
	// ActionKill sends SIGKILL.
	ActionKill
)

// Result is the output of one Step.
type Result struct {
	Action Action
	// Events go to the log, the metrics and the webhooks. Each step repeats an EventProblem while it lasts.
	Events []model.Event
	// WakeAt is the deadline for the next step if no event arrives, or zero for none.
	WakeAt model.Timestamp
	// KeepBackoffTimer is set while the delay of the RestartManager's latest decision must keep running.
	KeepBackoffTimer bool
	// ProbeTarget is the run to probe, or nil.
	ProbeTarget *model.Target
	// NeedsRemovalLock and NeedsDependencies request Lock and Dependencies in the next observation.
	NeedsRemovalLock, NeedsDependencies bool
	// NeedsFinalStep requests one more step if the daemon shuts down.
	NeedsFinalStep bool
	// Peer is the state that dependent containers can read.
	Peer Peer
}

// machine holds the inputs and outputs of one step.
type machine struct {
	State
	Result
	observation    *Observation
	container      *store.Container
	restartManager RestartManager
	// previousGracePeriods are those of the previous step. A grace period ends unless this step renews it.
	previousGracePeriods gracePeriods
	// previousPID is Run.Pid before this step, or 0 if the state is from another boot.
	previousPID uint32
	// isDecisionPending is set between the creation of a ScheduledStart and the decision on its delay.
	isDecisionPending bool
}

func newMachine(state State, observation *Observation, restartManager RestartManager) *machine {
	m := &machine{
		State:                state,
		observation:          observation,
		container:            &observation.Container,
		restartManager:       restartManager,
		previousGracePeriods: state.gracePeriods,
	}
	m.Lifetime.History = slices.Clone(state.Lifetime.History)
	m.gracePeriods = gracePeriods{}
	if state.Boot.Token == observation.BootToken {
		m.previousPID = state.Run.Pid
	}
	return m
}

// Step returns the next state and the action for an observation. It modifies neither state nor
// observation. restartManager decides whether and when an exited container is restarted.
func Step(state State, observation *Observation, restartManager RestartManager) (State, Result) {
	m := newMachine(state, observation, restartManager)
	m.applyOutcome()
	m.setPID(m.Run.Pid)
	m.trackConcurrentClients()
	m.stopTracker.trackRemoval(observation)
	m.applyRules()
	m.abortStaleCreatedTask()
	if observation.ProviderUnreadable {
		m.scheduleWakeupAfter(taskPollInterval)
	}
	m.finishResult()
	return m.State, m.Result
}

// applyRules first detects what other clients have done, and then runs the rules of the current phase.
func (m *machine) applyRules() {
	if m.container.Invalid != nil {
		if store.Is[store.Prepared](m.Phase) {
			m.revertToPending()
		}
		return
	}
	m.recoverState()
	if !m.isRecovered {
		return
	}
	isWaiting := m.waitForStartEvent()
	if isWaiting {
		return
	}
	m.detectStart()
	m.detectDelayedOOM()
	m.completeFailedUserStart()
	m.detectStop()
	m.stepPhases()
	m.detectChildOOM()
}

// stepPhases runs the phases in the only order in which they can follow each other within one step.
func (m *machine) stepPhases() {
	if m.HasLiveRun() {
		m.stepLiveRun()
	}
	m.acceptStartRequest()
	if phase, isPrepared := m.Phase.(store.Prepared); isPrepared {
		m.stepPrepared(phase)
	}
	if phase, isPending := m.Phase.(store.Pending); isPending {
		m.stepPending(phase.ScheduledStart)
	}
	if phase, isDown := m.Phase.(store.Down); isDown {
		m.stepDown(phase)
	}
}

// setPhase performs every phase transition. Run.ScheduledStart belongs to a task that exists, so
// Pending, which has its own ScheduledStart, and Down clear it.
func (m *machine) setPhase(phase store.Phase) {
	m.Phase = phase
	switch phase.(type) {
	case store.Pending, store.Down:
		m.Run.ScheduledStart = nil
	}
}

func (m *machine) setPID(pid uint32) {
	m.Run.Pid = pid
	if m.recentPIDs[0] == pid {
		return
	}
	copy(m.recentPIDs[1:], m.recentPIDs[:])
	m.recentPIDs[0] = pid
}
