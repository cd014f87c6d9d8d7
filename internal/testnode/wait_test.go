package testnode

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitUntil(t *testing.T) {
	for _, test := range []struct {
		name          string
		timeout       time.Duration
		expectedValue int
		expectedError string
	}{
		{name: "success before the timeout", timeout: time.Minute, expectedValue: 3},
		{name: "success at the timeout", timeout: 2 * time.Second, expectedValue: 3},
		{name: "timeout", timeout: time.Second, expectedValue: 2, expectedError: "timed out after 1s waiting for poll 3; last value: 2"},
		{name: "negative timeout", timeout: -time.Second, expectedValue: 1, expectedError: "timed out after -1s waiting for poll 3; last value: 1"},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pollCount := 0
				value, err := WaitUntil("poll 3", WaitOptions{Timeout: test.timeout, Interval: time.Second}, func() (int, bool) {
					pollCount++
					return pollCount, pollCount == 3
				})
				actualError := ""
				if err != nil {
					actualError = err.Error()
				}
				if value != test.expectedValue || actualError != test.expectedError {
					t.Errorf("WaitUntil returned %d, %q; expected %d, %q", value, actualError, test.expectedValue, test.expectedError)
				}
			})
		})
	}
}
