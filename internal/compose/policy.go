package compose

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/restart"
)

// parsePolicy parses text as a value of restart or of restart_policy.condition. Docker Compose accepts both sets under either key.
func parsePolicy(text string) (restart.Policy, error) {
	switch text {
	case "any":
		text = "always"
	case "none":
		text = "no"
	}
	return restart.ParsePolicy(text)
}

func (s *service) translatePolicy() (err error) {
	if s.Deploy != nil && s.Deploy.RestartPolicy != nil {
		return s.translateDeployPolicy(*s.Deploy.RestartPolicy)
	}
	if s.Restart == "" {
		s.policy = s.container.Policy
		return nil
	}
	s.policy, err = parsePolicy(s.Restart)
	if err != nil {
		return fmt.Errorf("restart %q: %w", s.Restart, err)
	}
	if s.policy.String() != s.Restart { // nerdctl treats a non-canonical spelling as "no".
		s.restart = s.policy.String()
	}
	return nil
}

func (s *service) translateDeployPolicy(declared types.RestartPolicy) (err error) {
	const key = "deploy.restart_policy"
	s.policy, err = parsePolicy(cmp.Or(declared.Condition, "any"))
	if err != nil {
		return fmt.Errorf("%s.condition %q: use none, on-failure or any", key, declared.Condition)
	}
	if restartKeyPolicy, _ := parsePolicy(s.Restart); s.Restart != "" && restartKeyPolicy.Mode() != s.policy.Mode() {
		s.addNote("restart is not translated, since %s takes precedence, as in Docker Compose", key)
	}
	s.restart = s.policy.String()
	s.resetsDeploy = true
	if s.policy.Mode() == restart.No {
		return nil
	}

	if delay := time.Duration(dereferenceOrZero(declared.Delay)); delay != 0 {
		s.translateSetting(key+".delay", "delay", text.FormatExactDuration(delay))
		if len(s.labels) > 0 {
			s.suggestSetting("factor", "1") // Compose's delay is constant.
		}
	}
	window := time.Duration(dereferenceOrZero(declared.Window))
	if window != 0 {
		s.translateSetting(key+".window", "stable-after", text.FormatExactDuration(window))
	}
	maxAttempts := strconv.FormatUint(dereferenceOrZero(declared.MaxAttempts), 10)
	limitedPolicy, err := restart.ParsePolicy(s.restart + ":" + maxAttempts)
	switch {
	case maxAttempts == "0":
	case window == 0 && err == nil: // Docker Compose counts every restart under on-failure.
		s.policy = limitedPolicy
		s.restart = limitedPolicy.String()
	default:
		s.translateSetting(key+".max_attempts", "give-up-after", maxAttempts)
	}
	return nil
}

func dereferenceOrZero[T any](optional *T) T {
	if optional == nil {
		var zero T
		return zero
	}
	return *optional
}
