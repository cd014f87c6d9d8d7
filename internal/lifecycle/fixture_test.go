package lifecycle_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

const (
	policyLabel = "containerd.io/restart.policy"
	statusLabel = "containerd.io/restart.status"
	stopLabel   = "containerd.io/restart.explicitly-stopped"
	errorLabel  = "nerdctl/error"

	usersPid, ourPid = 10, 20
)

// fixture is a container of nerdctl's, and a daemon that takes a step only in step.
type fixture struct {
	lifecycle.Observation
	record store.ContainerRecord
	state  *lifecycle.State
	result lifecycle.Result
}

// newFixture has a container that was created an hour ago, and never started.
func newFixture() *fixture {
	f := &fixture{}
	f.NodeConfig = lifecycle.NodeConfig{BootToken: "first", Defaults: store.DefaultSettings(), StaleStopAfter: 10 * time.Minute}
	f.Connection = lifecycle.Connection{Epoch: 1, Version: "2.4.2"}
	f.RemovalLock = model.LockHeld
	f.Now = model.Timestamp{Wall: time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC), Uptime: 2 * time.Hour}
	created := f.Now.Wall.Add(-time.Hour)
	f.record = store.ContainerRecord{
		Namespace: "default", ID: "web", CreatedAt: created, UpdatedAt: created, Labels: map[string]string{policyLabel: "unless-stopped"},
		Annotations: map[string]string{"nerdctl/state-dir": "/state", "nerdctl/host-config": "{}"},
	}
	return f
}

func (f *fixture) write(patch store.Patch) *fixture {
	if len(patch) > 0 {
		f.advance(time.Microsecond)
		f.record.Labels = patch.ApplyTo(f.record.Labels)
		f.record.UpdatedAt = f.Now.Wall
		f.Events.Add(containerd.NewUpdateEvent(model.ContainerdEvent{Time: f.Now.Wall}, f.record.Labels))
	}
	return f
}

// withDelayedEvent delays the event of the last write.
func (f *fixture) withDelayedEvent() *fixture {
	f.record.UpdatedAt = f.advance(time.Microsecond).Now.Wall
	return f
}

func (f *fixture) interruptEvents() *fixture {
	f.Events.Interrupt()
	return f
}

func (f *fixture) withLabel(key, value string) *fixture { return f.write(store.Patch{key: value}) }
func (f *fixture) setStopFlag() *fixture                { return f.withLabel(stopLabel, "true") }

func (f *fixture) step() *fixture {
	f.Container = store.ParseContainer(f.record, f.Defaults)
	if f.state == nil {
		f.state = new(lifecycle.Load(&f.Observation))
	}
	*f.state, f.result = lifecycle.Step(*f.state, &f.Observation, lifecycle.DryRunManager{Container: &f.Container})
	f.Outcome = lifecycle.ActionOutcome{}
	return f.write(f.state.BuildLabelPatch(&f.Container))
}

func (f *fixture) advance(d time.Duration) *fixture {
	f.Now = f.Now.Add(d)
	return f
}

func (f *fixture) withTask(status model.TaskStatus, pid uint32) *fixture {
	f.Task = model.Task{Status: status, Pid: pid}
	return f
}

func (f *fixture) exit(code uint32) *fixture {
	f.Task = model.Task{Status: model.TaskStopped, Pid: f.Task.Pid, ExitCode: code, ExitedAt: f.Now.Wall}
	return f
}

func (f *fixture) withEvent(kind model.Topic) *fixture {
	f.Events.Add(model.ContainerdEvent{Topic: kind, Time: f.Now.Wall, Pid: f.Task.Pid})
	return f
}

func (f *fixture) withOutcome(action lifecycle.Action, err error) *fixture {
	f.Outcome = lifecycle.ActionOutcome{Action: action, BeganAt: f.Now, EndedAt: f.Now, ProviderPIDs: f.ProviderPIDs, Err: err}
	f.Outcome.Task = f.Task
	return f
}

func (f *fixture) withLock(lock model.RemovalLock) *fixture {
	f.RemovalLock = lock
	return f
}

func (f *fixture) newDaemon() *fixture {
	f.state = nil
	f.Events = lifecycle.EventHistory{}
	f.ShuttingDown = false
	return f
}

// beginShutdown does the work of restartd-shutdown.service.
func (f *fixture) beginShutdown() *fixture {
	f.newDaemon().Container = store.ParseContainer(f.record, f.Defaults)
	assessment := lifecycle.Assess(lifecycle.Load(&f.Observation), f.Observation)
	return f.write(assessment.BuildShutdownPatch())
}

