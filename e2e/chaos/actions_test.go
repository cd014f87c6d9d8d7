//go:build e2e

package chaos

import (
	"slices"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
)

func (c *containerModel) create() {
	c.key = model.ContainerKey{Namespace: "default", ID: c.name}
	if c.isCtr {
		c.runCommand(slices.Concat([]string{"ctr", "run", "-d", "--null-io", "--mount", c.workload.GetMountFlag(),
			"--label", "containerd.io/restart.policy=" + c.policy}, c.flags, []string{testnode.Image, c.name})...)
	} else {
		c.key.ID = c.runCommand(slices.Concat([]string{"nerdctl", "run", "-d", "--name", c.name, "--restart", c.policy,
			"-v", c.workload.GetVolumeFlag()}, c.flags, []string{testnode.Image})...)
	}
	c.expectManualRun()
}

// runClientCommand runs a subcommand of nerdctl on the container, or of restartd if ctr created the container.
func (c *containerModel) runClientCommand(command string) {
	if c.isCtr {
		c.runCommand("restartd", command, c.name)
	} else {
		c.runCommand("nerdctl", command, c.name)
	}
}

func (c *containerModel) start() {
	c.runClientCommand("start")
	c.expectManualRun()
}

// isCompletedByRestartd reports whether restartd must complete a nerdctl restart that failed with err, because it
// conflicted with restartd's new task. If the round's fault kills or disconnects restartd, it may not do so, and the
// command is retried.
func (c *containerModel) isCompletedByRestartd(err error) bool {
	isTaskConflict := strings.Contains(err.Error(), "already exists") || strings.Contains(err.Error(), "file exists")
	if isTaskConflict && c.fault != noFault && c.fault != powerCut {
		c.maxRunCount++
		return false
	}
	return isTaskConflict
}

func (c *containerModel) restart() {
	c.runCommandUnless(c.isCompletedByRestartd, "nerdctl", "restart", c.name)
	c.expectManualRun()
}

func (c *containerModel) restartDuringCrashLoop(delay time.Duration) {
	c.assertNoError(c.workload.SetPlan(workload.Plan{Exits: true, Code: 1, After: 50 * time.Millisecond}))
	c.assertNoError(c.workload.Exit(1))
	c.waitForRunCount(len(c.readRuns()) + 1)
	time.Sleep(delay)
	c.runCommandUnless(c.isCompletedByRestartd, "nerdctl", "restart", c.name)
	if !c.waitForRunCount(len(c.readRuns()) + 1) {
		c.reportViolation(missedRestart, "no run started after nerdctl restart")
	}
	c.assertNoError(c.workload.SetPlan(workload.Plan{}))
	// The latest run may have read the old plan, and so may one that has not yet recorded its start.
	c.minRunCount = len(c.readRuns())
	c.maxRunCount, c.isRestartCountInexact, c.startedByUser = c.minRunCount+2, true, true
	waitUntil(c.chaosTest, "a run of "+c.name+" that lasts 1 s", func() (workload.Run, bool) {
		last := c.readLastRun()
		return last, last.End.IsZero() && time.Since(last.Start) > time.Second
	})
}

func (c *containerModel) reload() {
	c.runCommandOnce("nerdctl", "kill", "-s", "HUP", c.name)
	c.waitForSavedState("a stop signal", c.isStopFlagSaved)
	c.reloadSavedAt = time.Now()
}

// crashAfterReload makes the workload exit directly after a SIGHUP, which is indistinguishable from a stop.
func (c *containerModel) crashAfterReload() {
	c.commandLock.RLock()
	defer c.commandLock.RUnlock()
	_, err := c.node.Run("nerdctl", "kill", "-s", "HUP", c.name)
	c.assertNoError(err)
	c.assertNoError(c.workload.Exit(1))
	waitUntil(c.chaosTest, c.name+" to exit", func() (workload.Run, bool) { return c.readLastRun(), !c.workload.IsRunning() })
	c.expectStop(stateStopped)
}

func (c *containerModel) stop() {
	c.runClientCommand("stop")
	c.expectStop(stateStopped)
}

func (c *containerModel) kill() {
	c.runCommand("nerdctl", "kill", c.name)
	c.expectStop(stateStopped)
}

func (c *containerModel) remove() {
	if c.isCtr {
		c.runCommand("sh", "-c", `ctr tasks rm -f "$0"; ctr containers rm "$0"`, c.name)
	} else {
		c.runCommand("nerdctl", "rm", "-f", c.name)
	}
	c.expectStop(stateRemoved)
}

func (c *containerModel) updatePolicy(randomValue time.Duration) {
	c.policy = policies[int(randomValue.Milliseconds())%len(policies)]
	if c.isRestartCountInexact && c.policy == limitedPolicy {
		c.policy = "on-failure"
	}
	if c.isCtr {
		c.runCommandOnce("restartd", "set", c.name, "policy="+c.policy)
	} else {
		c.runCommandOnce("nerdctl", "update", "--restart", c.policy, c.name)
	}
}

func (c *containerModel) runTaskCommand(command string, nextState state) {
	c.runCommandOnce("ctr", "tasks", command, c.key.ID)
	c.state = nextState
}

func (c *containerModel) exit(code int) {
	// A restart of containerd loses the exit code, which changes the outcome for every code but 1.
	if code != 1 {
		c.commandLock.RLock()
		defer c.commandLock.RUnlock()
		defer c.waitForSavedState("an exit", c.isExitSaved)
	}
	run := len(c.readRuns()) - 1
	c.assertNoError(c.workload.Exit(code))
	waitUntil(c.chaosTest, c.name+" to record its exit", func() (workload.Run, bool) {
		record := c.readRuns()[run]
		return record, !record.End.IsZero()
	})
	c.expectExit(code)
}

func (c *containerModel) killTask() {
	c.runCommandOnce("ctr", "tasks", "kill", "-s", "KILL", c.key.ID)
	c.expectExit(137)
}

// killShim delays containerd faults until containerd has killed the task, which would otherwise be orphaned.
func (c *containerModel) killShim() {
	c.commandLock.RLock()
	defer c.commandLock.RUnlock()
	runs := len(c.readRuns())
	_, err := c.node.Run("pkill", "-KILL", "-f", "containerd-shim.* -id "+c.key.ID+" ")
	c.assertNoError(err)
	waitUntil(c.chaosTest, "the task of "+c.name+" to be killed", func() (workload.Run, bool) {
		return c.readLastRun(), !c.workload.IsRunning() || len(c.readRuns()) > runs
	})
	c.expectExit(137)
}

func (c *containerModel) makeUnhealthy() {
	run := len(c.readRuns()) - 1
	c.assertNoError(c.workload.SetPlan(workload.Plan{Unhealthy: true}))
	isSignaled := waitUntil(c.chaosTest, "a stop signal for "+c.name, func() (workload.Run, bool) {
		record := c.readRuns()[run]
		return record, len(record.Signals) > 0
	})
	if !isSignaled {
		c.reportViolation(missedRestart, "no stop signal was sent to the unhealthy container")
	}
	c.assertNoError(c.workload.SetPlan(workload.Plan{}))
	c.expectExit(1)
}
