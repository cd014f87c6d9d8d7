package model

import "time"

// Topic is the type of a ContainerdEvent.
type Topic int

// The topics. Events of exec processes are dropped.
const (
	// TopicOther is any other change of the container or its task.
	TopicOther Topic = iota
	TopicContainerCreate
	// TopicContainerUpdate is a write to the container record after which the stop flag is clear.
	TopicContainerUpdate
	TopicTaskStart
	// TopicTaskExit is sent for an exit, and again when the task is deleted.
	TopicTaskExit
	TopicTaskOOM
	// TopicStopFlagSet is a write to the container record after which the stop flag is set.
	TopicStopFlagSet
)

// ContainerdEvent is an event from containerd. It can be delayed, duplicated or lost.
type ContainerdEvent struct {
	ContainerKey
	Topic Topic
	// Time is the wall-clock time of the change.
	Time          time.Time
	Pid, ExitCode uint32
	// LabelsHash is a hash of all labels after a write. It identifies a write that changed nothing.
	LabelsHash uint64
	// Conflict is parsed from nerdctl's error label after a write.
	Conflict TaskConflict
}

// TaskConflict is a failure of a nerdctl command that another client's operation on the task caused.
type TaskConflict uint8

// The conflicts.
const (
	ConflictUnknown TaskConflict = iota
	NoConflict
	// ConflictTaskExists is a start that found a new task.
	ConflictTaskExists
	// ConflictTaskNotFound is a stop whose task was deleted.
	ConflictTaskNotFound
)
