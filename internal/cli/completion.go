package cli

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/store"
)

// candidatesCommandName is the hidden command that the completion scripts call with the arguments typed so far.
const candidatesCommandName = "__complete"

var completionScripts = map[string]string{
	"bash": `_restartd() {
  local words
  read -ra words <<< "${COMP_LINE:0:COMP_POINT}"
  [[ ${COMP_LINE:COMP_POINT-1:1} == ' ' ]] && words+=('')
  mapfile -t COMPREPLY < <(restartd __complete "${words[@]:1}" 2>/dev/null)
  [[ ${COMPREPLY[0]} == *= ]] && compopt -o nospace 2>/dev/null
  return 0
}
complete -o default -F _restartd restartd
`,
	"zsh": `#compdef restartd
_restartd() {
  local -a found
  found=(${(f)"$(restartd __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  compadd -S '' -- ${(M)found:#*=}
  compadd -- ${found:#*=} || _files
}
if [[ $funcstack[1] == _restartd ]]; then _restartd "$@"; else compdef _restartd restartd; fi
`,
	"fish": `complete -c restartd -f -a '(restartd __complete (commandline -opc)[2..] (commandline -ct | string collect -a) 2>/dev/null)'
`,
}

func newCompletionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "Print the completion script for a shell",
		ArgsUsage: "bash|zsh|fish",
		Action: func(c *cli.Context) error {
			script, isKnown := completionScripts[strings.ToLower(c.Args().First())]
			if !isKnown {
				return newUsageError("name a shell: restartd completion bash, zsh or fish")
			}
			_, err := io.WriteString(c.App.Writer, script)
			return err
		},
	}
}

func newCandidatesCommand() *cli.Command {
	return &cli.Command{
		Name:            candidatesCommandName,
		Hidden:          true,
		SkipFlagParsing: true,
		ArgsUsage:       "WORD...",
		Action: func(c *cli.Context) error {
			args := c.Args().Slice()
			if len(args) == 0 {
				args = []string{""}
			}
			precedingArgs := args[:len(args)-1]
			partial := args[len(args)-1]
			for _, candidate := range listCandidates(c, precedingArgs, partial) {
				if strings.HasPrefix(candidate, partial) {
					printLine(c.App.Writer, "%s", candidate)
				}
			}
			return nil
		},
	}
}

// listCandidates returns the completions for the argument partial, which follows precedingArgs. It does not filter by prefix.
func listCandidates(c *cli.Context, precedingArgs []string, partial string) (candidates []string) {
	precedingArgs, pendingFlag := cutPendingFlag(c.App, precedingArgs)
	orderedArgs := reorderArguments(c.App, precedingArgs)
	var command *cli.Command
	if len(orderedArgs) > 0 {
		command = c.App.Command(orderedArgs[0])
	}
	switch {
	case pendingFlag == "project" && command != nil:
		return queryNames(c, orderedArgs, command, (*status.Scan).ListProjects)
	case pendingFlag != "":
		return nil
	case command == nil:
		for _, command := range c.App.VisibleCommands() {
			candidates = append(candidates, command.Name)
		}
	case strings.HasPrefix(partial, "-"):
		for _, flag := range command.Flags {
			candidates = append(candidates, "--"+flag.Names()[0])
		}
	case command.Name == "completion":
		return []string{"bash", "fish", "zsh"}
	case command.Name == "set" && orderedArgs[len(orderedArgs)-1] != "--":
		candidates = []string{"policy="}
		for _, setting := range store.ListSettings() {
			candidates = append(candidates, setting.Name+"=")
		}
	case strings.Contains(command.ArgsUsage, "NAME"):
		return queryNames(c, orderedArgs, command, (*status.Scan).ListNames)
	}
	return candidates
}

// cutPendingFlag removes the last of args if it is a flag that still needs its value, and returns that flag's name.
func cutPendingFlag(app *cli.App, args []string) (remainingArgs []string, flagName string) {
	lastIndex := len(args) - 1
	if lastIndex < 0 || !takesValue(app, args[lastIndex]) || args[lastIndex][0] != '-' {
		return args, ""
	}
	return args[:lastIndex], strings.TrimLeft(args[lastIndex], "-")
}

// queryNames applies listNames to a scan of the containerd that the flags in orderedArgs select. It returns nil on any error.
func queryNames(c *cli.Context, orderedArgs []string, command *cli.Command, listNames func(*status.Scan) []string) []string {
	flags := orderedArgs[1:max(slices.Index(orderedArgs, "--"), 1)]
	const listTimeout = 2 * time.Second
	ctx, cancel := context.WithTimeout(c.Context, listTimeout)
	defer cancel()
	var names []string
	app := &cli.App{
		Flags:          command.Flags,
		Writer:         io.Discard,
		ErrWriter:      io.Discard,
		ExitErrHandler: c.App.ExitErrHandler,
		Action: withSession(func(c *cli.Context, s *session) error {
			scan, err := s.listContainers(c.Context)
			if err != nil {
				return err
			}
			names = listNames(scan)
			return nil
		}),
	}
	_ = app.RunContext(ctx, append([]string{c.App.Name}, flags...)) // Completion prints no errors.
	return names
}
