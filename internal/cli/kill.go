package cli

import (
	"syscall"

	"github.com/moby/sys/signal"
	"github.com/urfave/cli/v2"

	"github.com/restartd/restartd/internal/status"
)

func newKillCommand() *cli.Command {
	var selectedSignal syscall.Signal
	sendSignal := func(c *cli.Context, s *session, item *status.Item) error {
		return s.newRunner().KillByUser(c.Context, &item.Container, selectedSignal)
	}
	return &cli.Command{
		Name:      "kill",
		Usage:     "Send containers a signal. Only KILL and a container's stop signal keep it down",
		ArgsUsage: "NAME...",
		Flags:     []cli.Flag{newStringFlag("signal", "KILL", "`SIGNAL` by name or number", "s")},
		Before: func(c *cli.Context) (err error) {
			selectedSignal, err = getSignalFlag(c)
			return err
		},
		Action: forEachNamed(getAllArguments, withChangeChecks(withNameOutput(sendSignal))),
	}
}

func getSignalFlag(c *cli.Context) (syscall.Signal, error) {
	value := getFlagValue(c, "signal")
	parsedSignal, err := signal.ParseSignal(value)
	if err != nil || !signal.ValidSignalForPlatform(parsedSignal) {
		return 0, newUsageError("--signal %.40q: use a name such as HUP or SIGUSR1, or its number", value)
	}
	return parsedSignal, nil
}
