package modeltest

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/restartd/restartd/internal/containerd/fake"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// These tests cover interleavings that a short random run rarely generates.

// runScenario runs scenario on a running container with policy always, then checks the steady state.
func runScenario(t *testing.T, scenario func(*simulation, *containerModel)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := newSimulation(script{})
		s := w.getContainerByName("job")
		w.runContainer(s, "always")
		w.waitForSteadyState()
		scenario(w, s)
		w.waitForSteadyState()
		w.stopSimulation()
		if w.violation != "" {
			t.Errorf("VIOLATION: %s\n%s", w.violation, strings.Join(w.trace, "\n"))
		}
	})
}

func TestPolicyUpdateToNoCancelsStartRetries(t *testing.T) {
	runScenario(t, func(w *simulation, s *containerModel) {
		createCount := 0
		w.client.After = func(call fake.Call, err error) {
			w.recordCall(call, err)
			if call.Op == "Create" {
				createCount++
				_ = w.Patch(s.key, store.Patch{policyLabel: "no"}) // The container exists.
			}
		}
		s.createFails = true
		w.exitTask(s, 1)
		s.policy = "no"
		s.expected = stateFinished
		w.sleep(time.Minute)
		if createCount != 1 {
			w.reportViolation(s, "%d Create calls, expected 1", createCount)
		}
	})
}

func TestRecreatedContainerIsNotStartedAfterBackwardClockJump(t *testing.T) {
	runScenario(t, func(w *simulation, s *containerModel) {
		w.jumpClock(-time.Hour)
		w.removeContainer(s)
		w.createContainer(s, "always")
	})
}

func TestDependencyTimeoutExcludesDaemonDowntime(t *testing.T) {
	runScenario(t, func(w *simulation, _ *containerModel) {
		db := w.getContainerByName("db")
		app := w.getContainerByName("app")
		w.runContainer(db, "always")
		w.runContainer(app, "always")
		w.waitForSteadyState()
		w.stopDaemon(true)
		w.exitTask(db, 1)
		w.exitTask(app, 1)
		w.sleep(2 * afterTimeout)
		db.createFails = true
		w.startDaemon()
		w.sleep(afterTimeout - time.Second)
		if w.Task(app.key).IsAlive() {
			w.reportViolation(app, "task started before db and before afterTimeout")
		}
		w.sleep(2 * time.Second)
		if !w.Task(app.key).IsAlive() {
			w.reportViolation(app, "task not started after afterTimeout")
		}
	})
}

func TestRunIsDetectedWhenPIDIsReusedAfterReboot(t *testing.T) {
	runScenario(t, func(w *simulation, s *containerModel) {
		before := w.Task(s.key).Pid
		w.stopContainer(s, stopParameters{DrainTime: ms})
		w.sleep(time.Minute)
		w.simulatePowerLoss()
		w.stopDaemon(false)
		w.startContainer(s)
		if w.Task(s.key).Pid != before {
			w.reportViolation(s, "precondition failed: pid = %d, expected reused pid %d", w.Task(s.key).Pid, before)
		}
		w.exitTask(s, 1)
	})
}

func TestDelayedStopEventIsIgnoredAfterClockJumps(t *testing.T) {
	runScenario(t, func(w *simulation, s *containerModel) {
		route := w.Route
		w.Route = func(model.ContainerdEvent) []time.Duration { return []time.Duration{0, 5 * time.Second} }
		w.stopContainer(s, stopParameters{DrainTime: ms})
		w.sleep(time.Second)
		w.Route = route
		w.jumpClock(-time.Hour)
		w.startContainer(s)
		w.sleep(time.Minute)
		w.jumpClock(time.Hour)
		w.exitTask(s, 1)
	})
}

func TestDaemonShutdownKeepsTaskWithUnsavedExit(t *testing.T) {
	runScenario(t, func(w *simulation, s *containerModel) {
		w.client.InjectFault = func(call fake.Call) fake.Fault {
			if call.Op == "SetLabels" {
				w.cancelDaemon()
			}
			return w.injectFault(call)
		}
		w.exitTask(s, 1)
		w.sleep(time.Second)
		w.stopDaemon(true)
		if w.Task(s.key).Status != model.TaskStopped {
			w.reportViolation(s, "the stopped task was deleted although its exit was not saved")
		}
	})
}

