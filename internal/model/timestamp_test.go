package model_test

import (
	"testing"
	"time"

	"github.com/restartd/restartd/internal/clock"
	"github.com/restartd/restartd/internal/model"
)

func TestConvertWallTimeIgnoresTimestampAfterClockJump(t *testing.T) {
	from := clock.Now()
	now := from.Add(time.Minute)
	wallTime := from.Wall.Add(10 * time.Second)
	if actual := model.ConvertWallTime(wallTime, from, now).Sub(from); actual != 10*time.Second {
		t.Errorf("with a steady clock: %v after the start, expected 10s", actual)
	}
	for _, jump := range []time.Duration{-time.Hour, -time.Second, time.Second, time.Hour} {
		jumped := model.Timestamp{Wall: now.Wall.Add(jump), Uptime: now.Uptime}
		if actual := model.ConvertWallTime(wallTime, from, jumped); actual != jumped {
			t.Errorf("after a jump of %v: %v, expected now", jump, actual)
		}
	}
	for _, impossible := range []time.Time{{}, from.Wall.Add(-time.Hour), now.Wall.Add(time.Hour)} {
		if actual := model.ConvertWallTime(impossible, from, now); actual != now {
			t.Errorf("timestamp %v: %v, expected now", impossible, actual)
		}
	}
}
