package restart_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/restartd/restartd/restart"
)

const ms = time.Millisecond

func mustParsePolicy(t testing.TB, text string) restart.Policy {
	t.Helper()
	p, err := restart.ParsePolicy(text)
	if err != nil {
		t.Fatalf("ParsePolicy(%q): %v", text, err)
	}
	return p
}

// reportFailure reports a failed run of length duration to m, and returns the decision and the channel of its backoff delay.
func reportFailure(t *testing.T, m *restart.Manager, duration time.Duration) (restart.Decision, <-chan error) {
	t.Helper()
	decision, delayResult, err := m.ShouldRestart(1, false, duration)
	if err != nil || !decision.ShouldRestart() {
		t.Fatalf("ShouldRestart = %+v, %v; expected a restart", decision, err)
	}
	return decision, delayResult
}

func waitForDelay(t *testing.T, delayResult <-chan error) {
	t.Helper()
	if err := <-delayResult; err != nil {
		t.Fatalf("delay result = %v, expected nil", err)
	}
}

// assertDelay reports a failed run of length duration to m, and checks that both Decision.Delay and the elapsed time equal expected.
func assertDelay(t *testing.T, m *restart.Manager, duration, expected time.Duration) restart.Decision {
	t.Helper()
	startTime := time.Now()
	decision, delayResult := reportFailure(t, m, duration)
	waitForDelay(t, delayResult)
	if decision.Delay != expected || time.Since(startTime) != expected {
		t.Fatalf("delay %v, waited %v; expected %v", decision.Delay, time.Since(startTime), expected)
	}
	return decision
}

func TestBackoffDoublesToMaxAndResetsAfterStableRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := restart.New(mustParsePolicy(t, "always"), 0)
		for _, expected := range []int{100, 200, 400, 800, 1600, 3200, 6400, 12800, 25600, 51200, 60000, 60000} {
			assertDelay(t, m, 0, time.Duration(expected)*ms)
		}
		assertDelay(t, m, 10*time.Second-1, time.Minute)
		if actual := assertDelay(t, m, 10*time.Second, 100*ms).Counters.Count; actual != 14 {
			t.Errorf("count after a stable run = %d, expected 14", actual)
		}
		assertDelay(t, m, 0, 200*ms)
	})
}

func TestOnFailureAllowsExactlyNRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := restart.New(mustParsePolicy(t, "on-failure:3"), 2)
		assertDelay(t, m, 0, 100*ms)
		decision, delayResult, err := m.ShouldRestart(1, false, time.Hour)
		if decision.Reason != restart.LimitReached || decision.Counters.Count != 3 || delayResult != nil || err != nil {
			t.Errorf("fourth failure = %+v, %v, %v; expected LimitReached, count 3, no channel", decision, delayResult, err)
		}
	})
}

func TestReasonByPolicy(t *testing.T) {
	for name, test := range map[string]struct {
		policy   string
		exitCode uint32
		stopped  bool
		expected restart.Reason
	}{
		"no after failure":             {"no", 1, false, restart.NoPolicy},
		"always after success":         {"always", 0, false, restart.Restart},
		"always after stop":            {"always", 143, true, restart.Restart},
		"unless-stopped after success": {"unless-stopped", 0, false, restart.Restart},
		"unless-stopped after stop":    {"unless-stopped", 143, true, restart.Stopped},
		"on-failure after success":     {"on-failure", 0, false, restart.Succeeded},
		"on-failure without limit":     {"on-failure:0", 1, false, restart.Restart},
		"on-failure after stop":        {"on-failure", 143, true, restart.Stopped},
	} {
		t.Run(name, func(t *testing.T) {
			m := restart.New(mustParsePolicy(t, test.policy), 1000)
			if actual, _, _ := m.ShouldRestart(test.exitCode, test.stopped, 0); actual.Reason != test.expected {
				t.Errorf("reason = %s, expected %s", actual.Reason, test.expected)
			}
			m.Cancel()
		})
	}
}

func TestShouldRestartDuringDelayFailsAndKeepsCounters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := restart.New(mustParsePolicy(t, "always"), 0)
		_, delayResult := reportFailure(t, m, 0)
		if _, _, err := m.ShouldRestart(1, false, 0); !errors.Is(err, restart.ErrAlreadyWaiting) {
			t.Fatalf("second call: %v, expected ErrAlreadyWaiting", err)
		}
		waitForDelay(t, delayResult)
		if actual := assertDelay(t, m, 0, 200*ms).Counters.Count; actual != 2 {
			t.Errorf("count = %d, expected 2", actual)
		}
	})
}