func (f *fixture) reboot() *fixture {
	f.BootToken += "+"
	f.Now = model.Timestamp{Wall: f.Now.Wall.Add(time.Minute), Uptime: time.Second}
	return f.withTask(model.TaskAbsent, 0).newDaemon()
}

// withProvider has the container join the network of another, which has the given pid now.
func (f *fixture) withProvider(provider uint32) *fixture {
	f.JoinedPIDs = model.NamespacePIDs{model.NetworkNamespace: 5}
	f.ProviderPIDs = model.NamespacePIDs{model.NetworkNamespace: provider}
	f.ProviderNames = map[model.NamespaceKind]string{model.NetworkNamespace: "provider"}
	return f
}

func (f *fixture) withHealth(health model.Health) *fixture {
	f.Health.Pid = f.Task.Pid
	f.Health.HealthResult = model.HealthResult{Status: health, Detail: "probe failed"}
	return f.withLabel("nerdctl/healthcheck", `{"Test":["CMD","check"]}`)
}

func (f *fixture) withUnhealthyProbe() *fixture {
	return f.withHealth(model.HealthUnhealthy).withLabel("restartd/unhealthy", "restart")
}

func (f *fixture) withDependency(d lifecycle.Dependency) *fixture {
	f.Dependencies = &lifecycle.Dependencies{Found: []lifecycle.Dependency{d}}
	return f.withLabel("restartd/after", d.Name)
}

func (f *fixture) beginDaemonShutdown() *fixture {
	f.ShuttingDown = true
	return f
}

func (f *fixture) withElapsedDelay() *fixture {
	f.DelayElapsed = true
	return f
}

// Each of these returns a new fixture in one phase.

func running() *fixture {
	return newFixture().withTask(model.TaskRunning, usersPid).withLabel(statusLabel, "running").step().advance(time.Minute)
}
func stopRequested() *fixture { return running().setStopFlag().step() }
func terminating() *fixture   { return running().withUnhealthyProbe().step() }
func pending() *fixture       { return running().exit(1).step() }
func prepared() *fixture {
	return pending().withTask(model.TaskCreated, ourPid).withOutcome(lifecycle.ActionPrepare, nil).step()
}
func restarted() *fixture {
	return prepared().withTask(model.TaskRunning, ourPid).withOutcome(lifecycle.ActionCommit, nil).step()
}
func stopped() *fixture  { return stopRequested().exit(0).step() }
func finished() *fixture { return running().withLabel(policyLabel, "on-failure").exit(0).step() }

// outcome is the result of one step.
type outcome struct {
	Phase phaseName
	// Reason is set for phaseDown.
	Reason restart.Reason
	Action lifecycle.Action
	// Events omits EventObserved and EventProblem.
	Events       events
	RestartCount int
}

type events []model.EventKind

type phaseName string

const (
	phaseNew           phaseName = "<nil>"
	phaseRunning       phaseName = "store.Running"
	phaseStopRequested phaseName = "store.StopRequested"
	phaseTerminating   phaseName = "store.Terminating"
	phasePending       phaseName = "store.Pending"
	phasePrepared      phaseName = "store.Prepared"
	phaseDown          phaseName = "store.Down"
)

// The outcomes that many tests expect.
var (
	stoppedByUser  = outcome{Phase: phaseDown, Reason: restart.Stopped, Events: events{model.EventLeftDown}}
	firstRestart   = outcome{Phase: phasePending, Action: lifecycle.ActionPrepare, Events: events{model.EventScheduled}, RestartCount: 1}
	uncountedStart = outcome{Phase: phasePending, Action: lifecycle.ActionPrepare, Events: events{model.EventScheduled}}
)

func (f *fixture) getOutcome() outcome {
	down, _ := f.state.Phase.(store.Down)
	actual := outcome{
		Phase: phaseName(fmt.Sprintf("%T", f.state.Phase)), Reason: down.Reason, Action: f.result.Action, RestartCount: f.state.Boot.Count,
	}
	for _, event := range f.result.Events {
		if event.Kind != model.EventObserved && event.Kind != model.EventProblem {
			actual.Events = append(actual.Events, event.Kind)
		}
	}
	return actual
}

// transitions maps the name of a subtest to a fixture and the expected outcome of its next step.
type transitions map[string]struct {
	fixture  *fixture
	expected outcome
}

func (table transitions) check(t *testing.T) {
	t.Helper()
	for name, test := range table {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.expected, test.fixture.step().getOutcome()); diff != "" {
				t.Errorf("outcome (-expected +actual):\n%s", diff)
			}
		})
	}
}