// crashUntilPrepared crashes s, and returns shortly after restartd has created its next task.
func (w *simulation) crashUntilPrepared(s *containerModel) {
	w.restartDaemon(daemonRestartParameters{Graceful: true}) // A new daemon prepares earliest.
	w.writeLabels(s, store.Patch{"restartd/delay": "2s", "restartd/jitter": "0"}, 0)
	w.sleep(recoveryTime + reactionTime)
	w.exitTask(s, 1)
	w.sleep(time.Second)
	w.waitForTask(s, model.TaskCreated)
	w.sleep(100 * ms)
	if w.Task(s.key).Status != model.TaskCreated {
		w.reportViolation(s, "precondition failed: expected a Created task")
	}
}

func TestStopCancelsPreparedTaskImmediately(t *testing.T) {
	runScenario(t, func(w *simulation, s *containerModel) {
		w.crashUntilPrepared(s)
		w.stopContainer(s, stopParameters{DrainTime: ms})
		w.sleep(100 * ms)
		if w.Task(s.key).Status == model.TaskCreated {
			w.reportViolation(s, "the Created task still exists 100ms after the stop")
		}
	})
}

func TestRemovalSucceedsWithoutStartingPreparedTask(t *testing.T) {
	runScenario(t, func(w *simulation, s *containerModel) {
		w.crashUntilPrepared(s)
		starts := w.startCount
		w.removeContainer(s)
		if w.startCount != starts || s.exists {
			w.reportViolation(s, "%d starts during removal and exists = %t, expected 0 and false", w.startCount-starts, s.exists)
		}
	})
}

func TestRestartsConflictingWithPreparedTaskAreCompleted(t *testing.T) {
	runScenario(t, func(w *simulation, s *containerModel) {
		for range 2 {
			w.crashUntilPrepared(s)
			w.restartContainer(s, stopParameters{DrainTime: ms})
			if time.Since(s.startConflictAt) > 0 || s.expected != stateRunning {
				w.reportViolation(s, "precondition failed: expected a start conflict")
			}
			w.sleep(time.Second)
			w.waitForSteadyState()
		}
		w.stopContainer(s, stopParameters{DrainTime: 200 * ms, ExitCode: 1})
	})
}

func TestStopAfterReloadPersistsWithErrorExitCode(t *testing.T) {
	runScenario(t, func(w *simulation, s *containerModel) {
		w.sendReloadSignal(s)
		w.sleep(2 * stopFlagTimeout)
		w.stopContainer(s, stopParameters{DrainTime: 200 * ms, ExitCode: 1})
	})
}

func TestUnlockedRemovalOfUnobservedTaskGetsGracePeriod(t *testing.T) {
	runScenario(t, func(w *simulation, s *containerModel) {
		w.NoLocks = true
		w.updatePolicy(s, "unless-stopped")
		w.stopContainer(s, stopParameters{DrainTime: ms})
		w.sleep(time.Minute)
		w.simulatePowerLoss() // After the reboot, restartd has never observed a task for it.
		w.sleep(time.Minute)
		w.client.InjectFault = func(fake.Call) fake.Fault { return fake.Fault{Latency: 500 * ms} }
		w.startContainer(s)
		w.Exit(s.key, 137)
		_ = w.Delete(s.key) // The task exists and is stopped.
		w.client.InjectFault = w.injectFault
		w.sleep(3 * time.Second)
		if w.Task(s.key).Status != model.TaskAbsent {
			w.reportViolation(s, "a task was created during the removal grace period")
		}
		w.removeContainer(s)
	})
}

func TestStopImmediatelyAfterFlagClearKeepsFlag(t *testing.T) {
	runScenario(t, func(w *simulation, s *containerModel) {
		w.crashUntilPrepared(s)
		w.client.After = func(call fake.Call, err error) {
			w.recordCall(call, err)
			if call.Patch[stopLabel] == "false" && s.expected == stateRunning {
				w.runAfter(&w.plugin.goroutines, time.Microsecond, func() {
					_ = w.Patch(s.key, store.Patch{stopLabel: "true"}) // The container exists.
					s.recordUserStop()
				})
			}
		}
		w.restartContainer(s, stopParameters{DrainTime: ms})
		w.sleep(time.Second)
		if s.expected != stateStopped || !w.takeSnapshot(s).hasStopFlag {
			w.reportViolation(s, "the flag of the second stop is missing, so the next daemon may treat the container as started")
		}
	})
}

