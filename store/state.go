package store

import (
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
)

// State is what restartd saves on a container. Its parts have different lifetimes, so a reset is one assignment.
type State struct {
	Lifetime LifetimeState
	Boot     BootState
	Run      RunState
	// Phase is nil while the container is new, with no observed run. Such a state is not saved.
	Phase Phase
}

// LifetimeState lasts as long as the container.
type LifetimeState struct {
	// TotalRestarts counts all restarts.
	TotalRestarts int
	// LastExit is the exit of the latest run that has ended.
	LastExit *Exit
	// Job is the last result of a container whose policy lets it finish.
	Job JobResult
	// History is oldest first.
	History []HistoryEntry
	// LogURI is the output target of a container that nerdctl did not create.
	LogURI string
	// RemovalFailed mirrors Container.RemovalFailure, so that only a change is acted on.
	RemovalFailed bool
}

// BootState lasts until the container is started by a boot or by a user.
type BootState struct {
	// Token identifies the boot that every Timestamp.Uptime in the state refers to.
	Token string
	restart.Counters
}

// RunState describes the latest task. A task with another pid was started by another client.
type RunState struct {
	Pid       uint32
	StartedAt model.Timestamp
	// ScheduledStart is the start that led to the task, until that ends. It is nil after a start by another client.
	ScheduledStart *ScheduledStart
	// StopClearedAt is when restartd last cleared a stale stop flag while the task ran.
	StopClearedAt model.Timestamp
	Health        model.HealthResult
}

// Phase is one of the six types below. docs/architecture.md lists the transitions.
type Phase interface{ phase() }

type (
	// Running has a task that is meant to run.
	Running struct{}
	// StopRequested has a task that a user has stopped or signalled.
	StopRequested struct{ Stop Stop }
	// Terminating has a task that restartd is stopping, which sets no stop flag.
	Terminating struct {
		Termination
		// Stop is set if a user has also requested a stop.
		Stop *Stop
	}
	// Pending waits for a start.
	Pending struct{ ScheduledStart ScheduledStart }
	// Prepared has a Created task that restartd created. It is saved as Running, so that the Start needs no write.
	Prepared struct {
		// ProviderPIDs holds the processes whose namespaces the task has joined.
		ProviderPIDs map[model.NamespaceKind]uint32
		// StartSent is set after a Start that returned no response.
		StartSent bool
	}
	// Down is not restarted, for the given Reason.
	Down struct {
		Reason restart.Reason
		// Stop is set if, and only if, Reason is restart.Stopped.
		Stop *Stop
		// Provisional marks an exit immediately before restartd's own, so the host's shutdown may have caused it.
		Provisional bool
		// MayHaveTask is set while a cancelled start may have left a Created task.
		MayHaveTask bool
		// KeepsStatus is set while restartd leaves the status label at running, which then does not indicate a start.
		KeepsStatus bool
	}
)

func (Running) phase()       {}
func (StopRequested) phase() {}
func (Terminating) phase()   {}
func (Pending) phase()       {}
func (Prepared) phase()      {}
func (Down) phase()          {}

// Is reports whether a phase is a P.
func Is[P Phase](phase Phase) bool {
	_, isMatch := phase.(P)
	return isMatch
}

// HasLiveRun reports whether the phase has a task that was started.
func (s *State) HasLiveRun() bool {
	return Is[Running](s.Phase) || Is[StopRequested](s.Phase) || Is[Terminating](s.Phase)
}

// GetStop returns the user's stop that the phase holds, or nil.
func (s *State) GetStop() *Stop {
	switch phase := s.Phase.(type) {
	case StopRequested:
		return &phase.Stop
	case Terminating:
		return phase.Stop
	case Down:
		return phase.Stop
	}
	return nil
}

// GetScheduledStart returns the pending start, or the one that led to the live task, or nil.
func (s *State) GetScheduledStart() *ScheduledStart {
	if pending, isPending := s.Phase.(Pending); isPending {
		return &pending.ScheduledStart
	}
	return s.Run.ScheduledStart
}

