package lifecycle

import (
	"syscall"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

const (
	signalExitCodeBase = 128
	killedExitCode     = signalExitCodeBase + uint32(syscall.SIGKILL)
	terminatedExitCode = signalExitCodeBase + uint32(syscall.SIGTERM)
	lostExitCode       = 255
)

func isKilled(task model.Task) bool {
	return task.Status == model.TaskStopped && task.ExitCode == killedExitCode
}

// handleExit ends a run whose task is no longer alive, as soon as the cause of the exit is known.
func (m *machine) handleExit() {
	exit := m.readExit()
	isWaiting := m.waitForExitCause(exit)
	if isWaiting {
		return
	}
	m.endRun(exit)
}

// waitForExitCause delays the decision while an event, a label or another task can still change the meaning of exit.
func (m *machine) waitForExitCause(exit store.Exit) (isWaiting bool) {
	pid := m.Run.Pid
	if exit.Lost {
		isWaiting = m.waitForGracePeriod(graceExitEvent, pid, maxEventDelay)
	}
	if m.observation.RemovalLock == model.LockBusy { // nerdctl rm -f kills the task without setting the stop flag.
		m.scheduleWakeupAfter(lockPollInterval)
		return true
	}
	if stop := m.GetStop(); !isWaiting && stop != nil && stop.Inherited {
		isWaiting = m.waitForGracePeriod(graceFlagClear, pid, maxFlagClearDelay)
	}
	mayProviderBeAlive := !m.isJoinedProviderGone(model.PIDNamespace) || m.observation.ProviderUnreadable
	if !isWaiting && m.isKilledInSharedPIDNamespace(exit) && mayProviderBeAlive {
		isWaiting = m.waitForGracePeriod(graceProviderExit, pid, maxProviderExitDelay)
	}
	return isWaiting
}

// readExit describes the exit of the current run from its task, or else from its TaskExit event, or else as lost.
func (m *machine) readExit() store.Exit {
	var exit store.Exit
	var exitTime time.Time
	task := m.observation.Task
	event, hasEvent := m.observation.Events.findExit(m.Run.Pid)
	switch {
	case task.Status == model.TaskStopped && task.Pid == m.Run.Pid:
		exit.Code = task.ExitCode
		exitTime = task.ExitedAt
	case hasEvent:
		exit.Code = event.ExitCode
		exitTime = event.Time
	default:
		exit = store.Exit{Code: lostExitCode, Lost: true}
	}
	exit.At = model.ConvertWallTime(exitTime, m.Run.StartedAt, m.observation.Now)
	exit.Duration = max(exit.At.Sub(m.Run.StartedAt), 0).Round(time.Millisecond)
	exit.OOM = m.isOOMKill(exit)
	terminating, _ := m.Phase.(store.Terminating)
	exit.Unhealthy = terminating.Cause == model.CauseUnhealthy
	health := m.observation.Health
	restartsUnhealthy := m.container.Settings.Unhealthy == store.RestartUnhealthy
	exit.NeverHealthy = restartsUnhealthy && health.Pid == m.Run.Pid && health.HasNeverPassed()
	return exit
}

func (m *machine) isKilledInSharedPIDNamespace(exit store.Exit) bool {
	_, isShared := m.observation.ProviderPIDs[model.PIDNamespace]
	return isShared && (exit.Code == killedExitCode || exit.Lost) && !exit.OOM
}

// isOOMKill requires the OOM event to be within maxOOMEventGap of exit, because an earlier one killed only a child.
func (m *machine) isOOMKill(exit store.Exit) bool {
	oomTime := m.observation.Events.lastOOM
	isAfterStart := !oomTime.Before(exit.At.Wall.Add(-exit.Duration))
	return exit.Code == killedExitCode && isAfterStart && oomTime.Sub(exit.At.Wall).Abs() < maxOOMEventGap
}

// isConsistentWithStop reports whether a stop, or the host's shutdown, can have caused exit.
func isConsistentWithStop(exit *store.Exit, container *store.Container) bool {
	switch exit.Code {
	case 0, signalExitCodeBase + uint32(container.StopSignal), terminatedExitCode, killedExitCode:
		return !exit.OOM && !exit.Unhealthy
	}
	return false
}

// endRun is the only transition out of the live phases for a task that ran, so each exit gets one decision.
func (m *machine) endRun(exit store.Exit) {
	if m.isExitAfterStaleStop(exit) {
		m.discardStaleStop(*m.GetStop())
	}
	stop := m.stopTracker.findStopForExit(&m.State.State, m.observation, exit)
	terminating, _ := m.Phase.(store.Terminating)
	isCausedByProvider := m.isExitCausedByProvider(exit)
	m.Run = store.RunState{Pid: m.Run.Pid, StartedAt: m.Run.StartedAt}
	m.recordExit(exit)
	if isCausedByProvider {
		m.Lifetime.GetLastEntry().Cause = model.CauseProvider
	}
	switch {
	case stop != nil:
		m.enterStopped(*stop)
	case isCausedByProvider:
		m.scheduleStart(model.CauseProvider)
	case terminating.Cause == model.CauseUser:
		m.scheduleUserStart()
	default:
		m.scheduleRestart()
	}
	m.recordJobResult(exit)
}

// isExitAfterStaleStop reports whether the stop flag became stale before exit, while no daemon was running.
func (m *machine) isExitAfterStaleStop(exit store.Exit) bool {
	phase, isStopRequested := m.Phase.(store.StopRequested)
	if !isStopRequested || phase.Stop.Removal || phase.Stop.Explicit {
		return false
	}
	isExitTimeKnown := exit.At.IsBefore(m.observation.Now) // readExit uses Now for an unknown time.
	return isExitTimeKnown && m.observation.getFlagStaleTime(phase.Stop).IsBefore(exit.At)
}

func (m *machine) isExitCausedByProvider(exit store.Exit) bool {
	if phase, isTerminating := m.Phase.(store.Terminating); isTerminating {
		return phase.Cause == model.CauseProvider
	}
	return m.isKilledInSharedPIDNamespace(exit) && m.isJoinedProviderGone(model.PIDNamespace)
}

func (m *machine) recordExit(exit store.Exit) {
	m.Lifetime.LastExit = &exit
	m.Lifetime.AddHistoryEntry(store.HistoryEntry{
		At: exit.At.Wall, Event: store.HistoryExit, Code: exit.Code, Duration: exit.Duration, Cause: exit.GetCause(),
	})
}

// detectDelayedOOM corrects the last exit when its OOM event arrives after the TaskExit event.
func (m *machine) detectDelayedOOM() {
	if m.Lifetime.LastExit == nil || m.HasLiveRun() || m.Run.ScheduledStart != nil {
		return
	}
	exit := *m.Lifetime.LastExit
	if exit.OOM || !m.isOOMKill(exit) {
		return
	}
	exit.OOM = true
	m.Lifetime.LastExit = &exit
	switch phase := m.Phase.(type) {
	case store.Pending:
		if phase.ScheduledStart.Cause == model.CauseFailure {
			phase.ScheduledStart.Cause = model.CauseOOM
			m.setPhase(phase)
		}
	case store.Down:
		if phase.Stop != nil && phase.Stop.Presumed {
			m.scheduleRestart()
		}
	}
	if lastEntry := m.Lifetime.GetLastEntry(); lastEntry != nil && lastEntry.Event == store.HistoryExit {
		lastEntry.Cause = exit.GetCause()
	}
}
