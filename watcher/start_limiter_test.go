package watcher

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// assertGranted checks, for each request, whether it has been granted a slot.
func assertGranted(t *testing.T, expected []bool, requests ...*slotRequest) {
	t.Helper()
	synctest.Wait()
	actual := make([]bool, len(requests))
	for i, request := range requests {
		select {
		case <-request.getGrantChannel():
			actual[i] = true
		default:
		}
	}
	if !slices.Equal(actual, expected) {
		t.Fatalf("granted = %v, expected %v", actual, expected)
	}
}

func TestUrgentStartsHavePriorityWithinSlotLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := newStartLimiter(2)
		routine1 := limiter.requestSlot(false)
		routine2 := limiter.requestSlot(false)
		urgent1 := limiter.requestSlot(true)
		cancelled := limiter.requestSlot(true)
		urgent2 := limiter.requestSlot(true)
		assertGranted(t, []bool{true, false, true, false}, routine1, routine2, urgent1, urgent2)
		cancelled.release()
		routine1.release()
		routine1.release()
		assertGranted(t, []bool{false, false, true}, routine2, cancelled, urgent2)
		urgent1.release()
		assertGranted(t, []bool{false}, routine2)
		urgent2.release()
		assertGranted(t, []bool{true}, routine2)
	})
}

func TestSlotTimeoutScalesWithRecentStartDuration(t *testing.T) {
	for name, test := range map[string]struct{ recentStartDuration, expectedTimeout time.Duration }{
		"no previous start":   {0, 25 * time.Second},
		"fast previous start": {200 * time.Millisecond, 5 * time.Second},
		"slow previous start": {20 * time.Second, 80 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				limiter := newStartLimiter(1)
				if test.recentStartDuration > 0 {
					previous := limiter.requestSlot(true)
					time.Sleep(test.recentStartDuration)
					previous.recordSuccess()
					previous.release()
				}
				hung := limiter.requestSlot(true)
				next := limiter.requestSlot(true)
				last := limiter.requestSlot(true)
				time.Sleep(test.expectedTimeout - time.Nanosecond)
				assertGranted(t, []bool{false, false}, next, last)
				time.Sleep(time.Nanosecond)
				assertGranted(t, []bool{true, false}, next, last)
				hung.release()
				assertGranted(t, []bool{false}, last)
			})
		})
	}
}

func TestRoutineStartIsNotStarved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := newStartLimiter(2)
		urgent := limiter.requestSlot(true)
		routine := limiter.requestSlot(false)
		for range 30 {
			assertGranted(t, []bool{false}, routine)
			time.Sleep(time.Second)
			next := limiter.requestSlot(true)
			urgent.release()
			urgent = next
		}
		assertGranted(t, []bool{true}, routine)
	})
}
