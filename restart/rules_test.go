package restart_test

import (
	"flag"
	"math"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/restartd/restartd/restart"
)

func TestMain(m *testing.M) {
	// Set before the flags are parsed, so that -rapid.seed still overrides it.
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

func newDurationGenerator(low, high time.Duration) *rapid.Generator[time.Duration] {
	return rapid.Map(rapid.Int64Range(int64(low), int64(high)), func(n int64) time.Duration { return time.Duration(n) })
}

func drawRules(t *rapid.T) restart.Rules {
	rules := restart.DockerRules()
	rules.Delay = newDurationGenerator(100*ms, time.Hour).Draw(t, "delay")
	rules.MaxDelay = newDurationGenerator(rules.Delay, 24*time.Hour).Draw(t, "max")
	rules.Factor = rapid.Float64Range(1, 100).Draw(t, "factor")
	rules.Jitter = rapid.Float64Range(0, 1).Draw(t, "jitter")
	return rules
}

func TestBackoffIsMonotonicAndBounded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rules := drawRules(t)
		consecutiveRestarts := rapid.IntRange(0, math.MaxInt32-1).Draw(t, "consecutiveRestarts")
		baseDelay := rules.GetBackoff(consecutiveRestarts, 0)
		if baseDelay < rules.Delay || baseDelay > rules.MaxDelay || rules.GetBackoff(consecutiveRestarts+1, 0) < baseDelay {
			t.Fatalf("backoff = %v, next = %v; expected non-decreasing values from Delay to MaxDelay", baseDelay, rules.GetBackoff(consecutiveRestarts+1, 0))
		}
		jitter := rules.GetBackoff(consecutiveRestarts, rapid.Float64Range(0, 1).Draw(t, "jitterSample")) - baseDelay
		if jitter < 0 || float64(jitter) > float64(baseDelay)*rules.Jitter {
			t.Fatalf("jitter = %v for backoff %v, expected a fraction from 0 to %v", jitter, baseDelay, rules.Jitter)
		}
	})
}

func TestDecideEnforcesLimitsForRandomRuns(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, _ := restart.ParsePolicy(rapid.SampledFrom([]string{"always", "unless-stopped", "on-failure", "on-failure:4"}).Draw(t, "policy"))
		rules := drawRules(t)
		rules.GiveUpAfter = rapid.IntRange(0, 5).Draw(t, "give-up-after")
		rules.NoRestartCodes, _ = restart.ParseCodes("78")
		var counters restart.Counters
		consecutiveCount := 0
		for restarts := range 30 {
			run := restart.Run{
				ExitCode: rapid.SampledFrom([]uint32{1, 1, 1, 1, 1, 137, 0, 78}).Draw(t, "code"),
				Duration: rapid.SampledFrom([]time.Duration{0, 0, time.Minute}).Draw(t, "duration"),
			}
			if run.Duration > 0 {
				consecutiveCount = 0
			}
			isFinal := run.ExitCode == 78 || (run.ExitCode == 0 && p.Mode() == restart.OnFailure) ||
				(p.MaxRetries() > 0 && restarts == p.MaxRetries()) || (rules.GiveUpAfter > 0 && consecutiveCount == rules.GiveUpAfter)
			decision := restart.Decide(p, rules, counters, run, 0)
			if decision.ShouldRestart() == isFinal {
				t.Fatalf("after %d restarts, %d consecutive, %+v gave %+v", restarts, consecutiveCount, run, decision)
			}
			if isFinal {
				return
			}
			counters = decision.Counters
			if counters.Count != restarts+1 || decision.Delay != rules.GetBackoff(consecutiveCount, 0) {
				t.Fatalf("after %d restarts, %d consecutive: %+v", restarts, consecutiveCount, decision)
			}
			consecutiveCount++
		}
	})
}

func TestDecideWithNonDefaultRules(t *testing.T) {
	rules := restart.DockerRules()
	rules.CleanExitDelay = 30 * time.Second
	rules.GiveUpAfter = 5
	rules.Jitter = 0.5
	rules.NoRestartCodes, _ = restart.ParseCodes("143")
	for name, test := range map[string]struct {
		policy              string
		consecutiveRestarts int
		run                 restart.Run
		jitterSample        float64
		expected            restart.Reason
		expectedDelay       time.Duration
	}{
		"a planned exit has a constant delay and no limit": {"always", 5, restart.Run{}, 0, restart.Planned, 30 * time.Second},
		"jitter adds its fraction":                         {"always", 1, restart.Run{ExitCode: 1}, 1, restart.Restart, 300 * ms},
		"unhealthy with code 0 is a failure":               {"on-failure", 0, restart.Run{Unhealthy: true}, 0, restart.Restart, 100 * ms},
		"unhealthy overrides a final code":                 {"always", 0, restart.Run{ExitCode: 143, Unhealthy: true}, 0, restart.Restart, 100 * ms},
		"a final code prevents the restart":                {"always", 0, restart.Run{ExitCode: 143}, 0, restart.FinalCode, 0},
		"a run that was never healthy is not stable":       {"always", 2, restart.Run{ExitCode: 1, Duration: time.Hour, NeverHealthy: true}, 0, restart.Restart, 400 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			actual := restart.Decide(mustParsePolicy(t, test.policy), rules, restart.Counters{ConsecutiveRestarts: test.consecutiveRestarts}, test.run, test.jitterSample)
			if actual.Reason != test.expected || actual.Delay != test.expectedDelay {
				t.Errorf("got %+v, expected %s after %v", actual, test.expected, test.expectedDelay)
			}
		})
	}
}

func TestCountsDoNotOverflow(t *testing.T) {
	maxCounters := restart.Counters{Count: math.MaxInt32, ConsecutiveRestarts: math.MaxInt32}
	actual := restart.Decide(mustParsePolicy(t, "always"), restart.DockerRules(), maxCounters, restart.Run{ExitCode: 1}, 0)
	if actual.Counters != maxCounters || actual.Delay != time.Minute {
		t.Errorf("got %+v, expected the same counts and a minute", actual)
	}
}
