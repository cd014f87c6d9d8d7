package containerd_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/containerd/fake"
	"github.com/restartd/restartd/internal/health"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/task"
	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/store"
)

// backend is a containerd client, with the operations that the contract tests perform outside its API. The tests
// run against the fake and the real containerd, so that the results of the model-based test hold for both.
type backend struct {
	task.Runner
	health.Executor
	// addContainer creates a container whose program runs until exitTask is called.
	addContainer    func(key model.ContainerKey, labels map[string]string)
	exitTask        func(key model.ContainerKey, code uint32)
	pauseTask       func(key model.ContainerKey)
	removeContainer func(key model.ContainerKey)
	// killShim and restartContainerd may return before containerd reports the change.
	killShim          func(key model.ContainerKey)
	restartContainerd func()
	// reboot cuts the power, and returns once containerd serves again.
	reboot func()
	// pollRestartPlugin runs one reconcile of containerd's restart plugin. It does nothing if the plugin runs by itself.
	pollRestartPlugin func()
	// abandonDelete sends a task delete request, and cancels it before the response.
	abandonDelete func(key model.ContainerKey)
	stateDir      string
}

func TestContractOnFakeContainerd(t *testing.T) {
	server := fake.New()
	client := &fake.Client{Server: server}
	withLock := func(action func()) {
		server.Lock()
		defer server.Unlock()
		action()
	}
	runContract(t, backend{
		Runner:   task.NewRunner(client, client),
		Executor: client,
		addContainer: func(key model.ContainerKey, labels map[string]string) {
			withLock(func() { server.Add(key, labels, nil, nil) })
		},
		exitTask: func(key model.ContainerKey, code uint32) { withLock(func() { server.Exit(key, code) }) },
		pauseTask: func(key model.ContainerKey) {
			withLock(func() { requireNoError(t, server.Move(key, model.TaskRunning, model.TaskPaused)) })
		},
		removeContainer: func(key model.ContainerKey) { withLock(func() { server.Remove(key) }) },
		killShim:        func(key model.ContainerKey) { withLock(func() { server.KillShim(key) }) },
		restartContainerd: func() {
			withLock(func() {
				server.Kill()
				server.Restart()
			})
		},
		reboot: func() {
			withLock(func() {
				server.CutPower()
				server.Restart()
			})
		},
		pollRestartPlugin: func() {
			withLock(func() {
				for _, restart := range server.Poll() {
					restart.Apply(func(fake.RestartStep) {}, func(fake.RestartStep) {})
				}
			})
		},
		abandonDelete: func(key model.ContainerKey) {
			withLock(func() {
				requireNoError(t, server.Delete(key))
				requireNoError(t, server.BeginCreate(key, nil))
			})
		},
		stateDir: "/state",
	})
}

// contractFixture is the state of one contract test, which has its own container.
type contractFixture struct {
	*testing.T
	backend
	key model.ContainerKey

	mu     sync.Mutex
	events []model.ContainerdEvent
	// subscribeErr receives the result of Subscribe.
	subscribeErr chan error
}

// contractTests is indexed by subtest name, which is also the ID of the test's container.
var contractTests = map[string]func(*contractFixture){
	"labels":             (*contractFixture).testLabels,
	"task-lifecycle":     (*contractFixture).testTaskLifecycle,
	"created-task":       (*contractFixture).testCreatedTask,
	"concurrent-creates": (*contractFixture).testConcurrentCreates,
	"orphaned-task":      (*contractFixture).testOrphanedTask,
	"killed-shim":        (*contractFixture).testKilledShim,
	"outage":             (*contractFixture).testContainerdRestart,
	"probe":              (*contractFixture).testProbe,
	"removal-lock":       (*contractFixture).testRemovalLock,
	"interrupted-delete": (*contractFixture).testInterruptedDelete,
	"restart-plugin":     (*contractFixture).testRestartPlugin,
}

