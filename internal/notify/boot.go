package notify

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"time"

	"github.com/restartd/restartd/internal/clock"
	"github.com/restartd/restartd/internal/hostfile"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

const (
	// bootPollInterval also gives a container that cannot run the time to fail before the first check.
	bootPollInterval = 5 * time.Second
	// bootReportTimeout is how long the report of a boot waits for pending starts.
	bootReportTimeout = 2 * time.Minute
)

// bootRecord is the content of TrackerConfig.BootFile. It need not survive a boot, because the next report replaces it.
type bootRecord struct {
	// BootToken is set once a container's state has shown that there was an earlier boot.
	BootToken   string   `json:"Boot"`
	Message     *Message `json:"Message,omitempty"`
	IsDelivered bool     `json:"Delivered"`
}

func (t *Tracker) loadBoot() {
	var saved bootRecord
	err := hostfile.ReadJSON(t.config.BootFile, &saved)
	if err != nil || !t.isTopicEnabled(model.NotifyBooted) || saved.BootToken != t.config.BootToken {
		return
	}
	t.boot = saved
	if saved.Message != nil {
		t.enqueue(*saved.Message)
	}
}

func (t *Tracker) saveBoot(record bootRecord) {
	t.boot = record
	content, _ := json.Marshal(record) // A bootRecord cannot fail to encode.
	if err := os.WriteFile(t.config.BootFile, content, 0o600); err != nil {
		t.config.Log.WithError(err).Warn("cannot save the boot notification")
	}
}

// detectBoot distinguishes a boot from the first start of restartd, and from a restart of it.
func (t *Tracker) detectBoot(container *store.Container) {
	if t.boot.BootToken != "" || !t.isTopicEnabled(model.NotifyBooted) || container.Released {
		return
	}
	if saved, _ := container.LoadState(); saved.Phase != nil && saved.Boot.Token != t.config.BootToken {
		t.saveBoot(bootRecord{BootToken: t.config.BootToken})
	}
}

func (t *Tracker) reportBoot(ctx context.Context, checkReadiness func() error) {
	var readyDuration time.Duration
	for clock.Sleep(ctx, bootPollInterval) {
		if err := checkReadiness(); err != nil {
			continue
		}
		readyDuration += bootPollInterval
		isDone := t.notifyBoot(readyDuration >= bootReportTimeout)
		if isDone {
			return
		}
	}
}

// notifyBoot queues the boot's message if one is due. It returns false while starts are pending, unless hasTimedOut.
func (t *Tracker) notifyBoot(hasTimedOut bool) (isDone bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.boot.BootToken == "" || t.boot.Message != nil || t.boot.IsDelivered {
		return true
	}
	info := &BootInfo{Missing: []string{}}
	for _, current := range t.incidents {
		event := current.latestEvent
		switch {
		case event.State == model.StateRunning || event.State == model.StatePaused:
			info.Returned++
		case event.Condition == "":
		case !hasTimedOut && (event.State == model.StateBackoff || event.State == model.StateWaiting):
			return false
		default:
			info.Missing = append(info.Missing, event.Namespace+"/"+event.Name)
		}
	}
	slices.Sort(info.Missing)
	message := NewMessage(model.NotifyBooted, t.config.Now().Wall)
	message.Boot = info
	t.saveBoot(bootRecord{BootToken: t.config.BootToken, Message: &message})
	t.enqueue(message)
	return true
}
