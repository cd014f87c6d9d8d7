package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/restartd/restartd/internal/daemon"
	"github.com/restartd/restartd/internal/metrics"
	"github.com/restartd/restartd/internal/notify"
	"github.com/restartd/restartd/internal/standby"
	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/store"
)

func newRunFlags() []cli.Flag {
	flags := []cli.Flag{
		newBoolFlag("dry-run", "check the flags, list what would be taken over and started, and exit"),
		newStringFlag("listen", "", "serve /metrics, /healthz and /readyz on `ADDR`, such as 127.0.0.1:9479"),
		newStringFlag("log-format", "text", "`FORMAT` of the log: text or json"),
		newStringFlag("log-level", "info", "`LEVEL` of the log: debug, info, warn or error"),
		newLenientBoolFlag("debug", "the same as --log-level debug"),
		newStringFlag("stale-stop-after", text.FormatExactDuration(defaultStaleStopAfter),
			"clear the stop flag of a task that still runs after its stop timeout plus this `DURATION`"),
		newStringFlag("resync", "2m", "`DURATION` between resyncs, which make up for lost events"),
		newStringFlag("max-starts", "", "the most starts in progress at once, a `NUMBER` (default: twice the CPUs)"),
		newLenientBoolFlag("standby", "keep a small container that supervises while this daemon is away"),
		newStringFlag("standby-mounts", "",
			"more `DIRECTORIES` for the standby, with commas between; HOST:HERE for one that has another path on the host"),
	}
	for _, setting := range store.ListSettings() {
		if !setting.LabelOnly {
			flags = append(flags, newSettingFlag(setting))
		}
	}
	return append(flags, newWebhookFlags()...)
}

// newSettingFlag returns the flag that sets the node's default for setting.
func newSettingFlag(setting store.Setting) cli.Flag {
	defaultValue, _ := setting.GetValue(store.DefaultSettings())
	usage := fmt.Sprintf("%s Takes %s. (default: %s)", setting.Help, setting.DescribeValues(), defaultValue)
	flag := newStringFlag(setting.Name, "", usage)
	flag.Category = "Defaults for the restartd/ labels of the same names"
	return flag
}

func newRunCommand() *cli.Command {
	return &cli.Command{Name: "run", Usage: "Supervise containers: the daemon", Flags: newRunFlags(), Action: runDaemon}
}

func runDaemon(c *cli.Context) error {
	config, err := readDaemonConfig(c)
	if err != nil {
		return err
	}
	config.ConfigWarnings = describeUnknownVariables(c.App)
	if c.Bool("dry-run") {
		return runDryRun(c, config)
	}
	err = target{socket: config.Socket}.checkSocket(c.Context)
	if err != nil && !errors.Is(err, errNotListening) {
		return err
	}
	return daemon.Run(c.Context, config)
}

// keepAlertsFlagName is the hidden flag that passes to the standby the topics of a daemon that has a webhook.
const keepAlertsFlagName = "keep-alerts"

// newStandbyCommand returns the command that the standby's container runs.
func newStandbyCommand() *cli.Command {
	return &cli.Command{
		Name:   standby.Command,
		Hidden: true,
		Flags:  append(newRunFlags(), &cli.StringFlag{Name: keepAlertsFlagName}),
		Action: runStandby,
	}
}

func runStandby(c *cli.Context) error {
	config, err := readRunFlags(c)
	if err != nil {
		return err
	}
	if c.IsSet(keepAlertsFlagName) {
		config.Topics, err = notify.ParseTopics(c.String(keepAlertsFlagName))
		if err != nil {
			return err
		}
	}
	return daemon.RunStandby(c.Context, config)
}

