package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// NodeConfig holds the inputs of a step that are the same for all containers.
type NodeConfig struct {
	// BootToken identifies the current boot.
	BootToken string
	Defaults  store.Settings
	// StaleStopAfter is how long after its stop timeout a stop may still be in progress.
	StaleStopAfter time.Duration
}

// Connection is one uninterrupted connection to containerd.
type Connection struct {
	// Epoch starts at 1 and increases whenever containerd may have restarted.
	Epoch   uint64
	Version model.ContainerdVersion
}

// Observation is the complete input of a step. Events must be read before Task, and Task before
// Container, because a stop sets the stop flag before it sends its signal.
type Observation struct {
	NodeConfig
	Connection  Connection
	Now         model.Timestamp
	Events      EventHistory
	Task        model.Task
	RemovalLock model.RemovalLock
	Container   store.Container

	// JoinedPIDs holds the pid that the spec contains for each namespace that the container joins.
	JoinedPIDs model.NamespacePIDs
	// ProviderPIDs holds the current pid of each namespace provider, or 0 if it has no live task.
	ProviderPIDs model.NamespacePIDs
	// ProviderNames holds the names of the namespace providers that exist.
	ProviderNames map[model.NamespaceKind]string
	// ProviderUnreadable is set if an entry of ProviderPIDs is 0 because its task could not be read.
	ProviderUnreadable bool
	// Dependencies is nil unless the previous step set Result.NeedsDependencies.
	Dependencies *Dependencies
	Health       model.RunHealth
	// HealthRequested is set while another container waits for this one to be healthy.
	HealthRequested bool

	// Outcome is the result of the previous step's action, if that was part of a start.
	Outcome ActionOutcome
	// DelayElapsed is set once the restart manager's delay for the scheduled start has ended.
	DelayElapsed bool
	// JitterSample is a random number from 0 to 1, for the jitter of a new ScheduledStart.
	JitterSample float64
	// SkipGracePeriods is set by commands, which observe only once.
	SkipGracePeriods bool
	// ShuttingDown is set while the daemon shuts down.
	ShuttingDown bool
}

// ActionOutcome is the result of ActionPrepare, of ActionCommit, or of a successful ActionAbort.
type ActionOutcome struct {
	Action           Action
	BeganAt, EndedAt model.Timestamp
	model.PrepareResult
	// ProviderPIDs holds the processes whose namespaces ActionPrepare joined.
	ProviderPIDs model.NamespacePIDs
	Err          error
}

// IsOutage reports whether containerd was unavailable or the call was canceled. Neither is a failed start.
func (o *ActionOutcome) IsOutage() bool {
	return errdefs.IsUnavailable(o.Err) || errors.Is(o.Err, context.Canceled)
}
