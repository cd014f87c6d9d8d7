package containerd

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"syscall"
	"time"

	tasksapi "github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/errdefs"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/restartd/restartd/internal/model"
)

var (
	// ErrNoProcess is returned by NewExecer for a spec that has no process.
	ErrNoProcess = errors.New("the container's spec has no process")
	// ErrExecTimeout is returned by Execer.Wait for a process that is still running.
	ErrExecTimeout = errors.New("exec timed out")
)

// Execer runs processes in a task, with the user, environment and privileges of its main process.
type Execer struct {
	client  *Client
	key     model.ContainerKey
	process jsonObject
}

// ExecRequest describes one process of an Execer.
type ExecRequest struct {
	ID   string
	Args []string
	// ExtraEnv is appended to the environment of the main process.
	ExtraEnv []string
	// OutputPath receives both stdout and stderr.
	OutputPath string
}

// NewExecer reads the container's spec.
func (c *Client) NewExecer(ctx context.Context, key model.ContainerKey) (*Execer, error) {
	record, err := c.getRecord(ctx, key)
	if err != nil {
		return nil, err
	}
	spec, _ := decodeObject(record.GetSpec().GetValue()) // A spec that is not JSON has no process.
	process, _ := spec["process"].(jsonObject)
	if process == nil {
		return nil, ErrNoProcess
	}
	return &Execer{client: c, key: key, process: process}, nil
}

// Create registers a process with the shim. It fails with AlreadyExists if request.ID is in use.
func (e *Execer) Create(ctx context.Context, request ExecRequest) error {
	process := maps.Clone(e.process)
	env, _ := process["env"].([]any)
	env = slices.Clone(env)
	for _, variable := range request.ExtraEnv {
		env = append(env, variable)
	}
	process["args"] = request.Args
	process["env"] = env
	process["terminal"] = false
	encoded, err := json.Marshal(process)
	if err != nil {
		return err
	}
	_, err = callRPC(ctx, e.key.Namespace, callTimeout, e.client.tasks.Exec, &tasksapi.ExecProcessRequest{
		ContainerID: e.key.ID,
		ExecID:      request.ID,
		Stdout:      request.OutputPath,
		Stderr:      request.OutputPath,
		Spec:        &anypb.Any{TypeUrl: processTypeURL, Value: encoded},
	})
	return err
}

// Start starts a created process. A refusal by the runtime has the class Unknown.
func (e *Execer) Start(ctx context.Context, execID string) error {
	request := &tasksapi.StartRequest{ContainerID: e.key.ID, ExecID: execID}
	_, err := callRPC(ctx, e.key.Namespace, callTimeout, e.client.tasks.Start, request)
	return err
}

// Wait returns the exit code of a started process, or ErrExecTimeout.
func (e *Execer) Wait(ctx context.Context, execID string, timeout time.Duration) (exitCode uint32, _ error) {
	tasks := e.client.tasks
	exit, err := callRPC(ctx, e.key.Namespace, timeout, tasks.Wait, &tasksapi.WaitRequest{ContainerID: e.key.ID, ExecID: execID})
	if !errdefs.IsDeadlineExceeded(err) {
		return exit.GetExitStatus(), err
	}
	// The process may have exited in time, with only containerd's response delayed.
	state, err := callRPC(ctx, e.key.Namespace, callTimeout, tasks.Get, &tasksapi.GetRequest{ContainerID: e.key.ID, ExecID: execID})
	if err != nil {
		return 0, err
	}
	process, err := decodeTask(state.GetProcess())
	if err != nil || process.Status == model.TaskStopped {
		return process.ExitCode, err
	}
	return 0, ErrExecTimeout
}

// Delete kills the process if necessary, and deletes it. It ignores errors: the next Create reports a remaining process.
func (e *Execer) Delete(ctx context.Context, execID string) {
	tasks, namespace, id := e.client.tasks, e.key.Namespace, e.key.ID
	deleteRequest := &tasksapi.DeleteProcessRequest{ContainerID: id, ExecID: execID}
	if _, err := callRPC(ctx, namespace, callTimeout, tasks.DeleteProcess, deleteRequest); err == nil || errdefs.IsNotFound(err) {
		return
	}
	killRequest := &tasksapi.KillRequest{ContainerID: id, ExecID: execID, Signal: uint32(syscall.SIGKILL)}
	_, _ = callRPC(ctx, namespace, callTimeout, tasks.Kill, killRequest)
	_, _ = callRPC(ctx, namespace, callTimeout, tasks.Wait, &tasksapi.WaitRequest{ContainerID: id, ExecID: execID})
	_, _ = callRPC(ctx, namespace, callTimeout, tasks.DeleteProcess, deleteRequest)
}