func TestStopConcurrentWithStaleFlagClearPersists(t *testing.T) {
	runScenario(t, func(w *simulation, _ *containerModel) {
		s := w.getContainerByName("side") // Its reconcile reads the provider after its own record.
		w.runContainer(w.getContainerByName("db"), "always")
		w.runContainer(s, "always")
		w.waitForSteadyState()
		w.sendReloadSignal(s)
		w.sleep(stopFlagTimeout - time.Second)
		w.client.After = func(call fake.Call, err error) {
			w.recordCall(call, err)
			if call.Op == "Container" && call.ContainerKey == s.key && s.expected == stateRunning {
				w.runAfter(&w.plugin.goroutines, time.Microsecond, func() {
					_ = w.Patch(s.key, store.Patch{stopLabel: "true"}) // The container exists.
					s.recordUserStop()
				})
			}
		}
		w.sleep(2 * time.Second)
		if s.expected != stateStopped {
			w.reportViolation(s, "precondition failed: restartd did not read the container")
		}
		w.Exit(s.key, 1)
	})
}

func TestStopPersistsWhenFlagClearEventIsLost(t *testing.T) {
	runScenario(t, func(w *simulation, s *containerModel) {
		route := w.Route
		w.Route = func(event model.ContainerdEvent) []time.Duration {
			if event.Topic == model.TopicContainerUpdate {
				return nil
			}
			return route(event)
		}
		w.client.After = func(call fake.Call, err error) {
			w.recordCall(call, err)
			if call.Op == "Delete" && !s.startConflictAt.IsZero() && s.expected == stateRunning {
				_ = w.Patch(s.key, store.Patch{stopLabel: "true"}) // The container exists.
				s.recordUserStop()
			}
		}
		w.exitTask(s, 1)
		for w.Task(s.key) != model.IncompleteTask {
			w.sleep(ms)
		}
		// A complete nerdctl restart runs while restartd creates the task.
		w.writeLabels(s, store.Patch{stopLabel: "true"}, 0)
		w.writeLabels(s, store.Patch{errorLabel: "task job: already exists"}, time.Microsecond)
		w.recordStartConflict(s)
		w.sleep(time.Second)
		if s.expected != stateStopped {
			w.reportViolation(s, "precondition failed: restartd did not complete the restart")
		}
		w.Route = route
	})
}

func TestRestartdStopPersistsAfterSlowDrainWithErrorExitCode(t *testing.T) {
	for _, drainTime := range slowDrainTimes {
		t.Run(drainTime.String(), func(t *testing.T) {
			runScenario(t, func(w *simulation, s *containerModel) {
				stopRequestedAt := time.Now()
				w.runRestartdStopWithSlowDrain(s, drainTime)
				elapsed := s.downSince.Sub(stopRequestedAt)
				if s.lastExitCode != 1 || elapsed < drainTime || s.expected != stateStopped {
					w.reportViolation(s, "exit code %d after %v with expected state %q, expected code 1 after %v with state %q",
						s.lastExitCode, elapsed, s.expected, drainTime, stateStopped)
				}
			})
		})
	}
}

func TestLastCommandWinsWhenStartConflictEventIsDelayed(t *testing.T) {
	for _, testCase := range []struct {
		name             string
		stopAfterRestart bool
		expected         expectedState
	}{
		{name: "restart", expected: stateRunning},
		{name: "restart then stop", stopAfterRestart: true, expected: stateStopped},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			runScenario(t, func(w *simulation, s *containerModel) {
				w.crashUntilPrepared(s)
				w.Route = func(event model.ContainerdEvent) []time.Duration {
					if event.Conflict > model.NoConflict && w.streamStalledUntil.IsZero() {
						return w.stallEventStream(2 * time.Second)
					}
					return w.routeEvent(event)
				}
				w.restartContainer(s, stopParameters{DrainTime: ms})
				if testCase.stopAfterRestart {
					w.sleep(time.Second)
					w.stopContainer(s, stopParameters{DrainTime: ms})
				}
				if w.streamStalledUntil.IsZero() || s.expected != testCase.expected {
					w.reportViolation(s, "precondition failed: model state %q, expected %q and a delayed conflict event", s.expected, testCase.expected)
				}
			})
		})
	}
}

func TestResyncRestartsContainerWhoseEventsAreLost(t *testing.T) {
	runScenario(t, func(w *simulation, s *containerModel) {
		w.sleep(time.Hour) // Every timer of the first run has expired.
		route := w.Route
		w.Route = func(model.ContainerdEvent) []time.Duration { return nil }
		w.exitTask(s, 1)
		w.Route = route
		w.sleep(resyncInterval + time.Second)
		if !w.Task(s.key).IsAlive() {
			w.reportViolation(s, "task not restarted after one resync")
		}
	})
}
