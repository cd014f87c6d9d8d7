package lifecycle

import (
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// initializeState builds the state of a container that restartd was not supervising, and sets
// isRecovered. It does nothing for a container that has never been started.
func (m *machine) initializeState() {
	container, task := m.container, m.observation.Task
	hasDeletedTask := m.hasStartEventOfDeletedTask()
	hasRun := task.IsAlive() || task.Status == model.TaskStopped || hasDeletedTask
	if !hasRun {
		if !m.isLabeledAsStarted() {
			return
		}
		isWaiting := m.waitForFirstTask()
		if isWaiting {
			return
		}
	}

	m.isRecovered = true
	m.Lifetime.LastExit = nil
	m.Lifetime.RemovalFailed = container.HasRemovalFailed()
	m.Boot = store.BootState{Token: m.observation.BootToken}
	m.Run = store.RunState{}
	m.setPhase(nil)
	if hasRun {
		m.detectStart()
	} else {
		m.addHistoryEntry(store.HistoryFound, "")
	}
	m.importRestartCount()
	if m.LoadError != nil {
		m.addHistoryEntry(store.HistoryNote, m.LoadError.Error())
	}
	if !task.IsAlive() && !hasDeletedTask {
		m.setInitialPhaseWithoutLiveTask(hasRun)
	}
}

// importRestartCount keeps the count label only if the saved state is unreadable, or if
// containerd's restart plugin had reached the policy's limit.
func (m *machine) importRestartCount() {
	count := m.container.Count
	hasReachedLimit := !m.observation.Task.IsAlive() && m.container.Policy.IsLimitReached(count)
	if m.LoadError == nil && !hasReachedLimit {
		return
	}
	m.Boot.Count = count
	m.Lifetime.TotalRestarts = max(m.Lifetime.TotalRestarts, count)
}

func (m *machine) setInitialPhaseWithoutLiveTask(hasStoppedTask bool) {
	container := m.container
	switch {
	case container.StopFlag && !hasStoppedTask:
		m.enterStopped(store.Stop{At: m.observation.Now})
	case container.Status == store.StatusStopped: // The policy was set after the exit.
		m.enterDown(store.Down{Reason: restart.NoPolicy})
	case hasStoppedTask: // stepLiveRun handles the exit.
	case container.Policy.Mode() == restart.OnFailure:
		m.enterDown(store.Down{Reason: model.ReasonUnknownExit})
	default:
		m.scheduleStart(model.CauseBoot)
	}
}

// isLabeledAsStarted reports whether the labels of a container without a started task show an earlier start.
func (m *machine) isLabeledAsStarted() bool {
	container := m.container
	if m.observation.Task.Status == model.TaskCreated || hasOnlyInitialLabels(container) {
		return false
	}
	switch container.Status {
	case store.StatusRunning, store.StatusStopped, store.StatusDown:
		return true
	default:
		return m.wasSupervised() || container.HasStartRequest()
	}
}

// hasOnlyInitialLabels reports whether container has never been written, so that its labels may all be an image's.
func hasOnlyInitialLabels(container *store.Container) bool {
	return container.UpdatedAt.Equal(container.CreatedAt)
}

// WouldWriteImplyStart reports whether any label write would make a status from the image look like evidence of a start.
func WouldWriteImplyStart(container *store.Container) bool {
	return hasOnlyInitialLabels(container) && container.Status != store.StatusNone && container.Status != store.StatusCreated
}

func (m *machine) wasSupervised() bool {
	return m.Phase != nil || (m.LoadError != nil && m.container.HasCount)
}

// waitForFirstTask gives nerdctl time to create the task of a new container whose status it has already set.
func (m *machine) waitForFirstTask() (isWaiting bool) {
	age := m.observation.Now.Wall.Sub(m.container.CreatedAt).Abs()
	if m.wasSupervised() || m.container.StopFlag || age >= maxNewContainerAge {
		return false
	}
	return m.waitForGracePeriod(graceFirstTask, 0, firstTaskTimeout)
}
