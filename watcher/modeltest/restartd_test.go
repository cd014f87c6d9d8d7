package modeltest

import (
	"context"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/restartd/restartd/internal/containerd/fake"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/task"
	"github.com/restartd/restartd/store"
)

// runRestartdCommand runs a restartd command through the production code, on a separate connection.
// It calls onSuccess for each API call that has taken effect.
func (w *simulation) runRestartdCommand(s *containerModel, run func(task.Runner, *lifecycle.Assessment) error, onSuccess func(fake.Call)) error {
	record, _ := w.Record(s.key)
	observation := lifecycle.Observation{
		NodeConfig: w.getNodeConfig(), Connection: lifecycle.Connection{Epoch: 1}, Now: model.Timestamp{Wall: w.Wall(), Uptime: time.Since(w.bootedAt)},
		Task: w.Task(s.key), Container: store.ParseContainer(record.ContainerRecord, w.getNodeConfig().Defaults),
	}
	item := lifecycle.Assess(lifecycle.Load(&observation), observation)
	client := &fake.Client{Server: w.Server, InjectFault: w.injectLatency, After: func(call fake.Call, err error) {
		if call.Op != "Task" && call.Op != "Container" {
			w.addTrace(fmt.Sprintf("  restartd command: %s: %v %v", call.Op, err, call.Patch))
			s.changedAt = time.Now()
		}
		if err == nil {
			onSuccess(call)
		}
	}}
	w.Unlock()
	defer w.Lock()
	return run(task.NewRunner(client, client), &item)
}

func (w *simulation) runRestartdStart(s *containerModel) {
	if !w.canRunCommand(s) || s.isKubernetes {
		return
	}
	noDaemon := w.client == nil
	created := false
	err := w.runRestartdCommand(s, func(r task.Runner, item *lifecycle.Assessment) error {
		return r.StartByUser(context.Background(), &item.Container, item.State.GetLogURI(&item.Container), !s.usesCtr && (noDaemon || !item.Container.IsSupervised()))
	}, func(call fake.Call) {
		switch {
		case call.Op == "SetLabels" && call.Patch[stopLabel] == "false":
			w.recordStopWithdrawal(s)
		case call.Op == "Delete":
			s.recordTaskDeletion()
		case call.Op == "Create":
			s.externalCreateAt = time.Now()
			created = true
			if call.LogURI == imageLogURI {
				w.reportViolation(s, "restartd start used the log URI from an image label")
			}
			s.logURILost = s.logURILost || s.usesCtr && call.LogURI == "" && (s.expected == stateNeverStarted || s.expected == stateIndeterminate || s.unobserved.start || !s.countKnown)
		case call.Op == "Start":
			s.recordUserStart()
		}
	})
	w.addTrace(fmt.Sprint("  restartd start: ", err))
	if created {
		s.externalCreateAt = time.Time{}
	}
}

func (w *simulation) recordStopWithdrawal(s *containerModel) {
	if s.expected == stateStopped { // Until the command starts the task, the daemon may or may not start it.
		s.markIndeterminate(reasonStopWithdrawn)
	}
	s.flag = staleStopFlag{}
}

func (w *simulation) runRestartdStop(s *containerModel) {
	w.runStopCommand(s, func(r task.Runner, container *store.Container) error {
		return r.StopByUser(context.Background(), container)
	})
}

// runRestartdStopWithSlowDrain runs restartd stop --time on a task that exits with code 1 drainTime after
// the stop signal. The container must stay stopped even if drainTime exceeds its own stop timeout.
func (w *simulation) runRestartdStopWithSlowDrain(s *containerModel, drainTime time.Duration) {
	w.runStopCommand(s, func(r task.Runner, container *store.Container) error {
		client := &slowDrainClient{Client: r.API.(*fake.Client), simulation: w, drainTime: drainTime}
		defer client.drains.Wait()
		r.API = client
		container.StopTimeout = 2 * drainTime
		return r.StopByUser(context.Background(), container)
	})
}

// slowDrainClient simulates a task that handles its stop signal by exiting with code 1 after drainTime.
type slowDrainClient struct {
	*fake.Client
	simulation *simulation
	drainTime  time.Duration
	drains     sync.WaitGroup
}

func (c *slowDrainClient) KillTask(ctx context.Context, key model.ContainerKey, signal syscall.Signal) error {
	if signal == syscall.SIGKILL {
		return c.Client.KillTask(ctx, key, signal)
	}
	w := c.simulation
	w.Lock()
	defer w.Unlock()
	signalledTask := w.Task(key)
	w.addTrace("  " + key.ID + " starts draining")
	w.runAfter(&c.drains, c.drainTime, func() {
		if w.Task(key).IsSame(signalledTask) {
			w.Exit(key, 1)
		}
	})
	return nil
}

// runStopCommand runs stop as a restartd command, and records the user's stop when it writes the stop flag.
func (w *simulation) runStopCommand(s *containerModel, stop func(task.Runner, *store.Container) error) {
	if !w.canRunCommand(s) || s.isKubernetes {
		return
	}
	err := w.runRestartdCommand(s, func(r task.Runner, item *lifecycle.Assessment) error {
		return stop(r, &item.Container)
	}, func(call fake.Call) {
		if call.Op == "SetLabels" && store.HasStopFlag(call.Patch) {
			s.recordUserStop()
		}
	})
	if err != nil {
		w.reportViolation(s, "restartd stop: %v", err)
	}
}
