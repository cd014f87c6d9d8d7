package containerd

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"time"

	shimapi "github.com/containerd/containerd/api/runtime/task/v3"
	tasktypes "github.com/containerd/containerd/api/types/task"
	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errgrpc"
	"github.com/containerd/ttrpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/restartd/restartd/internal/model"
)

// shimStateTimeout bounds FindStoppedShim, because a busy or frozen shim does not respond.
const shimStateTimeout = 5 * time.Second

// StoppedShim is a shim whose task has exited. The shim keeps the exit code while containerd is
// down, whereas a starting containerd deletes a stopped task without reporting that code.
type StoppedShim struct {
	Exit model.ContainerdEvent
	// HostBundle is the task's bundle directory on the host. LocalBundle is its path for this process, which differs in a pod.
	HostBundle, LocalBundle string
}

// shimClient calls a task's shim directly.
type shimClient struct {
	*ttrpc.Client
	key     model.ContainerKey
	service string
	// state is the task at the time of the connection.
	state *shimapi.StateResponse
}

// connectShim fails if the container has no shim with a task, or if the shim's socket is not accessible.
func (c *Client) connectShim(ctx context.Context, key model.ContainerKey) (*shimClient, error) {
	// The shim derives the name of its socket from containerd's address.
	name := sha256.Sum256([]byte(filepath.Join(*c.serverAddress.Load(), key.Namespace, key.ID)))
	conn, err := new(net.Dialer).DialContext(ctx, "unix", fmt.Sprintf("%s/s/%x", defaults.DefaultStateDir, name))
	if err != nil {
		return nil, err
	}
	shim := &shimClient{Client: ttrpc.NewClient(conn), key: key, state: &shimapi.StateResponse{}}
	// The shims of containerd 1.x have only v2, whose messages are identical.
	for _, service := range []string{"containerd.task.v3.Task", "containerd.task.v2.Task"} {
		shim.service = service
		err = shim.callMethod(ctx, "State", &shimapi.StateRequest{ID: key.ID}, shim.state)
		if err == nil {
			return shim, nil
		}
	}
	return nil, errors.Join(err, shim.Close())
}

func (s *shimClient) callMethod(ctx context.Context, method string, request, response any) error {
	return errgrpc.ToNative(s.Call(namespaces.WithNamespace(ctx, s.key.Namespace), s.service, method, request, response))
}

// WaitForShimExit implements API.
func (c *Client) WaitForShimExit(ctx context.Context, key model.ContainerKey) (exit model.ContainerdEvent, found bool) {
	shim, err := c.connectShim(ctx, key)
	if err != nil {
		return model.ContainerdEvent{}, false
	}
	defer shim.Close()
	var response shimapi.WaitResponse
	if err := shim.callMethod(ctx, "Wait", &shimapi.WaitRequest{ID: key.ID}, &response); err != nil {
		return model.ContainerdEvent{}, false
	}
	return newExitEvent(key, shim.state.GetPid(), response.GetExitStatus(), response.GetExitedAt()), true
}

// FindStoppedShim implements API.
func (c *Client) FindStoppedShim(ctx context.Context, key model.ContainerKey) (_ StoppedShim, found bool) {
	ctx, cancel := context.WithTimeout(ctx, shimStateTimeout)
	defer cancel()
	shim, err := c.connectShim(ctx, key)
	if err != nil {
		return StoppedShim{}, false
	}
	defer shim.Close()
	state := shim.state
	return StoppedShim{
		Exit:        newExitEvent(key, state.GetPid(), state.GetExitStatus(), state.GetExitedAt()),
		HostBundle:  state.GetBundle(),
		LocalBundle: c.getLocalPath(state.GetBundle()),
	}, state.GetStatus() == tasktypes.Status_STOPPED
}

// ShutDownShim implements API.
func (c *Client) ShutDownShim(ctx context.Context, stopped StoppedShim) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	key := stopped.Exit.ContainerKey
	shim, err := c.connectShim(ctx, key)
	if err != nil {
		return fmt.Errorf("connect to the shim: %w", err)
	}
	defer shim.Close()
	if pid := shim.state.GetPid(); pid != stopped.Exit.Pid {
		return fmt.Errorf("the shim has the task %d, expected %d", pid, stopped.Exit.Pid)
	}
	err = shim.callMethod(ctx, "Delete", &shimapi.DeleteRequest{ID: key.ID}, &shimapi.DeleteResponse{})
	if err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("delete the shim's task: %w", err)
	}
	_ = shim.callMethod(ctx, "Shutdown", &shimapi.ShutdownRequest{ID: key.ID}, &emptypb.Empty{}) // It may exit before it responds.
	if err := shim.UserOnCloseWait(ctx); err != nil {
		return fmt.Errorf("wait for the shim to exit: %w", err)
	}
	return nil
}

// GetDefaultBundle implements API.
func (c *Client) GetDefaultBundle(key model.ContainerKey) string {
	return filepath.Join(filepath.Dir(c.socketPath), "io.containerd.runtime.v2.task", key.Namespace, key.ID)
}

// getLocalPath translates a host path below the directory of containerd's socket to this process's mount namespace.
func (c *Client) getLocalPath(hostPath string) string {
	relativePath, isBesideSocket := strings.CutPrefix(hostPath, filepath.Dir(*c.serverAddress.Load())+"/")
	if !isBesideSocket {
		return hostPath
	}
	return filepath.Join(filepath.Dir(c.socketPath), relativePath)
}
