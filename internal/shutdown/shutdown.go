// Package shutdown stops containers during the host's shutdown, after the daemon has exited.
//
// It sets no stop flag and saves no exit. For the daemon of the next boot these containers were running
// when the host went down, so it starts them regardless of their exit codes.
package shutdown

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/restartd/restartd/internal/depgraph"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/internal/task"
)

// StopContainers stops each container after its dependents, and calls onDone for it. The calls of onDone are concurrent.
func StopContainers(ctx context.Context, runner task.Runner, items []*status.Item, onDone func(*status.Item, error)) {
	items = slices.DeleteFunc(slices.Clone(items), func(item *status.Item) bool { return !lifecycle.ShouldStopAtShutdown(&item.Container) })
	// All states are saved at once, because the host may lose power before a container's dependents have stopped.
	waitForSave := make([]func() error, len(items))
	for i, item := range items {
		waitForSave[i] = sync.OnceValue(func() error { return saveState(ctx, runner, item) })
		go waitForSave[i]() //nolint:errcheck // The second call returns the error.
	}
	containers := status.ListContainers(items)
	depgraph.RunInOrder(containers, depgraph.GetStopOrder(containers), func(index int) {
		saveErr := waitForSave[index]()
		stopErr := runner.StopTask(ctx, containers[index])
		onDone(items[index], errors.Join(saveErr, stopErr))
	})
}

// saveState saves what has happened since the daemon exited, such as the end of a job, which a boot would erase.
func saveState(ctx context.Context, runner task.Runner, item *status.Item) error {
	patch := item.BuildShutdownPatch()
	if len(patch) == 0 {
		return nil
	}
	if _, err := runner.SetLabels(ctx, item.Container.GetKey(), patch); err != nil {
		return fmt.Errorf("save its state: %w", err)
	}
	return nil
}