// GetState returns the ContainerState that corresponds to d.Reason.
func (d Down) GetState() model.ContainerState {
	switch d.Reason {
	case restart.Stopped:
		return model.StateStopped
	case restart.LimitReached, restart.ConsecutiveLimitReached:
		return model.StateGaveUp
	default:
		return model.StateExited
	}
}

// Exit is the end of a run.
type Exit struct {
	Code     uint32          `json:"code"`
	At       model.Timestamp `json:"at"`
	Duration time.Duration   `json:"ranFor,omitempty"`
	OOM      bool            `json:"oom,omitempty"`
	// Lost marks a task that disappeared with no observed exit. Its code is 255.
	Lost bool `json:"lost,omitempty"`
	// HostDown marks a task that was lost in a host shutdown or crash. At is then when restartd started again.
	HostDown     bool `json:"hostDown,omitempty"`
	Unhealthy    bool `json:"unhealthy,omitempty"`
	NeverHealthy bool `json:"neverHealthy,omitempty"`
}

// GetCause names the kind of exit.
func (e *Exit) GetCause() model.Cause {
	switch {
	case e.Unhealthy:
		return model.CauseUnhealthy
	case e.OOM:
		return model.CauseOOM
	case e.HostDown:
		return model.CauseHostDown
	case e.Lost:
		return model.CauseLost
	case e.Code == 0:
		return model.CauseExit
	}
	return model.CauseFailure
}

// ScheduledStart is a decision to start. It keeps the inputs of that decision, so that a
// new policy, setting or daemon can evaluate it again.
type ScheduledStart struct {
	Cause        model.Cause     `json:"cause"`
	Since        model.Timestamp `json:"since"`
	Delay        time.Duration   `json:"delay,omitempty"`
	JitterSample float64         `json:"draw,omitempty"`
	// IncrementsRestartCount is set if the start counts as a restart. Count and ConsecutiveRestarts are then the values before it.
	IncrementsRestartCount bool `json:"counted,omitempty"`
	Count                  int  `json:"count,omitempty"`
	ConsecutiveRestarts    int  `json:"streak,omitempty"`
	// FailureCount is the number of failed attempts, and Error is the latest error.
	FailureCount int    `json:"failures,omitempty"`
	Error        string `json:"error,omitempty"`
	// WaitingFor names the dependencies that block the start. It has been blocked since WaitingSince.
	WaitingFor   string          `json:"waitingFor,omitempty"`
	WaitingSince model.Timestamp `json:"waitingSince,omitzero"`
}

// GetDueTime returns the end of the backoff delay.
func (s *ScheduledStart) GetDueTime() model.Timestamp { return s.Since.Add(s.Delay) }

// GetDueTimeNotBefore returns the end of the backoff delay, or earliest if that is later.
func (s *ScheduledStart) GetDueTimeNotBefore(earliest model.Timestamp) model.Timestamp {
	return earliest.Add(max(s.GetDueTime().Sub(earliest), 0))
}

// GetDependencyDeadline returns when dependencies will have blocked the start for timeout. It is measured
// from the later of the due time and WaitingSince, since an outage may have lasted longer than timeout.
func (s *ScheduledStart) GetDependencyDeadline(timeout time.Duration) model.Timestamp {
	return s.GetDueTimeNotBefore(s.WaitingSince).Add(timeout)
}

// Stop is a user's request to stop the container.
type Stop struct {
	At model.Timestamp `json:"at"`
	// Inherited marks a flag that was already set when someone started the task.
	// nerdctl start clears the flag last, so it may be stale.
	Inherited bool `json:"inherited,omitempty"`
	// Presumed marks an exit that was attributed to a slow stop, though the flag had been cleared.
	Presumed bool `json:"presumed,omitempty"`
	// Explicit marks a stop by a restartd command. It lasts until the task ends or a user withdraws it.
	Explicit bool `json:"explicit,omitempty"`
	// Removal marks a removal that failed, which persists across a boot.
	Removal bool `json:"removal,omitempty"`
}

// Termination is a graceful stop by restartd.
type Termination struct {
	// Cause is that of the restart to follow, or empty if a user has requested the stop.
	Cause model.Cause     `json:"cause,omitempty"`
	At    model.Timestamp `json:"at"`
}