// readStandbyFlags returns nil without --standby. It forwards only an allowlist of flags, so that no secret reaches the standby.
func readStandbyFlags(c *cli.Context, settings map[string]string) (*standby.Options, error) {
	mounts, err := standby.ParseMounts(getFlagValue(c, "standby-mounts"))
	if err != nil {
		return nil, newUsageError("--standby-mounts %w", err)
	}
	if !c.Bool("standby") {
		return nil, nil
	}
	options := &standby.Options{Mounts: mounts}
	forwardedNames := slices.Sorted(maps.Keys(settings))
	forwardedNames = append(forwardedNames, "namespace", "stale-stop-after", "resync", "max-starts", "log-format", "log-level")
	for _, name := range forwardedNames {
		options.Flags = append(options.Flags, "--"+name+"="+getFlagValue(c, name))
	}
	return options, nil
}

// readRunFlags builds the daemon's configuration from the flags. It returns the error of the first invalid flag.
func readRunFlags(c *cli.Context) (daemon.Config, error) {
	if err := refuseURLInFlags(c, func(string) bool { return true }); err != nil {
		return daemon.Config{}, err
	}
	target, err := readTarget(c)
	if err != nil {
		return daemon.Config{}, err
	}
	if err := target.refuseForeignNamespace(); err != nil {
		return daemon.Config{}, err
	}
	config := daemon.Config{Version: getProgramVersion(), Socket: target.socket, Namespace: target.namespace}
	if err := readSupervisionFlags(c, &config); err != nil {
		return daemon.Config{}, err
	}
	config.Listen, err = getListenFlag(c)
	if err != nil {
		return daemon.Config{}, err
	}
	config.Standby, err = readStandbyFlags(c, config.Settings)
	if err != nil {
		return daemon.Config{}, err
	}
	config.Log, err = newLogger(c, c.App.ErrWriter)
	if err != nil {
		return daemon.Config{}, err
	}
	config.Metrics = metrics.New(config.Version)
	if err := readReceivers(c, &config); err != nil {
		return daemon.Config{}, err
	}
	if config.Standby != nil && config.Webhook.IsSet() {
		config.Standby.Flags = append(config.Standby.Flags, "--"+keepAlertsFlagName+"="+getFlagValue(c, "webhook-events"))
	}
	return config, nil
}

// readSupervisionFlags sets Settings, Node, Resync and MaxStarts of config.
func readSupervisionFlags(c *cli.Context, config *daemon.Config) (err error) {
	config.Settings = getSettingFlags(c)
	config.Node.Defaults, err = store.ParseNodeSettings(config.Settings)
	if err != nil {
		return usageError{err}
	}
	const maxDuration = 24 * time.Hour
	config.Node.StaleStopAfter, err = getDurationFlag(c, "stale-stop-after", time.Second, maxDuration)
	if err != nil {
		return err
	}
	config.Resync, err = getDurationFlag(c, "resync", time.Second, maxDuration)
	if err != nil {
		return err
	}
	config.MaxStarts, err = getMaxStartsFlag(c)
	return err
}

// getSettingFlags returns the non-empty values of the settings' flags, by name.
func getSettingFlags(c *cli.Context) map[string]string {
	values := map[string]string{}
	for _, setting := range store.ListSettings() {
		if value := getFlagValue(c, setting.Name); value != "" {
			values[setting.Name] = value
		}
	}
	return values
}

func getMaxStartsFlag(c *cli.Context) (int, error) {
	value := getFlagValue(c, "max-starts")
	if value == "" {
		return getDefaultMaxStarts(), nil
	}
	const maxValue = 1000
	maxStarts, err := strconv.Atoi(value)
	if err != nil || maxStarts < 1 || maxStarts > maxValue {
		return 0, newUsageError("--max-starts %.40q: use a whole number from 1 to %d", value, maxValue)
	}
	return maxStarts, nil
}

func getListenFlag(c *cli.Context) (string, error) {
	value := getFlagValue(c, "listen")
	if value == "" {
		return "", nil
	}
	address, err := metrics.ParseAddress(value)
	if err != nil {
		return "", usageError{err}
	}
	return address, nil
}
