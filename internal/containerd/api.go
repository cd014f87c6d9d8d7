// Package containerd wraps the RPCs of containerd and its shims that restartd uses. It accesses no
// files. Errors have the classes of github.com/containerd/errdefs.
package containerd

import (
	"context"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// Container is a container record, with the parts of its spec that a start needs.
type Container struct {
	store.ContainerRecord
	// JoinedPIDs holds the pid in the path of each namespace that the spec joins.
	JoinedPIDs model.NamespacePIDs
	// HasLinkSettings is set if a sysctl names a network interface, which must exist when runc applies it.
	HasLinkSettings bool

	hasTerminal                          bool
	snapshotter, snapshotKey, mountLabel string
	taskOptions                          *anypb.Any
}

// JoinsNamespacesOf reports whether the spec contains providerPIDs for the namespaces that it joins.
func (c *Container) JoinsNamespacesOf(providerPIDs model.NamespacePIDs) bool {
	for kind, pid := range providerPIDs {
		if joinedPID, isJoined := c.JoinedPIDs[kind]; isJoined && joinedPID != pid {
			return false
		}
	}
	return true
}

// API is implemented by Client and by the fake. Every call except Subscribe and WaitForShimExit has its own timeout.
type API interface {
	// GetVersion also serves to check that containerd responds.
	GetVersion(ctx context.Context) (model.ContainerdVersion, error)
	// Subscribe passes each event to handle until ctx ends or the connection breaks.
	Subscribe(ctx context.Context, handle func(model.ContainerdEvent)) error

	ListNamespaces(ctx context.Context) ([]string, error)
	// ListContainers omits the pods in store.KubernetesNamespace.
	ListContainers(ctx context.Context, namespace string, visit func(Container)) error
	// ListTasks returns tasks by container ID. It omits a task whose shim does not respond.
	ListTasks(ctx context.Context, namespace string) (map[string]model.Task, error)

	GetContainer(ctx context.Context, key model.ContainerKey) (Container, error)
	// GetTask returns the status TaskAbsent, and no error, if the task or the container does not exist.
	GetTask(ctx context.Context, key model.ContainerKey) (model.Task, error)
	// SetLabels changes only the keys in patch, and returns the updated record.
	SetLabels(ctx context.Context, key model.ContainerKey, patch store.Patch) (Container, error)
	// EditHooks passes each createRuntime and poststop hook of the spec to edit, and saves a changed path or arguments.
	EditHooks(ctx context.Context, key model.ContainerKey, edit HookEditor) error
	// MapDevices updates the spec's devices, and returns the paths of those that changed.
	MapDevices(ctx context.Context, key model.ContainerKey, mappings []DeviceMapping) (changedPaths []string, _ error)
	// RunHook makes the runtime run hook on the host, and waits for its exit. The exit status is not available.
	RunHook(ctx context.Context, hook specs.Hook) error

	// CreateTask creates a task that joins the namespaces of providerPIDs, and returns its pid.
	// It fails with AlreadyExists if a task exists, even an incomplete one.
	CreateTask(ctx context.Context, container Container, logURI string, providerPIDs model.NamespacePIDs) (uint32, error)
	StartTask(ctx context.Context, key model.ContainerKey) error
	KillTask(ctx context.Context, key model.ContainerKey, signal syscall.Signal) error
	ResumeTask(ctx context.Context, key model.ContainerKey) error
	// DeleteTask deletes a Created or Stopped task, and fails for any other.
	DeleteTask(ctx context.Context, key model.ContainerKey) error
	// DeleteOrphanedTask deletes a Created task whose container has been removed.
	DeleteOrphanedTask(ctx context.Context, key model.ContainerKey) error

	// WaitForShimExit waits for a task's exit at its shim, which works while containerd is down.
	WaitForShimExit(ctx context.Context, key model.ContainerKey) (exit model.ContainerdEvent, found bool)
	// FindStoppedShim returns the container's shim if its task has exited, even if containerd has forgotten it.
	FindStoppedShim(ctx context.Context, key model.ContainerKey) (shim StoppedShim, found bool)
	// GetDefaultBundle returns this process's path for the task's bundle if containerd's state is beside its socket.
	GetDefaultBundle(key model.ContainerKey) string
	// ShutDownShim deletes the task of shim, whose bundle must exist, and waits for the shim to exit.
	ShutDownShim(ctx context.Context, shim StoppedShim) error
}
