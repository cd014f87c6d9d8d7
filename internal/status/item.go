package status

import (
	"slices"
	"time"

	"github.com/restartd/restartd/internal/control"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/store"
)

// Item is an evaluated container.
type Item struct {
	lifecycle.Assessment
	// Activity is what the daemon is doing for it.
	Activity control.Activity
	// Problems is the result of Assessment.ListProblems.
	Problems []string
	// Awaited holds the dependencies that would delay a start.
	Awaited []lifecycle.Dependency
}

// ListContainers returns the container of each of items.
func ListContainers(items []*Item) []*store.Container {
	containers := make([]*store.Container, len(items))
	for i, item := range items {
		containers[i] = &item.Container
	}
	return containers
}

// FindAwaited returns the first dependency in Awaited that has one of statuses, or nil.
func (i *Item) FindAwaited(statuses ...lifecycle.DependencyStatus) *lifecycle.Dependency {
	for _, dependency := range i.Awaited {
		if status, _ := dependency.GetStatus(); slices.Contains(statuses, status) {
			return &dependency
		}
	}
	return nil
}

// FindAwaitedJob returns a job that would delay a start even beyond after-timeout, or nil.
func (i *Item) FindAwaitedJob() *lifecycle.Dependency {
	return i.FindAwaited(lifecycle.DependencyJobFailed, lifecycle.DependencyJobRunning)
}

// LacksPolicy reports whether the container has restartd/ labels but no restart policy.
func (i *Item) LacksPolicy() bool {
	return i.Container.Excluded == store.NoPolicy && i.Container.Settings.HasLabelOrigin()
}

// GetDiagnosis returns the container's condition and problems.
func (i *Item) GetDiagnosis() model.Diagnosis {
	return model.Diagnosis{Event: i.GetStatusEvent(), Problems: i.Problems}
}

// NeedsAttention reports whether the container has a condition or a problem.
func (i *Item) NeedsAttention() bool { return i.GetDiagnosis().GetCondition() != "" }

// IsShmOnDisk reports whether the container runs under --ipc shareable without nerdctl's tmpfs.
func (i *Item) IsShmOnDisk() bool {
	return i.Task.IsAlive() && nerdctl.IsShmOnDisk(i.Container.GetShmDirectory())
}

// GetUptime returns the age of the live run. Unless isExact, the run may be older: restartd may have found it running.
func (i *Item) GetUptime() (age time.Duration, isExact bool) {
	if i.State.Run.ScheduledStart == nil {
		if startUptime, isKnown := nerdctl.ReadTaskStartTime(i.Container.GetKey(), i.Task); isKnown {
			return i.Now.Uptime - startUptime, true
		}
	}
	return i.Now.Sub(i.State.Run.StartedAt), i.State.Run.ScheduledStart != nil
}
