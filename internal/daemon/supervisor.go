package daemon

import (
	"context"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	"github.com/restartd/restartd/internal/clock"
	"github.com/restartd/restartd/internal/control"
	"github.com/restartd/restartd/internal/health"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/internal/notify"
	"github.com/restartd/restartd/store"
	"github.com/restartd/restartd/watcher"
)

// memoryReleaseDelay exceeds the gaps within a burst of starts.
const memoryReleaseDelay = 3 * time.Second

// supervisor passes the watcher's output to its consumers while the daemon holds the lock.
type supervisor struct {
	*daemon
	lock     *control.Lock
	eventLog *eventLog
	tracker  *notify.Tracker
	// resyncs has a value after each resync, for reconcileStandby.
	resyncs chan struct{}
	// memoryRelease returns free memory to the OS after a burst of work, for which the runtime would take minutes.
	memoryRelease *time.Timer
	// stopActivityServer is nil until the socket for the commands is served.
	stopActivityServer context.CancelFunc
}

// supervise runs the watcher, the notifiers and the standby's manager until ctx ends.
func (d *daemon) supervise(ctx context.Context, lock *control.Lock) error {
	s := &supervisor{daemon: d, lock: lock, eventLog: newEventLog(d.Log), tracker: d.newTracker(), resyncs: make(chan struct{}, 1)}
	s.memoryRelease = time.AfterFunc(memoryReleaseDelay, debug.FreeOSMemory)
	defer s.memoryRelease.Stop()
	containerWatcher := watcher.New(s.buildWatcherConfig(ctx))
	d.watcher.Store(containerWatcher)

	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	// The tracker stops after the watcher, so that it gets the watcher's last events.
	trackerCtx, stopTracker := context.WithCancel(context.WithoutCancel(ctx))
	defer stopTracker()
	backgroundCtx, stopBackground := context.WithCancel(ctx)
	defer stopBackground()
	if !d.isStandby && !d.LeavesStandby {
		goroutines.Go(func() { d.reconcileStandby(backgroundCtx, s.resyncs) })
	}
	goroutines.Go(func() { d.Heartbeat.Run(backgroundCtx, d.checkSupervising) })
	if len(d.Topics) > 0 {
		goroutines.Go(func() { s.tracker.Run(trackerCtx, containerWatcher.CheckReadiness) })
	}
	return containerWatcher.Run(ctx)
}

func (d *daemon) newTracker() *notify.Tracker {
	config := notify.TrackerConfig{
		BootToken:    d.Node.BootToken,
		Containerd:   d.client,
		Topics:       d.Topics,
		BootFile:     filepath.Join(filepath.Dir(control.GetLockPath(d.Socket)), "restartd.boot"),
		CountOutcome: d.Metrics.CountWebhookOutcome,
		Log:          d.Log,
		Now:          clock.Now,
	}
	if d.Webhook.IsSet() {
		config.Send = d.Webhook.Send
	}
	return notify.NewTracker(config)
}

func (s *supervisor) buildWatcherConfig(ctx context.Context) watcher.Config {
	config := watcher.Config{
		NodeConfig:         s.Node,
		Containerd:         s.client,
		Locks:              nerdctl.FileLocks{},
		Probes:             health.TaskExecutor{Client: s.client},
		Namespace:          s.Namespace,
		Resync:             s.Resync,
		MaxStarts:          s.MaxStarts,
		SkipsReleased:      s.isStandby,
		Log:                s.Log,
		OnSupervisionStart: s.tracker.LoadContainer,
		Sink:               s.recordEvent,
		OnConnectionChange: func(isConnected bool) error { return s.handleConnectionChange(ctx, isConnected) },
		OnSync:             func(syncTime time.Time) { s.handleResync(ctx, syncTime) },
	}
	if len(s.Topics) > 0 || s.Listen != "" {
		config.Diagnoses = s
	}
	return config
}

func (s *supervisor) recordEvent(event model.Event) {
	s.eventLog.record(event)
	s.Metrics.Record(event)
	s.tracker.Record(event)
	if event.Kind == model.EventStarted {
		s.memoryRelease.Reset(memoryReleaseDelay)
	}
}

// RecordDiagnosis implements watcher.DiagnosisSink.
func (s *supervisor) RecordDiagnosis(container *store.Container, diagnosis model.Diagnosis) {
	s.tracker.RecordDiagnosis(container, diagnosis)
}

// EndScan implements watcher.DiagnosisSink.
func (s *supervisor) EndScan(failing []model.Diagnosis) {
	s.tracker.EndScan(failing)
	s.Metrics.RecordScan(failing)
}

func (s *supervisor) handleConnectionChange(ctx context.Context, isConnected bool) error {
	s.Metrics.SetConnected(isConnected)
	if !isConnected {
		return control.CheckSocketDirectory(s.Socket)
	}
	err := s.renewLock(s.lock)
	s.ensureActivityServer(ctx)
	return err
}

func (s *supervisor) handleResync(ctx context.Context, syncTime time.Time) {
	s.Metrics.RecordSync(syncTime)
	s.memoryRelease.Reset(memoryReleaseDelay)
	// This restores a deleted lock file. The directory is only replaced together with the socket, which causes a reconnect.
	_ = s.renewLock(s.lock)
	s.ensureActivityServer(ctx)
	select {
	case s.resyncs <- struct{}{}:
	default:
	}
}

// ensureActivityServer creates the socket for the commands, and recreates it if it has been removed.
func (s *supervisor) ensureActivityServer(ctx context.Context) {
	if s.stopActivityServer != nil {
		if control.IsActivityServed(s.Socket) {
			return
		}
		s.stopActivityServer()
	}
	ctx, s.stopActivityServer = context.WithCancel(ctx)
	if err := control.ServeActivity(ctx, s.Socket, s.watcher.Load().ListActivity); err != nil {
		s.Log.WithError(err).Warn("the commands cannot see starts in progress")
	}
}
