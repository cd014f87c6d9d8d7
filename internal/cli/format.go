package cli

import (
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/restartd/restartd/internal/text"
)

func newFormatFlag() cli.Flag {
	return newStringFlag("format", "text", "`FORMAT`: text, or json (an object per line)")
}

func isJSONFormat(c *cli.Context) (bool, error) {
	format, err := getChoiceFlag(c, "format", "text", "json")
	return format == "json", err
}

func printJSON(out io.Writer, value any) error {
	encoded, err := text.FormatJSON(value)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, encoded)
	return err
}
