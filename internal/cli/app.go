// Package cli is restartd's command line.
package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/restartd/restartd/internal/daemon"
	"github.com/restartd/restartd/internal/text"
)

// version is set by the linker in a release.
var version string

func getProgramVersion() string {
	if buildInfo, isKnown := debug.ReadBuildInfo(); version == "" && isKnown {
		return buildInfo.Main.Version
	}
	return version
}

// usageError is an error in the command line or its environment variables. It gives exit code 2.
type usageError struct{ error }

func newUsageError(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Main runs a command line and returns its exit code.
func Main(args []string, stdout, stderr io.Writer) int {
	ctx, stop := daemon.NewSignalContext()
	defer stop()

	app := newApp(stdout, stderr)
	err := app.RunContext(ctx, append(args[:1:1], reorderArguments(app, args[1:])...))
	switch {
	case err == nil:
		return 0
	case errors.Is(err, daemon.ErrLogBlocked):
		return 1
	}
	failures := []error{err}
	if commandFailures, isList := err.(failuresError); isList { //nolint:errorlint // Only a command's own list is split.
		failures = commandFailures
	}
	for _, failure := range failures {
		printLine(stderr, "restartd: %v", failure)
	}
	if errors.As(err, new(usageError)) {
		return 2
	}
	return 1
}

// failuresError holds a failure for each container that had one.
type failuresError []error

func (f failuresError) Error() string { return errors.Join(f...).Error() }

func (f failuresError) Unwrap() []error { return f }

func (f failuresError) errorOrNil() error {
	if len(f) == 0 {
		return nil
	}
	return f
}

func newApp(stdout, stderr io.Writer) *cli.App {
	app := &cli.App{
		Name:      "restartd",
		Usage:     "Docker's restart policies, and more, for containerd and nerdctl",
		Version:   getProgramVersion(),
		Writer:    stdout,
		ErrWriter: stderr,
		Flags:     newConnectionFlags(),
		Commands: []*cli.Command{
			newRunCommand(),
			newPsCommand(),
			newExplainCommand(),
			newStartCommand(),
			newStopCommand(),
			newSetCommand(),
			newRestartCommand(),
			newKillCommand(),
			newWaitReadyCommand(),
			newEventsCommand(),
			newDoctorCommand(),
			newComposeCommand(),
			newReleaseCommand(),
			newNotifyTestCommand(),
			newStandbyCommand(),
			newShutdownCommand(),
		},
		OnUsageError:   handleUsageError,
		ExitErrHandler: func(*cli.Context, error) {}, // Main prints and exits.
		Action: func(c *cli.Context) error {
			if c.NArg() == 0 {
				return cli.ShowAppHelp(c)
			}
			if err := refuseMisplacedURL(c); err != nil {
				return err
			}
			return newUsageError("there is no command %.40q; %s", c.Args().First(), suggestCommand(c.App, c.Args().First()))
		},
	}
	for _, command := range app.Commands {
		command.Flags = append(command.Flags, newConnectionFlags()...)
	}
	app.Commands = append(app.Commands, newVersionCommand(), newCompletionCommand(), newCandidatesCommand())
	for _, command := range app.Commands {
		command.OnUsageError = handleUsageError
		command.HideHelpCommand = true // A container may be named help.
		if command.ArgsUsage == "" {
			command.Before = refuseArguments
		}
	}
	return app
}

func handleUsageError(c *cli.Context, err error, _ bool) error {
	if hint := suggestFlag(c.Command.Name, err); hint != "" {
		return newUsageError("%s", hint)
	}
	return newUsageError("%w; see %s --help", err, c.Command.HelpName)
}

func refuseArguments(c *cli.Context) error {
	if err := refuseMisplacedURL(c); err != nil {
		return err
	}
	if c.NArg() == 0 {
		return nil
	}
	hint := "see " + c.Command.HelpName + " --help"
	if c.Command.Name == "compose" {
		hint = composeUsageHint
	}
	return newUsageError("%s takes no arguments, but got %.40q; %s", c.Command.Name, c.Args().First(), hint)
}

// printLine prints one line to out, with the control characters in args escaped.
func printLine(out io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(out, text.Escape(fmt.Sprintf(format, args...))) // On a closed pipe, SIGPIPE ends the process.
}

func newPainter(out io.Writer) text.Painter {
	file, isFile := out.(*os.File)
	isTerminal := isFile && term.IsTerminal(int(file.Fd()))
	return text.Painter(isTerminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb")
}
