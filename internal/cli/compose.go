package cli

import (
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/restartd/restartd/internal/compose"
)

// repeatedFlag collects a flag's values. urfave/cli's own type would split a path at its commas.
type repeatedFlag []string

func (r *repeatedFlag) String() string { return strings.Join(*r, " ") }

func (r *repeatedFlag) Set(value string) error {
	*r = append(*r, value)
	return nil
}

func newComposeCommand() *cli.Command {
	var options compose.Options
	return &cli.Command{
		Name:  "compose",
		Usage: "Print an override file that translates a compose file's order and restart policies",
		Description: "nerdctl drops depends_on and most of deploy.restart_policy. " +
			"This reads the files as nerdctl compose does, and changes none:\n\n" +
			"restartd compose >compose.restartd.yaml\nnerdctl compose -f compose.yaml -f compose.restartd.yaml up -d",
		Flags: []cli.Flag{
			&cli.GenericFlag{Name: "f", Value: (*repeatedFlag)(&options.Files), Usage: "Read this compose `FILE`; may be repeated"},
			// urfave/cli would set an alias a second time, from the string form of -f.
			&cli.GenericFlag{Name: "file", Value: (*repeatedFlag)(&options.Files), Usage: "The same as -f `FILE`"},
			&cli.GenericFlag{Name: "profile", Value: (*repeatedFlag)(&options.Profiles), Usage: "Turn on this `PROFILE`; may be repeated"},
			&cli.StringFlag{Name: "env-file", Destination: &options.EnvFile, Usage: "Read variables from this `FILE`, if there is no .env"},
			&cli.StringFlag{Name: "project-directory", Destination: &options.ProjectDirectory, Usage: "The project's `DIRECTORY`"},
			&cli.StringFlag{Name: "project-name", Aliases: []string{"p"}, Destination: &options.Name, Usage: "The project's `NAME`"},
		},
		Action: func(c *cli.Context) error { return runCompose(c, options) },
	}
}

func runCompose(c *cli.Context, options compose.Options) error {
	override, err := compose.BuildOverride(c.Context, options)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(c.App.Writer, override.FormatYAML()); err != nil {
		return err
	}
	for _, note := range override.Notes {
		printLine(c.App.ErrWriter, "restartd: note: %s", note)
	}
	if len(options.Files) == 0 && len(override.Files) > 1 {
		printLine(c.App.ErrWriter,
			"restartd: note: with -f, nerdctl compose finds no file by itself, so name them all: -f %s -f OVERRIDE",
			strings.Join(override.Files, " -f "))
	}
	return nil
}
