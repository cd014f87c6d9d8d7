package lifecycle

import (
	"syscall"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// IsStopSignal reports whether restartd kill with signal is a stop. Any other signal changes no state.
func IsStopSignal(container *store.Container, signal syscall.Signal) bool {
	return signal == syscall.SIGKILL || signal == container.StopSignal
}

// ShouldStartEnablePlugin reports whether restartd start must enable containerd's restart plugin, as
// nerdctl start does. A running daemon would only disable it again; to a later one it is evidence of the start.
func ShouldStartEnablePlugin(container *store.Container, isDaemonRunning bool) bool {
	usesPlugin := container.Status != store.StatusNone || (container.StateDir != "" && container.Excluded == store.Included)
	return usesPlugin && (!container.IsSupervised() || !isDaemonRunning)
}

// ShouldStopAtShutdown is false for a container of containerd's restart plugin, which would restart it.
// A takeover is not possible either, because the next boot may have no daemon.
func ShouldStopAtShutdown(container *store.Container) bool {
	if !container.IsManageable() || container.Settings.Ignore {
		return false
	}
	return IsHeld(container) || container.Status != store.StatusRunning
}

// BuildKeepDownPatch returns the label changes that prevent a new policy from starting a container that has exited.
func (a *Assessment) BuildKeepDownPatch() store.Patch {
	if a.Container.Excluded != store.NoPolicy || a.Task.Status != model.TaskStopped {
		return nil
	}
	return store.SetStopFlag(true)
}
