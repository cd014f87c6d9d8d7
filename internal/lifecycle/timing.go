package lifecycle

import (
	"time"

	"github.com/restartd/restartd/internal/model"
)

// Poll intervals, for changes that cause no containerd event.
const (
	lockPollInterval = 50 * time.Millisecond
	taskPollInterval = 200 * time.Millisecond
)

// Bounds on the timing of events.
const (
	// maxEventDelay is how long an event may arrive after the change that it reports.
	maxEventDelay = time.Second
	// maxOOMEventGap is the largest time between an OOM event and the exit that it causes.
	maxOOMEventGap = 2 * time.Second
	// maxTimestampAge is the age up to which a wall-clock timestamp is assumed to be unaffected by a clock change.
	maxTimestampAge = 5 * time.Second
	// minClockSetBack is how much older than its predecessor an event must be to show that the clock was set back.
	minClockSetBack = time.Minute
	// maxProviderExitDelay is how long the provider of a PID namespace may exit after the processes in it.
	maxProviderExitDelay = 2 * time.Second
)

// Timing of restartd's own starts.
const (
	// nerdctl start fails while a task is prepared, so the lead time adapts to the duration of the last Prepare.
	initialPrepareLeadTime = 500 * time.Millisecond
	maxPrepareLeadTime     = 3 * time.Second
	prepareLeadTimeMargin  = 20 * time.Millisecond
	// maxStartTimeError is how long after the saved start time a Start may occur without another label write.
	maxStartTimeError = time.Second
	// unconfirmedStartTimeout is how long a Start that got no response may still take effect.
	unconfirmedStartTimeout = time.Second
	// unconfirmedTaskTimeout is how long a Created task of unknown pid is kept after a Create that got no response.
	unconfirmedTaskTimeout = 3 * time.Second
)

// Timing of stops and of the host's shutdown.
const (
	// stopStartRaceWindow is how long after restartd's Start a stop may have found no process to signal.
	stopStartRaceWindow = 2 * time.Second
	// maxFlagClearDelay is how long after the task starts nerdctl start clears the stop flag.
	maxFlagClearDelay = 500 * time.Millisecond
	// maxReleaseToFlagDelay is how long after it releases the IP allocations nerdctl stop sets the stop flag.
	maxReleaseToFlagDelay = time.Minute
	// stopTimeoutMargin is how long after the stop timeout a stop has killed its task.
	stopTimeoutMargin = 5 * time.Second
	// maxRestartGap is the largest time between a user's stop and start that counts as a restart.
	maxRestartGap = 10 * time.Second
	// shutdownWindow is how long after it has stopped a container the host's shutdown stops restartd.
	shutdownWindow = 2 * time.Second
	// maxShutdownSignalDelay applies to a shutdown that signals all processes at once. containerd may
	// then exit first, so the exit is saved as provisional in advance.
	maxShutdownSignalDelay = 200 * time.Millisecond
)

// Timeouts for the operations of other containerd clients.
const (
	// nerdctl before 2.4 sets the status label before it creates the task. A container up to
	// maxNewContainerAge old gets firstTaskTimeout for that.
	maxNewContainerAge = time.Minute
	firstTaskTimeout   = 10 * time.Second
	// foreignTaskTimeout is how long a Created task of another client may stay unstarted before it is deleted.
	foreignTaskTimeout = time.Minute
	// nerdctlCreateAfterDeleteTimeout is how long nerdctl start takes from deleting a task to creating the next.
	nerdctlCreateAfterDeleteTimeout = 250 * time.Millisecond
	// Without nerdctl's removal lock, a SIGKILL or a task deletion may be the first part of a removal.
	ctrRemovalAfterKillTimeout   = 500 * time.Millisecond
	ctrRemovalAfterDeleteTimeout = 2 * time.Second
	nerdctlRemovalTimeout        = 5 * time.Second
)

// graceKind identifies what a grace period waits for.
type graceKind int

const (
	graceFirstTask graceKind = iota
	graceStartEvent
	graceExitEvent
	graceFlagClear
	graceProviderExit
	graceOOMExit
	graceUnconfirmedStart
	graceCreatedTask
	graceUnconfirmedCreate
	graceRemovalAfterKill
	graceAfterDelete
	graceDependencyReturn
	graceKindCount
)

// gracePeriod is a bounded wait for an operation that may be in progress on the task pid.
type gracePeriod struct {
	isActive    bool
	pid         uint32
	startUptime time.Duration
}

type gracePeriods [graceKindCount]gracePeriod

// scheduleWakeup requests a step no later than deadline.
func (m *machine) scheduleWakeup(deadline model.Timestamp) {
	if m.WakeAt.IsZero() || deadline.IsBefore(m.WakeAt) {
		m.WakeAt = deadline
	}
}

func (m *machine) scheduleWakeupAfter(delay time.Duration) {
	m.scheduleWakeup(m.observation.Now.Add(delay))
}

// scheduleFutureWakeup is scheduleWakeup, except that it ignores a deadline that has passed.
func (m *machine) scheduleFutureWakeup(deadline model.Timestamp) {
	if m.observation.Now.IsBefore(deadline) {
		m.scheduleWakeup(deadline)
	}
}

// waitForGracePeriod starts the grace period of kind, or continues that of the previous step if it has
// the same pid. Until timeout has elapsed, it schedules a wakeup and returns true.
func (m *machine) waitForGracePeriod(kind graceKind, pid uint32, timeout time.Duration) (isWaiting bool) {
	now := m.observation.Now
	period := m.previousGracePeriods[kind]
	if !period.isActive || period.pid != pid {
		period = gracePeriod{isActive: true, pid: pid, startUptime: now.Uptime}
	}
	m.gracePeriods[kind] = period
	remaining := period.startUptime + timeout - now.Uptime
	if m.observation.SkipGracePeriods || remaining <= 0 {
		return false
	}
	m.scheduleWakeupAfter(remaining)
	return true
}

func (m *machine) endGracePeriod(kind graceKind) { m.gracePeriods[kind] = gracePeriod{} }
