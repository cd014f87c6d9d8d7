package lifecycle_test

import (
	"testing"
	"time"

	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// stepJob takes the daemon's step for a job with no policy, and saves its record.
func (f *fixture) stepJob() *fixture {
	f.Container = store.ParseContainer(f.record, f.Defaults)
	var record store.JobRecord
	record, f.result.Peer = lifecycle.StepJob(&f.Observation, f.record.CreatedAt.Add(time.Minute))
	return f.write(f.Container.SaveJobRecord(record))
}

func (f *fixture) getJobStatus() lifecycle.DependencyStatus {
	dependency := lifecycle.Dependency{Condition: store.ConditionCompleted, Peer: f.result.Peer, Task: f.Task}
	status, _ := dependency.GetStatus()
	return status
}

func TestJobWithNoPolicy(t *testing.T) {
	created := func() *fixture { return newFixture().withLabel(policyLabel, "") }
	started := func() *fixture { return created().withTask(model.TaskRunning, usersPid).stepJob() }
	succeeded := func() *fixture { return started().exit(0).stepJob() }
	failed := func() *fixture { return started().exit(1).stepJob() }
	failedBeforeDaemon := func() *fixture {
		f := created().withTask(model.TaskRunning, usersPid).exit(1)
		f.Task.ExitedAt = f.record.CreatedAt
		return f
	}
	for name, test := range map[string]struct {
		fixture  *fixture
		expected lifecycle.DependencyStatus
	}{
		"no record":                        {created(), lifecycle.DependencyAssumedMet},
		"running":                          {started(), lifecycle.DependencyJobRunning},
		"success, then a boot":             {succeeded().reboot(), lifecycle.DependencyMet},
		"success, then a stop":             {succeeded().setStopFlag().stepJob().reboot(), lifecycle.DependencyMet},
		"failure, then a boot":             {failed().reboot(), lifecycle.DependencyJobFailed},
		"failure, then a success":          {failed().withTask(model.TaskRunning, 30).exit(0), lifecycle.DependencyMet},
		"failure, same pid in next boot":   {failed().reboot().withTask(model.TaskRunning, usersPid).exit(0), lifecycle.DependencyMet},
		"failure, then a stopped run":      {failed().withTask(model.TaskRunning, 30).stepJob().setStopFlag().exit(0), lifecycle.DependencyJobFailed},
		"stopped run, flag cleared":        {started().setStopFlag().exit(143).stepJob().withLabel(stopLabel, "false"), lifecycle.DependencyUnavailable},
		"exit before nerdctl clears flag":  {failed().setStopFlag().withTask(model.TaskRunning, 30).exit(0).stepJob().withLabel(stopLabel, "false"), lifecycle.DependencyMet},
		"power cut during the run":         {started().reboot(), lifecycle.DependencyUnavailable},
		"task deleted, exit event is late": {started().exit(1).deleteTaskBeforeEvent(), lifecycle.DependencyJobFailed},
		"failure before the daemon":        {failedBeforeDaemon().stepJob().reboot(), lifecycle.DependencyAssumedMet},
		"record copied from an image":      {created().withLabel("restartd/job", `{"v":1,"created":1,"outcome":"failed"}`), lifecycle.DependencyAssumedMet},
	} {
		t.Run(name, func(t *testing.T) {
			if status := test.fixture.stepJob().getJobStatus(); status != test.expected {
				t.Errorf("status is %d, expected %d; labels: %v", status, test.expected, test.fixture.record.Labels)
			}
		})
	}
}

// deleteTaskBeforeEvent has a step find the Stopped task gone before its exit event arrives.
func (f *fixture) deleteTaskBeforeEvent() *fixture {
	exit := model.ContainerdEvent{Topic: model.TopicTaskExit, Time: f.Now.Wall, Pid: f.Task.Pid, ExitCode: f.Task.ExitCode}
	f.withTask(model.TaskAbsent, 0).stepJob().Events.Add(exit)
	return f
}

func TestSupervisedJob(t *testing.T) {
	started := func() *fixture {
		return running().withLabel(policyLabel, "on-failure").withLabel("restartd/no-restart-codes", "7").step()
	}
	failed := func() *fixture { return started().exit(7).step() }
	for name, test := range map[string]struct {
		fixture  *fixture
		expected lifecycle.DependencyStatus
	}{
		"running":                     {started(), lifecycle.DependencyJobRunning},
		"due to restart":              {started().exit(1), lifecycle.DependencyJobRunning},
		"failure, then a boot":        {failed().advance(time.Minute).reboot(), lifecycle.DependencyJobFailed},
		"failure, then a stopped run": {failed().withTask(model.TaskRunning, 30).step().setStopFlag().exit(0), lifecycle.DependencyJobFailed},
		"success, stop and boot":      {finished().setStopFlag().step().reboot(), lifecycle.DependencyMet},
		"stopped run":                 {started().setStopFlag().exit(0), lifecycle.DependencyUnavailable},
		"policy that never completes": {running(), lifecycle.DependencyPending},
	} {
		t.Run(name, func(t *testing.T) {
			if status := test.fixture.step().getJobStatus(); status != test.expected {
				t.Errorf("status is %d, expected %d; state: %+v", status, test.expected, test.fixture.state.State)
			}
		})
	}
}

func TestJobHoldsStartBeyondTimeout(t *testing.T) {
	job := func(result store.JobResult, task model.Task) lifecycle.Dependency {
		peer := lifecycle.Peer{Finished: result.Outcome != store.JobFailed, Job: lifecycle.PeerJob{CanComplete: true, JobResult: result}}
		return lifecycle.Dependency{Name: "migrate", Condition: store.ConditionCompleted, Peer: peer, Task: task}
	}
	runningJob := job(store.JobResult{}, model.Task{Status: model.TaskRunning, Pid: 5})
	failedJob := job(store.JobResult{Outcome: store.JobFailed, ExitCode: 1}, model.Task{})
	succeededJob := job(store.JobResult{Outcome: store.JobSucceeded}, model.Task{})
	recreatedJob := job(store.JobResult{}, model.Task{})
	overdue := func() *fixture { return pending().withDependency(runningJob).step().advance(time.Hour).step() }
	startRequested := func() *fixture {
		f := stopped().withDependency(failedJob).step()
		return f.write(f.Container.RequestStart())
	}
	transitions{
		"running":                      {overdue(), outcome{Phase: phasePending, RestartCount: 1}},
		"failed":                       {overdue().withDependency(failedJob), outcome{Phase: phasePending, RestartCount: 1}},
		"succeeded":                    {overdue().withDependency(succeededJob), outcome{Phase: phasePending, Action: lifecycle.ActionPrepare, RestartCount: 1}},
		"re-created, not yet started":  {overdue().withDependency(recreatedJob), outcome{Phase: phasePending, RestartCount: 1}},
		"start request":                {startRequested(), outcome{Phase: phasePending, Events: events{model.EventUserStart, model.EventScheduled, model.EventWaiting}}},
		"start request, then a stop":   {startRequested().setStopFlag(), outcome{Phase: phaseDown, Reason: restart.Stopped}},
		"start request, then a boot":   {startRequested().reboot(), outcome{Phase: phasePending, Events: events{model.EventUserStart, model.EventScheduled, model.EventWaiting}}},
		"start request, job succeeded": {startRequested().step().withDependency(succeededJob), outcome{Phase: phasePending, Action: lifecycle.ActionPrepare}},
	}.check(t)
}
