package model

import (
	"time"
)

// NamespacePIDs maps each kind of namespace to a process in that namespace.
type NamespacePIDs map[NamespaceKind]uint32

// TaskStatus is the state of a container's task.
type TaskStatus int

// The states of a task.
const (
	TaskAbsent TaskStatus = iota
	TaskCreated
	TaskRunning
	TaskPaused
	TaskStopped
)

// String returns the name of the status.
func (s TaskStatus) String() string {
	return [...]string{"absent", "created", "running", "paused", "stopped"}[s]
}

// Task is a container's main process. The zero value is no task.
type Task struct {
	Status   TaskStatus
	Pid      uint32
	ExitCode uint32
	ExitedAt time.Time
	Stdout   string
}

// IncompleteTask is a shim with no task in it: a Create or Delete is in progress, or its
// caller has exited. In that case every Create fails until a Delete, which returns NotFound.
var IncompleteTask = Task{Status: TaskCreated}

// IsAlive reports whether the task has been started and has not exited.
func (t Task) IsAlive() bool { return t.Status == TaskRunning || t.Status == TaskPaused }

// IsStoppedOrAbsent reports whether the container has no process, not even one that is yet to be started.
func (t Task) IsStoppedOrAbsent() bool { return t.Status == TaskStopped || t.Status == TaskAbsent }

// GetLivePID returns Pid if the task is alive, and otherwise 0.
func (t Task) GetLivePID() uint32 {
	if !t.IsAlive() {
		return 0
	}
	return t.Pid
}

// IsSame reports whether other has the same pid and status.
func (t Task) IsSame(other Task) bool { return t.Status == other.Status && t.Pid == other.Pid }

// NamespaceKind is a kind of Linux namespace, named as in the OCI spec.
type NamespaceKind string

// The namespaces that nerdctl lets containers share.
const (
	NetworkNamespace NamespaceKind = "network"
	PIDNamespace     NamespaceKind = "pid"
	IPCNamespace     NamespaceKind = "ipc"
)
