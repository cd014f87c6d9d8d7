package store

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/restart"
)

// Settings are a container's restartd/ labels, over the node's defaults.
type Settings struct {
	restart.Rules
	Unhealthy    OnUnhealthy
	After        Dependencies
	AfterTimeout time.Duration
	Ignore       bool

	origins map[string]Origin
}

// OnUnhealthy is what to do about a container's health check.
type OnUnhealthy string

// The choices.
const (
	ReportUnhealthy  OnUnhealthy = "report"
	RestartUnhealthy OnUnhealthy = "restart"
	IgnoreHealth     OnUnhealthy = "ignore"
)

// Origin is where a setting's value came from. A later one overrides an earlier.
type Origin int

// The origins.
const (
	FromDefault Origin = iota
	FromFlag
	FromLabel
)

// String returns the display name of the origin.
func (o Origin) String() string { return [...]string{"default", "flag", "label"}[o] }

// DefaultSettings returns Docker's behaviour.
func DefaultSettings() Settings {
	return Settings{Rules: restart.DockerRules(), Unhealthy: ReportUnhealthy, AfterTimeout: 2 * time.Minute}
}

// HasLabelOrigin reports whether any setting comes from a label.
func (s Settings) HasLabelOrigin() bool {
	return slices.Contains(slices.Collect(maps.Values(s.origins)), FromLabel)
}

// Setting defines one restartd/ label. Label parsing, flags, the set command and
// the reference page all come from these.
type Setting struct {
	Name    string
	Help    string
	Example string
	// LabelOnly is set if the setting has no flag for a node-wide default.
	LabelOnly bool
	valueType
}

const (
	delayName     = "delay"
	maxDelayName  = "max-delay"
	unhealthyName = "unhealthy"

	// minDelay prevents any combination of settings from causing a busy loop.
	minDelay = 100 * time.Millisecond
	maxDelay = 24 * time.Hour
)

var definitions = []Setting{
	{Name: delayName, Example: "500ms", Help: "The backoff delay before the first restart.",
		valueType: newDurationValue(minDelay, maxDelay, func(s *Settings) *time.Duration { return &s.Delay })},
	{Name: "factor", Example: "1.5", Help: "How many times longer each delay is than the one before.",
		valueType: newNumberValue(1, 100, func(s *Settings) *float64 { return &s.Factor })},
	{Name: maxDelayName, Example: "5m", Help: "The maximum backoff delay.",
		valueType: newDurationValue(minDelay, maxDelay, func(s *Settings) *time.Duration { return &s.MaxDelay })},
	{Name: "stable-after", Example: "1m",
		Help:      "A run this long is stable, and resets the backoff delay, unless it was checked and never became healthy.",
		valueType: newDurationValue(time.Second, maxDelay, func(s *Settings) *time.Duration { return &s.StableAfter })},
	{Name: "jitter", Example: "0.2", Help: "Adds up to this fraction of each delay, at random.",
		valueType: newNumberValue(0, 1, func(s *Settings) *float64 { return &s.Jitter })},
	{Name: "clean-exit-delay", Example: "30s",
		Help:      "A constant delay after exit 0, for workers that end on purpose. Such a run counts as stable.",
		valueType: newOptionalDurationValue(minDelay, maxDelay, func(s *Settings) *time.Duration { return &s.CleanExitDelay })},
	{Name: "no-restart-codes", Example: "2,64-78", Help: "Exit codes that are final under any policy.",
		valueType: newCodesValue(func(s *Settings) *restart.CodeSet { return &s.NoRestartCodes })},
	{Name: "give-up-after", Example: "10", Help: "The maximum number of consecutive restarts without a stable run, under any policy.",
		valueType: newLimitValue(1_000_000, func(s *Settings) *int { return &s.GiveUpAfter })},
	{Name: unhealthyName, Example: "restart",
		Help: "Whether an unhealthy container is reported, also restarted, or not checked at all.",
		valueType: newChoiceValue(func(s *Settings) *OnUnhealthy { return &s.Unhealthy },
			ReportUnhealthy, RestartUnhealthy, IgnoreHealth)},
	{Name: "after", Example: "db:healthy,cache", LabelOnly: true,
		Help:      "Containers or compose services to wait for before each start.",
		valueType: newDependenciesValue(func(s *Settings) *Dependencies { return &s.After })},
	{Name: "after-timeout", Example: "30s", Help: "How long to wait for the containers in after. It then starts anyway.",
		valueType: newDurationValue(time.Second, maxDelay, func(s *Settings) *time.Duration { return &s.AfterTimeout })},
	{Name: "ignore", Example: "true", LabelOnly: true,
		Help:      "Leaves the container to containerd's restart plugin, which is off for one made by ctr.",
		valueType: newBoolValue(func(s *Settings) *bool { return &s.Ignore })},
}

// ListSettings lists every setting, in the order of the manual.
func ListSettings() []Setting { return slices.Clone(definitions) }

// GetLabelKey returns the setting's label key.
func (s Setting) GetLabelKey() string { return labelPrefix + s.Name }

