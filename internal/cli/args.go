package cli

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// reorderArguments returns args as the command, the flags, then the positional arguments.
// Users write flags at any position, and urfave/cli parses them only in that order.
func reorderArguments(app *cli.App, args []string) []string {
	if len(args) > 0 && args[0] == candidatesCommandName {
		return args
	}
	var flags, positionals []string
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if arg == "--" {
			positionals = append(positionals, args[i+1:]...)
			break
		}
		switch {
		case len(arg) < 2 || arg[0] != '-':
			positionals = append(positionals, arg)
		case !takesValue(app, arg):
			flags = append(flags, arg)
		case i+1 == len(args):
			// The flag stays last, so that the parser reports its missing value.
			return slices.Concat(positionals[:min(len(positionals), 1)], flags, args[i:])
		default:
			flags = append(flags, arg, args[i+1])
			i++
		}
	}
	if len(positionals) == 0 || app.Command(positionals[0]) == nil {
		return slices.Concat(positionals, flags)
	}
	if slices.Contains(flags, "--help") || slices.Contains(flags, "-h") {
		positionals = positionals[:1] // The parser would read a container name as a help topic.
	}
	return slices.Concat(positionals[:1], flags, []string{"--"}, positionals[1:])
}

// takesValue reports whether arg names a flag, of any command, that consumes the next argument.
func takesValue(app *cli.App, arg string) bool {
	for _, command := range app.Commands {
		for _, flag := range command.Flags {
			if flag.(cli.DocGenerationFlag).TakesValue() && slices.Contains(flag.Names(), strings.TrimLeft(arg, "-")) {
				return true
			}
		}
	}
	return false
}
