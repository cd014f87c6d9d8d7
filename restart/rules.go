package restart

import (
	"math"
	"time"
)

// Rules refine a Policy. Start from DockerRules.
type Rules struct {
	// Delay is the first backoff delay. Each consecutive restart multiplies it by Factor, up to MaxDelay.
	Delay    time.Duration
	Factor   float64
	MaxDelay time.Duration
	// StableAfter is the duration of a run that resets the backoff delay.
	StableAfter time.Duration
	// Jitter is the largest fraction of a delay that is added to it at random.
	Jitter float64
	// CleanExitDelay, unless 0, is a constant delay after exit code 0. Such a run counts as stable.
	CleanExitDelay time.Duration
	// NoRestartCodes are the exit codes that no policy restarts.
	NoRestartCodes CodeSet
	// GiveUpAfter, unless 0, limits the consecutive restarts without a stable run.
	GiveUpAfter int
}

// DockerRules returns Docker's backoff: 100 ms, doubling up to a minute, reset by a run of 10 s.
func DockerRules() Rules {
	return Rules{Delay: 100 * time.Millisecond, Factor: 2, MaxDelay: time.Minute, StableAfter: 10 * time.Second}
}

// GetBackoff returns the delay after consecutiveRestarts. jitterSample, from 0 to 1, is the share of the jitter to add.
func (r Rules) GetBackoff(consecutiveRestarts int, jitterSample float64) time.Duration {
	// A large exponent gives +Inf, which is then capped.
	uncapped := float64(r.Delay) * math.Pow(r.Factor, float64(consecutiveRestarts))
	if uncapped < float64(r.MaxDelay) {
		return r.addJitter(time.Duration(uncapped), jitterSample)
	}
	return r.addJitter(r.MaxDelay, jitterSample)
}

func (r Rules) addJitter(delay time.Duration, jitterSample float64) time.Duration {
	return delay + time.Duration(float64(delay)*r.Jitter*jitterSample)
}

// Counters is the state that one decision passes to the next.
type Counters struct {
	// Count is the number of restarts: Docker's RestartCount.
	Count int
	// ConsecutiveRestarts is the number of restarts since the last stable run.
	ConsecutiveRestarts int
}

// Run describes a run that has ended.
type Run struct {
	ExitCode        uint32
	Duration        time.Duration
	ManuallyStopped bool
	// Unhealthy marks a run that was stopped for a failing health check. It is a failure regardless of ExitCode.
	Unhealthy bool
	// NeverHealthy marks a run that failed every probe. It is not stable regardless of Duration.
	NeverHealthy bool
}

// Reason identifies the rule that determined a Decision.
type Reason string

// The reasons. Only the first two restart the container.
const (
	Restart                 Reason = "restart"
	Planned                 Reason = "planned"       // exit code 0 under CleanExitDelay
	NoPolicy                Reason = "no-policy"     // the policy is no
	Stopped                 Reason = "stopped"       // a user stopped the container
	Succeeded               Reason = "succeeded"     // exit code 0 under on-failure
	FinalCode               Reason = "final-code"    // one of NoRestartCodes
	LimitReached            Reason = "limit-reached" // the limit of on-failure:N
	ConsecutiveLimitReached Reason = "give-up-after" // the limit GiveUpAfter
)

// Decision is what follows a run.
type Decision struct {
	Reason Reason
	// Delay is the backoff delay, if the decision is to restart.
	Delay time.Duration
	// Counters includes the restart, if the decision is to restart.
	Counters Counters
}

// ShouldRestart reports whether the container must run again.
func (d Decision) ShouldRestart() bool { return d.Reason == Restart || d.Reason == Planned }

// Decide applies policy and rules to the end of run. before holds the counters up to that run.
//
// As in Docker, the policy always ignores run.ManuallyStopped. To keep a stopped container
// down under that policy, the caller does not ask, or cancels the delay.
func Decide(policy Policy, rules Rules, before Counters, run Run, jitterSample float64) Decision {
	isClean := run.ExitCode == 0 && !run.Unhealthy
	isPlanned := isClean && rules.CleanExitDelay > 0
	consecutiveRestarts := before.ConsecutiveRestarts
	if isPlanned || (run.Duration >= rules.StableAfter && !run.NeverHealthy) {
		consecutiveRestarts = 0
	}

	decision := Decision{Counters: before}
	switch {
	case policy.mode == No:
		decision.Reason = NoPolicy
	case run.ManuallyStopped && policy.mode != Always:
		decision.Reason = Stopped
	case isClean && policy.mode == OnFailure:
		decision.Reason = Succeeded
	case !run.Unhealthy && rules.NoRestartCodes.Contains(run.ExitCode):
		decision.Reason = FinalCode
	case policy.IsLimitReached(before.Count):
		decision.Reason = LimitReached
	case rules.GiveUpAfter > 0 && consecutiveRestarts >= rules.GiveUpAfter:
		decision.Reason = ConsecutiveLimitReached
	case isPlanned:
		decision.Reason = Planned
		decision.Delay = rules.addJitter(rules.CleanExitDelay, jitterSample)
		decision.Counters = Counters{Count: incrementSaturating(before.Count)}
	default:
		decision.Reason = Restart
		decision.Delay = rules.GetBackoff(consecutiveRestarts, jitterSample)
		decision.Counters.Count = incrementSaturating(before.Count)
		decision.Counters.ConsecutiveRestarts = incrementSaturating(consecutiveRestarts)
	}
	return decision
}

// DecideStart decides on a start that is not counted as a restart, such as one at boot or a retry.
// The first attempt has no delay. Each of failureCount continues the backoff from counters.ConsecutiveRestarts.
func DecideStart(policy Policy, rules Rules, counters Counters, failureCount int, jitterSample float64) Decision {
	if policy.mode == No {
		return Decision{Reason: NoPolicy, Counters: counters}
	}
	decision := Decision{Reason: Restart, Counters: counters}
	if failureCount > 0 {
		exponent := min(counters.ConsecutiveRestarts, math.MaxInt32-failureCount) + failureCount - 1
		decision.Delay = rules.GetBackoff(exponent, jitterSample)
	}
	return decision
}

// incrementSaturating stops at the largest int of a 32-bit CPU.
func incrementSaturating(count int) int { return min(count, math.MaxInt32-1) + 1 }
