package cli

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/release"
	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

func newReleaseCommand() *cli.Command {
	return &cli.Command{
		Name:   "release",
		Usage:  "Hand every container back to containerd's restart plugin, before an uninstall",
		Action: withSession(runRelease),
	}
}

func runRelease(c *cli.Context, s *session) error {
	if s.daemon != nil && !s.daemon.IsStandby {
		return errors.New("a daemon is running, and would take the containers over again; " +
			"stop it first, as with systemctl stop restartd")
	}
	if err := s.refuseForeignNamespace(); err != nil {
		return err
	}
	result, err := release.Run(c.Context, s.client, s.socket, s.namespace, s.node)
	if result.IsStandbyRemoved {
		printLine(c.App.Writer, "Removed the standby.")
	}
	if err != nil {
		return err
	}
	if len(result.Containers) > 0 {
		table := newTable(c.App.Writer, "NAMESPACE", "NAME", "POLICY", "FROM NOW ON")
		for _, released := range result.Containers {
			container := released.Container
			table.addRow(container.Namespace, container.Name, container.FormatPolicy(), describeReleaseOutcome(released))
		}
		if err := table.flush(); err != nil {
			return err
		}
	}
	printLine(c.App.Writer, "Released %s.", text.FormatCount(len(result.Containers), "container"))
	if s.namespace != "" {
		printLine(c.App.ErrWriter,
			"restartd: warning: that was only namespace %s; restartd release --namespace= releases all", s.namespace)
	}
	for i, failure := range result.Failures {
		result.Failures[i] = fmt.Errorf("%w; run restartd release again", failure)
	}
	return failuresError(result.Failures).errorOrNil()
}

func describeReleaseOutcome(released release.Container) string {
	switch {
	case released.Container.Policy.Mode() == restart.OnFailure && released.Task.Status == model.TaskAbsent:
		// Without an exit code, the plugin assumes a success.
	case released.Status == store.StatusRunning:
		return "restarted by containerd's restart plugin"
	case released.Task.IsAlive():
		return "runs, and nothing restarts it"
	}
	return "stays down"
}
