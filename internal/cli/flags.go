package cli

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/restartd/restartd/internal/text"
)

func getVariableNames(name string) []string {
	return []string{"RESTARTD_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))}
}

// newStringFlag is used for every flag with a value, so that restartd parses the value and formats the error.
func newStringFlag(name, defaultValue, usage string, aliases ...string) *cli.StringFlag {
	return &cli.StringFlag{Name: name, Aliases: aliases, Value: defaultValue, Usage: usage, EnvVars: getVariableNames(name)}
}

func newBoolFlag(name, usage string, aliases ...string) switchFlag {
	return switchFlag{BoolFlag: &cli.BoolFlag{
		Name:               name,
		Aliases:            aliases,
		Usage:              usage,
		EnvVars:            getVariableNames(name),
		DisableDefaultText: true,
	}}
}

// newLenientBoolFlag returns a flag that is false if its variable is invalid. The command reports that, with readSwitchVariable.
func newLenientBoolFlag(name, usage string) switchFlag {
	lenientFlag := newBoolFlag(name, usage)
	lenientFlag.isLenient = true
	return lenientFlag
}

// switchFlag parses its environment variable like a boolean label, which also accepts yes and off.
type switchFlag struct {
	*cli.BoolFlag
	isLenient bool
}

func (f switchFlag) Apply(flagSet *flag.FlagSet) error {
	isEnabled, err := readSwitchVariable(f.Name)
	if err != nil && !f.isLenient {
		return err
	}
	return (&cli.BoolFlag{Name: f.Name, Aliases: f.Aliases, Value: isEnabled}).Apply(flagSet)
}

func readSwitchVariable(flagName string) (isEnabled bool, err error) {
	name := getVariableNames(flagName)[0]
	value := strings.TrimSpace(os.Getenv(name))
	if value == "" {
		return false, nil
	}
	isEnabled, err = text.ParseBool(value)
	if err != nil {
		return false, fmt.Errorf("%s=%.40q: use true or false", name, value)
	}
	return isEnabled, nil
}

// getFlagValue returns the trimmed value of the flag name, or its default if the value
// is empty, as it is for a blank assignment in an environment file.
func getFlagValue(c *cli.Context, name string) string {
	if value := strings.TrimSpace(c.String(name)); value != "" {
		return value
	}
	for _, commandFlag := range c.Command.Flags {
		if valueFlag, isString := commandFlag.(*cli.StringFlag); isString && valueFlag.Name == name {
			return strings.Trim(valueFlag.GetDefaultText(), `"`)
		}
	}
	return ""
}

func getChoiceFlag(c *cli.Context, name string, choices ...string) (string, error) {
	value := strings.ToLower(getFlagValue(c, name))
	if !slices.Contains(choices, value) {
		return "", newUsageError("--%s %.40q: use one of %s", name, value, strings.Join(choices, ", "))
	}
	return value, nil
}

func getDurationFlag(c *cli.Context, name string, minValue, maxValue time.Duration) (time.Duration, error) {
	value, err := text.ParseDuration(getFlagValue(c, name))
	if err != nil || value < minValue || value > maxValue {
		return 0, newUsageError("--%s %.40q: use a duration with its unit, from %s to %s",
			name, getFlagValue(c, name), text.FormatExactDuration(minValue), text.FormatExactDuration(maxValue))
	}
	return value, nil
}
