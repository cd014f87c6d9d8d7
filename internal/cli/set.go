package cli

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/store"
)

func newSetCommand() *cli.Command {
	description := "KEY is policy (no, always, unless-stopped, on-failure[:N]) or one of these settings.\n" +
		"KEY= with no value takes a setting back to its default.\n"
	for _, setting := range store.ListSettings() {
		description += "\n" + setting.Name + ": " + setting.Help
	}
	return &cli.Command{
		Name:        "set",
		Usage:       "Change the policy or settings of a container",
		ArgsUsage:   "NAME KEY=VALUE...",
		Description: description,
		Before: func(c *cli.Context) error {
			if c.NArg() < 2 {
				return newUsageError("name a container and a change: restartd set web max-delay=5m")
			}
			return nil
		},
		Action: forEachNamed(getFirstArgument, withChangeChecks(runSet)),
	}
}

func getFirstArgument(c *cli.Context) []string { return []string{c.Args().First()} }

func runSet(c *cli.Context, s *session, item *status.Item) error {
	patch, err := item.Container.ApplyAssignments(c.Args().Tail())
	if err != nil {
		return usageError{err}
	}
	var keepDownPatch store.Patch
	if len(patch) > 0 {
		keepDownPatch = item.BuildKeepDownPatch()
	}
	updated, err := s.client.SetLabels(c.Context, item.Container.GetKey(), patch.Merge(keepDownPatch))
	if err != nil {
		return err
	}
	printPatch(c.App.Writer, item.Container.Name, patch)
	if store.HasStopFlag(keepDownPatch) {
		printLine(c.App.Writer, "%s: it had ended, so it is marked as stopped; restartd start starts it", item.Container.Name)
	}
	if store.ParseContainer(updated.ContainerRecord, s.node.Defaults).Excluded == store.NoPolicy {
		printLine(c.App.ErrWriter, "restartd: warning: %s has no restart policy, so it is not restarted; set policy=always for that",
			item.Container.Name)
	}
	if item.Container.Service != "" && len(patch) > 0 {
		printComposeLines(c.App.ErrWriter, item.Container.Service, patch)
	}
	return nil
}

func printPatch(out io.Writer, containerName string, patch store.Patch) {
	if len(patch) == 0 {
		printLine(out, "%s: nothing to change", containerName)
	}
	for _, key := range slices.Sorted(maps.Keys(patch)) {
		if patch[key] == "" {
			printLine(out, "%s: removed %s", containerName, key)
		} else {
			printLine(out, "%s: %s=%s", containerName, key, patch[key])
		}
	}
}

// printComposeLines prints the lines that make a change to a compose service permanent.
func printComposeLines(out io.Writer, service string, patch store.Patch) {
	printLine(out, "restartd: warning: this is lost when nerdctl compose next re-creates the container; "+
		"to keep it, write under the service %s:", service)
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(patch)) {
		isSetting := slices.ContainsFunc(store.ListSettings(), func(setting store.Setting) bool {
			return setting.GetLabelKey() == key
		})
		switch {
		case patch[key] == "":
			labels = append(labels, "# remove "+key)
		case isSetting:
			labels = append(labels, fmt.Sprintf("%s: %q", key, patch[key]))
		default:
			printLine(out, "    restart: %q # instead of any deploy.restart_policy", patch[key])
		}
	}
	if len(labels) > 0 {
		printLine(out, "    labels:")
	}
	for _, line := range labels {
		printLine(out, "      %s", line)
	}
}
