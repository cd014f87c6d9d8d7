package notify

import (
	"context"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// queueLimit is the length at which superseded messages are dropped. At most four messages per container remain.
const queueLimit = 4096

// getSubjectKey returns the zero key for a message about the node.
func getSubjectKey(message Message) model.ContainerKey {
	if message.Container == nil {
		return model.ContainerKey{}
	}
	return model.ContainerKey{Namespace: message.Container.Namespace, ID: message.Container.ID}
}

func (t *Tracker) enqueue(message Message) {
	if t.config.Send == nil {
		return
	}
	// Earlier messages about the same container must be sent first.
	t.requeueRejected(func(other rejection) bool { return getSubjectKey(other.message) == getSubjectKey(message) })
	t.queue = append(t.queue, message)
	if len(t.queue) > queueLimit {
		t.queue = append(t.queue[:1], t.dropSuperseded(t.queue[1:])...)
	}
	wakeChannel(t.sendRequests)
}

// isSaved reports whether the next daemon would send message.
func (t *Tracker) isSaved(message Message) bool {
	if message.Container == nil {
		return true
	}
	current := t.incidents[getSubjectKey(message)]
	return current != nil && slices.ContainsFunc(current.Unsent, func(unsent store.Message) bool { return unsent.ID == message.ID })
}

// dropSuperseded removes the messages that are neither saved nor the latest about their container.
func (t *Tracker) dropSuperseded(messages []Message) []Message {
	return slices.DeleteFunc(messages, func(message Message) bool {
		current := t.incidents[getSubjectKey(message)]
		if t.isSaved(message) || (current != nil && current.latestMessageID == message.ID) {
			return false
		}
		t.config.CountOutcome(model.DeliveryDropped)
		t.forgetRejection(message)
		return true
	})
}

// deliver sends until ctx ends, or until saverDone is closed and the queue is empty.
func (t *Tracker) deliver(ctx context.Context, saverDone <-chan struct{}) {
	isQueueClosed := false
	for ctx.Err() == nil {
		retryDue := t.requeueDueRejections()
		if message, exists := t.peekMessage(); exists {
			err := t.config.Send(ctx, message, func() { t.config.CountOutcome(model.DeliveryRetried) })
			t.recordDeliveryResult(message, err)
			continue
		}
		if isQueueClosed {
			return
		}
		select {
		case <-t.sendRequests:
		case <-retryDue:
		case <-saverDone:
			isQueueClosed = true
		}
	}
}

func (t *Tracker) peekMessage() (_ Message, exists bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.queue) == 0 {
		return Message{}, false
	}
	return t.queue[0], true
}

// recordDeliveryResult handles the result of sending the first message of the queue.
func (t *Tracker) recordDeliveryResult(message Message, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	log := t.config.Log.WithField("event", message.Topic)
	if container := message.Container; container != nil {
		log = log.WithFields(logrus.Fields{"namespace": container.Namespace, "name": container.Name})
	}
	switch {
	case err == nil:
		t.config.CountOutcome(model.DeliverySucceeded)
		log.Debug("webhook delivered")
		t.markDelivered(message)
	case IsGone(err): // The message stays saved, for a daemon with another URL.
		t.config.CountOutcome(model.DeliveryRejected)
		t.forgetRejection(message)
		log.WithError(err).Error("webhook rejected")
	case IsRejection(err):
		t.config.CountOutcome(model.DeliveryRejected)
		log.WithError(err).Error("webhook rejected; it will be sent again later")
		t.deferRejected(message)
	default:
		t.postponeContainer(getSubjectKey(message))
		return
	}
	t.queue = slices.Delete(t.queue, 0, 1)
}

func (t *Tracker) markDelivered(message Message) {
	t.forgetRejection(message)
	if message.Topic == model.NotifyBooted {
		t.saveBoot(bootRecord{BootToken: t.config.BootToken, IsDelivered: true})
		return
	}
	current := t.incidents[getSubjectKey(message)]
	if current == nil {
		return
	}
	if isChanged := current.markDelivered(message.Message); isChanged {
		t.requestSave(getSubjectKey(message))
	}
}

// postponeContainer moves the messages about key to the back, so that one which the receiver cannot process
// blocks no other container's. It also drops superseded messages, to limit the burst at the end of an outage.
func (t *Tracker) postponeContainer(key model.ContainerKey) {
	var front, back []Message
	for _, message := range t.dropSuperseded(t.queue) {
		if getSubjectKey(message) == key {
			back = append(back, message)
		} else {
			front = append(front, message)
		}
	}
	t.queue = append(front, back...)
}

// logUndelivered counts and logs the messages that a shutdown leaves in the queue.
func (t *Tracker) logUndelivered() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.requeueRejected(func(rejection) bool { return true })
	if len(t.queue) == 0 {
		return
	}
	savedCount := 0
	for _, message := range t.queue {
		if t.isSaved(message) {
			savedCount++
		} else {
			t.config.CountOutcome(model.DeliveryDropped)
		}
	}
	fields := logrus.Fields{"kept": savedCount, "dropped": len(t.queue) - savedCount}
	t.config.Log.WithFields(fields).Warn("webhooks were not delivered before shutdown")
}
