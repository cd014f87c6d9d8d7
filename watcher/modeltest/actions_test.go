package modeltest

import (
	"time"

	"pgregory.net/rapid"
)

// action is a kind of step. weight is its relative frequency.
type action struct {
	name           string
	weight         int
	drawParameters func(*rapid.T) any
	run            func(w *simulation, s *containerModel, parameters any)
}

var actions = []action{
	newAction("run", 4, drawInitialPolicy, (*simulation).runContainer),
	newAction("create", 1, drawInitialPolicy, func(w *simulation, s *containerModel, policy string) { w.createContainer(s, policy) }),
	newSimpleAction("start", 3, (*simulation).startContainer),
	newAction("stop", 3, drawStopParameters, (*simulation).stopContainer),
	newAction("restart", 1, drawStopParameters, (*simulation).restartContainer),
	newAction("restart during a crash loop", 2, drawCrashLoopParameters, runDuringCrashLoop((*simulation).restartContainer)),
	newAction("restart when prepared", 1, drawCrashLoopParameters, runWhenPrepared((*simulation).restartContainer)),
	newAction("stop when prepared", 1, drawCrashLoopParameters, runWhenPrepared((*simulation).stopContainer)),
	newAction("rm -f when prepared", 1, drawCrashLoopParameters, runWhenPrepared(func(w *simulation, s *containerModel, _ stopParameters) {
		w.removeContainer(s)
	})),
	newSimpleAction("kill -s HUP", 2, (*simulation).sendReloadSignal),
	newSimpleAction("restartd start", 2, (*simulation).runRestartdStart),
	newSimpleAction("restartd stop", 1, (*simulation).runRestartdStop),
	newAction("restartd stop with a slow drain", 1, drawSlowDrainTime, (*simulation).runRestartdStopWithSlowDrain),
	newSimpleAction("rm -f", 2, (*simulation).removeContainer),
	newAction("update", 1, drawUpdatedPolicy, (*simulation).updatePolicy),
	newSimpleAction("pause or unpause", 1, (*simulation).togglePause),
	newAction("roll back labels", 1, drawExitCode, (*simulation).rollBackLabels),
	newAction("exit", 14, drawExitCode, (*simulation).exitTask),
	newAction("crash loop", 3, drawCrashCount, (*simulation).runCrashLoop),
	newAction("OOM kill", 2, drawOOMEventOrder, (*simulation).injectOOMKill),
	newAction("exit during a plugin poll", 2, drawPluginPollParameters, (*simulation).exitDuringPluginPoll),
	newAction("start and exit during a plugin poll", 1, drawPluginPollParameters, func(w *simulation, s *containerModel, parameters pluginPollParameters) {
		w.runContainer(s, parameters.Policy)
		w.startContainer(s)
		w.exitDuringPluginPoll(s, parameters)
	}),
	newSimpleAction("fail health checks", 1, func(w *simulation, _ *containerModel) { w.makeUnhealthy() }),
	newSimpleAction("kill shim", 1, (*simulation).killShim),
	newSimpleAction("toggle Create failures", 1, (*simulation).toggleCreateFailure),
	newNodeAction("restart restartd", 3, drawDaemonRestartParameters, (*simulation).restartDaemon),
	newNodeAction("restart containerd", 2, drawContainerdRestartParameters, (*simulation).restartContainerd),
	newSimpleAction("power loss", 1, func(w *simulation, _ *containerModel) { w.simulatePowerLoss() }),
	newNodeAction("shut down", 1, drawShutdownParameters, (*simulation).shutDownNode),
	newNodeAction("set faults", 2, drawFaultParameters, (*simulation).setFaults),
	newNodeAction("clock jump", 1, drawClockOffset, (*simulation).jumpClock),
	newSimpleAction("wait for steady state", 5, func(w *simulation, _ *containerModel) { w.waitForSteadyState() }),
}

// newAction returns an action that passes the result of draw to run.
func newAction[P any](name string, weight int, draw func(*rapid.T) P, run func(*simulation, *containerModel, P)) action {
	return action{
		name:           name,
		weight:         weight,
		drawParameters: func(t *rapid.T) any { return draw(t) },
		run:            func(w *simulation, s *containerModel, parameters any) { run(w, s, parameters.(P)) },
	}
}

// newSimpleAction returns an action without parameters.
func newSimpleAction(name string, weight int, run func(*simulation, *containerModel)) action {
	drawNothing := func(*rapid.T) struct{} { return struct{}{} }
	return newAction(name, weight, drawNothing, func(w *simulation, s *containerModel, _ struct{}) { run(w, s) })
}

// newNodeAction returns an action that ignores the step's container.
func newNodeAction[P any](name string, weight int, draw func(*rapid.T) P, run func(*simulation, P)) action {
	return newAction(name, weight, draw, func(w *simulation, _ *containerModel, parameters P) { run(w, parameters) })
}