func runContract(t *testing.T, target backend) {
	for name, test := range contractTests {
		t.Run(name, func(t *testing.T) {
			f := &contractFixture{
				T:            t,
				backend:      target,
				key:          model.ContainerKey{Namespace: "default", ID: name},
				subscribeErr: make(chan error, 1),
			}
			f.addContainer(f.key, map[string]string{"kept": "yes", "dropped": "yes"})
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			go func() { f.subscribeErr <- f.Subscribe(ctx, f.recordEvent) }()
			waitUntil(t, "an update event on the subscription", func() (string, bool) {
				_, err := f.SetLabels(ctx, f.key, store.Patch{"kept": "yes"})
				eventCount := f.countEvents(model.ContainerdEvent{Topic: model.TopicContainerUpdate})
				return fmt.Sprintf("%d events, SetLabels error %v", eventCount, err), err == nil && eventCount > 0
			})
			test(f)
		})
	}
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f *contractFixture) recordEvent(event model.ContainerdEvent) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if event.ContainerKey == f.key && time.Since(event.Time).Abs() < time.Hour {
		f.events = append(f.events, model.ContainerdEvent{Topic: event.Topic, Pid: event.Pid, ExitCode: event.ExitCode})
	}
}

func (f *contractFixture) countEvents(expected model.ContainerdEvent) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(f.events), func(actual model.ContainerdEvent) bool { return actual != expected }))
}

var waitOptions = testnode.WaitOptions{Timeout: time.Minute, Interval: 5 * time.Millisecond}

// waitUntil polls until isDone is true, and returns the last value. On a timeout it fails the test with that value.
func waitUntil[T any](t testing.TB, description string, poll func() (value T, isDone bool)) T {
	t.Helper()
	value, err := testnode.WaitUntil(description, waitOptions, poll)
	requireNoError(t, err)
	return value
}

func (f *contractFixture) waitForEvent(expected model.ContainerdEvent, minCount int) {
	f.Helper()
	waitUntil(f, fmt.Sprintf("%d of the event %+v", minCount, expected), func() (int, bool) {
		count := f.countEvents(expected)
		return count, count >= minCount
	})
}

// taskResult is the result of GetTask. Its fields are exported so that a timeout prints their String and Error results.
type taskResult struct {
	Task model.Task
	Err  error
}

func (f *contractFixture) waitForTask(expected model.TaskStatus) model.Task {
	f.Helper()
	return waitUntil(f, "a task that is "+expected.String(), func() (taskResult, bool) {
		task, err := f.GetTask(f.Context(), f.key)
		return taskResult{Task: task, Err: err}, err == nil && task.Status == expected
	}).Task
}

func (f *contractFixture) assertErrorClass(err error, isExpectedClass func(error) bool, operation string) {
	f.Helper()
	if !isExpectedClass(err) {
		f.Errorf("%s: unexpected class of error: %v", operation, err)
	}
}

func (f *contractFixture) requireContainer() containerd.Container {
	f.Helper()
	c, err := f.GetContainer(f.Context(), f.key)
	requireNoError(f, err)
	return c
}

func (f *contractFixture) requireCreatedTask() uint32 {
	f.Helper()
	pid, err := f.CreateTask(f.Context(), f.requireContainer(), "file:///dev/null", nil)
	requireNoError(f, err)
	return pid
}

func (f *contractFixture) requireRunningTask() uint32 {
	f.Helper()
	pid := f.requireCreatedTask()
	requireNoError(f, f.StartTask(f.Context(), f.key))
	return pid
}

func (f *contractFixture) testLabels() {
	ctx := f.Context()
	before := f.requireContainer()
	after, err := f.SetLabels(ctx, f.key, store.Patch{"dropped": "", "a.b/c": "1"})
	requireNoError(f, err)
	for _, c := range []containerd.Container{after, f.requireContainer()} {
		if _, hasDropped := c.Labels["dropped"]; hasDropped || c.Labels["kept"] != "yes" || c.Labels["a.b/c"] != "1" ||
			!c.CreatedAt.Equal(before.CreatedAt) || !c.UpdatedAt.After(before.UpdatedAt) {
			f.Errorf("after the write: %+v", c.ContainerRecord)
		}
	}
	_, err = f.SetLabels(ctx, f.key, store.Patch{"k": strings.Repeat("v", 4096)})
	f.assertErrorClass(err, errdefs.IsInvalidArgument, "a label that is too long")
	_, err = f.SetLabels(ctx, f.key, store.SetStopFlag(true))
	requireNoError(f, err)
	f.waitForEvent(model.ContainerdEvent{Topic: model.TopicStopFlagSet}, 1)

	namespaces, err := f.ListNamespaces(ctx)
	requireNoError(f, err)
	if !slices.Contains(namespaces, "default") {
		f.Errorf("namespaces = %v, expected to contain default", namespaces)
	}
	var listedKeys []model.ContainerKey
	requireNoError(f, f.ListContainers(ctx, "default", func(c containerd.Container) { listedKeys = append(listedKeys, c.GetKey()) }))
	if !slices.Contains(listedKeys, f.key) {
		f.Errorf("containers = %v, expected to contain %v", listedKeys, f.key)
	}
	f.removeContainer(f.key)
	_, err = f.GetContainer(ctx, f.key)
	f.assertErrorClass(err, errdefs.IsNotFound, "reading a removed container")
	_, err = f.SetLabels(ctx, f.key, store.SetStopFlag(true))
	f.assertErrorClass(err, errdefs.IsNotFound, "writing to a removed container")
	f.waitForTask(model.TaskAbsent)
}