// DescribeValues describes the values that the setting takes.
func (s Setting) DescribeValues() string { return s.accepts }

// GetValue returns the setting's value in settings, as text that parses back to it, and its origin.
func (s Setting) GetValue(settings Settings) (string, Origin) {
	return s.format(&settings), settings.origins[s.Name]
}

func isPolicyName(name string) bool {
	return name == "policy" || name == "restart" || name == policyKey
}

// lookupSetting finds a setting by its name, in any letter case.
func lookupSetting(name string) (Setting, error) {
	name = strings.ToLower(strings.TrimSpace(name))
	knownNames := make([]string, len(definitions))
	for i, setting := range definitions {
		if setting.Name == name {
			return setting, nil
		}
		knownNames[i] = setting.Name
	}
	if isPolicyName(name) {
		return Setting{}, errors.New("no such setting; the policy goes in the label " + policyKey + ", or nerdctl's --restart")
	}
	return Setting{}, fmt.Errorf("no such setting; use one of %s", strings.Join(knownNames, ", "))
}

// set parses input as the value of the setting name. It leaves s unchanged on an error.
func (s *Settings) set(name, input string, origin Origin) error {
	setting, err := lookupSetting(name)
	if err != nil {
		return err
	}
	if err := setting.parse(strings.TrimSpace(input), s); err != nil {
		return fmt.Errorf("%w; use %s, such as %s", err, setting.accepts, setting.Example)
	}
	// Copies of Settings share the map.
	origins := map[string]Origin{}
	maps.Copy(origins, s.origins)
	origins[setting.Name] = origin
	s.origins = origins
	return nil
}

// resolveDelayConflict resolves a delay above max-delay in favour of the more specific origin.
// If both have the same origin, it lowers the delay to max-delay and returns an error.
func (s *Settings) resolveDelayConflict() error {
	if s.Delay <= s.MaxDelay {
		return nil
	}
	delayOrigin := s.origins[delayName]
	maxDelayOrigin := s.origins[maxDelayName]
	if delayOrigin > maxDelayOrigin {
		s.MaxDelay = s.Delay
		return nil
	}
	s.Delay = s.MaxDelay
	if delayOrigin == maxDelayOrigin {
		return fmt.Errorf("longer than max-delay (%s); raise that or lower this", text.FormatExactDuration(s.MaxDelay))
	}
	return nil
}

// ParseNodeSettings applies flags, given by setting name, to the defaults.
func ParseNodeSettings(flags map[string]string) (Settings, error) {
	s := DefaultSettings()
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		if err := s.set(name, flags[name], FromFlag); err != nil {
			return Settings{}, fmt.Errorf("--%s %.60q: %w", name, flags[name], err)
		}
	}
	if err := s.resolveDelayConflict(); err != nil {
		return Settings{}, fmt.Errorf("--%s %q: %w", delayName, flags[delayName], err)
	}
	return s, nil
}

// parseSettingName returns what follows restartd/ in a label key that a user may set.
func parseSettingName(key string) (string, bool) {
	if isStateLabel(key) {
		return "", false
	}
	name, hasPrefix := strings.CutPrefix(strings.ToLower(strings.TrimSpace(key)), labelPrefix)
	return strings.TrimSpace(name), hasPrefix
}

var wrongSeparators = strings.NewReplacer(".", "-", "_", "-", ":", "-", "\\", "-")

// suggestLabel returns the key of the setting that differs from key only in its separators, or "".
func suggestLabel(key string) string {
	const program = "restartd"
	if len(key) <= len(program) || !strings.EqualFold(key[:len(program)], program) {
		return ""
	}
	name, hasSeparator := strings.CutPrefix(wrongSeparators.Replace(key[len(program):]), "-")
	if setting, err := lookupSetting(name); hasSeparator && err == nil {
		return setting.GetLabelKey()
	}
	return ""
}

// applyLabels returns s with the settings in labels applied. It appends each unusable label to problems.
func (s Settings) applyLabels(labels map[string]string, problems *[]Problem) Settings {
	addProblem := func(key string, err error) {
		*problems = append(*problems, Problem{Label: key, Value: labels[key], Reason: err.Error()})
	}
	// Descending, so that the lower-case spelling of a key comes first.
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(labels))) {
		if err := s.applyLabel(key, labels[key]); err != nil {
			addProblem(key, err)
		}
	}
	s.applyAutohealLabels(labels)
	if err := s.resolveDelayConflict(); err != nil {
		addProblem(labelPrefix+delayName, err)
	}
	return s
}

// applyLabel ignores a key that is neither a setting nor a misspelling of one.
func (s *Settings) applyLabel(key, value string) error {
	name, isSetting := parseSettingName(key)
	if !isSetting {
		if intendedKey := suggestLabel(key); intendedKey != "" {
			return fmt.Errorf("it has no effect; did you mean %s?", intendedKey)
		}
		return nil
	}
	if s.origins[name] == FromLabel {
		return fmt.Errorf("another label already sets %s; remove one", name)
	}
	return s.set(name, value, FromLabel)
}
