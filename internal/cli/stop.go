package cli

import (
	"context"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sync/semaphore"

	"github.com/restartd/restartd/internal/depgraph"
	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/store"
)

// maxConcurrentStops is high because a stop mostly waits.
const maxConcurrentStops = 32

func newStopCommand() *cli.Command {
	var options stopOptions
	return &cli.Command{
		Name:      "stop",
		Usage:     "Stop containers, and keep them down",
		ArgsUsage: "NAME...",
		Flags:     newStopFlags(),
		Before:    options.readFlags,
		Action:    forEachBatch(func(ctx context.Context, b *batch) { options.stopAll(ctx, b, b.newRunner().StopByUser) }),
	}
}

func newRestartCommand() *cli.Command {
	var options stopOptions
	return &cli.Command{
		Name:      "restart",
		Usage:     "Stop containers gracefully and start them, which resets the restart count",
		ArgsUsage: "NAME...",
		Flags:     newStopFlags(),
		Before:    options.readFlags,
		Action: forEachBatch(func(ctx context.Context, b *batch) {
			// A stopped container must be started even if it provided the user's connection, so that the terminal is gone.
			signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
			uncancelableCtx := context.WithoutCancel(ctx)
			options.stopAll(ctx, b, func(_ context.Context, container *store.Container) error {
				return b.newRunner().StopForRestart(uncancelableCtx, container)
			})
			startAll(uncancelableCtx, b)
		}),
	}
}

// stopOptions holds the flags that stop and restart share.
type stopOptions struct {
	// timeout overrides each container's stop timeout, unless it is nil.
	timeout *time.Duration
}

func newStopFlags() []cli.Flag {
	return []cli.Flag{
		newProjectFlag(),
		newStringFlag("time", "", "`SECONDS` to wait before SIGKILL (default: the container's stop timeout)", "t", "timeout"),
	}
}

func (s *stopOptions) readFlags(c *cli.Context) error {
	if getFlagValue(c, "time") == "" {
		return nil
	}
	timeout, err := getSecondsFlag(c, "time")
	if err != nil {
		return err
	}
	s.timeout = &timeout
	return nil
}

// getSecondsFlag parses a duration, or a number without a unit as seconds, as nerdctl stop does.
func getSecondsFlag(c *cli.Context, name string) (time.Duration, error) {
	if seconds, err := strconv.ParseUint(getFlagValue(c, name), 10, 31); err == nil {
		return time.Duration(seconds) * time.Second, nil
	}
	return getDurationFlag(c, name, 0, 24*time.Hour)
}

func (s *stopOptions) stopAll(ctx context.Context, b *batch, stop func(context.Context, *store.Container) error) {
	slots := semaphore.NewWeighted(maxConcurrentStops)
	b.runEach(depgraph.GetStopOrder(status.ListContainers(b.items)), func(item *status.Item) error {
		if s.timeout != nil {
			item.Container.StopTimeout = *s.timeout
		}
		return runWithSlot(ctx, slots, func() error { return stop(ctx, &item.Container) })
	})
}
