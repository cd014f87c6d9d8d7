package store

import (
	"cmp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/signal"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/restart"
)

// ContainerRecord is a container as containerd stores it.
type ContainerRecord struct {
	Namespace, ID        string
	CreatedAt, UpdatedAt time.Time
	Labels               map[string]string
	// Annotations are those of the OCI spec.
	Annotations map[string]string
}

// Container is a parsed ContainerRecord.
type Container struct {
	ContainerRecord
	// Name is nerdctl's name for it, or else its ID.
	Name string
	// Project and Service are set by compose.
	Project, Service string

	Excluded Exclusion
	// Policy is "no" if Invalid is set.
	Policy   restart.Policy
	Invalid  *Problem
	Settings Settings
	// Problems are the labels that were ignored, including Invalid.
	Problems []Problem

	Status Status
	// StopFlag is set by nerdctl stop, kill and restart.
	StopFlag bool
	// Count is the restart count label, which containerd's restart plugin also writes.
	Count    int
	HasCount bool
	// Released is set by restartd release, until the next daemon has seen it.
	Released bool
	// RemovalFailure is how nerdctl rm has failed, if that is nerdctl's latest error.
	RemovalFailure RemovalFailure

	StopSignal  syscall.Signal
	StopTimeout time.Duration
	// UnhealthyStopTimeout replaces StopTimeout when restartd stops the container for being unhealthy.
	UnhealthyStopTimeout time.Duration
	// HealthCheck is nil if it has none.
	HealthCheck *model.HealthCheck

	// StateDir is nerdctl's directory for the container, and empty if another client created it.
	StateDir string
	// LogURI is the log URI that nerdctl has recorded, or empty.
	LogURI string
	// NamespaceProviders holds the ID of each container whose namespace it joins.
	NamespaceProviders map[model.NamespaceKind]string

	// isOneOff is set while the label holds a policy that does not apply.
	isOneOff bool
}

// ParseContainer parses record. Its labels override the node's defaults.
func ParseContainer(record ContainerRecord, defaults Settings) Container {
	labels := record.Labels
	c := Container{
		ContainerRecord: record,
		Project:         labels[composeProjectKey],
		Service:         labels[composeServiceKey],
		Status:          GetStatus(labels),
		StopFlag:        HasStopFlag(labels),
		Released:        labels[releasedKey] != "",
		StopSignal:      syscall.SIGTERM,
		StopTimeout:     10 * time.Second,
	}
	if count, err := strconv.ParseUint(labels[countKey], 10, 31); err == nil {
		c.Count = int(count)
		c.HasCount = true
	}
	if sig, err := signal.ParseSignal(labels[stopSignalKey]); err == nil {
		c.StopSignal = sig
	}
	c.readAnnotations()
	c.readNerdctlLabels()
	c.readPolicy()
	c.Settings = defaults.applyLabels(labels, &c.Problems)
	c.readHealthCheck()
	c.readUnhealthyStopTimeout()
	c.limitProblems()
	c.Excluded = c.getExclusion()
	c.readOneOff()
	return c
}

// getNerdctlLabel returns a label that nerdctl writes. It is empty for a container
// of any other client, where the label can only have been copied from the image.
func (c *Container) getNerdctlLabel(key string) string {
	if c.StateDir == "" {
		return ""
	}
	return c.Labels[key]
}

func (c *Container) readNerdctlLabels() {
	c.Name = cmp.Or(c.getNerdctlLabel(nameKey), c.ID)
	c.RemovalFailure = parseRemovalFailure(c.getNerdctlLabel(errorKey))
	if seconds, err := strconv.ParseUint(c.getNerdctlLabel(stopTimeoutKey), 10, 31); err == nil {
		c.StopTimeout = time.Duration(seconds) * time.Second
	}
}

// HasStopFlag reports whether labels say that a user stopped the container.
func HasStopFlag(labels map[string]string) bool {
	isSet, _ := text.ParseBool(labels[stopFlagKey])
	return isSet
}

func (c *Container) readPolicy() {
	input := c.Labels[policyKey]
	// containerd treats a status without a policy as always, and a takeover must preserve that.
	if input == "" && (c.Status == StatusRunning || c.Status == StatusDown) {
		input = "always"
	}
	policy, err := restart.ParsePolicy(input)
	c.Policy = policy
	if err != nil {
		c.Invalid = &Problem{Label: policyKey, Value: input, Reason: err.Error()}
		c.Problems = append(c.Problems, *c.Invalid)
	}
}

// FormatPolicy returns the effective policy, or the raw label value if it is invalid.
func (c *Container) FormatPolicy() string {
	if c.Invalid != nil {
		return c.Invalid.Value
	}
	return c.Policy.String()
}

// GetLogURI returns the log URI for a new task: nerdctl's own, or previousURI if another client created the container.
func (c *Container) GetLogURI(previousURI string) string {
	if c.StateDir != "" {
		return c.LogURI
	}
	return previousURI
}

// GetPersistentLogURI returns a task's output target if another task can use it too.
// A plain path is a FIFO whose reader exits with the task.
func GetPersistentLogURI(stdout string) string {
	scheme, _, _ := strings.Cut(stdout, "://")
	if scheme == stdout || scheme == "fifo" {
		return ""
	}
	return stdout
}

// GetKey returns the container's identity.
func (r *ContainerRecord) GetKey() model.ContainerKey {
	return model.ContainerKey{Namespace: r.Namespace, ID: r.ID}
}
