//go:build e2e

package chaos

import (
	"fmt"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
)

// state is the steady state that the model expects of a container.
type state string

const (
	stateRunning state = "up"
	statePaused  state = "paused"
	stateStopped state = "stopped"
	stateExited  state = "ended"
	stateRemoved state = "removed"
)

// containerModel is a test container and its expected state.
type containerModel struct {
	*chaosTest
	name           string
	workload       workload.Workload
	isCtr          bool
	flags          []string
	hasHealthCheck bool
	// port is the published port, or 0. addresses are the container's IP addresses at the last check.
	port      int
	addresses []string
	// hasShortStopTimeout means a stop timeout of 1 s, so that restartd soon classifies a survived signal as a reload.
	hasShortStopTimeout bool
	// provider is the container whose network namespace this one joins; consumer is the inverse.
	provider, consumer *containerModel

	key          model.ContainerKey
	policy       string
	state        state
	restartCount int
	// isRestartCountInexact is set after a crash loop, when restartCount is only a lower bound.
	isRestartCountInexact bool
	// reloadSavedAt is when restartd had saved a signal that the current run survived, or zero.
	reloadSavedAt time.Time

	// The remaining fields describe the current round. minRunCount and maxRunCount bound the total number of runs.
	minRunCount, maxRunCount int
	lastAction               string
	// commandLog lists the commands run on the container, for failure messages.
	commandLog []string
	// stoppedAt is when a stop or removal command returned, or zero.
	stoppedAt time.Time
	// hadTaskAtStop is set unless the task was known to be absent or stopped at stoppedAt.
	hadTaskAtStop bool
	startedByUser bool
}

const limitedPolicy = "on-failure:2"

var policies = []string{"always", limitedPolicy, "unless-stopped", "on-failure"}

const noRestartCode = 78

func (r *chaosTest) newContainerModel(i int) *containerModel {
	c := &containerModel{chaosTest: r, name: fmt.Sprintf("app%03d", i), policy: policies[i%len(policies)]}
	var err error
	c.workload, err = r.node.Workload(c.name)
	r.assertNoError(err)
	c.flags = []string{"--label", fmt.Sprint("restartd/no-restart-codes=", noRestartCode)}
	network := "none"
	switch i % 12 {
	case 0, 5, 10, 11:
		c.hasShortStopTimeout = true
		c.flags = append(c.flags, "--stop-timeout", "1")
	case 1, 6:
		c.isCtr = true
	case 2, 8:
		c.port = 9000 + i
	case 3:
		c.hasHealthCheck, c.port = true, 9000+i
		c.flags = append(c.flags, "--label", "restartd/unhealthy=restart", "--health-cmd", workload.ProbeCommand, "--health-interval", "1s", "--health-retries", "4")
	case 4:
		c.flags = append(c.flags, "--label", "restartd/after="+r.containers[i-1].name)
	case 7:
		c.flags = append(c.flags, "--label", "restartd/jitter=1", "--label", "restartd/factor=1.5", "--label", "restartd/clean-exit-delay=300ms")
	case 9:
		c.provider, c.policy = r.containers[i-1], "always"
		c.provider.consumer, network = c, "container:"+c.provider.name
	}
	if c.port != 0 {
		network, c.flags = "bridge", append(c.flags, testnode.GetServerFlags(c.name, c.port)...)
	}
	if !c.isCtr {
		c.flags = append(c.flags, "--network", network)
	}
	return c
}

type action struct {
	name    string
	execute func(c *containerModel, delay time.Duration)
}

func newAction(name string, do func(*containerModel)) action {
	return action{name, func(c *containerModel, _ time.Duration) { do(c) }}
}

// newRacingAction returns an action that runs command concurrently with the restart after a crash.
func newRacingAction(name string, command func(*containerModel)) action {
	return action{"crash, then " + name, func(c *containerModel, delay time.Duration) {
		minRunCount := c.minRunCount
		c.exit(1)
		time.Sleep(delay)
		c.minRunCount = minRunCount // The command may preempt that restart.
		command(c)
	}}
}

func (c *containerModel) listActions() []action {
	crash := newAction("crash", func(c *containerModel) { c.exit(1) })
	stop, remove := newAction("stop", (*containerModel).stop), newAction("rm -f", (*containerModel).remove)
	switch {
	case c.provider != nil:
		return nil // A namespace consumer is restarted only with its provider.
	case c.state == stateRemoved:
		return []action{newAction("run", (*containerModel).create)}
	case c.state == statePaused:
		return []action{newAction("unpause", func(c *containerModel) { c.runTaskCommand("resume", stateRunning) })}
	case c.state != stateRunning:
		start := newAction("start", (*containerModel).start)
		return []action{start, start, start, start, stop, remove}
	case !c.reloadSavedAt.IsZero():
		return c.listActionsAfterReload(crash, stop)
	}
	actions := []action{crash, crash, crash, newAction("SIGKILL of the task", (*containerModel).killTask), newAction("SIGKILL of the shim", (*containerModel).killShim)}
	if c.consumer != nil {
		return actions
	}
	if c.hasHealthCheck {
		makeUnhealthy := newAction("become unhealthy", (*containerModel).makeUnhealthy)
		actions = append(actions, makeUnhealthy, makeUnhealthy, makeUnhealthy)
	}
	if !c.isCtr {
		actions = append(actions, newAction("restart", (*containerModel).restart), newAction("kill", (*containerModel).kill), newRacingAction("rm -f", (*containerModel).remove),
			newRacingAction("restart", (*containerModel).restart))
	}
	if !c.isCtr && c.policy != limitedPolicy {
		actions = append(actions, action{"crash loop, then restart", (*containerModel).restartDuringCrashLoop})
	}
	if reload := newAction("HUP", (*containerModel).reload); c.hasShortStopTimeout {
		actions = append(actions, reload, reload, reload)
	} else if !c.isCtr {
		actions = append(actions, newAction("HUP, then crash immediately", (*containerModel).crashAfterReload))
	}
	return append(actions, stop, remove, newRacingAction("stop", (*containerModel).stop), newRacingAction("stop", (*containerModel).stop),
		newAction("exit 0", func(c *containerModel) { c.exit(0) }), newAction("exit with a final code", func(c *containerModel) { c.exit(noRestartCode) }),
		newAction("pause", func(c *containerModel) { c.runTaskCommand("pause", statePaused) }), action{"update --restart", (*containerModel).updatePolicy})
}

