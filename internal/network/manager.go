// Package network preserves a nerdctl container's IP addresses, MAC and ports from one task to the
// next, and releases them when the container stays down. The work on the host is done by hosthelper.
package network

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/hosthelper"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/store"
)

// Manager manages the networks of one node. Its methods do nothing for a container that nerdctl did not create.
type Manager interface {
	// GetStatus reads the container's network status from the host.
	GetStatus(record store.ContainerRecord) Status
	// HoldsAllocation searches the container's networks for an IP allocation in its name. It also finds one
	// that nerdctl has not recorded, as after a setup that was killed.
	HoldsAllocation(record store.ContainerRecord) bool
	// SaveAddresses saves the addresses of a running task, for a start after containerd has deleted it.
	SaveAddresses(record store.ContainerRecord) error
	// AdoptTask is SaveAddresses for a task that another client has started. It also does in advance
	// what the first restart would have to.
	AdoptTask(ctx context.Context, record store.ContainerRecord, task model.Task) error
	// BeginSetup must precede the deletion of the old task.
	BeginSetup(ctx context.Context, request SetupRequest) Setup
	// ListHostDevices returns the devices that the hook of the latest Setup has found on the host.
	ListHostDevices(record store.ContainerRecord) []containerd.DeviceMapping
	// KeepName prevents the deletion of a task from releasing the container's name, until restore is called.
	KeepName(ctx context.Context, key model.ContainerKey) (restore func())
	// Release releases the IP allocations and port reservations, as nerdctl stop does. It keeps the
	// container's name and a Stopped task. The caller must hold nerdctl's removal lock if there is one.
	Release(ctx context.Context, record store.ContainerRecord) error
	// RestoreHooks reverts all changes to the container's spec and state directory.
	RestoreHooks(ctx context.Context, record store.ContainerRecord) error
}

// Status is the state of a container's network on the host.
type Status struct {
	// IsSetUp is true if nerdctl has set up a network that is not known to be torn down.
	IsSetUp     bool
	Allocations model.AllocationStatus
}

// SetupRequest describes the replacement of a task.
type SetupRequest struct {
	Container containerd.Container
	// OldTask is Stopped or Absent.
	OldTask model.Task
	// AllowFastSetup permits the reuse of the old task's IP allocations and firewall rules.
	AllowFastSetup bool
}

// Setup is the network setup of one new task. Its own errors never fail a start: it falls back to nerdctl's hooks.
type Setup interface {
	// HasWrappedHooks is false if the setup is left to nerdctl's hooks.
	HasWrappedHooks() bool
	// GetAllocationStatus is AllocationsUnknown unless the deletion of the old task leaves the network intact.
	GetAllocationStatus() model.AllocationStatus
	// CreateTask calls create once per attempt. It calls discard for a task whose network setup has failed.
	CreateTask(create func() (pid uint32, _ error), discard func(pid uint32) error) (pid uint32, _ error)
	// End waits for the teardown of a network that no task has taken over, and describes the repairs that were made.
	End() (repairs []string)
}

// NewManager returns the Manager that wraps nerdctl's OCI hooks.
func NewManager(api containerd.API) Manager { return hookManager{api: api} }

type hookManager struct{ api containerd.API }

// container adds the network operations to nerdctl's files.
type container struct{ *nerdctl.Container }

// openContainer returns nil where nerdctl.Open does.
func openContainer(record store.ContainerRecord) *container {
	files := nerdctl.Open(record)
	if files == nil {
		return nil
	}
	return &container{files}
}

func (hookManager) GetStatus(record store.ContainerRecord) Status {
	files := openContainer(record)
	if files == nil {
		return Status{}
	}
	return Status{IsSetUp: files.hasNetwork(), Allocations: files.getAllocationStatus()}
}

func (hookManager) HoldsAllocation(record store.ContainerRecord) bool {
	files := openContainer(record)
	return files != nil && files.holdsAllocation()
}

func (hookManager) SaveAddresses(record store.ContainerRecord) error {
	files := openContainer(record)
	if files == nil {
		return nil
	}
	return files.saveNetworkState()
}

func (m hookManager) AdoptTask(ctx context.Context, record store.ContainerRecord, task model.Task) error {
	files := openContainer(record)
	if files == nil {
		return nil
	}
	// These come first because they need no containerd, and a restarting containerd deletes a stopped task's addresses.
	saveErr := errors.Join(files.saveNetworkState(), files.saveGateway())
	hooks, err := m.wrapHooks(ctx, record)
	if hooks != nil {
		hooks.wrapTask(task) // BeginSetup retries after a failure.
	}
	return errors.Join(saveErr, err)
}

// wrapHooks returns nil unless the container has nerdctl's hooks.
func (m hookManager) wrapHooks(ctx context.Context, record store.ContainerRecord) (*handover, error) {
	files := openContainer(record)
	if files == nil {
		return nil, nil
	}
	hooks, err := files.newHandover()
	if err != nil {
		return nil, err
	}
	err = m.api.EditHooks(ctx, record.GetKey(), hooks.wrapHook)
	if err != nil || !hooks.isWrapped() {
		return nil, err
	}
	return hooks, nil
}

func (hookManager) ListHostDevices(record store.ContainerRecord) []containerd.DeviceMapping {
	files := openContainer(record)
	if files == nil {
		return nil
	}
	return files.readDeviceMappings()
}

func (m hookManager) KeepName(ctx context.Context, key model.ContainerKey) (restore func()) {
	record, _ := m.api.GetContainer(ctx, key) // A removed container has no name to keep.
	files := openContainer(record.ContainerRecord)
	if files == nil {
		return func() {}
	}
	if err := files.setTeardownPending(true); err != nil {
		return func() {}
	}
	return func() { _ = files.setTeardownPending(false) }
}

func (m hookManager) Release(ctx context.Context, record store.ContainerRecord) error {
	hooks, err := m.wrapHooks(ctx, record)
	if hooks == nil {
		return err
	}
	return errors.Join(hooks.saveNetworkState(), m.tearDown(ctx, hooks))
}

func (m hookManager) tearDown(ctx context.Context, hooks *handover) error {
	// In this order, another client's start is either visible to GetTask, or runs the teardown before its own setup.
	if err := hooks.setTeardownPending(true); err != nil {
		return err
	}
	task, err := m.api.GetTask(ctx, hooks.GetKey())
	if err != nil || !task.IsStoppedOrAbsent() {
		return errors.Join(err, hooks.setTeardownPending(false))
	}
	if err := m.api.RunHook(ctx, hosthelper.BuildTeardownHook(hooks.wrappedHook)); err != nil {
		return err
	}
	if hooks.isTeardownPending() {
		return errors.New("nerdctl's hook did not run; see containerd's log, or use nerdctl stop")
	}
	task, err = m.api.GetTask(ctx, hooks.GetKey())
	if err == nil && task.IsStoppedOrAbsent() && hooks.holdsAllocation() {
		return fmt.Errorf("nerdctl's hook has failed; see oci-hook.postStop.log in %s", hooks.StateDir)
	}
	return nil
}

func (m hookManager) RestoreHooks(ctx context.Context, record store.ContainerRecord) error {
	if record.GetStateDir() == "" {
		return nil
	}
	if err := m.api.EditHooks(ctx, record.GetKey(), hosthelper.Unwrap); err != nil {
		return fmt.Errorf("restore nerdctl's hooks: %w", err)
	}
	files := openContainer(record)
	if files == nil {
		return nil
	}
	// Without this directory, the wrapped hooks of an existing task go straight to nerdctl's.
	return os.RemoveAll(files.GetHookDirectory())
}
