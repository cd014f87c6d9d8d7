package lifecycle

import (
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// removalProgress is the observed progress of nerdctl rm -f on the current run. That command kills the task
// and writes no label, so a removal that fails after the kill would otherwise look like a crash.
type removalProgress struct {
	pid   uint32
	stage removalStage
}

// removalStage is 0 until this daemon has observed the task alive. Before that, the lock's holder may be restartd's own hook.
type removalStage int

const (
	// removalNotStarted: the task was alive at the last observation.
	removalNotStarted removalStage = iota + 1
	// removalLocked: the task exited while another client held nerdctl's removal lock.
	removalLocked
)

// trackRemoval advances the removalProgress by one observation.
func (t *stopTracker) trackRemoval(observation *Observation) {
	if observation.Task.IsAlive() {
		t.removal = removalProgress{pid: observation.Task.Pid, stage: removalNotStarted}
		return
	}
	if t.removal.stage == removalNotStarted && observation.RemovalLock == model.LockBusy {
		t.removal.stage = removalLocked
	}
}

// isKilledByRemoval reports whether a removal caused the exit of pid. The container still exists, so it has failed.
func (t *stopTracker) isKilledByRemoval(pid uint32, exit store.Exit) bool {
	return t.removal == removalProgress{pid: pid, stage: removalLocked} && exit.Code == killedExitCode && !exit.OOM
}

// hasNewRemovalError reports whether nerdctl's error label shows a failed removal that state does not include yet.
func hasNewRemovalError(state *store.State, observation *Observation) bool {
	container := &observation.Container
	if container.RemovalFailure == store.TaskNotDeleted && observation.Task.IsAlive() {
		return false // The error refers to an earlier task.
	}
	return container.HasRemovalFailed() && !state.Lifetime.RemovalFailed
}

// isRemovalErrorStale reports whether a TaskNotDeleted error of unknown age refers to a task that no longer exists.
func isRemovalErrorStale(observation *Observation) bool {
	return observation.Container.RemovalFailure == store.TaskNotDeleted && !isKilled(observation.Task)
}
