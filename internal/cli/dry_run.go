package cli

import (
	"errors"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/restartd/restartd/internal/daemon"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/store"
)

func runDryRun(c *cli.Context, config daemon.Config) error {
	if err := checkDryRunConfig(c, config); err != nil {
		return err
	}
	s, err := connect(c)
	if err != nil {
		return err
	}
	defer s.close()
	s.node.Defaults = config.Node.Defaults
	s.node.StaleStopAfter = config.Node.StaleStopAfter
	items, err := s.evaluateAll(c.Context)
	if errors.Is(err, status.ErrNoNamespace) { // The daemon would wait for the namespace.
		printLine(c.App.ErrWriter, "restartd: warning: %v", err)
	} else if err != nil {
		return err
	}
	return printDryRun(c, items)
}

// checkDryRunConfig returns the errors of config as usage errors. If there are none, it prints the warnings.
func checkDryRunConfig(c *cli.Context, config daemon.Config) error {
	var failures failuresError
	for _, configError := range config.ConfigErrors {
		failures = append(failures, newUsageError("%s", configError))
	}
	if len(failures) > 0 {
		return failures
	}
	for _, warning := range config.ConfigWarnings {
		printLine(c.App.ErrWriter, "restartd: warning: %s", warning)
	}
	if err := config.CheckReceivers(); err != nil {
		printLine(c.App.ErrWriter, "restartd: warning: %v", err)
	}
	return nil
}

func printDryRun(c *cli.Context, items []*status.Item) error {
	supervised := filterSupervised(items)
	table := newTable(c.App.Writer, "NAMESPACE", "NAME", "POLICY", "STATE", "WOULD")
	var takeoverCount, startCount int
	for _, item := range supervised {
		var actions []string
		if item.WouldTakeOver() {
			actions = append(actions, "take over")
			takeoverCount++
		}
		if start := describePredictedStart(item); start != "" {
			actions = append(actions, start)
			startCount++
		}
		if len(actions) == 0 {
			actions = []string{"do nothing now"}
		}
		summary := status.Summarize(item)
		table.addRow(summary.Namespace, summary.Name, summary.Policy, string(summary.State), strings.Join(actions, ", "))
	}
	if err := table.flush(); err != nil {
		return err
	}
	printProblemWarnings(c, items)
	for _, finding := range status.FindServicesWithoutPolicy(items) {
		printLine(c.App.ErrWriter, "restartd: warning: %s", finding)
	}
	printLine(c.App.Writer, "")
	printLine(c.App.Writer, "Dry run: nothing was changed. "+
		"restartd would supervise %s, skip %d, take over %d from containerd's restart plugin and start %d.",
		text.FormatCount(len(supervised), "container"), len(items)-len(supervised), takeoverCount, startCount)
	return nil
}

// describePredictedStart describes the start that the daemon would perform for item, or returns "" if there is none.
func describePredictedStart(item *status.Item) string {
	if item.Peer.Supervised && store.Is[store.Pending](item.State.Phase) {
		return "start"
	}
	if terminating, _ := item.State.Phase.(store.Terminating); terminating.Cause == model.CauseProvider {
		return "restart in the new namespace of its provider"
	}
	return ""
}
