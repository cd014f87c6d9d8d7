package cli

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/internal/task"
)

type itemAction func(*cli.Context, *session, *status.Item) error

// forEachNamed applies action to every container that getNames returns, and reports every failure.
func forEachNamed(getNames func(*cli.Context) []string, action itemAction) cli.ActionFunc {
	run := withSession(func(c *cli.Context, s *session) error {
		scan, err := s.listContainers(c.Context)
		if err != nil {
			return err
		}
		items, failures := scan.Select(c.Context, status.Selection{Names: getNames(c)})
		for _, item := range items {
			if err := action(c, s, item); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", item.Container.Name, err))
			}
		}
		return failuresError(failures).errorOrNil()
	})
	return func(c *cli.Context) error {
		if c.NArg() == 0 {
			return newUsageError("name a container: %s %s", c.Command.HelpName, c.Command.ArgsUsage)
		}
		return run(c)
	}
}

func getAllArguments(c *cli.Context) []string { return c.Args().Slice() }

// withChangeChecks refuses action for a container of another supervisor, and warns if no daemon supervises the container.
func withChangeChecks(action itemAction) itemAction {
	return func(c *cli.Context, s *session, item *status.Item) error {
		if err := refuseForeign(item); err != nil {
			return err
		}
		defer s.warnIfUnsupervised(c, item)
		return action(c, s, item)
	}
}

func refuseForeign(item *status.Item) error {
	if !item.Container.IsManageable() {
		return fmt.Errorf("it %s, so restartd does not touch it", item.Container.Excluded)
	}
	return nil
}

// withNameOutput prints the container's name after action has succeeded, as nerdctl does.
func withNameOutput(action itemAction) itemAction {
	return func(c *cli.Context, s *session, item *status.Item) error {
		if err := action(c, s, item); err != nil {
			return err
		}
		printLine(c.App.Writer, "%s", item.Container.Name)
		return nil
	}
}

func (s *session) newRunner() task.Runner {
	return task.NewRunner(s.client, nerdctl.FileLocks{})
}