func TestCancelEndsDelayAndRejectsLaterCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := restart.New(mustParsePolicy(t, "always"), 0)
		_, delayResult := reportFailure(t, m, 0)
		time.Sleep(99 * ms)
		m.Cancel()
		m.Cancel()
		if err := <-delayResult; !errors.Is(err, restart.ErrRestartCanceled) {
			t.Errorf("delay result = %v, expected ErrRestartCanceled", err)
		}
		time.Sleep(time.Minute)
		if len(delayResult) != 0 {
			t.Error("the canceled delay yielded a second value")
		}
		if decision, _, err := m.ShouldRestart(1, false, 0); decision.ShouldRestart() || !errors.Is(err, restart.ErrRestartCanceled) {
			t.Errorf("call after Cancel = %+v, %v; expected ErrRestartCanceled", decision, err)
		}
	})
}

// synctest also fails the test if a goroutine stays blocked on the channel.
func TestUnreadDelayChannelDoesNotBlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := restart.New(mustParsePolicy(t, "always"), 0)
		reportFailure(t, m, 0)
		time.Sleep(101 * ms)
		assertDelay(t, m, 0, 200*ms)
	})
}

func TestSetPolicyKeepsCountAndDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := restart.New(mustParsePolicy(t, "always"), 0)
		assertDelay(t, m, 0, 100*ms)
		assertDelay(t, m, 0, 200*ms)
		m.SetPolicy(mustParsePolicy(t, "on-failure:3"))
		assertDelay(t, m, 0, 400*ms)
		if decision, _, _ := m.ShouldRestart(1, false, 0); decision.Reason != restart.LimitReached {
			t.Errorf("reason = %s, expected LimitReached", decision.Reason)
		}
	})
}

func TestScheduleContinuesSavedDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := restart.New(mustParsePolicy(t, "always"), 0)
		request := restart.Request{Counters: restart.Counters{Count: 3, ConsecutiveRestarts: 3}, Since: time.Hour, IncrementsRestartCount: true}
		startTime := time.Now()
		decision, delayResult, _ := m.Schedule(request, time.Hour+300*ms)
		waitForDelay(t, delayResult)
		if decision.Delay != 800*ms || time.Since(startTime) != 500*ms {
			t.Errorf("delay %v, waited %v; expected 800ms and 500ms", decision.Delay, time.Since(startTime))
		}
		assertDelay(t, m, 0, 1600*ms)
	})
}

func TestScheduleKeepsDelayUntilInputChanges(t *testing.T) {
	slowRules := restart.DockerRules()
	slowRules.Delay = time.Second
	for name, test := range map[string]struct {
		change           func(*restart.Manager, *restart.Request)
		expectedCanceled bool
	}{
		"no change":   {func(*restart.Manager, *restart.Request) {}, false},
		"policy":      {func(m *restart.Manager, _ *restart.Request) { m.SetPolicy(restart.Policy{}) }, true},
		"rules":       {func(m *restart.Manager, _ *restart.Request) { m.SetRules(slowRules) }, true},
		"request":     {func(_ *restart.Manager, request *restart.Request) { request.Since++ }, true},
		"CancelDelay": {func(m *restart.Manager, _ *restart.Request) { m.CancelDelay() }, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := restart.New(mustParsePolicy(t, "always"), 0)
				request := restart.Request{IncrementsRestartCount: true}
				_, firstResult, _ := m.Schedule(request, 0)
				test.change(m, &request)
				decision, secondResult, err := m.Schedule(request, 0)
				isCanceled := errors.Is(<-firstResult, restart.ErrRestartCanceled)
				if err != nil || isCanceled != test.expectedCanceled || (secondResult != firstResult) != test.expectedCanceled {
					t.Errorf("first delay canceled: %t, expected %t; error: %v", isCanceled, test.expectedCanceled, err)
				}
				if decision.Counters.Count > 1 {
					t.Errorf("one exit was counted %d times", decision.Counters.Count)
				}
			})
		})
	}
}

func TestFailedStartsIncreaseDelayButNotRestartCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := restart.New(mustParsePolicy(t, "on-failure:1"), 1)
		for failureCount, expected := range []time.Duration{0, 100 * ms, 200 * ms} {
			decision, delayResult, err := m.Schedule(restart.Request{Counters: restart.Counters{Count: 1}, FailureCount: failureCount}, 0)
			if err != nil || !decision.ShouldRestart() || decision.Delay != expected || decision.Counters.Count != 1 {
				t.Fatalf("after %d failures: %+v, %v; expected a start in %v at count 1", failureCount, decision, err, expected)
			}
			waitForDelay(t, delayResult)
		}
	})
}
