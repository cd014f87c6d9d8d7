package health_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/restartd/restartd/internal/health"
	"github.com/restartd/restartd/internal/model"
)

// probeResult is what one call of Schedule.Probe returns.
type probeResult struct {
	failure string
	err     error
}

// healthReport is one call of Schedule.Report.
type healthReport struct {
	elapsed time.Duration
	status  model.Health
}

func TestSchedule(t *testing.T) {
	check := model.HealthCheck{Interval: 10 * time.Second, StartInterval: 2 * time.Second, Retries: 2}
	checkWithStartPeriod := check
	checkWithStartPeriod.StartPeriod = 5 * time.Second
	var (
		passed          = probeResult{}
		failed          = probeResult{failure: "failed"}
		containerdError = probeResult{err: errors.New("containerd error")}
		cannotProbe     = probeResult{err: health.ErrCannotProbe}
	)
	for name, test := range map[string]struct {
		schedule health.Schedule
		results  []probeResult
		expected []healthReport
	}{
		"only consecutive failures count": {
			schedule: health.Schedule{Check: check},
			results:  []probeResult{failed, passed, failed, failed, failed},
			expected: []healthReport{{20 * time.Second, model.HealthHealthy}, {40 * time.Second, model.HealthUnhealthy}},
		},
		"containerd error is not a failure": {
			schedule: health.Schedule{Check: check},
			results:  []probeResult{failed, containerdError, containerdError, containerdError, failed},
			expected: []healthReport{{50 * time.Second, model.HealthUnhealthy}},
		},
		"ErrCannotProbe is not a failure": {
			schedule: health.Schedule{Check: check},
			results:  []probeResult{cannotProbe, cannotProbe, cannotProbe, passed},
			expected: []healthReport{{10 * time.Second, model.HealthUnknown}, {40 * time.Second, model.HealthHealthy}},
		},
		"InitialOffset delays the first probe": {
			schedule: health.Schedule{Check: check, Age: time.Hour, InitialOffset: 0.5},
			results:  []probeResult{passed},
			expected: []healthReport{{5 * time.Second, model.HealthHealthy}},
		},
		"failures in the start period do not count": {
			schedule: health.Schedule{Check: checkWithStartPeriod},
			results:  slices.Repeat([]probeResult{failed}, 4),
			expected: []healthReport{{16 * time.Second, model.HealthUnhealthy}},
		},
		"success ends the start period": {
			schedule: health.Schedule{Check: checkWithStartPeriod},
			results:  []probeResult{passed, failed, failed},
			expected: []healthReport{{2 * time.Second, model.HealthHealthy}, {22 * time.Second, model.HealthUnhealthy}},
		},
		"old task is probed immediately": {
			schedule: health.Schedule{Check: checkWithStartPeriod, Age: time.Hour},
			results:  []probeResult{failed, failed},
			expected: []healthReport{{10 * time.Second, model.HealthUnhealthy}},
		},
		"fast polling detects success early": {
			schedule: health.Schedule{Check: check, FastPolling: true},
			results:  []probeResult{failed, passed},
			expected: []healthReport{{2 * time.Second, model.HealthHealthy}},
		},
		"failures of extra probes do not count": {
			schedule: health.Schedule{Check: check, FastPolling: true},
			results:  slices.Repeat([]probeResult{failed}, 11),
			expected: []healthReport{{20 * time.Second, model.HealthUnhealthy}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if actual := runSchedule(t.Context(), test.schedule, test.results); !slices.Equal(actual, test.expected) {
					t.Errorf("reports = %+v, expected %+v", actual, test.expected)
				}
			})
		})
	}
}

// runSchedule runs schedule until its probes have consumed results, and returns what it has reported.
func runSchedule(ctx context.Context, schedule health.Schedule, results []probeResult) (reports []healthReport) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	startedAt := time.Now()
	schedule.Report = func(result model.HealthResult) {
		reports = append(reports, healthReport{elapsed: time.Since(startedAt), status: result.Status})
	}
	schedule.Probe = func(context.Context, bool) (string, error) {
		if len(results) == 0 {
			cancel()
			return "cancelled", nil
		}
		result := results[0]
		results = results[1:]
		return result.failure, result.err
	}
	schedule.Progress = &health.ScheduleProgress{}
	schedule.Run(ctx)
	return reports
}

type failingExecutor struct{}

func (failingExecutor) Probe(context.Context, model.ContainerKey, model.HealthCheck) (string, error) {
	return "failed", nil
}

func TestChangeOfFastPollingKeepsScheduleAndFailureCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		prober := health.Prober{Goroutines: &running, OnChange: func() {}, Executor: failingExecutor{}}
		check := model.HealthCheck{Interval: 10 * time.Second, StartInterval: time.Second, Retries: 3}
		for age := time.Duration(0); age <= 30*time.Second; age += 3 * time.Second {
			synctest.Wait()
			if isUnhealthy := prober.GetHealth().Status == model.HealthUnhealthy; isUnhealthy != (age == 30*time.Second) {
				t.Errorf("health after %s is %q; expected unhealthy only after 30s", age, prober.GetHealth().Status)
			}
			prober.SetTarget(ctx, &model.Target{Pid: 1, Check: check, FastPolling: age%(6*time.Second) == 0}, age)
			time.Sleep(3 * time.Second)
		}
		cancel()
		running.Wait()
	})
}
