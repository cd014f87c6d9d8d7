package lifecycle

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

const trackedPID = 10

// trackerFixture has a running task whose stop flag was clear at the previous observation.
type trackerFixture struct {
	tracker     stopTracker
	state       store.State
	observation Observation
}

func newTrackerFixture() *trackerFixture {
	f := &trackerFixture{state: store.State{Phase: store.Running{}, Run: store.RunState{Pid: trackedPID}}}
	f.observation = Observation{
		NodeConfig: NodeConfig{StaleStopAfter: 10 * time.Minute},
		Connection: Connection{Epoch: 1},
		Now:        model.Timestamp{Wall: time.Unix(1e9, 0), Uptime: time.Hour},
		Task:       model.Task{Status: model.TaskRunning, Pid: trackedPID},
		Container:  store.PredictNerdctlContainer(map[string]string{"containerd.io/restart.policy": "always"}, false),
	}
	f.tracker.trackRemoval(&f.observation)
	f.tracker.endObservation(&f.observation)
	return f
}

// writeLabels applies patch one second later, and delivers its event.
func (f *trackerFixture) writeLabels(patch store.Patch) {
	f.observation.Now = f.observation.Now.Add(time.Second)
	record := f.observation.Container.ContainerRecord
	record.Labels = patch.ApplyTo(record.Labels)
	record.UpdatedAt = f.observation.Now.Wall
	f.observation.Container = store.ParseContainer(record, store.DefaultSettings())
	event := model.ContainerdEvent{Topic: model.TopicContainerUpdate, Time: record.UpdatedAt}
	if store.HasStopFlag(record.Labels) {
		event.Topic = model.TopicStopFlagSet
	}
	f.observation.Events.Add(event)
}

func (f *trackerFixture) setFlag(isSet bool) { f.writeLabels(store.SetStopFlag(isSet)) }

func (f *trackerFixture) recordStop(stop store.Stop) {
	stop.At = f.observation.Now
	f.state.Phase = store.StopRequested{Stop: stop}
}

func TestStopTrackerClassifiesObservation(t *testing.T) {
	inheritWhileDown := func(f *trackerFixture) {
		f.state.Phase = store.Down{Stop: &store.Stop{Inherited: true}}
		f.tracker.inheritedEpoch = 1
	}
	for name, test := range map[string]struct {
		setUp    func(*trackerFixture)
		expected stopChange
	}{
		"no flag":  {func(*trackerFixture) {}, stopUnchanged},
		"flag set": {func(f *trackerFixture) { f.setFlag(true) }, stopByFlag},
		"flag set and rolled back": {func(f *trackerFixture) {
			f.setFlag(true)
			f.setFlag(false)
		}, stopByFlag},
		"flag that restartd is clearing": {func(f *trackerFixture) {
			f.setFlag(true)
			f.tracker.clearFlag(&f.observation)
		}, stopUnchanged},
		"write without an event while restartd is clearing the flag": {func(f *trackerFixture) {
			f.setFlag(true)
			f.tracker.clearFlag(&f.observation)
			f.observation.Container.UpdatedAt = f.observation.Now.Wall.Add(time.Millisecond)
		}, stopByFlag},
		"flag of a recorded stop": {func(f *trackerFixture) {
			f.setFlag(true)
			f.recordStop(store.Stop{})
		}, stopUnchanged},
		"second stop": {func(f *trackerFixture) {
			f.setFlag(true)
			f.recordStop(store.Stop{})
			f.setFlag(true)
		}, stopRepeated},
		"restartd stop": {func(f *trackerFixture) { f.writeLabels(f.observation.Container.RequestStop(trackedPID)) }, stopByCommand},
		"restartd start": {func(f *trackerFixture) {
			f.recordStop(store.Stop{})
			f.writeLabels(f.observation.Container.WithdrawStop(trackedPID))
		}, stopWithdrawnByCommand},
		"failed removal": {func(f *trackerFixture) {
			f.writeLabels(store.Patch{"nerdctl/error": "cannot delete running task web"})
		}, stopByRemoval},
		"inherited flag cleared": {inheritWhileDown, stopWithdrawnByStart},
		"inherited flag cleared across a restart of containerd": {func(f *trackerFixture) {
			inheritWhileDown(f)
			f.observation.Connection.Epoch++
		}, stopUnchanged},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTrackerFixture()
			test.setUp(f)
			f.tracker.beginObservation(&f.observation)
			if actual := f.tracker.classify(&f.state, &f.observation, trackedPID); actual != test.expected {
				t.Errorf("stopChange = %d, expected %d", actual, test.expected)
			}
		})
	}
}

func TestStopTrackerClassifiesExit(t *testing.T) {
	lockForRemoval := func(f *trackerFixture) {
		f.observation.Task.Status = model.TaskStopped
		f.observation.RemovalLock = model.LockBusy
		f.tracker.trackRemoval(&f.observation)
	}
	clearStaleFlag := func(age time.Duration) func(*trackerFixture) {
		return func(f *trackerFixture) { f.state.Run.StopClearedAt = f.observation.Now.Add(-age) }
	}
	for name, test := range map[string]struct {
		setUp    func(*trackerFixture)
		exitCode uint32
		expected *store.Stop
	}{
		"no stop":                             {func(*trackerFixture) {}, 0, nil},
		"recorded stop":                       {func(f *trackerFixture) { f.recordStop(store.Stop{Explicit: true}) }, 1, &store.Stop{Explicit: true}},
		"SIGKILL under the removal lock":      {lockForRemoval, killedExitCode, &store.Stop{Removal: true}},
		"crash under the removal lock":        {lockForRemoval, 1, nil},
		"exit 0 within the slow stop window":  {clearStaleFlag(time.Minute), 0, &store.Stop{Presumed: true}},
		"crash within the slow stop window":   {clearStaleFlag(time.Minute), 1, nil},
		"exit 0 outside the slow stop window": {clearStaleFlag(time.Hour), 0, nil},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTrackerFixture()
			test.setUp(f)
			actual := f.tracker.findStopForExit(&f.state, &f.observation, store.Exit{Code: test.exitCode, At: f.observation.Now})
			if diff := cmp.Diff(test.expected, actual, cmpopts.IgnoreFields(store.Stop{}, "At")); diff != "" {
				t.Errorf("stop (-expected +actual):\n%s", diff)
			}
		})
	}
}
