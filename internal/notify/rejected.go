package notify

import (
	"slices"
	"time"

	"github.com/restartd/restartd/restart"
)

// rejectionBackoff has long delays, since most rejections persist until an operator acts. Retries are still
// needed: a rejection of the signature's timestamp ends as soon as the node's clock has been set.
var rejectionBackoff = restart.Rules{Delay: 30 * time.Second, Factor: 2, MaxDelay: 15 * time.Minute}

// rejection is the backoff of a message that the receiver has rejected.
type rejection struct {
	message Message
	count   int
	// retryAt is zero while the message is back in the queue.
	retryAt time.Time
}

// deferRejected schedules the next attempt of a message that has left the queue.
func (t *Tracker) deferRejected(message Message) {
	count := t.forgetRejection(message)
	retryAt := time.Now().Add(rejectionBackoff.GetBackoff(count, 0))
	t.rejections = append(t.rejections, rejection{message: message, count: count + 1, retryAt: retryAt})
}

// forgetRejection deletes the backoff state of message, and returns its rejection count.
func (t *Tracker) forgetRejection(message Message) (count int) {
	index := slices.IndexFunc(t.rejections, func(r rejection) bool { return r.message.ID == message.ID })
	if index < 0 {
		return 0
	}
	count = t.rejections[index].count
	t.rejections = slices.Delete(t.rejections, index, index+1)
	return count
}

// requeueRejected queues the rejected messages that isDue selects, unless later ones have replaced them.
func (t *Tracker) requeueRejected(isDue func(rejection) bool) {
	var due []Message
	for i, r := range t.rejections {
		if !r.retryAt.IsZero() && isDue(r) {
			t.rejections[i].retryAt = time.Time{}
			due = append(due, r.message)
		}
	}
	t.queue = append(t.queue, t.dropSuperseded(due)...)
}

// requeueDueRejections queues the rejected messages that are due. It returns a channel that fires
// when the next one is due, or nil if none is waiting.
func (t *Tracker) requeueDueRejections() <-chan time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.requeueRejected(func(r rejection) bool { return !r.retryAt.After(time.Now()) })
	var retryTimes []time.Time
	for _, r := range t.rejections {
		if !r.retryAt.IsZero() {
			retryTimes = append(retryTimes, r.retryAt)
		}
	}
	if len(retryTimes) == 0 {
		return nil
	}
	return time.After(time.Until(slices.MinFunc(retryTimes, time.Time.Compare)))
}
