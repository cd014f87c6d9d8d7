package watcher

import (
	"time"

	"github.com/restartd/restartd/internal/control"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/store"
)

// startActivity is the part of a worker's state that the labels do not contain and that commands display.
type startActivity struct {
	// callBeganAt is when the current containerd call of a start began, or zero.
	callBeganAt time.Time
	isQueued    bool
	// unsavedPatch is the patch of the last save if that failed with saveErr.
	unsavedPatch store.Patch
	saveErr      error
}

func (a startActivity) export(key model.ContainerKey) control.Activity {
	activity := control.Activity{ContainerKey: key, Queued: a.isQueued}
	if !a.callBeganAt.IsZero() {
		activity.Starting = max(time.Since(a.callBeganAt), time.Nanosecond)
	}
	if a.saveErr != nil {
		activity.Unsaved = a.unsavedPatch
		activity.SaveError = a.saveErr.Error()
	}
	return activity
}

// ListActivity lists the containers that are being started, or whose state could not be saved.
func (w *Watcher) ListActivity() (activities []control.Activity) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for key, containerWorker := range w.workers {
		activity := containerWorker.shared.activity.export(key)
		if activity.Starting > 0 || activity.Queued || activity.SaveError != "" {
			activities = append(activities, activity)
		}
	}
	return activities
}

func (w *worker) recordSaveResult(patch store.Patch, err error) {
	if err == nil {
		patch = nil
	}
	w.updateShared(func(shared *sharedState) {
		shared.activity.unsavedPatch = patch
		shared.activity.saveErr = err
	})
}

// beginStartCall marks a call of a start as in progress until endCall, and publishes a problem if it is stuck.
func (w *worker) beginStartCall() (endCall func()) {
	w.updateShared(func(shared *sharedState) {
		shared.activity.callBeganAt = time.Now()
		shared.activity.isQueued = false
	})
	watcher, event := w.watcher, w.supervised.lastObserved
	timer := time.AfterFunc(model.StuckStartTimeout, func() {
		hungHooks := watcher.observer.DescribeHungHooks(nerdctl.FindHungHooks())
		event.Kind = model.EventProblem
		event.Time = watcher.config.Now().Wall
		event.Detail = lifecycle.DescribeStuckStart(model.StuckStartTimeout, hungHooks)
		watcher.config.Sink(event)
	})
	return func() {
		timer.Stop()
		w.updateShared(func(shared *sharedState) { shared.activity.callBeganAt = time.Time{} })
	}
}
