package containerd_test

import (
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

const (
	statusLabel = "containerd.io/restart.status"
	countLabel  = "containerd.io/restart.count"
	logURILabel = "containerd.io/restart.loguri"
)

// testRestartPlugin checks undocumented behaviour that the takeover depends on: containerd's restart
// plugin parses the log URI before any other operation on a container, and skips the container on an error.
func (f *contractFixture) testRestartPlugin() {
	crashed := f
	control := f.addSibling("control")
	prepared := f.addSibling("prepared")
	paused := f.addSibling("paused")

	control.requireRunningTask()
	control.requireSetLabels(store.Patch{statusLabel: "running", logURILabel: "file:///var/tmp/control.log"})
	defer control.requireSetLabels(store.Patch{statusLabel: ""})
	crashed.requireRunningTask()
	prepared.requireCreatedTask()
	paused.requireRunningTask()
	f.pauseTask(paused.key)
	f.exitTask(crashed.key, 1)
	expectedTasks := map[*contractFixture]model.Task{
		crashed:  crashed.waitForTask(model.TaskStopped),
		prepared: prepared.waitForTask(model.TaskCreated),
		paused:   paused.waitForTask(model.TaskPaused),
	}
	for fixture, logURI := range map[*contractFixture]string{
		crashed:  "binary:///usr/bin/nerdctl?_NERDCTL_INTERNAL_LOGGING=%2Fvar%2Flib",
		prepared: "",
		paused:   "file:///var/tmp/log",
	} {
		fixture.requireSetLabels(store.Patch{statusLabel: "running", logURILabel: "%restartd:" + logURI, countLabel: "7"})
	}

	assertUnchanged := func(stage string) {
		// The first restart proves that a reconcile began after the labels were set, and the second that it has ended.
		for range 2 {
			pid := control.waitForPluginRestart(0)
			f.exitTask(control.key, 1)
			control.waitForPluginRestart(pid)
		}
		for fixture, expected := range expectedTasks {
			task, err := f.GetTask(f.Context(), fixture.key)
			count := fixture.requireContainer().Labels[countLabel]
			if err != nil || !task.IsSame(expected) || count != "7" {
				f.Errorf("%s, %s has the task %+v (%v) and the restart count %s; expected %+v and 7",
					stage, fixture.key.ID, task, err, count, expected)
			}
		}
	}
	assertUnchanged("after a crash")
	f.reboot()
	for fixture := range expectedTasks {
		expectedTasks[fixture] = model.Task{}
	}
	assertUnchanged("after a boot")
}

// addSibling creates another container, whose ID ends in suffix. Its fixture receives no events.
func (f *contractFixture) addSibling(suffix string) *contractFixture {
	key := model.ContainerKey{Namespace: f.key.Namespace, ID: f.key.ID + "-" + suffix}
	f.addContainer(key, nil)
	return &contractFixture{T: f.T, backend: f.backend, key: key}
}

func (f *contractFixture) requireSetLabels(patch store.Patch) {
	f.Helper()
	_, err := f.SetLabels(f.Context(), f.key, patch)
	requireNoError(f, err)
}

// waitForPluginRestart waits for a running task whose pid is not previousPid, and returns its pid.
func (f *contractFixture) waitForPluginRestart(previousPid uint32) uint32 {
	f.Helper()
	return waitUntil(f, "containerd's restart plugin to restart "+f.key.ID, func() (taskResult, bool) {
		f.pollRestartPlugin()
		task, err := f.GetTask(f.Context(), f.key) // After a reboot, this fails until the client has reconnected.
		return taskResult{Task: task, Err: err}, task.Status == model.TaskRunning && task.Pid != previousPid
	}).Task.Pid
}
