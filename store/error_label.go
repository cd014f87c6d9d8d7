package store

import (
	"github.com/restartd/restartd/internal/errortext"
	"github.com/restartd/restartd/internal/model"
)

// RemovalFailure is the step at which nerdctl rm has failed. With -f it still exits with code 0.
type RemovalFailure uint8

// The failures.
const (
	NoRemovalFailure RemovalFailure = iota
	// TaskAppeared means that a new task was created before the container could be deleted.
	TaskAppeared
	// TaskNotDeleted means that the task has exited but could not be deleted, as when nerdctl's disk is full.
	TaskNotDeleted
)

// parseRemovalFailure parses nerdctl's error label, which is the only record of the failure.
func parseRemovalFailure(message string) RemovalFailure {
	switch {
	case errortext.IsDeleteOfRunningContainer(message):
		return TaskAppeared
	case errortext.IsTaskDeleteFailure(message):
		return TaskNotDeleted
	}
	return NoRemovalFailure
}

// HasRemovalFailed reports whether nerdctl's latest error is from nerdctl rm.
func (c *Container) HasRemovalFailed() bool { return c.RemovalFailure != NoRemovalFailure }

// ParseTaskConflict parses nerdctl's error label, which nerdctl never clears.
func ParseTaskConflict(labels map[string]string) model.TaskConflict {
	message := labels[errorKey]
	switch {
	case errortext.IsTaskExists(message):
		return model.ConflictTaskExists
	case errortext.IsTaskNotFound(message):
		return model.ConflictTaskNotFound
	}
	return model.NoConflict
}
