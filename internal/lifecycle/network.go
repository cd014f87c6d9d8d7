package lifecycle

import (
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// fullNetworkSetupRestart is the consecutive restart that repeats the full network setup, in case
// a broken network is the cause of the crashes.
const fullNetworkSetupRestart = 2

// ShouldReleaseNetwork reports whether the container's IP allocations and port reservations must be released.
// A stop that races restartd's start releases them too early, and nerdctl rm releases nothing without a task.
func (s *State) ShouldReleaseNetwork(task model.Task) bool {
	down, isDown := s.Phase.(store.Down)
	return isDown && !down.Provisional && task.IsStoppedOrAbsent()
}

// HasNerdctlReleasedNetwork reports whether a network that nerdctl still lists needs no teardown from restartd.
func (s *State) HasNerdctlReleasedNetwork(task model.Task, allocations model.AllocationStatus) bool {
	if allocations != model.AllocationsLost {
		return false
	}
	if s.GetStop() == nil {
		return task.Status == model.TaskAbsent
	}
	// nerdctl stop leaves the masquerade rules to the task's poststop hook. If the task is absent and
	// the network is still listed, that hook has failed, as it does after a SIGTERM of containerd.
	return task.Status != model.TaskAbsent
}

// CanKeepNetwork reports whether the scheduled start may use the fast network setup. The full setup
// repairs a broken network, so it follows every other cause and every failed start.
func (s *State) CanKeepNetwork() bool {
	start := s.GetScheduledStart()
	switch start.Cause {
	case model.CauseFailure, model.CauseExit, model.CausePlanned, model.CauseOOM:
		return start.FailureCount == 0 && s.Boot.ConsecutiveRestarts != fullNetworkSetupRestart
	default:
		return false
	}
}
