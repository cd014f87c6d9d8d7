package lifecycle

import (
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// IsReady reports whether the container runs and passes its health check, or has exited with code 0.
// The short runs of a crash loop are not ready.
func (a *Assessment) IsReady() bool {
	if !a.Container.IsSupervised() {
		hasExitedCleanly := a.Task.Status == model.TaskStopped && a.Task.ExitCode == 0 && !a.Container.StopFlag
		hasSucceeded := a.Peer.Job.Outcome == store.JobSucceeded && !a.Task.IsAlive()
		return hasExitedCleanly || hasSucceeded || a.Task.Status == model.TaskRunning
	}
	lifetime := &a.State.Lifetime
	switch a.Peer.Status {
	case model.StateRunning:
		return store.Is[store.Running](a.State.Phase) && a.Peer.ReadyPid == a.Task.Pid && !a.HasCondition()
	case model.StateExited:
		return lifetime.LastExit != nil && lifetime.LastExit.GetCause() == model.CauseExit
	case model.StateStopped:
		return lifetime.Job.Outcome == store.JobSucceeded
	case model.StateBackoff:
		return !a.HasCondition() // Only a clean-exit-delay has no condition.
	default:
		return false
	}
}
