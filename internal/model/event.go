// Package model holds the value types that the other packages share. It performs no I/O.
package model

import "time"

// EventKind is the type of an Event.
type EventKind string

const (
	// EventScheduled: a start is due after Delay.
	EventScheduled EventKind = "scheduled"
	// EventStarted: restartd started the container.
	EventStarted EventKind = "started"
	// EventStartFailed: a start failed with the error Detail, and is retried after Delay.
	EventStartFailed EventKind = "start-failed"
	// EventLeftDown: the container stays down, in State, for the reason Detail.
	EventLeftDown EventKind = "left-down"
	// EventUserStart: another client started the container, which resets the restart count.
	EventUserStart EventKind = "adopted"
	// EventUnhealthy: the health check has reached its retry limit with the failure Detail.
	EventUnhealthy EventKind = "unhealthy"
	// EventHealthy: an unhealthy run has passed its health check.
	EventHealthy EventKind = "healthy"
	// EventWaiting: the containers named in Detail block a start.
	EventWaiting EventKind = "waiting"
	// EventProblem: Detail describes a fault that the operator must fix.
	EventProblem EventKind = "problem"
	// EventObserved: the container is new, or its State, Health, Condition, RestartCount, Name or Policy changed.
	EventObserved EventKind = "observed"
	// EventForgotten: the container is no longer supervised. Detail is "removed" if it was deleted.
	EventForgotten EventKind = "forgotten"
)

// Cause is the reason for an exit, or for a start by restartd.
type Cause string

const (
	// CauseFailure is an exit with a code other than 0.
	CauseFailure Cause = "failure"
	// CauseExit is an exit with code 0.
	CauseExit Cause = "exit"
	// CausePlanned is an exit with code 0 under clean-exit-delay.
	CausePlanned Cause = "planned"
	// CauseOOM is an out-of-memory kill.
	CauseOOM Cause = "oom"
	// CauseUnhealthy is a failed health check.
	CauseUnhealthy Cause = "unhealthy"
	// CauseLost is a task that disappeared without an exit status.
	CauseLost Cause = "lost"
	// CauseHostDown is an exit by a power cut or a shutdown. The start that follows has CauseBoot.
	CauseHostDown Cause = "host-down"
	// CauseProvider is a restart of a namespace provider.
	CauseProvider Cause = "owner"
	// CauseUser is a user's start that restartd completes.
	CauseUser Cause = "user"
	// CauseBoot is a boot, or a container that was down when it was first observed.
	CauseBoot Cause = "boot"
)

// IsCrash reports whether a start with this cause follows a failed run.
func (c Cause) IsCrash() bool { return c.HasDowntime() && c != CausePlanned && c != CauseProvider }

// HasDowntime reports whether a start with this cause ends a downtime that began with the last exit.
func (c Cause) HasDowntime() bool { return c != CauseBoot && c != CauseUser }

// ContainerState is the state that commands display.
type ContainerState string

// The states of a container.
const (
	StateCreated ContainerState = "created"
	StateRunning ContainerState = "running"
	StatePaused  ContainerState = "paused"
	StateBackoff ContainerState = "backoff"
	StateWaiting ContainerState = "waiting"
	StateStopped ContainerState = "stopped"
	StateExited  ContainerState = "exited"
	StateGaveUp  ContainerState = "gave-up"
	StateInvalid ContainerState = "invalid"
)

// Health is the health status of a running container that has a health check.
type Health string

// The health statuses. The first three are Docker's.
const (
	HealthStarting  Health = "starting"
	HealthHealthy   Health = "healthy"
	HealthUnhealthy Health = "unhealthy"
	// HealthUnknown means that the health check cannot be executed.
	HealthUnknown Health = "unknown"
)

// Event is a decision or an action of the watcher. The log, the metrics and the webhooks all
// consume these. Name, Policy and Detail can contain arbitrary text from a user or an image.
type Event struct {
	Kind EventKind
	Time time.Time
	// Namespace and ID identify the container. Name is its nerdctl name, or else its ID.
	Namespace, ID, Name string
	Policy              string
	State               ContainerState
	Health              Health
	// RestartCount is reset by a boot and by a user's start. TotalRestarts is never reset.
	RestartCount, TotalRestarts int
	// Condition is the reason why State needs attention, and ConditionMessage describes it.
	Condition        Condition
	ConditionMessage string

	// Cause and Delay are set for EventScheduled, EventStarted and EventStartFailed.
	Cause Cause
	Delay time.Duration
	// ExitCode and ExitCause describe the last exit. They are nil and empty if none is known.
	ExitCode  *uint32
	ExitCause Cause
	// Downtime is set for EventStarted if Cause.HasDowntime.
	Downtime time.Duration
	Detail   string
}

// GetKey returns the key of the event's container.
func (e *Event) GetKey() ContainerKey { return ContainerKey{Namespace: e.Namespace, ID: e.ID} }

// EventSink receives events from many goroutines, in order for each container. It must not block,
// because a restart waits for it.
type EventSink func(Event)
