package modeltest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/sirupsen/logrus"

	"github.com/restartd/restartd/internal/containerd/fake"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
	"github.com/restartd/restartd/watcher"
)

const (
	ms             = time.Millisecond
	resyncInterval = 20 * time.Second
	afterTimeout   = 30 * time.Second
	stopTimeout    = 10 * time.Second
	staleStopAfter = time.Minute
	// recoveryTime is the maximum time from the last fault until restartd has observed all state.
	recoveryTime = resyncInterval + 12*time.Second
	// prepareTime is the maximum duration of restartd's task creation.
	prepareTime = 300 * ms
	// reactionTime is the maximum time for restartd to observe and save a change when no fault is active.
	reactionTime = 3 * time.Second
)

// simulation is one node. The script holds its lock except while sleeping.
type simulation struct {
	*fake.Server
	random     *rand.Rand
	containers []*containerModel

	startedAt, bootedAt, clockJumpedAt time.Time
	bootCount                          int
	wallOffset                         time.Duration

	client       *fake.Client
	cancelDaemon context.CancelFunc
	daemonDone   chan struct{}

	plugin       restartPlugin
	shuttingDown bool

	eventFaults, callFaults, diskFull bool
	// faultFreeSince is when the last fault ended.
	faultFreeSince time.Time
	// streamStalledUntil is the delivery time of the last event that was delayed in order.
	streamStalledUntil time.Time

	runStatistics
	labelWriteCount int
	violation       string
	trace           []string
}

func newSimulation(script script) *simulation {
	now := time.Now()
	w := &simulation{Server: fake.New(), random: rand.New(rand.NewPCG(script.Seed, 0)), startedAt: now, bootedAt: now, runStatistics: newRunStatistics()}
	w.Wall = func() time.Time { return time.Now().Add(w.wallOffset).UTC() }
	w.NoLocks = script.NoLocks
	w.Route = w.routeEvent
	w.OnExit = func(key model.ContainerKey, code uint32) { w.recordExit(w.getContainer(key), code) }
	for _, role := range roles {
		w.containers = append(w.containers, &containerModel{role: role, key: model.ContainerKey{Namespace: "default", ID: role.name}})
	}
	w.Lock()
	w.startPlugin()
	w.startDaemon()
	return w
}

// stopSimulation stops the daemon and the restart plugin, and waits for their goroutines.
func (w *simulation) stopSimulation() {
	w.stopDaemon(true)
	w.Unlock()
	w.plugin.stop()
}

func (w *simulation) getContainer(key model.ContainerKey) *containerModel {
	for _, s := range w.containers {
		if s.key == key {
			return s
		}
	}
	return nil
}

func (w *simulation) addTrace(line string) {
	w.trace = append(w.trace, fmt.Sprintf("%9.4f %s", time.Since(w.startedAt).Seconds(), line))
}

func (w *simulation) reportViolation(s *containerModel, format string, args ...any) {
	if w.violation == "" {
		record, _ := w.Record(s.key)
		w.violation = fmt.Sprintf("%s: %s\ntask %+v\nlabels %v", s.key.ID, fmt.Sprintf(format, args...), w.Task(s.key), record.Labels)
		w.addTrace("VIOLATION")
	}
}

func (w *simulation) sleep(d time.Duration) {
	w.Unlock()
	time.Sleep(d)
	w.Lock()
	w.markChangesObserved()
}

// randomizeDuration returns a duration in [d/4, 2d), so that concurrent operations do not have equal timestamps.
func (w *simulation) randomizeDuration(d time.Duration) time.Duration {
	return d/4 + time.Duration(w.random.Int64N(int64(d*7/4)))
}

