package lifecycle

import (
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// canComplete reports whether a container's policy lets it stay down after exit 0.
func canComplete(container *store.Container) bool {
	mode := container.Policy.Mode()
	return container.Invalid == nil && (mode == restart.No || mode == restart.OnFailure)
}

func getExitResult(code uint32) store.JobResult {
	if code == 0 {
		return store.JobResult{Outcome: store.JobSucceeded}
	}
	return store.JobResult{Outcome: store.JobFailed, ExitCode: code}
}

// getStoppedResult returns the result after a run that a user has stopped, whose exit code is ignored.
// A previous failure is kept, since only a success clears it.
func getStoppedResult(previous store.JobResult) store.JobResult {
	if previous.Outcome == store.JobFailed {
		return previous
	}
	return store.JobResult{}
}

// recordJobResult saves how the run of a supervised container has just ended. Call it once the next phase is set.
func (m *machine) recordJobResult(exit store.Exit) {
	switch {
	case !canComplete(m.container):
		m.Lifetime.Job = store.JobResult{}
	case m.GetStop() != nil:
		m.Lifetime.Job = getStoppedResult(m.Lifetime.Job)
	case exit.Unhealthy:
		m.Lifetime.Job = store.JobResult{Outcome: store.JobFailed, ExitCode: exit.Code}
	default:
		m.Lifetime.Job = getExitResult(exit.Code)
	}
}

// StepJob updates the record of a job with no policy from observation, and returns it with the job's Peer.
//
// A job with no record is not marked as failed for an exit before notBefore: that exit
// has not blocked its dependents, and must not begin to.
func StepJob(observation *Observation, notBefore time.Time) (store.JobRecord, Peer) {
	saved := observation.Container.LoadJobRecord()
	record := advanceJobRecord(saved, observation)
	isStopped := observation.Task.Status == model.TaskStopped
	isOldExit := isStopped && observation.Task.ExitedAt.Before(notBefore)
	if saved == (store.JobRecord{}) && record.Outcome == store.JobFailed && isOldExit {
		record.JobResult = store.JobResult{}
	}
	peer := getJobPeer(&observation.Container, record)
	if isStopped {
		peer.Job.EndedPid = observation.Task.Pid
	}
	return record, peer
}

func advanceJobRecord(saved store.JobRecord, observation *Observation) store.JobRecord {
	task := observation.Task
	if task.Status == model.TaskStopped {
		return endJobRun(saved, observation, task.Pid, task.ExitCode)
	}
	if task.IsAlive() {
		if observation.Container.StopFlag && !isRecordedRun(saved, observation, task.Pid) {
			return saved // nerdctl start clears the flag only after the task runs.
		}
		return store.JobRecord{JobResult: saved.JobResult, Boot: observation.BootToken, Pid: task.Pid, Running: true}
	}
	// The task has been deleted, so only its event can have the exit code.
	pid := observation.Events.LastStart.Pid
	if pid == 0 && saved.Boot == observation.BootToken {
		pid = saved.Pid
	}
	if exit, found := observation.Events.findExit(pid); found {
		return endJobRun(saved, observation, pid, exit.ExitCode)
	}
	if !saved.Running {
		return saved
	}
	record := store.JobRecord{JobResult: store.JobResult{Outcome: store.JobUnobserved}, Boot: saved.Boot, Pid: saved.Pid}
	if observation.Container.StopFlag {
		record.JobResult = getStoppedResult(saved.JobResult)
	}
	return record
}

func isRecordedRun(saved store.JobRecord, observation *Observation, pid uint32) bool {
	return saved.Boot == observation.BootToken && saved.Pid == pid
}

func endJobRun(saved store.JobRecord, observation *Observation, pid, code uint32) store.JobRecord {
	isRecorded := isRecordedRun(saved, observation, pid)
	switch {
	case isRecorded && !saved.Running && saved.Outcome != store.JobUnobserved:
		return saved
	case !observation.Container.StopFlag:
		return store.JobRecord{JobResult: getExitResult(code), Boot: observation.BootToken, Pid: pid}
	case isRecorded:
		return store.JobRecord{JobResult: getStoppedResult(saved.JobResult), Boot: observation.BootToken, Pid: pid}
	}
	return saved // Either it was stopped, or nerdctl start has yet to clear the flag.
}

// getJobPeer returns the Peer of a container with no policy. Without a record, its outcome is unknown after a boot.
func getJobPeer(container *store.Container, record store.JobRecord) Peer {
	isUnknown := record.Outcome == "" && !container.StopFlag
	return Peer{
		Finished: record.Outcome == store.JobSucceeded || isUnknown,
		Job:      PeerJob{CanComplete: true, JobResult: record.JobResult, Running: record.Running},
	}
}
