package model

// Condition is the reason why a container needs attention. It is empty if there is none.
type Condition string

const (
	// ConditionGaveUp: the restart limit is reached.
	ConditionGaveUp Condition = "gave-up"
	// ConditionFinalCode: the container failed with a code in no-restart-codes.
	ConditionFinalCode Condition = "final-code"
	// ConditionStartFailing: the last start failed.
	ConditionStartFailing Condition = "start-failing"
	// ConditionUnhealthy: the health check fails.
	ConditionUnhealthy Condition = "unhealthy"
	// ConditionRestarting: the container is between two runs, or not yet stable after consecutive restarts.
	ConditionRestarting Condition = "restarting"
	// ConditionWaiting: other containers block the start.
	ConditionWaiting Condition = "waiting"
	// ConditionProblem: a label, a dependency, the network, the logger or the shim is faulty.
	ConditionProblem Condition = "problem"
)

// IsImmediate reports whether the condition is notified at once, and ends only with another Event.
// The others occur in every restart or come from a periodic scan, and are notified only if they persist.
func (c Condition) IsImmediate() bool {
	return c == ConditionGaveUp || c == ConditionFinalCode || c == ConditionStartFailing || c == ConditionUnhealthy
}

// Diagnosis is the result of checking one container, as ps --check does.
type Diagnosis struct {
	// Event has the kind EventObserved.
	Event
	Problems []string
}

// GetCondition returns the reason why the container needs attention, or "".
func (d Diagnosis) GetCondition() Condition {
	if len(d.Problems) > 0 {
		return ConditionProblem
	}
	return d.Condition
}
