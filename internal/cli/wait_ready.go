package cli

import (
	"errors"
	"fmt"

	"github.com/containerd/errdefs"
	"github.com/urfave/cli/v2"

	"github.com/restartd/restartd/internal/clock"
	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/internal/text"
)

func newWaitReadyCommand() *cli.Command {
	return &cli.Command{
		Name:      "wait-ready",
		Usage:     "Wait until containers run and are healthy, or have finished with code 0",
		ArgsUsage: "[NAME...]",
		Flags:     []cli.Flag{newProjectFlag(), newStringFlag("timeout", "2m", "give up after this `DURATION`; 0 checks once", "t")},
		Action:    runWaitReady,
	}
}

func runWaitReady(c *cli.Context) error {
	timeout, err := getSecondsFlag(c, "timeout")
	if err != nil {
		return err
	}
	var reasons []error
	timeoutErr := fmt.Errorf("not ready after %s", text.FormatDuration(timeout))
	err = clock.PollUntil(c.Context, minStatusPollInterval, timeout, timeoutErr, func() (bool, error) {
		// Each attempt connects again, because at a boot containerd and the daemon may start later.
		err := withSession(func(c *cli.Context, s *session) error {
			latestReasons, err := s.listNotReady(c)
			if err != nil {
				return err
			}
			reasons = latestReasons
			return nil
		})(c)
		if errors.Is(err, errNotListening) || errdefs.IsUnavailable(err) {
			reasons = []error{err}
			return false, nil
		}
		return len(reasons) == 0, err
	})
	if err != nil && c.Err() != nil {
		return append(failuresError(reasons), errors.New("interrupted, and not ready"))
	}
	if errors.Is(err, timeoutErr) {
		return append(failuresError(reasons), timeoutErr)
	}
	return err
}

// listNotReady returns the reason for each selected container that is not ready.
func (s *session) listNotReady(c *cli.Context) (reasons []error, err error) {
	items, err := s.evaluateSelection(c.Context, getSelection(c))
	if getSelection(c).IsEverything() {
		items = filterSupervised(items)
	}
	for _, item := range items {
		if reason := status.DescribeNotReady(item); reason != "" {
			reasons = append(reasons, fmt.Errorf("%s: %s", item.Container.Name, reason))
		}
	}
	if unsupervisedReason := s.getUnsupervisedReason(items...); unsupervisedReason != "" && len(reasons) > 0 {
		reasons = append(reasons, errors.New(unsupervisedReason))
	}
	return reasons, err
}
