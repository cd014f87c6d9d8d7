package watcher

import (
	"errors"
	"time"
)

// Work that exceeds its timeout is stuck in restartd itself, because its containerd calls have shorter timeouts.
const (
	reconcileWatchdogTimeout = 30 * time.Minute
	resyncWatchdogTimeout    = 15 * time.Minute
	publishWatchdogTimeout   = 30 * time.Second
)

// CheckReadiness returns nil while the watcher is subscribed and has reconciled every container.
func (w *Watcher) CheckReadiness() error {
	if !w.isReady.Load() {
		return errors.New("not connected to containerd, or still listing its containers")
	}
	return nil
}

// CheckLiveness returns nil while the watcher makes progress, with or without containerd.
// In a deadlock it blocks, which a prober also treats as a failure.
func (w *Watcher) CheckLiveness() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.overdueCount.Load() > 0 {
		return errors.New("a reconcile or a resync is stuck")
	}
	return nil
}

// startWatchdog makes CheckLiveness fail from timeout on, until stop is called.
func (w *Watcher) startWatchdog(timeout time.Duration) (stop func()) {
	timer := time.AfterFunc(timeout, func() { w.overdueCount.Add(1) })
	return func() {
		hasExpired := !timer.Stop()
		if hasExpired {
			w.overdueCount.Add(-1)
		}
	}
}
