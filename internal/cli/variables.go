package cli

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"github.com/xrash/smetrics"

	"github.com/restartd/restartd/internal/daemon"
)

// isFromVariable reports whether the value of a flag is that of its RESTARTD_ variable.
func isFromVariable(c *cli.Context, name string) bool {
	return c.String(name) != "" && c.String(name) == os.Getenv(getVariableNames(name)[0])
}

// readDaemonConfig is readRunFlags for the daemon, which must start unattended even with an invalid environment file.
// A variable that makes the configuration invalid is left at its default, and listed in ConfigErrors.
func readDaemonConfig(c *cli.Context) (daemon.Config, error) {
	var ignoredFlags, configErrors []string
	ignoreVariable := func(name string, err error) {
		ignoredFlags = append(ignoredFlags, name)
		configErrors = append(configErrors, fmt.Sprintf("cannot use %s: %v", getVariableNames(name)[0], err))
	}
	for _, name := range []string{"debug", "standby"} {
		if _, err := readSwitchVariable(name); err != nil {
			ignoreVariable(name, err)
		}
	}
	config, err := readRunFlags(c)
	if err != nil {
		config, err = readValidVariables(c, ignoreVariable)
	}
	config.ConfigErrors = configErrors
	config.LeavesStandby = slices.Contains(ignoredFlags, "standby") || slices.Contains(ignoredFlags, "standby-mounts")
	return config, err
}

// readValidVariables begins with the flags alone, and adds one variable at a time.
// It calls ignoreVariable for each variable that makes the configuration invalid.
func readValidVariables(c *cli.Context, ignoreVariable func(name string, err error)) (daemon.Config, error) {
	setFlag := func(name, value string) { _ = c.Set(name, value) } // A string flag takes any value.
	var names []string
	for _, flag := range c.Command.Flags {
		name := flag.Names()[0]
		if name == "address" || name == "namespace" {
			continue // With the default of either, the daemon could supervise the wrong containers.
		}
		if _, isString := flag.(*cli.StringFlag); isString && isFromVariable(c, name) {
			names = append(names, name)
			setFlag(name, "")
		}
	}
	if config, err := readRunFlags(c); err != nil {
		return config, err
	}
	for _, name := range names {
		setFlag(name, os.Getenv(getVariableNames(name)[0]))
		_, err := readRunFlags(c)
		if err == nil {
			continue
		}
		setFlag(name, "")
		if name == "webhook-secret-file" {
			err = fmt.Errorf("%w; no webhook is sent, since it would be unsigned", err)
			setFlag("webhook-url", "")
			setFlag("webhook-url-file", "")
		}
		ignoreVariable(name, err)
	}
	return readRunFlags(c)
}

// serviceVariablePattern matches the variables that Kubernetes sets in a pod for a Service whose name begins with restartd.
var serviceVariablePattern = regexp.MustCompile(`_(SERVICE_HOST|PORT)(_|$)`)

// describeUnknownVariables returns a warning for each RESTARTD_ variable that no command reads. It never quotes a value.
func describeUnknownVariables(app *cli.App) (warnings []string) {
	var knownNames []string
	for _, command := range app.Commands {
		for _, flag := range command.Flags {
			knownNames = append(knownNames, getVariableNames(flag.Names()[0])...)
		}
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		hasPrefix := strings.HasPrefix(strings.ToUpper(name), "RESTARTD_")
		if !hasPrefix || slices.Contains(knownNames, name) || serviceVariablePattern.MatchString(name) {
			continue
		}
		name = fmt.Sprintf("%.60s", name)
		warnings = append(warnings, fmt.Sprintf("the variable %s has no effect; %s", name, suggestVariable(name, knownNames)))
	}
	return warnings
}

// suggestVariable returns the hint for unknownName: the nearest of knownNames, if its edit distance is small.
func suggestVariable(unknownName string, knownNames []string) string {
	const maxTypos = 3
	getDistance := func(name string) int { return smetrics.WagnerFischer(strings.ToUpper(unknownName), name, 1, 1, 1) }
	nearestName := slices.MinFunc(knownNames, func(a, b string) int { return getDistance(a) - getDistance(b) })
	if getDistance(nearestName) > maxTypos {
		return "restartd run --help lists the variables"
	}
	return "did you mean " + nearestName + "?"
}
