package cli

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sync/semaphore"

	"github.com/restartd/restartd/internal/clock"
	"github.com/restartd/restartd/internal/depgraph"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/internal/text"
)

// minStatusPollInterval is the interval at which a command evaluates the containers that it waits for.
const minStatusPollInterval = 100 * time.Millisecond

// getDefaultMaxStarts is above the CPU count because a start also waits for the disk and the kernel.
func getDefaultMaxStarts() int { return 2 * runtime.NumCPU() }

func newStartCommand() *cli.Command {
	return &cli.Command{
		Name:      "start",
		Usage:     "Start containers now, which ends any stop or backoff and resets the restart count",
		ArgsUsage: "NAME...",
		Flags:     []cli.Flag{newProjectFlag()},
		Action:    forEachBatch(startAll),
	}
}

func startAll(ctx context.Context, b *batch) {
	slots := semaphore.NewWeighted(int64(getDefaultMaxStarts()))
	order := depgraph.GetStartOrder(status.ListContainers(b.items))
	var deferredNames sync.Map // By key, the names of the containers whose start is left to the daemon.
	b.runEach(order, func(item *status.Item) error {
		deferStart := func(reason string) error {
			deferredNames.Store(item.Container.GetKey(), item.Container.Name)
			return b.deferStart(ctx, item, reason)
		}
		for _, dependency := range order[item.Container.GetKey()] {
			name, isDeferred := deferredNames.Load(dependency)
			if isDeferred && item.Container.IsSupervised() && !b.isRunning(ctx, item) {
				return deferStart(fmt.Sprint(name, " is not started"))
			}
		}
		reason, err := b.waitForDependencies(ctx, item)
		if err != nil {
			return err
		}
		if reason != "" {
			return deferStart(reason)
		}
		return runWithSlot(ctx, slots, func() error { return b.startContainer(ctx, item) })
	})
}

func (b *batch) startContainer(ctx context.Context, item *status.Item) error {
	item, err := b.scan.RefreshItem(ctx, item) // The stop of a restart has changed the labels.
	if err != nil {
		return err
	}
	container := &item.Container
	enablePlugin := lifecycle.ShouldStartEnablePlugin(container, b.isSupervised(container.Namespace))
	return b.newRunner().StartByUser(ctx, container, item.State.GetLogURI(container), enablePlugin)
}

func (b *batch) isRunning(ctx context.Context, item *status.Item) bool {
	task, err := b.client.GetTask(ctx, item.Container.GetKey())
	return err == nil && task.IsAlive()
}

// deferStart leaves a start to the daemon, and returns the error that reports this to the user.
func (b *batch) deferStart(ctx context.Context, item *status.Item, reason string) error {
	if _, err := b.client.SetLabels(ctx, item.Container.GetKey(), item.Container.RequestStart()); err != nil {
		return fmt.Errorf("not started, since %s; request a later start: %w", reason, err)
	}
	return fmt.Errorf("not started, since %s; the daemon starts it once its dependencies are met", reason)
}

// waitForDependencies delays the start of a project's container for at most after-timeout. It returns
// a reason if the container must not be started even then, because a job has not succeeded.
func (b *batch) waitForDependencies(ctx context.Context, item *status.Item) (reason string, _ error) {
	settings := item.Container.Settings
	if !b.isProject || len(settings.After) == 0 {
		return "", nil
	}
	var latest *status.Item
	isBlocked := func() bool { return len(latest.Awaited) > 0 && !latest.Task.IsAlive() }
	err := clock.PollUntil(ctx, minStatusPollInterval, settings.AfterTimeout, nil, func() (_ bool, err error) {
		latest, err = b.scan.RefreshItem(ctx, item)
		if err != nil {
			return false, err
		}
		return !isBlocked() || latest.FindAwaited(lifecycle.DependencyJobFailed) != nil, nil
	})
	if err != nil || !isBlocked() {
		return "", err
	}
	if job := latest.FindAwaited(lifecycle.DependencyJobFailed); job != nil {
		return fmt.Sprintf("job %s has failed with code %d", job.Name, job.Job.ExitCode), nil
	}
	if job := latest.FindAwaitedJob(); job != nil {
		return fmt.Sprintf("job %s has not completed within %s", job.Name, text.FormatExactDuration(settings.AfterTimeout)), nil
	}
	var names []string
	for _, dependency := range latest.Awaited {
		names = append(names, dependency.Name)
	}
	b.warn("%s: %s", item.Container.Name, lifecycle.DescribeDependencyTimeout(names, &item.Container))
	return "", nil
}
