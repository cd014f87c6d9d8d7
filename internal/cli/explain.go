package cli

import (
	"github.com/urfave/cli/v2"

	"github.com/restartd/restartd/internal/status"
)

func newExplainCommand() *cli.Command {
	var asJSON bool
	isFirstReport := true
	return &cli.Command{
		Name:      "explain",
		Usage:     "Say why a container is in its state, and what happens next",
		ArgsUsage: "NAME...",
		Flags:     []cli.Flag{newFormatFlag()},
		Before: func(c *cli.Context) (err error) {
			asJSON, err = isJSONFormat(c)
			return err
		},
		Action: forEachNamed(getAllArguments, func(c *cli.Context, s *session, item *status.Item) error {
			out := c.App.Writer
			report := status.Explain(item, s.isSupervised(item.Container.Namespace))
			if asJSON {
				return printJSON(out, report)
			}
			if !isFirstReport {
				printLine(out, "")
			}
			isFirstReport = false
			return report.Write(out, newPainter(out))
		}),
	}
}
