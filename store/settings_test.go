package store_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/restartd/restartd/store"
)

func getSettingValue(t testing.TB, settings store.Settings, name string) (string, store.Origin) {
	t.Helper()
	for _, setting := range store.ListSettings() {
		if setting.Name == name {
			return setting.GetValue(settings)
		}
	}
	t.Fatalf("no setting %q", name)
	return "", 0
}

func TestSettingValuesAreNormalized(t *testing.T) {
	for _, test := range []struct{ setting, input, expected string }{
		{"delay", " 500MS\r\n", "500ms"},
		{"delay", "5 s", "5s"},
		{"delay", "1.5s", "1.5s"},
		{"max-delay", "2 Minutes", "2m"},
		{"max-delay", "1h 30min", "1h30m"},
		{"factor", " 1.50 ", "1.5"},
		{"jitter", ".2", "0.2"},
		{"clean-exit-delay", "0", "none"},
		{"no-restart-codes", "78 , 2", "2,78"},
		{"give-up-after", "Never", "0"},
		{"unhealthy", "IGNORE", "ignore"},
		{"ignore", "Yes", "true"},
		{"after", " db , Cache,db,", "db,Cache"},
		{"after", "db : Healthy,Job:completed, cache:started,db:healthy", "db:healthy,Job:completed,cache:started"},
	} {
		t.Run(test.setting+"="+test.input, func(t *testing.T) {
			for _, key := range []string{"restartd/" + test.setting, strings.ToUpper("restartd/" + test.setting)} {
				c := parseLabels(labels{key: test.input})
				actual, origin := getSettingValue(t, c.Settings, test.setting)
				if actual != test.expected || origin != store.FromLabel || len(c.Problems) > 0 {
					t.Errorf("%s: value %q from %v, problems %v; expected %q from a label",
						key, actual, origin, c.Problems, test.expected)
				}
			}
		})
	}
}

func TestInvalidValueIsReportedAndDefaultApplies(t *testing.T) {
	var tooManyNames []string
	for i := range 33 {
		tooManyNames = append(tooManyNames, fmt.Sprint("c", i))
	}
	for _, test := range []struct{ setting, input, expectedError string }{
		{"delay", "5", "no unit"},
		{"delay", "1,5s", "not a duration"},
		{"delay", "1 5s", "not a duration"},
		{"delay", "1ms", "from 100ms to 24h"},
		{"max-delay", "-1s", "out of range"},
		{"stable-after", "999999h", "out of range"},
		{"factor", "0.5", "out of range"},
		{"factor", "NaN", "out of range"},
		{"factor", "1,5", "not a number"},
		{"jitter", "20%", "such as 0.2"},
		{"no-restart-codes", "300", "0 to 255"},
		{"give-up-after", "5m", "whole number"},
		{"give-up-after", "99999999999999999999", "out of range"},
		{"unhealthy", "true", "report, restart or ignore"},
		{"after", "db cache", "commas"},
		{"after", strings.Join(tooManyNames, ","), "too many"},
		{"after", "db:ready", ":completed"},
		{"after", "db:", "not a condition"},
		{"after", ":healthy", "not a name"},
		{"after", "db,db:started", "two conditions"},
		{"ignore", "maybe", "true or false"},
	} {
		t.Run(fmt.Sprintf("%s=%.20s", test.setting, test.input), func(t *testing.T) {
			c := parseLabels(labels{"restartd/" + test.setting: test.input})
			actual, _ := getSettingValue(t, c.Settings, test.setting)
			expected, _ := getSettingValue(t, store.DefaultSettings(), test.setting)
			if actual != expected {
				t.Errorf("value = %q, expected %q", actual, expected)
			}
			if len(c.Problems) != 1 || !strings.Contains(c.Problems[0].Error(), test.expectedError) {
				t.Errorf("problems = %v, expected one that contains %q", c.Problems, test.expectedError)
			}
		})
	}
}

func TestUnknownAndDuplicateKeysAreReported(t *testing.T) {
	c := parseLabels(labels{"restartd/maxdelay": "5m", "restartd/delay": "1s", "restartd/Delay": "2s"})
	if c.Settings.Delay != time.Second || len(c.Problems) != 2 || !strings.Contains(c.Problems[0].Error(), "max-delay") {
		t.Errorf("delay %v, problems %v; expected 1s and 2 problems", c.Settings.Delay, c.Problems)
	}
}

