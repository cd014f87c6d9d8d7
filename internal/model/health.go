package model

import "time"

// Target is a run whose health check must be executed.
type Target struct {
	Pid      uint32
	Check    HealthCheck
	StateDir string
	// FastPolling adds probes while another container waits for this one to be healthy.
	FastPolling bool
}

// RunHealth holds the probe results of the task Pid.
type RunHealth struct {
	Pid uint32
	// HealthResult is empty while the run is not probed.
	HealthResult
	// ProbedFromStart is set if probing began with the run.
	ProbedFromStart, HasProbed, HasPassed bool
}

// HasNeverPassed reports whether the run was probed from its start and failed every probe.
func (h RunHealth) HasNeverPassed() bool { return h.ProbedFromStart && h.HasProbed && !h.HasPassed }

// HealthCheck is a container's health check, with Docker's defaults applied.
type HealthCheck struct {
	Args                                          []string
	Interval, Timeout, StartPeriod, StartInterval time.Duration
	Retries                                       int
}

// HealthResult is the health status that the probes have determined. Status is empty until they have.
type HealthResult struct {
	Status Health `json:"status"`
	// Detail is the last failure if Status is HealthUnhealthy, and the error if it is HealthUnknown.
	Detail string `json:"detail,omitempty"`
}
