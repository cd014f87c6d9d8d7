package fake

import (
	"context"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// Call is a request of a Client. Op identifies the operation, such as "Create" for CreateTask.
type Call struct {
	Op string
	model.ContainerKey
	Patch  store.Patch
	LogURI string
}

// Fault is the latency and the errors that are injected into a Call.
type Fault struct {
	// Latency elapses before the call takes effect, and again before it returns.
	Latency time.Duration
	// InjectedError is returned in place of the effect; LostReply, after it.
	InjectedError, LostReply error
}

// Client implements containerd.API. Its hooks are optional, and run with the server locked.
type Client struct {
	Server      *Server
	InjectFault func(Call) Fault
	// Before is called just before a call takes effect, and After once it has taken effect or failed.
	Before func(Call)
	After  func(Call, error)
	// Dead makes every call fail, as if the client's process had been killed. Set it with the server locked.
	Dead bool
	// Check returns the result of a health check that is not /bin/pwd or /bin/false.
	Check func(model.ContainerKey) (failure string)
}

var _ containerd.API = (*Client)(nil)

// invoke runs the steps of call with the server locked. The injected latency elapses before each step and after
// the last. A step is skipped if an earlier one has failed or containerd has died since the call began.
func (c *Client) invoke(ctx context.Context, call Call, steps ...func() error) error {
	server := c.Server
	server.Lock()
	defer server.Unlock()
	var fault Fault
	if c.InjectFault != nil {
		fault = c.InjectFault(call)
	}
	epoch := server.epoch
	simulateLatency := func() {
		server.Unlock()
		defer server.Lock()
		time.Sleep(fault.Latency)
	}
	isDisconnected := func() bool { return server.isDown || server.epoch != epoch }

	simulateLatency()
	var err error
	switch {
	case c.Dead || ctx.Err() != nil:
		return context.Canceled
	case isDisconnected():
		err = errdefs.ErrUnavailable
	case fault.InjectedError != nil:
		err = fault.InjectedError
	default:
		if c.Before != nil {
			c.Before(call)
		}
		err = steps[0]()
	}
	for _, step := range steps[1:] {
		simulateLatency()
		if err == nil && !isDisconnected() {
			err = step()
		}
	}
	if c.After != nil {
		c.After(call, err)
	}
	simulateLatency()
	switch {
	case c.Dead:
		return context.Canceled
	case isDisconnected():
		return errdefs.ErrUnavailable
	case err != nil:
		return err
	}
	return fault.LostReply
}

// GetVersion implements containerd.API.
func (c *Client) GetVersion(ctx context.Context) (model.ContainerdVersion, error) {
	return "v2.4.2", c.invoke(ctx, Call{Op: "Version"}, func() error { return nil })
}

// ListNamespaces implements containerd.API.
func (c *Client) ListNamespaces(ctx context.Context) (names []string, err error) {
	err = c.invoke(ctx, Call{Op: "Namespaces"}, func() error {
		for key := range c.Server.records {
			names = append(names, key.Namespace)
		}
		return nil
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

// ListContainers implements containerd.API.
func (c *Client) ListContainers(ctx context.Context, namespace string, visit func(containerd.Container)) error {
	var found []containerd.Container
	err := c.invoke(ctx, Call{Op: "Containers"}, func() error {
		for key := range c.Server.records {
			if record, _ := c.Server.Record(key); key.Namespace == namespace {
				found = append(found, record)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, container := range found {
		visit(container)
	}
	return nil
}

// ListTasks implements containerd.API.
func (c *Client) ListTasks(ctx context.Context, namespace string) (map[string]model.Task, error) {
	tasks := map[string]model.Task{}
	return tasks, c.invoke(ctx, Call{Op: "Tasks"}, func() error {
		for key, task := range c.Server.tasks {
			if key.Namespace == namespace {
				tasks[key.ID] = *task
			}
		}
		return nil
	})
}

// invokeWithResult is invoke for one step with a result. It returns the zero value on any error, including a lost reply.
func invokeWithResult[T any](ctx context.Context, c *Client, call Call, step func() (T, error)) (T, error) {
	var result T
	err := c.invoke(ctx, call, func() (stepErr error) {
		result, stepErr = step()
		return stepErr
	})
	if err != nil {
		return *new(T), err
	}
	return result, nil
}

// GetContainer implements containerd.API.
func (c *Client) GetContainer(ctx context.Context, key model.ContainerKey) (containerd.Container, error) {
	return invokeWithResult(ctx, c, Call{Op: "Container", ContainerKey: key}, func() (containerd.Container, error) {
		return c.Server.Record(key)
	})
}

// GetTask implements containerd.API.
func (c *Client) GetTask(ctx context.Context, key model.ContainerKey) (model.Task, error) {
	return invokeWithResult(ctx, c, Call{Op: "Task", ContainerKey: key}, func() (found model.Task, _ error) {
		if c.Server.records[key] != nil {
			found = c.Server.Task(key)
		}
		return found, nil
	})
}

// SetLabels implements containerd.API.
func (c *Client) SetLabels(ctx context.Context, key model.ContainerKey, patch store.Patch) (containerd.Container, error) {
	call := Call{Op: "SetLabels", ContainerKey: key, Patch: patch}
	return invokeWithResult(ctx, c, call, func() (containerd.Container, error) {
		if err := c.Server.Patch(key, patch); err != nil {
			return containerd.Container{}, err
		}
		return c.Server.Record(key)
	})
}

// CreateTask implements containerd.API.
func (c *Client) CreateTask(
	ctx context.Context, container containerd.Container, logURI string, providerPIDs model.NamespacePIDs,
) (pid uint32, err error) {
	key := container.GetKey()
	var createID int
	err = c.invoke(ctx, Call{Op: "Create", ContainerKey: key, LogURI: logURI},
		func() error {
			err := c.Server.BeginCreate(key, providerPIDs)
			createID = c.Server.GetPendingCreate(key)
			return err
		},
		func() error {
			if c.Server.GetPendingCreate(key) != createID {
				return errdefs.ErrUnknown // The shim was deleted during the call.
			}
			// If the caller has died, the parity of lastPid selects whether the task is left complete or incomplete.
			if !c.Dead || c.Server.lastPid%2 == 0 {
				pid = c.Server.EndCreate(key, logURI)
			}
			return nil
		})
	if err != nil {
		return 0, err
	}
	return pid, nil
}

// StartTask implements containerd.API.
func (c *Client) StartTask(ctx context.Context, key model.ContainerKey) error {
	return c.invoke(ctx, Call{Op: "Start", ContainerKey: key}, func() error { return c.Server.Start(key) })
}

// KillTask implements containerd.API.
func (c *Client) KillTask(ctx context.Context, key model.ContainerKey, signal syscall.Signal) error {
	return c.invoke(ctx, Call{Op: "Kill", ContainerKey: key}, func() error { return c.Server.Signal(key, signal) })
}

// ResumeTask implements containerd.API.
func (c *Client) ResumeTask(ctx context.Context, key model.ContainerKey) error {
	return c.invoke(ctx, Call{Op: "Resume", ContainerKey: key}, func() error {
		return c.Server.Move(key, model.TaskPaused, model.TaskRunning)
	})
}

// DeleteTask implements containerd.API.
func (c *Client) DeleteTask(ctx context.Context, key model.ContainerKey) error {
	return c.invoke(ctx, Call{Op: "Delete", ContainerKey: key}, func() error { return c.Server.Delete(key) })
}

// DeleteOrphanedTask implements containerd.API.
func (c *Client) DeleteOrphanedTask(ctx context.Context, key model.ContainerKey) error {
	return c.invoke(ctx, Call{Op: "DeleteOrphan", ContainerKey: key}, func() error {
		if c.Server.records[key] != nil {
			return errdefs.ErrAlreadyExists
		}
		c.Server.KillShim(key)
		return nil
	})
}

// Probe implements containerd.API.
func (c *Client) Probe(ctx context.Context, key model.ContainerKey, check model.HealthCheck) (string, error) {
	return invokeWithResult(ctx, c, Call{Op: "Probe", ContainerKey: key}, func() (string, error) {
		switch {
		case c.Server.Task(key).Status != model.TaskRunning:
			return "", errdefs.ErrFailedPrecondition
		case check.Args[0] == "/bin/pwd":
			return "", nil
		case check.Args[0] == "/bin/false":
			return "the check exited with code 1", nil
		}
		return c.Check(key), nil
	})
}

// CreateRemovalLock implements nerdctl.Locks. Here every lock exists.
func (c *Client) CreateRemovalLock(string) {}

// LockRemoval implements nerdctl.Locks.
func (c *Client) LockRemoval(stateDir string) (model.RemovalLock, func()) {
	server := c.Server
	server.Lock()
	defer server.Unlock()
	switch {
	case stateDir == "" || server.NoLocks:
		return model.LockUnreachable, func() {}
	case !server.TryLock(stateDir):
		return model.LockBusy, func() {}
	}
	return model.LockHeld, sync.OnceFunc(func() {
		server.Lock()
		defer server.Unlock()
		server.UnlockDir(stateDir)
	})
}

type subscriber struct {
	events       chan model.ContainerdEvent
	disconnected chan struct{}
}

// push drops an event if the subscriber's buffer is full, as containerd may.
func (s *subscriber) push(event model.ContainerdEvent) {
	select {
	case s.events <- event:
	default:
	}
}

// Subscribe implements containerd.API.
func (c *Client) Subscribe(ctx context.Context, deliver func(model.ContainerdEvent)) error {
	s := &subscriber{events: make(chan model.ContainerdEvent, 256), disconnected: make(chan struct{})}
	defer func() {
		c.Server.Lock()
		defer c.Server.Unlock()
		delete(c.Server.subscribers, s)
	}()
	err := c.invoke(ctx, Call{Op: "Subscribe"}, func() error {
		c.Server.subscribers[s] = true
		return nil
	})
	for err == nil {
		select {
		case event := <-s.events:
			deliver(event)
		case <-s.disconnected:
			err = errdefs.ErrUnavailable
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}
