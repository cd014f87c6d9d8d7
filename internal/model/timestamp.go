package model

import "time"

// Timestamp is one instant on two clocks. Durations are computed from Uptime, which is valid
// only within one boot. Wall is for display and for comparison with containerd's timestamps.
type Timestamp struct {
	Wall   time.Time     `json:"wall"`
	Uptime time.Duration `json:"up"`
}

// IsZero reports whether t is unset.
func (t Timestamp) IsZero() bool { return t.Wall.IsZero() }

// IsBefore reports whether t is earlier than other on the uptime clock.
func (t Timestamp) IsBefore(other Timestamp) bool { return t.Uptime < other.Uptime }

// Add returns t plus duration, on both clocks.
func (t Timestamp) Add(duration time.Duration) Timestamp {
	return Timestamp{Wall: t.Wall.Add(duration), Uptime: t.Uptime + duration}
}

// Sub returns the time from earlier to t on the uptime clock.
func (t Timestamp) Sub(earlier Timestamp) time.Duration { return t.Uptime - earlier.Uptime }

// RewindTo returns the Timestamp of an earlier wallTime, assuming that the wall clock has not jumped since.
func (t Timestamp) RewindTo(wallTime time.Time) Timestamp { return t.Add(min(wallTime.Sub(t.Wall), 0)) }

// clockJumpTolerance covers the time between the reads of the two clocks.
const clockJumpTolerance = 2 * time.Millisecond

// ConvertWallTime returns the Timestamp of a wallTime between from and now. If the wall clock has
// jumped in that interval it returns now, which never shortens a backoff delay.
func ConvertWallTime(wallTime time.Time, from, now Timestamp) Timestamp {
	jump := now.Wall.Sub(from.Wall) - now.Sub(from)
	if jump.Abs() > clockJumpTolerance || wallTime.Before(from.Wall) {
		return now
	}
	return now.RewindTo(wallTime)
}
