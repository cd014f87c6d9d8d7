package cli

import (
	"time"

	"github.com/urfave/cli/v2"

	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/store"
)

func newEventsCommand() *cli.Command {
	var asJSON bool
	return &cli.Command{
		Name:      "events",
		Usage:     "Follow the timelines of containers as they grow",
		ArgsUsage: "[NAME...]",
		Flags:     []cli.Flag{newProjectFlag(), newFormatFlag()},
		Before: func(c *cli.Context) (err error) {
			asJSON, err = isJSONFormat(c)
			return err
		},
		Action: withSession(func(c *cli.Context, s *session) error { return followEvents(c, s, asJSON) }),
	}
}

func followEvents(c *cli.Context, s *session, asJSON bool) error {
	follower := status.HistoryFollower{
		Containerd: s.client, Namespace: s.namespace,
		OnEntry: func(container *store.Container, entry store.HistoryEntry) error {
			event := status.NewTimelineEvent(container, entry)
			if asJSON {
				return printJSON(c.App.Writer, event)
			}
			printLine(c.App.Writer, "%s  %s", event.Time.Local().Format(time.DateTime), event)
			return nil
		},
		OnConnect: func(containerCount int) {
			printLine(c.App.ErrWriter, "restartd: following %s", text.FormatCount(containerCount, "container"))
		},
		OnDisconnect: func(err error) {
			printLine(c.App.ErrWriter, "restartd: warning: lost containerd (%v); waiting for it", err)
		},
	}
	selection := getSelection(c)
	if selection.IsEverything() {
		if err := s.refuseForeignNamespace(); err != nil {
			return err
		}
		s.warnIfUnsupervised(c)
		return follower.Run(c.Context)
	}
	items, err := s.evaluateSelection(c.Context, selection)
	if err != nil {
		return err
	}
	follower.Filter = selection.BuildSuccessorFilter(items)
	s.warnIfUnsupervised(c, items...)
	return follower.Run(c.Context)
}
