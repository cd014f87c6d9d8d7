package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/restartd/restartd/internal/daemon"
	"github.com/restartd/restartd/internal/notify"
)

func newWebhookFlags() (flags []cli.Flag) {
	for _, flag := range []*cli.StringFlag{
		newStringFlag("webhook-url", "", "send events to this `URL`"),
		newStringFlag("webhook-url-file", "", "read the URL from `FILE`, to keep it out of the process list"),
		newStringFlag("webhook-format", "json", "`FORMAT` of the body: json, slack or discord"),
		newStringFlag("webhook-secret-file", "", "sign with the whsec_ secret in `FILE`"),
		newStringFlag("webhook-events", "", "send only these `TYPES`, with commas between (default: all)"),
		newStringFlag("node-name", "", "`NAME` of this node in messages (default: the host name)"),
		newStringFlag("heartbeat-url", "", "request this `URL` on a timer while supervising, for a service that alerts on silence"),
		newStringFlag("heartbeat-url-file", "", "read the heartbeat's URL from `FILE`"),
		newStringFlag("heartbeat-interval", "1m", "`DURATION` between heartbeats"),
	} {
		flag.Category = "Webhooks and the heartbeat"
		flags = append(flags, flag)
	}
	return flags
}

var webURLPattern = regexp.MustCompile(`(?i)https?://`)

const misplacedURLHint = "give a URL only with --webhook-url or --heartbeat-url, and check that no flag before it lacks its value"

// refuseMisplacedURL must precede any error that could quote a webhook URL, which is a secret.
func refuseMisplacedURL(c *cli.Context) error {
	if slices.ContainsFunc(c.Args().Slice(), webURLPattern.MatchString) {
		return newUsageError("an argument holds a URL; %s", misplacedURLHint)
	}
	// The daemon checks its variables itself.
	return refuseURLInFlags(c, func(name string) bool { return c.Command.Name != "run" || !isFromVariable(c, name) })
}

func refuseURLInFlags(c *cli.Context, isChecked func(name string) bool) error {
	for _, flag := range c.Command.Flags {
		name := flag.Names()[0]
		takesURL := name == "webhook-url" || name == "heartbeat-url" || name == "format" // A template of ps may print links.
		if !takesURL && isChecked(name) && webURLPattern.MatchString(c.String(name)) {
			return newUsageError("--%s holds a URL; %s", name, misplacedURLHint)
		}
	}
	return nil
}

// readReceivers sets config.Webhook, config.Heartbeat and config.Topics. The receivers log to config.Log.
func readReceivers(c *cli.Context, config *daemon.Config) error {
	interval, err := getDurationFlag(c, "heartbeat-interval", time.Second, 24*time.Hour)
	if err != nil {
		return err
	}
	topics, topicsErr := notify.ParseTopics(getFlagValue(c, "webhook-events"))
	sender, senderErr := notify.NewSender(notify.SenderConfig{
		URL:        getFlagValue(c, "webhook-url"),
		URLFile:    getFlagValue(c, "webhook-url-file"),
		Format:     getFlagValue(c, "webhook-format"),
		SecretFile: getFlagValue(c, "webhook-secret-file"),
		NodeName:   getFlagValue(c, "node-name"),
	}, config.Log)
	heartbeat, heartbeatErr := notify.NewHeartbeat(
		getFlagValue(c, "heartbeat-url"), getFlagValue(c, "heartbeat-url-file"), interval, config.Log)
	if err := cmp.Or(topicsErr, senderErr, heartbeatErr); err != nil {
		return usageError{err}
	}
	config.Webhook = sender
	config.Heartbeat = heartbeat
	if sender.IsSet() {
		config.Topics = topics
	}
	return nil
}

func newNotifyTestCommand() *cli.Command {
	return &cli.Command{
		Name:   "notify-test",
		Usage:  "Send a test webhook and a heartbeat, and show the answers",
		Flags:  newWebhookFlags(),
		Action: runNotifyTest,
	}
}

func runNotifyTest(c *cli.Context) error {
	var config daemon.Config // Log stays nil, because the Test methods do not log.
	if err := readReceivers(c, &config); err != nil {
		return err
	}
	if !config.Webhook.IsSet() && !config.Heartbeat.IsSet() {
		return errors.New("nothing is set up: give --webhook-url or --heartbeat-url, or the same with -file")
	}
	var failures failuresError
	testReceiver := func(prefix string, sendRequest func(context.Context) (string, error)) {
		response, err := sendRequest(c.Context)
		if response != "" {
			printLine(c.App.Writer, "%s%s", prefix, response)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s%w", prefix, err))
		}
	}
	if config.Webhook.IsSet() {
		testReceiver("", config.Webhook.Test)
	}
	if config.Heartbeat.IsSet() {
		testReceiver("heartbeat: ", config.Heartbeat.Test)
	}
	return failures.errorOrNil()
}
