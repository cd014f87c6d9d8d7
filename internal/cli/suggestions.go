package cli

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"github.com/xrash/smetrics"
	"golang.org/x/sys/unix"
)

// commandSynonyms maps a command line to the space-separated names that other tools use for it.
var commandSynonyms = map[string]string{
	"restartd ps":            "list",
	"restartd explain":       "inspect describe show why history",
	"restartd set":           "update config edit enable disable",
	"restartd start":         "up",
	"restartd stop":          "down",
	"restartd kill --signal": "reload signal",
	"restartd wait-ready":    "wait ready",
	"restartd events":        "watch follow",
	"restartd doctor":        "check health info",
	"restartd run":           "daemon serve",
	"restartd release":       "uninstall",
	"nerdctl logs":           "logs log",
	"nerdctl rm":             "rm remove delete",
	"nerdctl exec":           "exec",
}

// suggestCommand returns the hint for unknownName, which is not a command.
func suggestCommand(app *cli.App, unknownName string) string {
	const maxLength, maxTypos = 40, 2
	unknownName = strings.ToLower(unknownName[:min(len(unknownName), maxLength)])
	for command, synonyms := range commandSynonyms {
		if slices.Contains(strings.Fields(synonyms), unknownName) {
			return "try " + command
		}
	}
	suggestion := "restartd --help lists them"
	bestDistance := min(maxTypos, len(unknownName)/2) + 1
	for _, command := range app.VisibleCommands() {
		for _, name := range command.Names() {
			if distance := smetrics.WagnerFischer(unknownName, name, 1, 1, 1); distance < bestDistance {
				suggestion = "did you mean " + command.Name + "?"
				bestDistance = distance
			}
		}
	}
	return suggestion
}

const composeUsageHint = "restartd compose only prints an override, for the files given with -f; nerdctl compose runs a stack"

// suggestFlag returns a hint if the parse error err concerns a flag of another tool, and otherwise "".
func suggestFlag(command string, err error) string {
	if command == "ps" && err.Error() == "flag needs an argument: -a" {
		return "-a is the address of containerd's socket; ps lists stopped containers without it"
	}
	flag, isUndefined := strings.CutPrefix(err.Error(), "flag provided but not defined: -")
	if !isUndefined {
		return ""
	}
	switch {
	case command == "ps" && flag == "all":
		return "ps has no --all; it lists stopped containers without it"
	case command == "compose" && (flag == "d" || flag == "detach"):
		return composeUsageHint
	case flag == "json" && slices.Contains([]string{"ps", "explain", "events", "doctor"}, command):
		return "there is no --json; try --format json"
	case command == "kill" && (flag == "9" || unix.SignalNum("SIG"+strings.TrimPrefix(flag, "SIG")) != 0):
		return "kill takes its signal as in --signal " + flag
	case (flag == "p" || flag == "project") && slices.Contains([]string{"explain", "kill", "set"}, command):
		return command + " has no --project; name a service or a container, as restartd ps --project lists them"
	}
	return ""
}

func newVersionCommand() *cli.Command {
	return &cli.Command{
		Name:  "version",
		Usage: "Print the version",
		Action: func(c *cli.Context) error {
			cli.ShowVersion(c)
			return nil
		},
	}
}
