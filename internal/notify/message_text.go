package notify

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/store"
)

// formatMessage returns a one-line description of m, sent from node.
func formatMessage(m Message, node string) string {
	switch c := m.Container; {
	case c != nil:
		return toSingleLine(fmt.Sprintf("Container %s/%s on %s %s.", c.Namespace, truncate(cmp.Or(c.Name, c.ID), maxNameBytes), node, describeTopic(m.Message)))
	case m.Boot == nil:
		return toSingleLine(fmt.Sprintf("restartd on %s can reach this webhook.", node))
	}
	description := fmt.Sprintf("Node %s has booted, and %s returned", node, text.FormatCount(m.Boot.Returned, "container"))
	if missing := m.Boot.Missing; len(missing) > 0 {
		description += fmt.Sprintf("; %d did not: %s", len(missing), truncate(strings.Join(missing, ", "), 4*maxNameBytes))
	}
	return toSingleLine(description + ".")
}

func describeTopic(m store.Message) (description string) {
	switch m.Topic {
	case model.NotifyRestarted:
		return fmt.Sprintf("was restarted after %s (restart count %d)", describeLastExit(m), m.Count)
	case model.NotifyCrashLooping:
		description = "is crash-looping, last after " + describeLastExit(m)
	case model.NotifyRecovered:
		description = "has recovered"
	case model.NotifyGaveUp:
		description = "stays down after " + describeLastExit(m)
	case model.NotifyStartFailed:
		description = "cannot start, and restartd keeps trying"
	case model.NotifyUnhealthy:
		description = "is unhealthy"
	default:
		description = "needs attention"
		if m.Cause != "" {
			description += " after " + describeLastExit(m)
		}
	}
	if m.Detail != "" {
		description += ": " + strings.TrimRight(m.Detail, ".\r\n ")
	}
	return description
}

func describeLastExit(m store.Message) string {
	if m.ExitCode == nil {
		return text.DescribeExit(0, model.CauseLost).Noun
	}
	return text.DescribeExit(*m.ExitCode, m.ExitCause).Noun
}