func TestDelayConflictIsResolvedByOrigin(t *testing.T) {
	nodeSettings, err := store.ParseNodeSettings(labels{"delay": "10s"})
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		name                 string
		labels               labels
		expectedDelay        time.Duration
		expectedProblemCount int
	}{
		{"delay label", labels{"restartd/delay": "5m"}, 5 * time.Minute, 0},
		{"max-delay label", labels{"restartd/max-delay": "5s"}, 5 * time.Second, 0},
		{"both labels", labels{"restartd/delay": "5m", "restartd/max-delay": "2m"}, 2 * time.Minute, 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := store.ParseContainer(newRecord(test.labels), nodeSettings)
			if actual := c.Settings.GetBackoff(0, 0); actual != test.expectedDelay {
				t.Errorf("first backoff delay = %v, expected %v", actual, test.expectedDelay)
			}
			if len(c.Problems) != test.expectedProblemCount {
				t.Errorf("problems = %v, expected %d", c.Problems, test.expectedProblemCount)
			}
		})
	}
	if value, origin := getSettingValue(t, nodeSettings, "delay"); value != "10s" || origin != store.FromFlag {
		t.Errorf("a container's labels changed the node's settings: %s from %v", value, origin)
	}
	if _, err := store.ParseNodeSettings(labels{"delay": "5m", "max-delay": "1m"}); err == nil {
		t.Error("flags that contradict each other were accepted")
	}
}

func TestApplyAssignments(t *testing.T) {
	c := parseLabels(labels{
		policyLabel: "always", "restartd/Delay": "1s", "restartd/typo": "1",
		"restartd/factor": "bad", "restartd/policy": "no", "restartd/restart": "no",
	})
	patch, err := c.ApplyAssignments([]string{" Policy = On-Failure:3", "restartd/delay=2 sec", "typo=", "restartd/restart="})
	if err != nil {
		t.Fatal(err)
	}
	expected := labels{policyLabel: "on-failure:3", "restartd/delay": "2s", "restartd/factor": "bad"}
	if actual := applyPatch(t, c, patch).Labels; fmt.Sprint(actual) != fmt.Sprint(expected) {
		t.Errorf("labels = %v, expected %v", actual, expected)
	}
	for name, invalidAssignments := range map[string][]string{
		"no equals sign":        {"delay"},
		"empty policy":          {policyLabel + "="},
		"invalid value":         {"delay=5"},
		"invalid policy":        {"policy=allways"},
		"state label":           {"state={}"},
		"unknown setting":       {"nonsense="},
		"delay above max-delay": {"delay=5m", "max-delay=1m"},
		"no health check":       {"unhealthy=restart"},
	} {
		t.Run(name, func(t *testing.T) {
			patch, err := c.ApplyAssignments(append([]string{"jitter=0.1"}, invalidAssignments...))
			if err == nil || patch != nil {
				t.Errorf("patch %v, error %v; expected only an error", patch, err)
			}
		})
	}
}

func FuzzSetting(f *testing.F) {
	definitions := store.ListSettings()
	for i, setting := range definitions {
		f.Add(uint8(i), setting.Example)
	}
	f.Fuzz(func(t *testing.T, index uint8, input string) {
		setting := definitions[int(index)%len(definitions)]
		settings := parseLabels(labels{setting.GetLabelKey(): input}).Settings
		if first := settings.GetBackoff(0, 0); first < 100*time.Millisecond || settings.GetBackoff(1<<30, 1) > 48*time.Hour {
			t.Fatalf("%s=%q gives backoff delays out of bounds: %+v", setting.Name, input, settings)
		}
		formatted, _ := setting.GetValue(settings)
		reparsed, _ := setting.GetValue(parseLabels(labels{setting.GetLabelKey(): formatted}).Settings)
		if reparsed != formatted {
			t.Fatalf("%s=%q is formatted as %q, which parses as %q", setting.Name, input, formatted, reparsed)
		}
	})
}
