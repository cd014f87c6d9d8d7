//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
	"github.com/restartd/restartd/store"
)

// These tests check that a user's command takes precedence over a task that restartd has created but not started.

// blockingRunc blocks runc create for a container while /run/block-create/ID exists, and marks that in ID.blocked.
const blockingRunc = `#!/bin/bash
marker=/run/block-create/${*: -1}
if [[ $* == *" create "* && -e $marker ]]; then
	touch "$marker.blocked"
	while [[ -e $marker ]]; do sleep 0.02; done
fi
exec "$(type -ap runc | sed -n 2p)" "$@"
`

// startNodeWithBlockingRunc starts a node and its daemon for a test that calls prepareTask.
func startNodeWithBlockingRunc(t *testing.T) *host {
	t.Helper()
	wrapperDirectory := t.TempDir()
	h := startNodeWithoutDaemon(t, testnode.Options{Path: []string{wrapperDirectory}})
	h.requireNoError(os.WriteFile(filepath.Join(wrapperDirectory, "runc"), []byte(blockingRunc), 0o755))
	h.startDaemon()
	return h
}

// prepareTask crashes the container and suspends the daemon between the creation and the start of the next task.
// It returns the run count.
//
// During Create the daemon holds nerdctl's removal lock in shared mode, and it needs the lock
// exclusively before Start. A second shared lock, taken while Create is blocked, therefore prevents the Start.
func (a *testContainer) prepareTask() int {
	a.Helper()
	runCount := a.CountRuns()
	marker := "/run/block-create/" + a.key.ID
	a.runCommand("install", "-D", "/dev/null", marker)
	a.Exit(1)
	a.waitForCommandSuccess("rm", marker+".blocked")

	lock, err := os.Open(a.node.GetHostPath(a.getLabel("nerdctl/state-dir") + "/oplock"))
	a.requireNoError(err)
	defer lock.Close()
	a.requireNoError(syscall.Flock(int(lock.Fd()), syscall.LOCK_SH))
	a.runCommand("rm", marker)
	a.waitForSavedState("the pid of the created task", func(state store.State) bool {
		task := a.getTask()
		return task.Status == model.TaskCreated && task.Pid != 0 && task.Pid == state.Run.Pid
	})

	daemon := a.node.Restartd()
	a.requireNoError(daemon.Signal(syscall.SIGSTOP))
	a.waitForText(") T ", func() string {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", daemon.PID()))
		a.requireNoError(err)
		return string(stat)
	})
	// Close alone would not release a lock that a concurrent fork has inherited.
	a.requireNoError(syscall.Flock(int(lock.Fd()), syscall.LOCK_UN))
	return runCount
}

func (h *host) resumeDaemon() { h.requireNoError(h.node.Restartd().Signal(syscall.SIGCONT)) }

func (h *host) runWithConstantDelay(name, policy string, flags ...string) *testContainer {
	h.Helper()
	return h.runContainer(name, policy, append(getLabelFlags("factor=1"), flags...)...)
}

// assertNerdctlRestartFails runs a nerdctl restart whose start conflicts with the prepared task.
func (a *testContainer) assertNerdctlRestartFails() {
	a.Helper()
	if _, err := a.node.Run("nerdctl", "restart", a.Name); err == nil || a.getLabel(stopLabel) != "true" {
		a.Fatalf("nerdctl restart returned %v, expected an error and the stop flag set", err)
	}
}

func TestNerdctlRestartThatConflictsWithPreparedTaskIsCompleted(t *testing.T) {
	h := startNodeWithBlockingRunc(t)
	a := h.runWithConstantDelay("web", "unless-stopped")
	// nerdctl never clears its error label, and the second error is identical to the first.
	for range 2 {
		runs := a.prepareTask()
		a.assertNerdctlRestartFails()
		h.resumeDaemon()
		a.waitForRunAfter(runs+1, "nerdctl restart")
		a.waitUntilSupervised()
		a.assertRestartCount(0)
	}
	runs := a.CountRuns()
	h.runCommand("nerdctl", "stop", "web")
	a.waitForState("stopped")
	h.reboot(h.node.PowerCut)
	a.assertStaysDown("stopped", runs)
}

