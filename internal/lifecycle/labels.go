package lifecycle

import (
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// BuildLabelPatch returns the label changes that save the state on the container that the last Step observed.
func (s *State) BuildLabelPatch(container *store.Container) store.Patch {
	if s.Phase == nil || container.Invalid != nil {
		return nil
	}
	status := store.StatusRunning
	if down, isDown := s.Phase.(store.Down); isDown && !down.KeepsStatus {
		status = store.StatusDown
	}
	patch := container.TakeOver(status, s.GetLogURI(container))
	patch = patch.Merge(container.SaveState(&s.State))
	if s.stopTracker.isFlagClearPending() && container.StopFlag {
		patch = patch.Merge(store.SetStopFlag(false))
	}
	if s.shouldClearErrorLabel(container) {
		patch = patch.Merge(container.ClearError())
	}
	if len(patch) == 0 {
		return nil
	}
	// nerdctl's health timer may be one probe ahead, so its label is only written together with another change.
	return patch.Merge(container.SaveNerdctlHealth(s.getHealth(container)))
}

// shouldClearErrorLabel reports whether nerdctl's error label has been handled. nerdctl never clears
// it, so the next identical failure would not be visible.
func (s *State) shouldClearErrorLabel(container *store.Container) bool {
	conflict := store.ParseTaskConflict(container.Labels)
	if conflict == model.ConflictTaskNotFound && store.Is[store.Pending](s.Phase) {
		return true
	}
	// During a stop, a second stop could write the label back, which would look like a failed start.
	return (conflict == model.ConflictTaskExists || container.HasRemovalFailed()) && s.GetStop() == nil
}

// NeedsRereadAfterSave reports whether the save has cleared the stop flag of container. The tracker
// must then observe the cleared flag before the next stop sets it again.
func NeedsRereadAfterSave(container *store.Container, savedLabels map[string]string) bool {
	return container.StopFlag && !store.HasStopFlag(savedLabels)
}

// canKeepRunningStatus reports whether containerd's restart plugin would also leave the container down.
// nerdctl displays the restart count only under the status running.
func (m *machine) canKeepRunningStatus(down store.Down) bool {
	version, policy, task := m.observation.Connection.Version, m.container.Policy, m.observation.Task
	switch {
	case !version.IsAtLeast(1, 7): // Before 1.7 the plugin ignores the policy.
		return false
	case down.Stop != nil:
		return m.container.StopFlag && (policy.Mode() == restart.UnlessStopped || version.IsAtLeast(2, 4))
	case policy.Mode() == restart.OnFailure:
		return (task.IsStoppedOrAbsent() && task.ExitCode == 0) || policy.IsLimitReached(m.Boot.Count)
	}
	return policy.Mode() == restart.No
}

// IsHeld reports whether restartd has taken container over and has not handed it back.
func IsHeld(container *store.Container) bool {
	if !container.IsManageable() {
		return false
	}
	saved, _ := container.LoadState()
	return container.IsTakenOver() || (saved.Phase != nil && !container.Released)
}
