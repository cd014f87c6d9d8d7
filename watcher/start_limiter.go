package watcher

import (
	"slices"
	"sync"
	"time"
)

const (
	// A hung start loses its slot after slotTimeoutFactor times the duration of recent starts, but not before
	// minSlotTimeout. Until a start has succeeded, initialSlotTimeout applies.
	slotTimeoutFactor  = 4
	minSlotTimeout     = 5 * time.Second
	initialSlotTimeout = 25 * time.Second
	// maxYieldTime is how long a routine start waits for urgent ones.
	maxYieldTime = 30 * time.Second
)

// startLimiter bounds the concurrent starts. Urgent starts can use all slots. Routine starts, such as those
// of a crash loop, share a quarter of them, and wait while an urgent start is using the CPU.
type startLimiter struct {
	mu              sync.Mutex
	urgent, routine slotQueue
	slotTimeout     time.Duration
	// recentStartDuration is a decaying maximum of the durations of successful starts.
	recentStartDuration time.Duration
}

// slotQueue holds the requests of one priority.
type slotQueue struct {
	limit, activeCount int
	waiting            []*slotRequest
}

func newStartLimiter(slotCount int) *startLimiter {
	return &startLimiter{
		slotTimeout: initialSlotTimeout,
		urgent:      slotQueue{limit: slotCount},
		routine:     slotQueue{limit: max(slotCount/4, 1)},
	}
}

// slotRequest is a request for a slot and, once granted, the slot.
type slotRequest struct {
	limiter                *startLimiter
	queue                  *slotQueue
	requestedAt, grantedAt time.Time
	granted                chan struct{}
	// expiry is nil until the request is granted.
	expiry     *time.Timer
	isReleased bool
}

// requestSlot returns a request that the caller must release, whether it is granted or not.
func (l *startLimiter) requestSlot(isUrgent bool) *slotRequest {
	l.mu.Lock()
	defer l.mu.Unlock()
	request := &slotRequest{limiter: l, queue: &l.routine, requestedAt: time.Now(), granted: make(chan struct{})}
	if isUrgent {
		request.queue = &l.urgent
	}
	request.queue.waiting = append(request.queue.waiting, request)
	l.grantFreeSlots()
	return request
}

func (l *startLimiter) grantFreeSlots() {
	urgent, routine := &l.urgent, &l.routine
	for urgent.activeCount+routine.activeCount < urgent.limit {
		canGrantRoutine := len(routine.waiting) > 0 && routine.activeCount < routine.limit
		switch {
		case canGrantRoutine && time.Since(routine.waiting[0].requestedAt) >= maxYieldTime:
			routine.grantFirst()
		case len(urgent.waiting) > 0:
			urgent.grantFirst()
		case canGrantRoutine && urgent.activeCount == 0:
			routine.grantFirst()
		default:
			return
		}
	}
}

func (q *slotQueue) grantFirst() {
	request := q.waiting[0]
	q.waiting = slices.Delete(q.waiting, 0, 1)
	q.activeCount++
	request.grantedAt = time.Now()
	request.expiry = time.AfterFunc(request.limiter.slotTimeout, request.release)
	close(request.granted)
}

// getGrantChannel returns a channel that is closed once the request is granted. For a nil request it returns nil.
func (r *slotRequest) getGrantChannel() <-chan struct{} {
	if r == nil {
		return nil
	}
	return r.granted
}

// recordSuccess adapts the slot timeout to the duration of the request's start.
func (r *slotRequest) recordSuccess() {
	limiter := r.limiter
	limiter.mu.Lock()
	defer limiter.mu.Unlock()
	limiter.recentStartDuration = max(time.Since(r.grantedAt), limiter.recentStartDuration/2)
	limiter.slotTimeout = max(slotTimeoutFactor*limiter.recentStartDuration, minSlotTimeout)
}

// release frees the slot, or leaves the queue. It may be called repeatedly, and on a nil request.
func (r *slotRequest) release() {
	if r == nil {
		return
	}
	r.limiter.mu.Lock()
	defer r.limiter.mu.Unlock()
	if r.isReleased {
		return
	}
	r.isReleased = true
	if r.expiry == nil {
		r.queue.waiting = slices.DeleteFunc(r.queue.waiting, func(other *slotRequest) bool { return other == r })
	} else {
		r.expiry.Stop()
		r.queue.activeCount--
	}
	r.limiter.grantFreeSlots()
}