func TestStopPersistsAfterFailedNerdctlStart(t *testing.T) {
	h := startNodeWithBlockingRunc(t)
	a := h.runWithConstantDelay("web", "always")
	runs := a.prepareTask()
	if _, err := h.node.Run("nerdctl", "start", "web"); err == nil {
		t.Fatal("nerdctl start did not conflict with the prepared task")
	}
	h.resumeDaemon()
	a.waitForRunAfter(runs+1, "nerdctl start")
	a.waitUntilSupervised()

	runs = a.prepareTask()
	h.runCommand("nerdctl", "stop", "web")
	h.resumeDaemon()
	a.assertStaysDown("stopped", runs)
}

func TestStopOfPreparedTaskDoesNotBlockNextStart(t *testing.T) {
	h := startNodeWithBlockingRunc(t)
	for _, a := range []*testContainer{h.runWithConstantDelay("terminal", "always", "-t"), h.runWithConstantDelay("plain", "always")} {
		runs := a.prepareTask()
		h.runCommand("nerdctl", "stop", a.Name)
		h.resumeDaemon()
		startTime := time.Now()
		a.waitForTaskStatus(model.TaskStopped)
		// A shim that waits for the end of the task's output takes 10 s.
		if elapsed := time.Since(startTime); elapsed > 8*time.Second {
			t.Errorf("the task of %s took %v to stop", a.Name, elapsed)
		}
		a.assertDown(runs)
		h.runCommand("nerdctl", "start", a.Name)
		a.WaitForRuns(runs + 1)
		a.waitUntilSupervised()
	}
}

func TestRemovalPreventsStartOfPreparedTask(t *testing.T) {
	h := startNodeWithBlockingRunc(t)
	for name, command := range map[string][]string{"forced": {"rm", "-f", "forced"}, "plain": {"rm", "plain"}, "pruned": {"container", "prune", "-f"}} {
		a := h.runWithConstantDelay(name, "always")
		runs := a.prepareTask()
		// If the suspended daemon held a lock, this command would block indefinitely.
		h.runCommand(append([]string{"timeout", "60", "nerdctl"}, command...)...)
		h.resumeDaemon()
		h.assertTasks(0)
		// To delete the task, the daemon creates a temporary container record.
		h.waitUntil("all container records to be deleted", func() (any, bool) {
			ids := h.runCommand("ctr", "containers", "ls", "-q")
			return ids, ids == ""
		})
		a.assertDown(runs)
	}
}

func TestNerdctlRestartDuringCrashLoopIsNotTreatedAsStop(t *testing.T) {
	const maxAttempts = 20
	// maxRestartDuration is how long the stop flag may stay set before the restart counts as lost.
	const maxRestartDuration = 10 * time.Second
	for name, command := range map[string]func(*project) []string{
		"nerdctl": func(p *project) []string { return []string{"nerdctl", "restart", p.service.Name} },
		"compose": func(p *project) []string { return p.buildCommand("restart") },
	} {
		t.Run(name, func(t *testing.T) {
			h := startNodeWithoutDaemon(t, testnode.Options{})
			h.startDaemon()
			p := h.newProject("restart: always")
			a := p.up()
			a.SetPlan(workload.Plan{Exits: true, Code: 1, After: 20 * ms})
			a.Exit(1)
			random := rand.New(rand.NewPCG(5, 6))
			var lost []string
			for attemptCount, failedStops := 0, 0; attemptCount < maxAttempts && len(lost) < 2; {
				time.Sleep(time.Duration(random.IntN(500)) * ms)
				_, err := h.node.Run(command(p)...)
				runs, stoppedSince := a.CountRuns(), time.Now()
				h.waitUntil("the container to run or to stay stopped", func() (any, bool) {
					if a.getLabel(stopLabel) != "true" {
						stoppedSince = time.Now()
					}
					return a.getLabel(stopLabel), a.CountRuns() > runs && a.getLabel(stopLabel) != "true" || time.Since(stoppedSince) > maxRestartDuration
				})
				output := a.getLabel("nerdctl/error")
				switch {
				case a.getLabel(stopLabel) != "true":
					attemptCount++
					continue
				case strings.Contains(output, "process already finished") && failedStops < maxAttempts/2:
					failedStops++ // The run exited while nerdctl signalled it, so nerdctl did not attempt the start.
				default:
					attemptCount, lost = attemptCount+1, append(lost, fmt.Sprintf("%v; nerdctl/error=%s", err, output))
				}
				h.runCommand("restartd", "start", a.Name)
			}
			if len(lost) > 1 {
				t.Errorf("more than 1 restart of %d left it stopped:\n%s", maxAttempts, strings.Join(lost, "\n"))
			}
		})
	}
}