func (c *containerModel) listActionsAfterReload(crash, stop action) []action {
	if time.Since(c.reloadSavedAt) < reloadWindow {
		return nil
	}
	return []action{
		{"HUP earlier, then crash", crash.execute}, {"HUP earlier, then stop", stop.execute},
		newAction("HUP earlier, then exit 0", func(c *containerModel) { c.exit(0) }), newAction("HUP earlier, then restart", (*containerModel).restart),
	}
}

// tryCommand runs argv and appends the result to commandLog.
func (c *containerModel) tryCommand(argv ...string) (string, error) {
	out, err := c.node.Run(argv...)
	c.commandLog = append(c.commandLog, fmt.Sprintf("%s %.60s: %v", time.Now().Format("15:04:05.000"), strings.Join(argv, " "), err))
	return out, err
}

// runCommandOnce is for commands that cannot conflict with restartd, because they change only labels or a running task.
func (c *containerModel) runCommandOnce(argv ...string) {
	c.commandLock.RLock()
	defer c.commandLock.RUnlock()
	_, err := c.tryCommand(argv...)
	c.assertNoError(err)
}

// runCommand retries argv until it succeeds, as a user would, and returns its output. It is for commands that create or
// stop a task, which can conflict with restartd's calls.
func (c *containerModel) runCommand(argv ...string) string {
	return c.runCommandUnless(func(error) bool { return false }, argv...)
}

// runCommandUnless is like runCommand, but accepts an error for which isAcceptable returns true.
func (c *containerModel) runCommandUnless(isAcceptable func(error) bool, argv ...string) string {
	c.commandLock.RLock()
	defer c.commandLock.RUnlock()
	// The timeout exceeds restartd's timeout for an incomplete task that may belong to another client.
	deadline := time.Now().Add(90 * time.Second)
	for attempt := 1; ; attempt++ {
		out, err := c.tryCommand(argv...)
		if err != nil && isAcceptable(err) {
			c.incrementStatistic("commands that conflicted with restartd's task, and were completed by restartd")
			return out
		}
		if err == nil || time.Now().After(deadline) {
			c.assertNoError(err)
			return out
		}
		if attempt == 1 {
			c.incrementStatistic("commands that were retried in the action: " + c.lastAction)
			c.Logf("retrying in a round with the fault %q: %v", c.fault, err)
		}
		time.Sleep(300 * time.Millisecond)
	}
}

func (c *containerModel) readRuns() []workload.Run {
	runs, err := c.workload.ReadRuns()
	c.assertNoError(err)
	return runs
}

func (c *containerModel) expectRun() {
	c.minRunCount, c.maxRunCount, c.state, c.reloadSavedAt = c.minRunCount+1, c.maxRunCount+1, stateRunning, time.Time{}
	if c.consumer != nil && c.consumer.state == stateRunning {
		c.consumer.expectRun()
	}
}

func (c *containerModel) expectManualRun() {
	c.expectRun()
	c.restartCount, c.isRestartCountInexact, c.startedByUser, c.stoppedAt = 0, false, true, time.Time{}
	// Wait, so that a power cut cannot precede the run's record.
	c.waitForRunCount(c.minRunCount)
}

// expectStop updates the model after a stop or removal command has returned.
func (c *containerModel) expectStop(expected state) {
	task, err := c.client.GetTask(c.Context(), c.key)
	c.hadTaskAtStop = err != nil || (task.Status != model.TaskAbsent && task.Status != model.TaskStopped)
	c.state = expected
	c.stoppedAt = time.Now()
}

// expectExit applies Docker's restart rules, independently of restartd's implementation, to an exit with code.
func (c *containerModel) expectExit(code int) {
	onFailure := strings.HasPrefix(c.policy, "on-failure")
	switch {
	case code == 0 && !c.reloadSavedAt.IsZero(): // Indistinguishable from a slow stop.
		c.state = stateStopped
	case code == noRestartCode, onFailure && code == 0, c.policy == limitedPolicy && c.restartCount >= 2:
		c.state = stateExited
	default:
		c.restartCount++
		c.expectRun()
	}
}

// expectReboot updates the model for the next boot. Call it while the node is off, when the run count cannot change.
func (c *containerModel) expectReboot() {
	runs := c.readRuns()
	c.checkStartAfterStop(runs)
	runCount := len(runs)
	if runCount > c.maxRunCount {
		c.reportViolation(extraRestart, "%d runs before the power cut", runCount)
	}
	c.minRunCount, c.maxRunCount = runCount, runCount
	startsAtBoot := c.state == stateRunning || c.state == statePaused || (c.state == stateStopped && c.policy == "always") ||
		(c.state == stateExited && !strings.HasPrefix(c.policy, "on-failure"))
	if startsAtBoot {
		c.minRunCount, c.maxRunCount, c.state, c.restartCount, c.isRestartCountInexact, c.stoppedAt = runCount+1, runCount+1, stateRunning, 0, false, time.Time{}
	}
	c.reloadSavedAt = time.Time{}
}
