package containerd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	containersapi "github.com/containerd/containerd/api/services/containers/v1"
	snapshotsapi "github.com/containerd/containerd/api/services/snapshots/v1"
	tasksapi "github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types"
	tasktypes "github.com/containerd/containerd/api/types/task"
	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/errortext"
	"github.com/restartd/restartd/internal/model"
)

// BundleError is the error of a Create that found the bundle directory of another task: one that is
// being created, or one that containerd failed to remove. Its class is AlreadyExists.
type BundleError struct {
	error
	Bundle string
}

func (e BundleError) Unwrap() []error { return []error{e.error, errdefs.ErrAlreadyExists} }

// ListTasks implements API.
func (c *Client) ListTasks(ctx context.Context, namespace string) (map[string]model.Task, error) {
	response, err := callRPC(ctx, namespace, callTimeout, c.tasks.List, &tasksapi.ListTasksRequest{})
	tasks := map[string]model.Task{}
	for _, process := range response.GetTasks() {
		if task, err := decodeTask(process); err == nil {
			tasks[process.GetID()] = task
		}
	}
	return tasks, err
}

// GetTask implements API.
func (c *Client) GetTask(ctx context.Context, key model.ContainerKey) (model.Task, error) {
	response, err := callRPC(ctx, key.Namespace, callTimeout, c.tasks.Get, &tasksapi.GetRequest{ContainerID: key.ID})
	switch {
	case err == nil:
		return decodeTask(response.GetProcess())
	case !errdefs.IsNotFound(err):
		return model.Task{}, err
	case errortext.IsShimWithoutTask(err.Error()):
		return model.IncompleteTask, nil
	}
	return model.Task{}, nil
}

func decodeTask(process *tasktypes.Process) (model.Task, error) {
	task := model.Task{Pid: process.GetPid(), Stdout: process.GetStdout()}
	switch process.GetStatus() {
	case tasktypes.Status_CREATED:
		task.Status = model.TaskCreated
	case tasktypes.Status_RUNNING:
		task.Status = model.TaskRunning
	case tasktypes.Status_PAUSED, tasktypes.Status_PAUSING:
		task.Status = model.TaskPaused
	case tasktypes.Status_STOPPED:
		task.Status = model.TaskStopped
		task.ExitCode = process.GetExitStatus()
		task.ExitedAt = process.GetExitedAt().AsTime()
	default:
		return model.Task{}, fmt.Errorf("the task's shim reports the status %s: %w", process.GetStatus(), errdefs.ErrUnavailable)
	}
	return task, nil
}

// CreateTask implements API.
func (c *Client) CreateTask(ctx context.Context, container Container, logURI string, providerPIDs model.NamespacePIDs) (uint32, error) {
	if !container.JoinsNamespacesOf(providerPIDs) {
		if err := c.updateNamespacePaths(ctx, container.GetKey(), providerPIDs); err != nil {
			return 0, fmt.Errorf("join the shared namespaces: %w", err)
		}
	}
	rootfs, err := c.getRootfsMounts(ctx, &container)
	if err != nil {
		return 0, fmt.Errorf("find the root file system: %w", err)
	}
	// With an empty target the shim opens /dev/null read-only, and every write fails. It copies
	// a terminal only to a logging binary or to an existing path.
	if logURI == "" || (container.hasTerminal && !strings.HasPrefix(logURI, "binary")) {
		logURI = os.DevNull
	}
	response, err := callRPC(ctx, container.Namespace, hookTimeout, c.tasks.Create, &tasksapi.CreateTaskRequest{
		ContainerID: container.ID,
		Rootfs:      rootfs,
		Terminal:    container.hasTerminal,
		Stdout:      logURI,
		Stderr:      logURI,
		Options:     container.taskOptions,
	})
	if err == nil {
		return response.GetPid(), nil
	}
	if bundle := errortext.FindExistingBundle(err.Error()); filepath.Base(bundle) == container.ID {
		return 0, BundleError{error: err, Bundle: bundle}
	}
	return 0, err
}

func (c *Client) getRootfsMounts(ctx context.Context, container *Container) ([]*types.Mount, error) {
	if container.snapshotKey == "" {
		return nil, nil
	}
	request := &snapshotsapi.MountsRequest{Snapshotter: container.snapshotter, Key: container.snapshotKey}
	response, err := callRPC(ctx, container.Namespace, callTimeout, c.snapshots.Mounts, request)
	if container.mountLabel != "" {
		for _, mount := range response.GetMounts() {
			mount.Options = append(mount.Options, fmt.Sprintf("context=%q", container.mountLabel))
		}
	}
	return response.GetMounts(), err
}

// StartTask implements API.
func (c *Client) StartTask(ctx context.Context, key model.ContainerKey) error {
	_, err := callRPC(ctx, key.Namespace, hookTimeout, c.tasks.Start, &tasksapi.StartRequest{ContainerID: key.ID})
	return err
}

// KillTask implements API.
func (c *Client) KillTask(ctx context.Context, key model.ContainerKey, signal syscall.Signal) error {
	request := &tasksapi.KillRequest{ContainerID: key.ID, Signal: uint32(signal)}
	_, err := callRPC(ctx, key.Namespace, callTimeout, c.tasks.Kill, request)
	return err
}

// ResumeTask implements API.
func (c *Client) ResumeTask(ctx context.Context, key model.ContainerKey) error {
	_, err := callRPC(ctx, key.Namespace, callTimeout, c.tasks.Resume, &tasksapi.ResumeTaskRequest{ContainerID: key.ID})
	return err
}

// DeleteTask implements API.
func (c *Client) DeleteTask(ctx context.Context, key model.ContainerKey) error {
	_, err := callRPC(ctx, key.Namespace, hookTimeout, c.tasks.Delete, &tasksapi.DeleteTaskRequest{ContainerID: key.ID})
	return err
}

// DeleteOrphanedTask implements API. containerd finds a task only through its container, so this
// creates a temporary empty record.
func (c *Client) DeleteOrphanedTask(ctx context.Context, key model.ContainerKey) error {
	if err := c.createRecord(ctx, key.Namespace, []byte("{}"), &containersapi.Container{ID: key.ID}); err != nil {
		return err
	}
	_ = c.KillTask(ctx, key, syscall.SIGKILL) // DeleteTask reports any failure that matters.
	taskErr := c.DeleteTask(ctx, key)
	if errdefs.IsNotFound(taskErr) {
		taskErr = nil
	}
	return errors.Join(taskErr, c.deleteRecord(ctx, key))
}
