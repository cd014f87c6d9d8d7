package notify

import (
	"context"

	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// requestSave schedules a write of the container's alert label. The caller must hold mu.
func (t *Tracker) requestSave(key model.ContainerKey) {
	t.unsaved[key] = true
	wakeChannel(t.saveRequests)
}

// runSaver saves on request until ctx ends, and then once more. Its writes use flushCtx.
func (t *Tracker) runSaver(ctx, flushCtx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-t.saveRequests:
		case <-ctx.Done():
		}
		t.saveAlerts(flushCtx)
	}
	t.saveAlerts(flushCtx)
}

// saveAlerts writes the changed alerts, and only then queues their messages. In the other order,
// the successor of a killed daemon would send the same message under another ID.
func (t *Tracker) saveAlerts(ctx context.Context) {
	t.mu.Lock()
	keys, messages := t.unsaved, t.awaitingSave
	t.unsaved = map[model.ContainerKey]bool{}
	t.awaitingSave = nil
	t.mu.Unlock()
	for key := range keys {
		// A full disk must not block a message. The watcher reports that problem, and the next scan retries the write.
		if err := t.writeAlert(ctx, key); err != nil {
			t.config.Log.WithField("id", key.ID).WithError(err).Debug("cannot save an alert")
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, message := range messages {
		t.enqueue(message)
	}
}

// writeAlert reads the container first, because a write that changes nothing looks like a second nerdctl stop.
func (t *Tracker) writeAlert(ctx context.Context, key model.ContainerKey) error {
	record, err := t.config.Containerd.GetContainer(ctx, key)
	if err != nil {
		return err
	}
	container := store.ParseContainer(record.ContainerRecord, store.DefaultSettings())
	patch := t.buildAlertPatch(&container)
	if len(patch) == 0 {
		return nil
	}
	_, err = t.config.Containerd.SetLabels(ctx, key, patch)
	return err
}

func (t *Tracker) buildAlertPatch(container *store.Container) store.Patch {
	t.mu.Lock()
	defer t.mu.Unlock()
	current := t.incidents[container.GetKey()]
	if current == nil || !current.createdAt.Equal(container.CreatedAt) || lifecycle.WouldWriteImplyStart(container) {
		return nil
	}
	return container.SaveAlert(current.Alert)
}
