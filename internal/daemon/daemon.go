// Package daemon connects the watcher to containerd, the lock, the log, the metrics, the webhooks and systemd.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/sirupsen/logrus"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/control"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/metrics"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/notify"
	"github.com/restartd/restartd/internal/release"
	"github.com/restartd/restartd/internal/standby"
	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/watcher"
)

const (
	// shutdownTimeout bounds the wait for starts in progress. The next daemon cleans up the rest.
	shutdownTimeout = 20 * time.Second
	// handBackTimeout bounds how long a hung containerd can delay the exit after an interrupt.
	handBackTimeout = time.Minute
	// gcPercent trades CPU time under load for memory, which is scarcer on small devices.
	gcPercent = 25
)

// ErrLogBlocked accompanies an error that must not be printed, because the write would block.
var ErrLogBlocked = errors.New("nothing reads the log")

// Config configures a daemon.
type Config struct {
	Version, Socket string
	// Namespace is empty for all.
	Namespace string
	// Settings holds the flag values from which Node.Defaults was parsed.
	Settings map[string]string
	Node     lifecycle.NodeConfig
	// Listen is the address for the metrics and the probes, or empty.
	Listen    string
	Resync    time.Duration
	MaxStarts int
	// Standby is nil unless the daemon must maintain a standby.
	Standby *standby.Options
	// LeavesStandby is set if the standby's settings are invalid. It is then neither replaced nor removed.
	LeavesStandby bool
	// ConfigErrors describes each variable that was left at its default, and ConfigWarnings each that is unknown.
	ConfigErrors, ConfigWarnings []string

	Log       *logrus.Logger
	Metrics   *metrics.Metrics
	Webhook   *notify.Sender
	Heartbeat *notify.Heartbeat
	// Topics are the enabled notifications. The standby has no receiver, and saves them for the next daemon.
	Topics []model.NotificationType
}

// CheckReceivers reports the current errors in the files of the webhook and the heartbeat. None of them stops a daemon.
func (c *Config) CheckReceivers() error { return errors.Join(c.Webhook.Check(), c.Heartbeat.Check()) }

type daemon struct {
	Config
	isStandby bool
	client    *containerd.Client
	// watcher is nil until the daemon has the lock.
	watcher atomic.Pointer[watcher.Watcher]
}

// Run supervises until ctx ends. If ctx is from NewSignalContext, an interrupt hands the containers back.
// Run replaces the output of config.Log.
func Run(ctx context.Context, config Config) error {
	return (&daemon{Config: config}).runWithLogQueue(ctx)
}

func (d *daemon) runWithLogQueue(ctx context.Context) error {
	debug.SetGCPercent(gcPercent)
	runtime.MemProfileRate = 0 // A library links the memory profiler, whose table would grow to a megabyte.
	ignoreTerminalSignals()
	queue := queueLog(d.Log, d.Metrics.CountLostLogLine)
	err := d.run(ctx)
	isFlushed := queue.flush()
	if err != nil && !isFlushed {
		return errors.Join(err, ErrLogBlocked)
	}
	return err
}

func (d *daemon) run(ctx context.Context) error {
	client, err := containerd.NewClient(d.Socket)
	if err != nil {
		return err
	}
	defer client.Close()
	d.client = client
	lock, err := d.tryLock()
	if err != nil && !d.isRetryableLockError(err) {
		return err
	}
	d.logStart()
	stopServers := d.startServers(ctx)
	defer stopServers()
	d.notifySystemd(systemd.SdNotifyReady)

	if lock == nil {
		lock, err = d.waitForLock(ctx)
		if errors.Is(err, context.Canceled) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	defer lock.Close()
	d.Node.BootToken = lock.BootToken
	return d.superviseUntilShutdown(ctx, lock)
}

func (d *daemon) logStart() {
	d.Log.WithFields(logrus.Fields{"version": d.Version, "socket": d.Socket}).Info("starting")
	for _, configError := range d.ConfigErrors {
		d.Log.WithField("error", configError).Error("invalid setting; using its default")
	}
	for _, warning := range d.ConfigWarnings {
		d.Log.WithField("warning", warning).Warn("unknown setting")
	}
	if err := d.CheckReceivers(); err != nil {
		d.Log.WithError(err).Warn("cannot send until this is fixed")
	}
}

// startServers starts systemd's watchdog and the HTTP server. They ignore the end of ctx, to serve during the shutdown.
func (d *daemon) startServers(ctx context.Context) (stop func()) {
	serverCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var servers sync.WaitGroup
	servers.Go(func() { d.feedWatchdog(serverCtx) })
	if d.Listen != "" {
		probes := metrics.Probes{CheckLiveness: d.checkLiveness, CheckReadiness: d.checkReadinessAndConfig}
		servers.Go(func() { metrics.Serve(serverCtx, d.Listen, d.Metrics, probes, d.Log) })
	}
	return func() {
		cancel()
		servers.Wait()
	}
}

func (d *daemon) superviseUntilShutdown(ctx context.Context, lock *control.Lock) error {
	var superviseErr error
	done := make(chan struct{})
	go func() {
		defer close(done)
		superviseErr = d.supervise(ctx, lock)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
	if ctx.Err() == nil {
		return superviseErr
	}

	d.notifySystemd(systemd.SdNotifyStopping)
	isInterrupted := errors.Is(context.Cause(ctx), errInterrupted) && !d.isStandby
	if isInterrupted || d.isStandby || d.Standby != nil {
		d.Log.Info("stopping")
	} else {
		d.Log.Info("stopping; nothing is restarted until the next run, or restartd release")
	}
	select {
	case <-done:
		if superviseErr != nil {
			return superviseErr
		}
	case <-time.After(shutdownTimeout):
		d.Log.Warn("some calls to containerd did not return in time")
	}
	if isInterrupted {
		return d.handBack(ctx)
	}
	return nil
}

func (d *daemon) handBack(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), handBackTimeout)
	defer cancel()
	result, err := release.Run(ctx, d.client, d.Socket, d.Namespace, d.Node)
	if errors.Is(err, status.ErrNoNamespace) {
		err = nil
	}
	if err := errors.Join(append(result.Failures, err)...); err != nil {
		return fmt.Errorf("nothing restarts the containers until you run restartd release, or the daemon again: %w", err)
	}
	d.Log.WithField("containers", len(result.Containers)).Info("handed back to containerd's restart plugin")
	return nil
}
