package lifecycle

import (
	"fmt"
	"slices"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// Peer is the state of a container that is published to its dependents.
type Peer struct {
	Supervised bool
	// Status is empty until the container's first step.
	Status model.ContainerState
	// ReadyPid is the pid of the running task, once it is healthy if it has a health check.
	ReadyPid uint32
	// Finished is set for a job that has succeeded. For an unsupervised job, a task with a non-zero
	// exit code overrides it unless the success is recorded.
	Finished bool
	Job      PeerJob
}

// PeerJob is the part of a Peer that describes the container as a job.
type PeerJob struct {
	// CanComplete is false for a container that its policy restarts after exit 0.
	CanComplete bool
	store.JobResult
	// Running and EndedPid are only for a job with no policy. Running is set until the end of
	// its run is recorded, and EndedPid is the Stopped task, if any, that JobResult accounts for.
	Running  bool
	EndedPid uint32
}

// GetInitialPeer returns the Peer of a container before its first step.
func GetInitialPeer(container *store.Container) Peer {
	if container.Excluded == store.NoPolicy {
		return getJobPeer(container, container.LoadJobRecord())
	}
	isSupervised := container.IsSupervised()
	return Peer{Supervised: isSupervised, Job: PeerJob{CanComplete: isSupervised && canComplete(container)}}
}

// Dependency is a container that the setting after names.
type Dependency struct {
	Name      string
	Condition store.DependencyCondition
	Peer
	// Task is read separately, since Peer may not yet reflect a crash at the same time as the dependent's.
	Task model.Task
	// Unreadable is set if the task could not be read.
	Unreadable bool
}

// Dependencies holds the containers to wait for, and a message for each name that cannot be resolved.
type Dependencies struct {
	Found    []Dependency
	Problems []string
}

// DependencyStatus is what a dependency means for the start of its dependent.
type DependencyStatus int

// The statuses.
const (
	// DependencyMet allows the start.
	DependencyMet DependencyStatus = iota
	// DependencyAssumedMet is a container with no policy, task or record, which may have finished before a boot.
	DependencyAssumedMet
	// DependencyUnavailable will not be started, so the start proceeds without it.
	DependencyUnavailable
	// DependencyPending blocks the start until after-timeout.
	DependencyPending
	// DependencyJobRunning and DependencyJobFailed block the start until the job succeeds.
	DependencyJobRunning
	DependencyJobFailed
)

// HoldsStart reports whether the dependent has to wait, at least until after-timeout.
func (s DependencyStatus) HoldsStart() bool { return s >= DependencyPending }

// IgnoresTimeout reports whether the dependent has to wait beyond after-timeout too.
func (s DependencyStatus) IgnoresTimeout() bool { return s >= DependencyJobRunning }

// GetStatus evaluates d.Condition. problem is set only for DependencyUnavailable and DependencyJobFailed.
func (d *Dependency) GetStatus() (status DependencyStatus, problem string) {
	isJob := d.Condition == store.ConditionCompleted && d.Job.CanComplete
	switch {
	case isJob && d.isJobInProgress():
		return DependencyJobRunning, ""
	case isJob && d.Job.Outcome == store.JobFailed:
		return DependencyJobFailed, fmt.Sprintf(
			"after: job %q has failed with code %d, so this container is not started until that job succeeds", d.Name, d.Job.ExitCode)
	case d.Unreadable:
		return DependencyPending, ""
	case d.Task.IsAlive():
		return d.getLiveStatus(), ""
	case d.isDueToRun():
		return DependencyPending, ""
	}
	return d.getDownStatus()
}

// getDownStatus returns the status of a dependency that has no live task and is not due to run.
func (d *Dependency) getDownStatus() (status DependencyStatus, problem string) {
	switch {
	case d.Condition == store.ConditionHealthy: // A finished job is not healthy either.
	case d.Finished && (d.Supervised || d.Job.Outcome == store.JobSucceeded):
		return DependencyMet, ""
	case d.Finished && d.Task.ExitCode == 0:
		return DependencyAssumedMet, ""
	case d.Job.Outcome == store.JobUnobserved:
		return DependencyUnavailable, fmt.Sprintf(
			"after: the end of %q was not seen, so it is not waited for; start it again to record a result", d.Name)
	case d.Condition == store.ConditionCompleted:
		return DependencyUnavailable, fmt.Sprintf("after: %q has ended without completing, so it is not waited for", d.Name)
	}
	return DependencyUnavailable, fmt.Sprintf("after: %q is down and nothing will start it, so it is not waited for", d.Name)
}

func (d *Dependency) getLiveStatus() DependencyStatus {
	isReady := !d.Supervised || d.ReadyPid == d.Task.Pid
	if d.Condition == store.ConditionStarted || (isReady && d.Condition != store.ConditionCompleted) {
		return DependencyMet
	}
	return DependencyPending
}

func (d *Dependency) isDueToRun() bool {
	states := []model.ContainerState{"", model.StateRunning, model.StatePaused, model.StateBackoff, model.StateWaiting}
	return d.Supervised && slices.Contains(states, d.Status)
}

// isJobInProgress includes a run that has ended, until its result is known.
func (d *Dependency) isJobInProgress() bool {
	isResultPending := !d.Supervised && d.Task.Status == model.TaskStopped && d.Task.Pid != d.Job.EndedPid
	return d.Task.IsAlive() || d.isDueToRun() || d.Job.Running || isResultPending
}

// getLabelEntry returns the dependency as the setting after would name it.
func (d *Dependency) getLabelEntry() string {
	return store.Dependencies{{Name: d.Name, Condition: d.Condition}}.String()
}
