package task

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/hosthelper"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/internal/network"
	"github.com/restartd/restartd/store"
)

// StartRequest holds the inputs of Prepare.
type StartRequest struct {
	Container containerd.Container
	// OldTask is the task to replace, as last observed: Stopped or Absent.
	OldTask model.Task
	LogURI  string
	// ProviderPIDs is the result of GetProviderPIDs.
	ProviderPIDs model.NamespacePIDs
	// KeepNetwork permits the fast network setup.
	KeepNetwork bool
	// MayRemoveStaleBundle is set once Create has returned AlreadyExists without a task for model.CreateBlockedTimeout.
	MayRemoveStaleBundle bool
}

// Prepare replaces the old task with a Created one. An error of class AlreadyExists means that another client was faster.
//
// Only a task's hook can list the host's devices. If they differ from the spec, Prepare updates the spec and creates
// the task a second time. There is no third attempt: devices that keep changing must not keep the container down.
func (r Runner) Prepare(ctx context.Context, request StartRequest) (model.PrepareResult, error) {
	result, err := r.replaceTask(ctx, request)
	if err != nil {
		return result, err
	}
	changedPaths := r.updateDevices(context.WithoutCancel(ctx), request.Container.ContainerRecord)
	if len(changedPaths) == 0 {
		return result, nil
	}
	result.Repairs = append(result.Repairs, store.TruncateMessage("updated from the host: "+strings.Join(changedPaths, ", ")))
	if err := r.Abort(ctx, request.Container.GetKey(), result.Task); err != nil {
		return result, fmt.Errorf("delete the task with outdated devices: %w", err)
	}
	request.OldTask = model.Task{}
	secondResult, err := r.replaceTask(ctx, request)
	result.Task = secondResult.Task
	result.Repairs = append(result.Repairs, secondResult.Repairs...)
	return result, err
}

// updateDevices writes the host's devices to the spec. After an error the start continues with the old devices.
func (r Runner) updateDevices(ctx context.Context, record store.ContainerRecord) (changedPaths []string) {
	mappings := r.Network.ListHostDevices(record)
	if len(mappings) == 0 {
		return nil
	}
	changedPaths, err := r.MapDevices(ctx, record.GetKey(), mappings)
	if err != nil {
		return nil
	}
	return changedPaths
}

// replaceTask deletes the old task and creates the new one. It checks cancelableCtx only between these steps.
func (r Runner) replaceTask(cancelableCtx context.Context, request StartRequest) (result model.PrepareResult, _ error) {
	result.Task = request.OldTask
	for kind, pid := range request.ProviderPIDs {
		if pid == 0 {
			return result, fmt.Errorf("join the %s namespace: its provider is down or no longer exists", kind)
		}
	}
	if err := cancelableCtx.Err(); err != nil {
		return result, err // The old task may be the only record of an exit that is not saved yet.
	}
	ctx, key := context.WithoutCancel(cancelableCtx), request.Container.GetKey()
	hasOldTask := request.OldTask.Status != model.TaskAbsent
	if !hasOldTask {
		// The shim may still be usable. If it makes the logger exit, the start fails with that error.
		_ = r.RemoveOrphanedShim(ctx, key)
	}
	setup := r.Network.BeginSetup(ctx, network.SetupRequest{
		Container: request.Container, OldTask: request.OldTask, AllowFastSetup: request.KeepNetwork,
	})
	defer func() { result.Repairs = append(result.Repairs, setup.End()...) }()
	if hasOldTask {
		if err := r.deleteTask(ctx, key, request.OldTask); err != nil {
			return result, fmt.Errorf("delete the old task: %w", err)
		}
		result = model.PrepareResult{DeletedAt: time.Now(), Allocations: setup.GetAllocationStatus()}
		if err := cancelableCtx.Err(); err != nil {
			return result, err
		}
	}
	nerdctl.RestoreShm(request.Container.GetShmDirectory())
	creation := taskCreation{runner: r, request: request}
	pid, err := creation.createWithLogger(ctx, setup)
	result.Repairs = creation.repairs
	if err != nil {
		return result, err
	}
	result.Task = model.Task{Status: model.TaskCreated, Pid: pid}
	return result, nil
}

// taskCreation is the creation of one task, which can take several Create calls.
type taskCreation struct {
	runner  Runner
	request StartRequest
	repairs []string
}

// createWithLogger returns once the task exists and its output has a reader.
func (c *taskCreation) createWithLogger(ctx context.Context, setup network.Setup) (pid uint32, _ error) {
	logger := &nerdctl.Logger{URI: c.request.LogURI}
	if files := nerdctl.Open(c.request.Container.ContainerRecord); files != nil && setup.HasWrappedHooks() {
		logger = files.NewConcurrentLogger(c.request.LogURI)
	}
	defer logger.Close()
	create := func() (uint32, error) { return c.callCreate(ctx, logger.URI) }
	discard := func(pid uint32) error {
		return c.runner.deleteTask(ctx, c.request.Container.GetKey(), model.Task{Status: model.TaskCreated, Pid: pid})
	}
	pid, err := setup.CreateTask(create, discard)
	if err != nil {
		return 0, err
	}
	if err := logger.WaitUntilReady(); err != nil {
		return 0, errors.Join(err, discard(pid))
	}
	return pid, nil
}

// callCreate retries once after it has removed a stale bundle directory.
func (c *taskCreation) callCreate(ctx context.Context, logURI string) (pid uint32, _ error) {
	stopWatching := c.runner.watchForStaleShim(ctx, c.request.Container.GetKey())
	defer stopWatching()
	pid, err := c.runner.CreateTask(ctx, c.request.Container, logURI, c.request.ProviderPIDs)
	bundleErr, isBundleError := errors.AsType[containerd.BundleError](err)
	if !isBundleError || !c.request.MayRemoveStaleBundle {
		return pid, err
	}
	if removalErr := c.runner.RunHook(ctx, hosthelper.BuildBundleRemovalHook(bundleErr.Bundle)); removalErr != nil {
		return 0, err
	}
	pid, err = c.runner.CreateTask(ctx, c.request.Container, logURI, c.request.ProviderPIDs)
	if err == nil {
		c.repairs = append(c.repairs, "removed the bundle directory of an earlier task, which containerd had left behind")
	}
	return pid, err
}

// Commit starts a prepared task. After an error of class Unavailable, it is unknown whether the task has run.
func (r Runner) Commit(ctx context.Context, key model.ContainerKey) error {
	ctx = context.WithoutCancel(ctx)
	startErr := r.StartTask(ctx, key)
	if startErr == nil || errdefs.IsNotFound(startErr) {
		return startErr
	}
	task, err := r.GetTask(ctx, key)
	if task.IsAlive() {
		return nil
	}
	if err != nil || errdefs.IsDeadlineExceeded(startErr) {
		return fmt.Errorf("%w (%w)", startErr, errdefs.ErrUnavailable)
	}
	return startErr
}
