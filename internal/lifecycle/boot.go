package lifecycle

import (
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// recoverState handles what happened while no daemon was running. It leaves isRecovered false
// for a container that has never been started.
func (m *machine) recoverState() {
	if m.isRecovered {
		return
	}
	isNewBoot := m.Boot.Token != m.observation.BootToken
	// containerd's restart plugin supervises a released container, so the exits in between are unknown.
	ranWhileReleased := m.container.Released && m.shouldRun() && (isNewBoot || m.Run.Pid != m.observation.Task.Pid)
	if m.Phase == nil || ranWhileReleased {
		m.initializeState()
		return
	}
	if isRemovalErrorStale(m.observation) {
		m.Lifetime.RemovalFailed = true
	}
	m.detectUnobservedRun()
	if isNewBoot {
		m.handleReboot()
	}
	m.isRecovered = true
}

// handleReboot derives the phase in a new boot from the state that the previous boot saved.
func (m *machine) handleReboot() {
	now, task := m.observation.Now, m.observation.Task
	previousPID, stop := m.Run.Pid, m.GetStop()
	down, wasDown := m.Phase.(store.Down)
	isStopped := m.isStoppedAcrossBoot()
	isRemoved := stop != nil && stop.Removal
	// Each boot reuses the same pids, so only the exit time distinguishes a task of this boot.
	hasNewerExit := m.Lifetime.LastExit != nil && task.ExitedAt.After(m.Lifetime.LastExit.At.Wall)
	isRunLost := m.HasLiveRun() && previousPID != 0 && previousPID != task.Pid

	m.resetForNewBoot()
	bootEntry := store.HistoryEntry{At: now.Wall, Event: store.HistoryBoot}
	if isRunLost {
		m.Lifetime.LastExit = &store.Exit{Code: lostExitCode, At: now, Lost: true, HostDown: true}
		bootEntry.Cause = model.CauseHostDown
	}

	mode := m.container.Policy.Mode()
	switch {
	case task.Status == model.TaskStopped && task.Pid == previousPID && wasDown && !hasNewerExit:
		// No task survives a reboot, so only the boot token was lost.
		m.Run.Pid = previousPID
		m.setPhase(store.Down{Reason: down.Reason, Stop: stop})
	case task.IsAlive() || task.Status == model.TaskStopped:
		if isRunLost {
			m.Lifetime.AddHistoryEntry(bootEntry)
		}
		m.adoptTask(task.Pid)
	case isStopped && (mode != restart.Always || isRemoved):
		renewedStop := store.Stop{At: now, Removal: isRemoved}
		if down.Reason == restart.Stopped {
			m.setPhase(store.Down{Reason: restart.Stopped, Stop: &renewedStop})
			return
		}
		m.Lifetime.AddHistoryEntry(bootEntry)
		m.enterStopped(renewedStop)
	case !wasDown || down.Provisional || mode == restart.Always || mode == restart.UnlessStopped:
		m.resetRestartCounters()
		m.stopTracker.clearFlag(m.observation)
		m.Lifetime.AddHistoryEntry(bootEntry)
		m.scheduleStart(model.CauseBoot)
	default:
		m.setPhase(store.Down{Reason: down.Reason})
	}
}

// resetForNewBoot discards the state that refers to pids or to the uptime clock of the previous boot.
func (m *machine) resetForNewBoot() {
	m.Boot.Token = m.observation.BootToken
	m.Run = store.RunState{}
	m.Lifetime.RemovalFailed = m.container.HasRemovalFailed()
	m.stopTracker.resetForNewRun()
	clear(m.recentPIDs[:])
}

func (m *machine) resetRestartCounters() { m.Boot.Counters = restart.Counters{} }

// isStoppedAcrossBoot reports whether a user's stop from the previous boot still applies.
func (m *machine) isStoppedAcrossBoot() bool {
	if m.container.StopFlag {
		return true
	}
	stop := m.GetStop()
	if stop == nil {
		return false
	}
	if down, isDown := m.Phase.(store.Down); isDown {
		return !down.Provisional
	}
	return !stop.Inherited && !m.container.IsStopWithdrawn(m.Run.Pid)
}
