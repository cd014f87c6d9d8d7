package model

import "time"

// RemovalLock is the state of the lock that nerdctl rm holds.
type RemovalLock int

// The states of the lock.
const (
	LockUntried RemovalLock = iota
	// LockUnreachable: the container has no lock, or its directory is not accessible.
	LockUnreachable
	// LockHeld: restartd holds the lock.
	LockHeld
	// LockBusy: another process holds the lock.
	LockBusy
)

// AllocationStatus reports whether a container holds its IP allocations.
type AllocationStatus int

const (
	// AllocationsUnknown: the container has no network, or CNI's state directory is not accessible.
	AllocationsUnknown AllocationStatus = iota
	// AllocationsHeld: every address of the container is allocated to it.
	AllocationsHeld
	// AllocationsLost implies that the port mappings are gone too. nerdctl stop and nerdctl kill release
	// both before they send a signal, even one that the task survives.
	AllocationsLost
)

// CreateBlockedTimeout is how long AlreadyExists without a task is attributed to another client's start.
const CreateBlockedTimeout = 30 * time.Second

// StuckStartTimeout is how long one call of a start may take before it is reported.
const StuckStartTimeout = 25 * time.Second

// PrepareResult describes what a Prepare did, including one that failed.
type PrepareResult struct {
	// Task is the container's task afterwards.
	Task Task
	// Repairs describes each file that was repaired or updated.
	Repairs []string
	// Allocations is the status at DeletedAt, immediately after the old task was deleted.
	Allocations AllocationStatus
	DeletedAt   time.Time
}
