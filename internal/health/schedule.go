// Package health executes a container's health check on Docker's schedule.
package health

import (
	"context"
	"errors"
	"time"

	"github.com/restartd/restartd/internal/clock"
	"github.com/restartd/restartd/internal/model"
)

// ProbeFunc runs the check once. failure is empty if it passed. After an error the result
// is unknown. isExtra is set for a probe that Docker's schedule does not have.
type ProbeFunc func(ctx context.Context, isExtra bool) (failure string, err error)

// ScheduleProgress is the state of one run's probes, which the next Schedule for that run continues.
type ScheduleProgress struct {
	// HasPassed ends the start period.
	HasPassed bool
	// FailureCount is the number of consecutive scheduled probes that have failed.
	FailureCount int
	// NextProbeAt is the time of the next scheduled probe, or zero if that is not set yet.
	NextProbeAt time.Time
}

// Schedule probes one run of a container.
type Schedule struct {
	Check model.HealthCheck
	Probe ProbeFunc
	// Age is how long the run has lasted so far.
	Age time.Duration
	// FastPolling adds a probe now, and then one per
	// start interval. Such a probe can pass, but its failure never counts.
	FastPolling bool
	// InitialOffset, from 0 to 1, is how far into an interval to begin with a run that is older than that, so that a new daemon does not probe all at once.
	InitialOffset float64
	Progress      *ScheduleProgress
	// Report is called whenever the health status changes.
	Report func(model.HealthResult)

	startedAt time.Time
	reported  model.Health
}

// Run probes until ctx ends.
func (s Schedule) Run(ctx context.Context) {
	s.startedAt = time.Now().Add(-s.Age)
	if s.Progress.NextProbeAt.IsZero() {
		s.Progress.NextProbeAt = time.Now().Add(s.getFirstDelay())
	}
	for nextExtraAt := time.Now(); ; nextExtraAt = time.Now().Add(s.Check.StartInterval) {
		probeAt := s.Progress.NextProbeAt
		isExtra := s.FastPolling && nextExtraAt.Before(probeAt)
		if isExtra {
			probeAt = nextExtraAt
		}
		if !clock.Sleep(ctx, time.Until(probeAt)) {
			return
		}
		failureCounts := !isExtra && !s.isInStartPeriod()
		failure, err := s.Probe(ctx, isExtra)
		if ctx.Err() != nil {
			return
		}
		s.recordResult(failure, err, failureCounts)
		if !isExtra {
			s.Progress.NextProbeAt = time.Now().Add(s.getInterval())
		}
	}
}

func (s *Schedule) isInStartPeriod() bool {
	return !s.Progress.HasPassed && time.Since(s.startedAt) < s.Check.StartPeriod
}

func (s *Schedule) getInterval() time.Duration {
	if s.isInStartPeriod() {
		return min(s.Check.StartInterval, s.Check.Interval)
	}
	return s.Check.Interval
}

func (s *Schedule) getFirstDelay() time.Duration {
	if s.Age <= s.getInterval() {
		return s.getInterval() - s.Age
	}
	return time.Duration(float64(s.getInterval()) * s.InitialOffset)
}

func (s *Schedule) recordResult(failure string, err error, failureCounts bool) {
	switch {
	case errors.Is(err, ErrCannotProbe):
		s.report(model.HealthResult{Status: model.HealthUnknown, Detail: err.Error()})
	case err != nil:
	case failure == "":
		s.Progress.HasPassed = true
		s.Progress.FailureCount = 0
		s.report(model.HealthResult{Status: model.HealthHealthy})
	case failureCounts:
		s.Progress.FailureCount++
		if s.Progress.FailureCount >= s.Check.Retries {
			s.report(model.HealthResult{Status: model.HealthUnhealthy, Detail: failure})
		}
	}
}

func (s *Schedule) report(health model.HealthResult) {
	if health.Status != s.reported {
		s.reported = health.Status
		s.Report(health)
	}
}
