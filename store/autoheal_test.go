package store_test

import (
	"testing"
	"time"

	"github.com/restartd/restartd/store"
)

func TestAutohealStopTimeout(t *testing.T) {
	for name, test := range map[string]struct {
		input                string
		expectedTimeout      time.Duration
		expectedProblemCount int
	}{
		"empty":        {"", 10 * time.Second, 0},
		"seconds":      {"30", 30 * time.Second, 0},
		"duration":     {" 2m ", 2 * time.Minute, 0},
		"zero":         {"0", 0, 0},
		"no timeout":   {"-1", 24 * time.Hour, 0},
		"negative":     {"-5", 10 * time.Second, 1},
		"too large":    {"864000", 10 * time.Second, 1},
		"not a number": {"soon", 10 * time.Second, 1},
	} {
		t.Run(name, func(t *testing.T) {
			c := parseLabels(labels{"autoheal.stop.timeout": test.input})
			if c.UnhealthyStopTimeout != test.expectedTimeout {
				t.Errorf("UnhealthyStopTimeout = %s, expected %s", c.UnhealthyStopTimeout, test.expectedTimeout)
			}
			if len(c.Problems) != test.expectedProblemCount {
				t.Errorf("problems = %v, expected %d", c.Problems, test.expectedProblemCount)
			}
			if c.StopTimeout != 10*time.Second {
				t.Errorf("StopTimeout = %s, expected 10s", c.StopTimeout)
			}
		})
	}
}

func TestAutohealFalseOptsOutOfNodeDefault(t *testing.T) {
	defaults, err := store.ParseNodeSettings(map[string]string{"unhealthy": "restart"})
	if err != nil {
		t.Fatal(err)
	}
	c := store.ParseContainer(newRecord(labels{"autoheal": "False"}), defaults)
	if action := c.Settings.Unhealthy; action != store.ReportUnhealthy {
		t.Errorf("unhealthy is %s, expected report", action)
	}
}