// routeEvent returns the delay of each delivery of event. An empty result drops it.
func (w *simulation) routeEvent(event model.ContainerdEvent) []time.Duration {
	if time.Now().Before(w.streamStalledUntil) {
		w.streamStalledUntil = w.streamStalledUntil.Add(time.Microsecond)
		return []time.Duration{time.Until(w.streamStalledUntil)}
	}
	switch sample := w.random.IntN(6); {
	case !w.eventFaults || sample > 2:
		return []time.Duration{0}
	case event.Conflict > model.NoConflict && sample < 2:
		// Only the order of update events distinguishes a start conflict from a later stop, and containerd
		// preserves that order while the stream is connected. So this event delays all that follow it.
		return w.stallEventStream(w.randomizeDuration(2 * time.Second))
	case sample == 0:
		return nil
	case sample == 1:
		return []time.Duration{w.randomizeDuration(2 * time.Second)}
	}
	return []time.Duration{0, w.randomizeDuration(200 * ms)}
}

// stallEventStream returns the route of an event that arrives after delay. Later events queue behind it in order.
func (w *simulation) stallEventStream(delay time.Duration) []time.Duration {
	w.streamStalledUntil = time.Now().Add(delay)
	return []time.Duration{delay}
}

var latencies = map[string]time.Duration{"Create": 20 * ms, "Delete": 8 * ms, "Start": 4 * ms, "SetLabels": 2 * ms}

func (w *simulation) injectLatency(call fake.Call) fake.Fault {
	return fake.Fault{Latency: w.randomizeDuration(max(latencies[call.Op], ms/2))}
}

func (w *simulation) injectFault(call fake.Call) fake.Fault {
	fault := w.injectLatency(call)
	switch sample := w.random.IntN(10); {
	case call.Op == "Create" && w.getContainer(call.ContainerKey).createFails:
		fault.InjectedError = errors.New("no such file or directory")
	case call.Op == "SetLabels" && w.diskFull:
		fault.InjectedError = errors.New("no space left on device")
	case !w.callFaults:
	case sample == 0:
		fault.InjectedError = errdefs.ErrUnavailable
	case sample == 1:
		fault.LostReply = context.DeadlineExceeded
	}
	return fault
}

func (w *simulation) getNodeConfig() lifecycle.NodeConfig {
	defaults, err := store.ParseNodeSettings(map[string]string{"max-delay": "10s", "after-timeout": afterTimeout.String()})
	if err != nil {
		panic(err)
	}
	return lifecycle.NodeConfig{BootToken: fmt.Sprint("boot", w.bootCount), Defaults: defaults, StaleStopAfter: staleStopAfter}
}

func (w *simulation) startDaemon() {
	if w.client != nil {
		return
	}
	w.client = &fake.Client{Server: w.Server, InjectFault: w.injectFault, Before: w.checkCall, After: w.recordCall}
	w.client.Check = func(key model.ContainerKey) string {
		if s := w.getContainer(key); s.isUnhealthy || s.alwaysUnhealthy {
			return "health check failed"
		}
		return ""
	}
	log := logrus.New()
	log.SetOutput(io.Discard)
	log.AddHook(w)
	withLock := func(f func()) {
		w.Lock()
		defer w.Unlock()
		f()
	}
	booted := w.bootedAt
	daemon := watcher.New(watcher.Config{
		NodeConfig: w.getNodeConfig(),
		Containerd: w.client, Locks: w.client, Probes: w.client, Resync: resyncInterval, MaxStarts: 2, Log: log,
		OnConnectionChange: func(bool) error { return nil }, OnSync: func(time.Time) {},
		Sink: func(event model.Event) {
			if event.Kind != model.EventObserved {
				withLock(func() {
					w.addTrace(fmt.Sprintf("    event: %s %s %s count=%d %s", event.ID, event.Kind, event.Cause, event.RestartCount, event.Detail))
					if event.Kind == model.EventStarted {
						w.checkStartedEvent(w.getContainerByName(event.ID))
					}
				})
			}
		},
		SampleJitter: func() (sample float64) {
			withLock(func() { sample = w.random.Float64() })
			return sample
		},
		Now: func() (now model.Timestamp) {
			withLock(func() { now = model.Timestamp{Wall: w.Wall(), Uptime: time.Since(booted)} })
			return now
		},
	})
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	w.cancelDaemon = cancel
	w.daemonDone = done
	w.faultFreeSince = time.Now()
	go func() {
		defer close(done)
		_ = daemon.Run(ctx) // Run fails only if OnConnectionChange does.
	}()
}

