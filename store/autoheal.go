package store

import (
	"strconv"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/text"
)

// The labels of docker-autoheal.
const (
	autohealKey            = "autoheal"
	autohealStopTimeoutKey = "autoheal.stop.timeout"
)

// applyAutohealLabels translates the label autoheal. A restartd/ label takes precedence.
func (s *Settings) applyAutohealLabels(labels map[string]string) {
	isEnabled, err := text.ParseBool(labels[autohealKey])
	if err != nil || s.origins[unhealthyName] == FromLabel {
		return
	}
	if isEnabled {
		_ = s.set(unhealthyName, string(RestartUnhealthy), FromLabel) // The value is valid.
		return
	}
	if s.Unhealthy == RestartUnhealthy { // autoheal=false opts out of the node's default.
		_ = s.set(unhealthyName, string(ReportUnhealthy), FromLabel) // The value is valid.
	}
}

// readUnhealthyStopTimeout sets UnhealthyStopTimeout. StopTimeout is its default, and must be set first.
func (c *Container) readUnhealthyStopTimeout() {
	c.UnhealthyStopTimeout = c.StopTimeout
	input := strings.TrimSpace(c.Labels[autohealStopTimeoutKey])
	if input == "" {
		return
	}
	if input == "-1" { // To Docker that means no timeout.
		input = "24h"
	}
	if _, err := strconv.Atoi(input); err == nil {
		input += "s"
	}
	timeout, err := text.ParseDuration(input)
	if err != nil || timeout < 0 || timeout > 24*time.Hour {
		c.Problems = append(c.Problems, Problem{
			Label:  autohealStopTimeoutKey,
			Value:  c.Labels[autohealStopTimeoutKey],
			Reason: "use a number of seconds from 0 to 86400, such as 30",
		})
		return
	}
	c.UnhealthyStopTimeout = timeout
}
