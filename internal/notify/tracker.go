// Package notify turns the watcher's events and diagnoses into notifications, delivers them as
// webhooks, and sends the heartbeat.
//
// A container's notified and undelivered messages are saved in its alert label before they are
// sent, so the next daemon continues with the same messages and IDs.
package notify

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// flushTimeout bounds how long the receiver, and then containerd, can delay a shutdown.
const flushTimeout = 2 * time.Second

// TrackerConfig configures a Tracker.
type TrackerConfig struct {
	BootToken string
	// Containerd is used only to save the alert labels.
	Containerd containerd.API
	// Topics are the enabled notifications. Without any, nothing is saved or sent.
	Topics []model.NotificationType
	// Send is Sender.Send. If it is nil, messages are only saved for the next daemon.
	Send func(ctx context.Context, message Message, onRetry func()) error
	// BootFile stores the message of this boot.
	BootFile string

	// CountOutcome is called for each attempt, and for each dropped message. It must not block.
	CountOutcome func(model.DeliveryOutcome)
	Log          logrus.FieldLogger
	Now          func() model.Timestamp
}

// Tracker tracks the incident of every supervised container.
type Tracker struct {
	config TrackerConfig
	// saveRequests has a value when there is something to save, and sendRequests when there is something to send.
	saveRequests, sendRequests chan struct{}

	mu        sync.Mutex
	incidents map[model.ContainerKey]*incident
	boot      bootRecord
	// unsaved holds the containers whose alert label may be outdated. awaitingSave is queued after those are written.
	unsaved      map[model.ContainerKey]bool
	awaitingSave []Message
	// queue is in order for each container. The first message is being sent, and only the sender removes it.
	queue      []Message
	rejections []rejection
}

// NewTracker returns a Tracker. Call Run once.
func NewTracker(config TrackerConfig) *Tracker {
	t := &Tracker{
		config:       config,
		saveRequests: make(chan struct{}, 1),
		sendRequests: make(chan struct{}, 1),
		incidents:    map[model.ContainerKey]*incident{},
		unsaved:      map[model.ContainerKey]bool{},
	}
	t.loadBoot()
	return t
}

func wakeChannel(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

func (t *Tracker) isTopicEnabled(topic model.NotificationType) bool {
	return slices.Contains(t.config.Topics, topic)
}

// LoadContainer must be called with a container as it was before the watcher's first step.
func (t *Tracker) LoadContainer(container *store.Container) {
	if len(t.config.Topics) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.detectBoot(container)
	current := t.incidents[container.GetKey()]
	if current == nil || !current.createdAt.Equal(container.CreatedAt) {
		current = t.loadIncident(container)
	}
	current.source = sourceEvents
}

// loadIncident continues the alert that an earlier daemon has saved.
func (t *Tracker) loadIncident(container *store.Container) *incident {
	loaded := &incident{Alert: container.LoadAlert(), createdAt: container.CreatedAt, healthySince: t.config.Now()}
	loaded.Unsent = slices.DeleteFunc(loaded.Unsent, func(message store.Message) bool { return !t.isTopicEnabled(message.Topic) })
	info := ContainerInfo{Namespace: container.Namespace, ID: container.ID, Name: container.Name, Policy: container.FormatPolicy()}
	for _, message := range loaded.Unsent {
		t.enqueue(Message{Message: message, Container: &info})
	}
	t.incidents[container.GetKey()] = loaded
	return loaded
}

// Record is a model.EventSink. It ignores EventProblem, because the periodic scan finds the problems that persist.
func (t *Tracker) Record(event model.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	current := t.incidents[event.GetKey()]
	if current == nil || event.Kind == model.EventProblem {
		return
	}
	if event.Kind == model.EventForgotten {
		delete(t.incidents, event.GetKey())
		return
	}
	t.updateIncident(current, event, func() []notification { return current.applyEvent(event, t.config.Now()) })
}

// RecordDiagnosis implements watcher.DiagnosisSink.
func (t *Tracker) RecordDiagnosis(container *store.Container, diagnosis model.Diagnosis) {
	if len(t.config.Topics) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	current := t.incidents[container.GetKey()]
	if current == nil && len(diagnosis.Problems) > 0 { // The watcher has no events for a container whose shim hangs.
		current = t.loadIncident(container)
	}
	if current == nil || !current.createdAt.Equal(container.CreatedAt) {
		return
	}
	if current.source == sourcePreviousScan {
		current.source = sourceCurrentScan
	}
	t.updateIncident(current, diagnosis.Event, func() []notification { return current.applyDiagnosis(diagnosis, t.config.Now()) })
	if len(container.SaveAlert(current.Alert)) > 0 && !lifecycle.WouldWriteImplyStart(container) { // A write has failed, or nerdctl has rolled it back.
		t.requestSave(container.GetKey())
	}
}

// EndScan implements watcher.DiagnosisSink. It removes the incidents that only an earlier scan has reported.
func (t *Tracker) EndScan([]model.Diagnosis) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.incidents, func(_ model.ContainerKey, other *incident) bool { return other.source == sourcePreviousScan })
	for _, remaining := range t.incidents {
		if remaining.source == sourceCurrentScan {
			remaining.source = sourcePreviousScan
		}
	}
}

// updateIncident calls apply, builds a message from each of its notifications, and requests a save of any change.
func (t *Tracker) updateIncident(current *incident, event model.Event, apply func() []notification) {
	wasOpen, previousTypes, previousProblems := current.Open, slices.Clone(current.NotifiedTypes), current.Problems
	notifications := apply()
	if event.Condition != model.ConditionUnhealthy {
		if isChanged := current.stripProbeOutput(); isChanged {
			t.requestSave(event.GetKey())
		}
	}
	isUnchanged := wasOpen == current.Open && slices.Equal(previousTypes, current.NotifiedTypes) && previousProblems == current.Problems
	if len(notifications) == 0 && isUnchanged {
		return
	}
	for _, pending := range notifications {
		if !t.isTopicEnabled(pending.topic) {
			continue
		}
		message := t.buildMessage(pending, event)
		current.saveUnsent(message.Message)
		t.awaitingSave = append(t.awaitingSave, message)
	}
	if wasOpen || current.Open {
		t.unsaved[event.GetKey()] = true
	}
	wakeChannel(t.saveRequests)
}

func (t *Tracker) buildMessage(source notification, event model.Event) Message {
	message := NewMessage(source.topic, t.config.Now().Wall)
	message.Container = &ContainerInfo{Namespace: event.Namespace, ID: event.ID, Name: event.Name, Policy: event.Policy}
	message.State = event.State
	message.Count = event.RestartCount
	message.Total = event.TotalRestarts
	message.ExitCode = event.ExitCode
	message.ExitCause = event.ExitCause
	message.Cause = source.cause
	message.Detail = store.TruncateMessage(source.detail)
	return message
}

// Run saves and delivers until ctx ends, and then flushes for at most twice flushTimeout.
// checkReadiness is that of the watcher.
func (t *Tracker) Run(ctx context.Context, checkReadiness func() error) {
	flushCtx, cancelFlush := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelFlush()
	context.AfterFunc(ctx, func() { time.AfterFunc(flushTimeout, cancelFlush) })

	var goroutines sync.WaitGroup
	goroutines.Go(func() { t.reportBoot(ctx, checkReadiness) })
	saverDone := make(chan struct{})
	goroutines.Go(func() {
		defer close(saverDone)
		t.runSaver(ctx, flushCtx)
	})
	t.deliver(flushCtx, saverDone)
	goroutines.Wait()

	finalCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	t.saveAlerts(finalCtx)
	t.logUndelivered()
}
