package lifecycle

import (
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

func (m *machine) enterDown(down store.Down) {
	m.setPhase(down)
	m.recordDecision(down.Reason, 0)
	m.emitEvent(model.EventLeftDown, model.DescribeReason(down.Reason))
}

func (m *machine) enterStopped(stop store.Stop) {
	m.enterDown(store.Down{Reason: restart.Stopped, Stop: &stop})
}

func (m *machine) stepDown(down store.Down) {
	down.Provisional = false
	m.NeedsFinalStep = false
	if m.mayShutdownHaveCausedExit(down) {
		down.Provisional = m.watchForShutdown()
	}
	hasUnknownTask := m.observation.Task.Status == model.TaskCreated && !m.ownsCreatedTask()
	down.MayHaveTask = down.MayHaveTask && (m.concurrentClients.hasUnconfirmedCreate || hasUnknownTask)
	down.KeepsStatus = m.canKeepRunningStatus(down)
	m.setPhase(down)
}

// mayShutdownHaveCausedExit reports whether an exit that would keep the container down after a boot
// is consistent with the host's shutdown.
func (m *machine) mayShutdownHaveCausedExit(down store.Down) bool {
	if down.Stop != nil {
		return down.Stop.Presumed
	}
	exit := m.Lifetime.LastExit
	if m.container.Policy.Mode() != restart.OnFailure || exit == nil || m.Run.Pid == 0 {
		return false
	}
	return isConsistentWithStop(exit, m.container) || down.GetState() == model.StateGaveUp
}

// watchForShutdown attributes the last exit to the host's shutdown only if the daemon's own shutdown
// follows within shutdownWindow. The next daemon in the same boot reverts that.
func (m *machine) watchForShutdown() (isProvisional bool) {
	now, exitTime := m.observation.Now, m.Lifetime.LastExit.At
	windowEnd := exitTime.Add(shutdownWindow)
	if !now.IsBefore(windowEnd) {
		return false
	}
	m.scheduleWakeup(windowEnd)
	if m.observation.ShuttingDown {
		return true
	}
	m.NeedsFinalStep = true
	signalDeadline := exitTime.Add(maxShutdownSignalDelay)
	m.scheduleFutureWakeup(signalDeadline)
	return now.IsBefore(signalDeadline)
}
