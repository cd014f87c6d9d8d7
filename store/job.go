package store

import "encoding/json"

// JobOutcome is how the latest run of a job has ended. It is empty if that is not recorded.
type JobOutcome string

// The outcomes.
const (
	JobSucceeded JobOutcome = "succeeded"
	JobFailed    JobOutcome = "failed"
	// JobUnobserved is a run of a container with no policy whose task disappeared with no observed exit, as in a power cut.
	JobUnobserved JobOutcome = "unobserved"
)

// JobResult is the outcome of a job's latest run that no user has stopped. It persists across boots.
type JobResult struct {
	Outcome JobOutcome `json:"outcome,omitempty"`
	// ExitCode is set for JobFailed.
	ExitCode uint32 `json:"code,omitempty"`
}

// JobRecord is what restartd saves on a job with no restart policy. A supervised container has its JobResult in its State.
type JobRecord struct {
	JobResult
	// Boot and Pid identify the latest task that was seen. Running is set until its exit is recorded.
	Boot    string `json:"boot,omitempty"`
	Pid     uint32 `json:"pid,omitempty"`
	Running bool   `json:"running,omitempty"`
}

type jobLabel struct {
	labelHeader
	JobRecord
}

// LoadJobRecord returns the zero JobRecord if the label is missing, corrupted, or copied from an image.
func (c *Container) LoadJobRecord() JobRecord {
	var label jobLabel
	err := json.Unmarshal([]byte(c.Labels[jobKey]), &label)
	if err != nil || label.labelHeader != c.getLabelHeader() {
		return JobRecord{}
	}
	return label.JobRecord
}

// SaveJobRecord returns the changes that store record.
func (c *Container) SaveJobRecord(record JobRecord) Patch {
	if record == c.LoadJobRecord() {
		return nil
	}
	return Patch{jobKey: marshalJSON(jobLabel{c.getLabelHeader(), record})}
}
