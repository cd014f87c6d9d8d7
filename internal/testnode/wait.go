package testnode

import (
	"fmt"
	"time"
)

// WaitOptions is the timing of WaitUntil.
type WaitOptions struct {
	// Timeout is the time after which a failed poll is the last one.
	Timeout time.Duration
	// Interval is the delay between two polls.
	Interval time.Duration
}

// nodeWaitOptions applies to the waits of this package.
var nodeWaitOptions = WaitOptions{Timeout: waitTimeout, Interval: 10 * time.Millisecond}

// WaitUntil calls poll until it returns true, and returns the last value that poll returned. It calls poll at least
// once, even if options.Timeout is not positive. On a timeout, the error contains description and that value.
func WaitUntil[T any](description string, options WaitOptions, poll func() (value T, isDone bool)) (T, error) {
	deadline := time.Now().Add(options.Timeout)
	for {
		value, isDone := poll()
		if isDone {
			return value, nil
		}
		if !time.Now().Before(deadline) {
			return value, fmt.Errorf("timed out after %s waiting for %s; last value: %+v", options.Timeout, description, value)
		}
		time.Sleep(options.Interval)
	}
}