func (f *contractFixture) testTaskLifecycle() {
	ctx := f.Context()
	f.assertErrorClass(f.DeleteTask(ctx, f.key), errdefs.IsNotFound, "deleting an absent task")
	f.assertErrorClass(f.StartTask(ctx, f.key), errdefs.IsNotFound, "starting an absent task")
	pid := f.requireRunningTask()
	f.waitForEvent(model.ContainerdEvent{Topic: model.TopicTaskStart, Pid: pid}, 1)
	if f.DeleteTask(ctx, f.key) == nil || f.StartTask(ctx, f.key) == nil {
		f.Error("a running task was deleted, or started again")
	}
	f.exitTask(f.key, 7)
	task := f.waitForTask(model.TaskStopped)
	tasks, err := f.ListTasks(ctx, "default")
	if err != nil || tasks[f.key.ID] != task || task.Pid != pid || task.ExitCode != 7 ||
		task.Stdout != "file:///dev/null" || task.ExitedAt.IsZero() {
		f.Errorf("task %+v, listed as %+v, %v", task, tasks[f.key.ID], err)
	}
	f.assertErrorClass(f.KillTask(ctx, f.key, syscall.SIGKILL), errdefs.IsNotFound, "killing a stopped task")
	_, err = f.CreateTask(ctx, f.requireContainer(), "", nil)
	f.assertErrorClass(err, errdefs.IsAlreadyExists, "creating over a stopped task")
	// Wait before DeleteTask, which can terminate the shim before it has published its last events.
	f.waitForEvent(model.ContainerdEvent{Topic: model.TopicTaskExit, Pid: pid, ExitCode: 7}, 1)
	requireNoError(f, f.DeleteTask(ctx, f.key))

	pid = f.requireRunningTask()
	requireNoError(f, f.KillTask(ctx, f.key, syscall.SIGKILL))
	f.waitForEvent(model.ContainerdEvent{Topic: model.TopicTaskExit, Pid: pid, ExitCode: 137}, 1)
}

func (f *contractFixture) testCreatedTask() {
	pid := f.requireCreatedTask()
	if actual := f.waitForTask(model.TaskCreated).Pid; actual != pid {
		f.Errorf("pid of the Created task = %d, expected %d from CreateTask", actual, pid)
	}
	requireNoError(f, f.Abort(f.Context(), f.key, f.waitForTask(model.TaskCreated)))
	f.waitForTask(model.TaskAbsent)
	f.requireCreatedTask()
	requireNoError(f, f.KillTask(f.Context(), f.key, syscall.SIGKILL))
	f.waitForTask(model.TaskStopped)
	f.assertErrorClass(f.StartTask(f.Context(), f.key), errdefs.IsUnknown, "starting a task that was killed")
}

func (f *contractFixture) testConcurrentCreates() {
	const clientCount = 4
	container := f.requireContainer()
	results := make(chan error, clientCount)
	for range clientCount {
		go func() {
			_, err := f.CreateTask(f.Context(), container, "", nil)
			results <- err
		}()
	}
	successCount := 0
	for range clientCount {
		err := <-results
		if err != nil {
			f.assertErrorClass(err, errdefs.IsAlreadyExists, "creating a task concurrently")
			continue
		}
		successCount++
	}
	if successCount != 1 {
		f.Errorf("%d calls of CreateTask succeeded, expected 1", successCount)
	}
	requireNoError(f, f.StartTask(f.Context(), f.key))
}

