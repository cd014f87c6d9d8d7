package standby

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/internal/task"
	"github.com/restartd/restartd/store"
)

// StopTimeout allows for a daemon's shutdown, which completes the starts in progress.
const StopTimeout = 22 * time.Second

// Remove deletes every standby, the log file and the namespace, and reports whether a standby existed.
// stopTimeout is the time between the stop signal and SIGKILL.
func Remove(ctx context.Context, client *containerd.Client, socket string, stopTimeout time.Duration) (removed bool, err error) {
	namespaces, err := client.ListNamespaces(ctx)
	if !slices.Contains(namespaces, store.StandbyNamespace) {
		return false, err
	}
	standbys, err := listContainers(ctx, client)
	for _, container := range standbys {
		err = errors.Join(err, removeContainer(ctx, client, container, stopTimeout))
	}
	if err != nil {
		return false, err
	}
	if err := os.Remove(GetLogPath(socket)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	return len(standbys) > 0, client.DeleteNamespace(ctx, store.StandbyNamespace)
}

func newRunner(client *containerd.Client) task.Runner {
	return task.NewRunner(client, nerdctl.FileLocks{})
}

func listContainers(ctx context.Context, client *containerd.Client) (map[string]containerd.Container, error) {
	standbys := map[string]containerd.Container{}
	err := client.ListContainers(ctx, store.StandbyNamespace, func(container containerd.Container) { standbys[container.ID] = container })
	return standbys, err
}

// removeContainer disables the restart plugin for standby, stops its task and deletes the container.
func removeContainer(ctx context.Context, client *containerd.Client, standby containerd.Container, stopTimeout time.Duration) error {
	key := standby.GetKey()
	if _, err := client.SetLabels(ctx, key, store.SetStatus(store.StatusNone)); err != nil {
		return fmt.Errorf("remove %s: %w", key.ID, err)
	}
	if err := stopAndDeleteTask(ctx, client, standby, stopTimeout); err != nil {
		return fmt.Errorf("remove %s: %w", key.ID, err)
	}
	return client.Uninstall(ctx, key)
}

// stopAndDeleteTask polls until standby has no task. It fails one minute after stopTimeout has expired.
func stopAndDeleteTask(ctx context.Context, client *containerd.Client, standby containerd.Container, stopTimeout time.Duration) error {
	const pollInterval = 20 * time.Millisecond
	key := standby.GetKey()
	runner := newRunner(client)
	container := store.ParseContainer(standby.ContainerRecord, store.DefaultSettings())
	container.StopTimeout = stopTimeout
	deadline := time.Now().Add(stopTimeout + time.Minute)
	for {
		currentTask, err := client.GetTask(ctx, key)
		if err != nil {
			return err
		}
		switch {
		case currentTask.Status == model.TaskAbsent:
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("task is still %s", currentTask.Status)
		case currentTask.IsAlive():
			if err := runner.StopTask(ctx, &container); err != nil {
				return err
			}
		default:
			// AlreadyExists means that the restart plugin was already starting the container.
			if err := runner.Abort(ctx, key, currentTask); err != nil && !errdefs.IsAlreadyExists(err) {
				return err
			}
		}
		time.Sleep(pollInterval)
	}
}
