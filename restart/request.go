package restart

import "time"

// Request holds every input of one decision except the policy and the rules. A caller that saves it can
// repeat the decision after a change of policy or a restart of its own, and the exit is still counted once.
type Request struct {
	// Counters are the values before the decision.
	Counters Counters
	// JitterSample, from 0 to 1, is the share of the jitter to add.
	JitterSample float64
	// Since is when the delay began, on the monotonic clock that the caller passes to Manager.Schedule.
	Since time.Duration
	// IncrementsRestartCount selects Decide for Run. Otherwise DecideStart applies, after FailureCount failed starts.
	IncrementsRestartCount bool
	Run                    Run
	FailureCount           int
}

// Decide applies policy and rules to the request.
func (r Request) Decide(policy Policy, rules Rules) Decision {
	if r.IncrementsRestartCount {
		return Decide(policy, rules, r.Counters, r.Run, r.JitterSample)
	}
	return DecideStart(policy, rules, r.Counters, r.FailureCount, r.JitterSample)
}