func (f *contractFixture) testInterruptedDelete() {
	f.requireRunningTask()
	f.exitTask(f.key, 0)
	f.waitForTask(model.TaskStopped)
	f.abandonDelete(f.key)
	if task := f.waitForTask(model.TaskCreated); task != model.IncompleteTask {
		f.Errorf("the task is %+v, expected model.IncompleteTask", task)
	}
	_, err := f.CreateTask(f.Context(), f.requireContainer(), "", nil)
	f.assertErrorClass(err, errdefs.IsAlreadyExists, "creating over an incomplete task")
	requireNoError(f, f.Abort(f.Context(), f.key, model.IncompleteTask))
	f.requireRunningTask()
}

func (f *contractFixture) testOrphanedTask() {
	ctx := f.Context()
	f.requireCreatedTask()
	f.assertErrorClass(f.DeleteOrphanedTask(ctx, f.key), errdefs.IsAlreadyExists, "deleting a task that has a container as an orphan")
	f.removeContainer(f.key)
	f.waitForTask(model.TaskAbsent)
	f.assertErrorClass(f.StartTask(ctx, f.key), errdefs.IsNotFound, "starting an orphan")
	for _, expected := range []bool{true, false} {
		tasks, err := f.ListTasks(ctx, "default")
		if _, listed := tasks[f.key.ID]; listed != expected || err != nil {
			f.Errorf("orphan listed = %v, %v; expected %v", listed, err, expected)
		}
		requireNoError(f, f.DeleteOrphanedTask(ctx, f.key))
	}
	_, err := f.GetContainer(ctx, f.key)
	f.assertErrorClass(err, errdefs.IsNotFound, "reading the temporary container of DeleteOrphanedTask")
}

func (f *contractFixture) testKilledShim() {
	pid := f.requireRunningTask()
	f.killShim(f.key)
	f.waitForEvent(model.ContainerdEvent{Topic: model.TopicTaskExit, Pid: pid, ExitCode: 137}, 2)
	f.waitForTask(model.TaskAbsent)
}

func (f *contractFixture) testContainerdRestart() {
	pid := f.requireCreatedTask()
	f.restartContainerd()
	f.assertErrorClass(<-f.subscribeErr, errdefs.IsUnavailable, "a subscription when containerd dies")
	f.waitForTask(model.TaskCreated)
	requireNoError(f, f.StartTask(f.Context(), f.key))
	f.restartContainerd()
	if f.waitForTask(model.TaskRunning).Pid != pid {
		f.Error("the pid changed")
	}
	f.exitTask(f.key, 0)
	f.waitForTask(model.TaskStopped)
	version, err := f.GetVersion(f.Context())
	requireNoError(f, err)
	f.restartContainerd()
	if version.IsAtLeast(1, 7) {
		f.waitForTask(model.TaskAbsent)
	} else {
		f.waitForTask(model.TaskStopped)
	}
}

func (f *contractFixture) testProbe() {
	f.requireRunningTask()
	runProbe := func(program string) (string, error) {
		return f.Probe(f.Context(), f.key, model.HealthCheck{Args: []string{program}, Timeout: time.Minute})
	}
	// pwd fails if it cannot print.
	for program, expected := range map[string]string{"/bin/pwd": "", "/bin/false": "the check exited with code 1"} {
		if failure, err := runProbe(program); failure != expected || err != nil {
			f.Errorf("%s: %q, %v; expected %q", program, failure, err, expected)
		}
	}
	f.pauseTask(f.key)
	f.waitForTask(model.TaskPaused)
	if failure, err := runProbe("/bin/false"); failure != "" || err == nil {
		f.Errorf("a paused container: %q, %v; expected only an error", failure, err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if slices.ContainsFunc(f.events, func(event model.ContainerdEvent) bool { return event.Topic == model.TopicTaskExit }) {
		f.Error("a probe's exit was delivered as a task exit")
	}
}

func (f *contractFixture) testRemovalLock() {
	var actual []model.RemovalLock
	// tryLock records the result. It releases the lock at once, which must have no effect if the lock is not held.
	tryLock := func(stateDir string) {
		state, unlock := f.LockRemoval(stateDir)
		actual = append(actual, state)
		unlock()
	}
	f.CreateRemovalLock(f.stateDir)
	state, unlock := f.LockRemoval(f.stateDir)
	actual = append(actual, state)
	tryLock(f.stateDir)
	tryLock(f.stateDir)
	unlock()
	tryLock(f.stateDir)
	tryLock("")
	expected := []model.RemovalLock{model.LockHeld, model.LockBusy, model.LockBusy, model.LockHeld, model.LockUnreachable}
	if !slices.Equal(actual, expected) {
		f.Errorf("states = %v, expected %v", actual, expected)
	}
}
