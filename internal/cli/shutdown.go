package cli

import (
	"errors"
	"fmt"
	"sync"

	"github.com/urfave/cli/v2"

	"github.com/restartd/restartd/internal/control"
	"github.com/restartd/restartd/internal/shutdown"
	"github.com/restartd/restartd/internal/standby"
	"github.com/restartd/restartd/internal/status"
)

// newShutdownCommand returns the command of restartd-shutdown.service. It is hidden, because only a boot reverts its effect.
func newShutdownCommand() *cli.Command {
	return &cli.Command{
		Name:   "host-shutdown",
		Usage:  "Stop containers for the host's shutdown, to return at its next boot",
		Hidden: true,
		Action: runHostShutdown,
	}
}

func runHostShutdown(c *cli.Context) error {
	target, err := readTarget(c)
	if err != nil {
		return err
	}
	if err := target.checkSocket(c.Context); err != nil {
		return err
	}
	// Take the lock with the info of the exited daemon, to exclude other daemons and to evaluate with the same settings.
	lock, err := control.AcquireLock(target.socket, control.ReadDaemonInfo(target.socket))
	switch {
	case err == nil:
		defer lock.Close()
	case errors.Is(err, control.ErrStandby): // The standby keeps the lock while it is frozen.
	case errors.Is(err, control.ErrHeld):
		return errors.New("a daemon is running, and would start the containers again; stop it first")
	default:
		return err
	}
	return withSession(stopForShutdown)(c)
}

func stopForShutdown(c *cli.Context, s *session) error {
	if err := standby.Freeze(c.Context, s.client); err != nil {
		return fmt.Errorf("freeze the standby, which would start the containers again: %w", err)
	}
	items, err := s.evaluateAll(c.Context)
	if err != nil {
		return err
	}
	var mu sync.Mutex
	var failures failuresError
	if err := control.EndBoot(s.socket); err != nil {
		failures = append(failures, fmt.Errorf("mark the end of this boot: %w", err))
	}
	shutdown.StopContainers(c.Context, s.newRunner(), items, func(item *status.Item, err error) {
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", item.Container.Name, err))
		} else if item.Task.IsAlive() {
			printLine(c.App.Writer, "Stopped %s.", item.Container.Name)
		}
	})
	return failures.errorOrNil()
}