// drawIndex draws an index in [0, length). A multiplicative hash reduces rapid's bias towards small integers.
func drawIndex(t *rapid.T, label string, length int) int {
	hash := rapid.Uint32().Draw(t, label) * 2654435761 >> 8
	return int(hash % uint32(length))
}

func drawElement[T any](t *rapid.T, label string, elements ...T) T {
	return elements[drawIndex(t, label, len(elements))]
}

// drawOneIn returns true with a probability of about 1/n.
func drawOneIn(t *rapid.T, label string, n int) bool {
	return drawIndex(t, label, n) == 0
}

func drawInitialPolicy(t *rapid.T) string {
	return drawElement(t, "policy", "always", "unless-stopped", "on-failure:2", "on-failure:3", "on-failure")
}

func drawUpdatedPolicy(t *rapid.T) string {
	return drawElement(t, "policy", "always", "unless-stopped", "on-failure:2", "on-failure:3", "on-failure", "no")
}

func drawExitCode(t *rapid.T) uint32 {
	return drawElement[uint32](t, "exit code", 1, 1, 1, 2, 137, 0, 78)
}

func drawCrashCount(t *rapid.T) int {
	return drawElement(t, "crash count", 1, 2, 3, 4)
}

func drawOOMEventOrder(t *rapid.T) oomEventOrder {
	return drawElement(t, "OOM event order", oomEarly, oomEarly, oomLate, oomLost)
}

func drawClockOffset(t *rapid.T) time.Duration {
	return drawElement(t, "clock offset", -time.Hour, time.Hour)
}

// slowDrainTimes all exceed stopTimeout. There is one for each row of the table under "Stops and signals" in docs/behaviour.md.
var slowDrainTimes = []time.Duration{stopTimeout + time.Second, stopFlagTimeout + 5*time.Second, maxStopFlagAge + 5*time.Second}

func drawSlowDrainTime(t *rapid.T) time.Duration {
	return drawElement(t, "drain time", slowDrainTimes...)
}

// stopParameters is how a task responds to the stop signal: it exits with ExitCode after about DrainTime.
type stopParameters struct {
	DrainTime time.Duration
	ExitCode  uint32
}

func drawStopParameters(t *rapid.T) stopParameters {
	return stopParameters{
		DrainTime: drawElement(t, "drain time", ms, 200*ms, 400*ms),
		ExitCode:  drawElement[uint32](t, "exit code", 0, 1, 143, 137),
	}
}

// crashLoopParameters describes a command that follows CrashCount consecutive crashes.
type crashLoopParameters struct {
	CrashCount int
	Stop       stopParameters
}

func drawCrashLoopParameters(t *rapid.T) crashLoopParameters {
	return crashLoopParameters{CrashCount: drawCrashCount(t), Stop: drawStopParameters(t)}
}

type pluginPollParameters struct {
	// Policy applies if the action creates the container.
	Policy   string
	ExitCode uint32
	// PollDelay is the approximate time from the exit to the poll.
	PollDelay time.Duration
}

func drawPluginPollParameters(t *rapid.T) pluginPollParameters {
	return pluginPollParameters{
		Policy:    drawInitialPolicy(t),
		ExitCode:  drawExitCode(t),
		PollDelay: drawElement(t, "poll delay", ms, 10*ms, 100*ms),
	}
}

type daemonRestartParameters struct{ Graceful, StayDown bool }

func drawDaemonRestartParameters(t *rapid.T) daemonRestartParameters {
	return daemonRestartParameters{Graceful: drawOneIn(t, "graceful", 3), StayDown: drawOneIn(t, "stay down", 4)}
}

type containerdRestartParameters struct{ StayDown bool }

func drawContainerdRestartParameters(t *rapid.T) containerdRestartParameters {
	return containerdRestartParameters{StayDown: drawOneIn(t, "stay down", 4)}
}

type shutdownParameters struct {
	// Ordered stops restartd, then containerd, then the tasks, as systemd does. Otherwise all receive SIGTERM concurrently.
	Ordered bool
	// DaemonSignalDelay is the approximate time until restartd receives SIGTERM in an unordered shutdown.
	DaemonSignalDelay time.Duration
}

func drawShutdownParameters(t *rapid.T) shutdownParameters {
	return shutdownParameters{
		Ordered:           drawOneIn(t, "ordered", 2),
		DaemonSignalDelay: drawElement(t, "daemon signal delay", 2*ms, 20*ms),
	}
}

type faultParameters struct{ EventFaults, CallFaults, DiskFull bool }

func drawFaultParameters(t *rapid.T) faultParameters {
	return faultParameters{
		EventFaults: drawOneIn(t, "event faults", 2),
		CallFaults:  drawOneIn(t, "call faults", 3),
		DiskFull:    drawOneIn(t, "disk full", 7),
	}
}