// Levels and Fire implement logrus.Hook, to detect a panic that a worker has recovered from.
func (w *simulation) Levels() []logrus.Level { return []logrus.Level{logrus.WarnLevel} }

func (w *simulation) Fire(entry *logrus.Entry) error {
	if text := fmt.Sprint(entry.Data[logrus.ErrorKey]); strings.Contains(text, "panic") {
		w.Lock()
		defer w.Unlock()
		w.reportViolation(w.containers[0], "%s", text)
	}
	return nil
}

func (w *simulation) stopDaemon(graceful bool) {
	if w.client == nil {
		return
	}
	w.recordFault()
	w.client.Dead = !graceful
	w.cancelDaemon()
	w.Unlock()
	<-w.daemonDone
	w.Lock()
	w.client = nil
	for _, s := range w.containers {
		s.recordDaemonExit()
	}
}

// restartDaemon stops restartd and, unless parameters.StayDown is set, starts it again.
func (w *simulation) restartDaemon(parameters daemonRestartParameters) {
	w.stopDaemon(parameters.Graceful)
	if !parameters.StayDown {
		w.sleep(w.randomizeDuration(100 * ms))
		w.startDaemon()
	}
}

func (w *simulation) restartContainerd(parameters containerdRestartParameters) {
	w.recordFault()
	w.Kill()
	if !parameters.StayDown {
		w.sleep(w.randomizeDuration(300 * ms))
		w.startContainerd()
	}
}

func (w *simulation) startContainerd() {
	if w.IsUp() {
		return
	}
	w.Restart()
	w.faultFreeSince = time.Now()
	for _, s := range w.containers {
		w.recordContainerdStart(s)
	}
	w.pollPlugin()
}

func (w *simulation) setFaults(parameters faultParameters) {
	w.recordFault()
	w.eventFaults = parameters.EventFaults
	w.callFaults = parameters.CallFaults
	w.diskFull = parameters.DiskFull
	w.faultFreeSince = time.Now()
}

func (w *simulation) jumpClock(offset time.Duration) {
	w.recordFault()
	w.clockJumpedAt = time.Now()
	w.wallOffset += offset
	for _, s := range w.containers {
		if s.unobserved.exit {
			s.consecutiveRestarts, s.notBefore = 0, time.Time{} // The exit time is now uncertain, so the run may be classified as stable.
		}
		if s.unobserved.ambiguousStop {
			s.markIndeterminate(reasonClockJump)
		}
	}
}

// isFaultFreeSince reports whether restartd has been running without faults from recoveryTime before since until now.
func (w *simulation) isFaultFreeSince(since time.Time) bool {
	return w.client != nil && w.IsUp() && !w.eventFaults && !w.callFaults && !w.diskFull && !w.shuttingDown && since.Sub(w.faultFreeSince) >= recoveryTime
}

// markChangesObserved clears the unobserved changes that restartd must have observed by now.
func (w *simulation) markChangesObserved() {
	if !w.isFaultFreeSince(time.Now()) {
		return
	}
	for _, s := range w.containers {
		if time.Since(s.changedAt) >= reactionTime {
			s.unobserved = unobservedChanges{}
			s.takenOver = s.takenOver || w.Task(s.key).IsAlive() && !s.isKubernetes && s.policy != "no"
		}
		w.markFlagObserved(s)
	}
}

// waitForSteadyState disables all faults, waits for all delays to expire, and checks every container.
func (w *simulation) waitForSteadyState() {
	w.setFaults(faultParameters{})
	for _, s := range w.containers {
		s.createFails = false
	}
	w.startContainerd()
	w.startDaemon()
	w.sleep(3 * time.Minute)
	for _, s := range w.containers {
		w.checkSteadyState(s)
	}
	before := w.labelWriteCount
	w.sleep(2 * resyncInterval)
	if w.labelWriteCount != before {
		w.reportViolation(w.containers[0], "restartd wrote labels in steady state")
	}
}
