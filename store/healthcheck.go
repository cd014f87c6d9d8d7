package store

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/model"
)

// Shell runs a health check of the form CMD-SHELL.
const Shell = "/bin/sh"

// Docker's defaults for a health check.
const (
	DefaultProbeInterval      = 30 * time.Second
	DefaultProbeRetries       = 3
	defaultProbeTimeout       = 30 * time.Second
	defaultProbeStartInterval = 5 * time.Second
)

// minProbeInterval keeps an image from making the host probe in a busy loop.
const minProbeInterval = 100 * time.Millisecond

func (c *Container) readHealthCheck() {
	input := c.getNerdctlLabel(healthCheckKey)
	var raw struct {
		model.HealthCheck
		Test []string
	}
	if input != "" {
		if err := json.Unmarshal([]byte(input), &raw); err != nil {
			c.Problems = append(c.Problems, Problem{
				Label:  healthCheckKey,
				Value:  input,
				Reason: `not a health check, such as {"Test":["CMD","/bin/check"]}`,
			})
			return
		}
	}
	args := parseProbeArgs(raw.Test)
	if len(args) == 0 {
		c.reportMissingHealthCheck()
		return
	}
	c.HealthCheck = &model.HealthCheck{
		Args:          args,
		Interval:      max(getPositiveOr(raw.Interval, DefaultProbeInterval), minProbeInterval),
		Timeout:       getPositiveOr(raw.Timeout, defaultProbeTimeout),
		StartPeriod:   max(raw.StartPeriod, 0),
		StartInterval: max(getPositiveOr(raw.StartInterval, defaultProbeStartInterval), minProbeInterval),
		Retries:       getPositiveOr(raw.Retries, DefaultProbeRetries),
	}
}

// reportMissingHealthCheck adds a Problem if a label sets unhealthy=restart, which requires a health check.
func (c *Container) reportMissingHealthCheck() {
	if c.Settings.Unhealthy != RestartUnhealthy || c.Settings.origins[unhealthyName] != FromLabel {
		return
	}
	c.Problems = append(c.Problems, Problem{
		Label:  labelPrefix + unhealthyName,
		Value:  c.Labels[labelPrefix+unhealthyName],
		Reason: "the container has no health check; create it with one, as in --health-cmd 'wget -qO- localhost'",
	})
}

func parseProbeArgs(test []string) []string {
	if len(test) == 0 {
		return nil
	}
	switch test[0] {
	case "", "NONE":
		return nil
	case "CMD":
		return test[1:]
	case "CMD-SHELL":
		if len(test) == 1 {
			return nil
		}
		return []string{Shell, "-c", strings.Join(test[1:], " ")}
	}
	return test
}

func getPositiveOr[T int | time.Duration](value, fallback T) T {
	return cmp.Or(max(value, 0), fallback)
}

// StripProbeOutput returns the description of a failed probe without the check's output, which may hold secrets.
func StripProbeOutput(failure string) string {
	summary, _, _ := strings.Cut(failure, ": ")
	return summary
}

// SaveNerdctlHealth returns the change that makes nerdctl display health. A crash or a boot removes
// nerdctl's own timer, which otherwise maintains that label.
func (c *Container) SaveNerdctlHealth(health model.Health) Patch {
	if health == model.HealthUnknown {
		health = model.HealthStarting
	}
	// The field names are nerdctl's JSON keys.
	var healthState struct {
		Status        model.Health
		FailingStreak int
		InStartPeriod bool
	}
	_ = json.Unmarshal([]byte(c.Labels[healthStateKey]), &healthState) // A missing or invalid label is replaced.
	if health == "" || health == healthState.Status || c.StateDir == "" {
		return nil
	}
	healthState.Status = health
	healthState.FailingStreak = 0
	healthState.InStartPeriod = false
	if health == model.HealthUnhealthy {
		healthState.FailingStreak = c.HealthCheck.Retries
	}
	return Patch{healthStateKey: marshalJSON(healthState)}
}
