package watcher_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/status/statustest"
	"github.com/restartd/restartd/watcher"
)

func TestProblemEventIsEmittedOncePerOccurrence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := statustest.New(t)
		web := node.Run("web", "always")
		log, _ := logtest.NewNullLogger()
		var problemCount atomic.Int32
		w := watcher.New(watcher.Config{
			NodeConfig: node.NodeConfig, Containerd: node.Client, Locks: node.Client, Probes: node.Client,
			Resync: time.Minute, MaxStarts: 1, Log: log,
			OnConnectionChange: func(bool) error { return nil }, OnSync: func(time.Time) {},
			Sink: func(event model.Event) {
				if event.Kind == model.EventProblem {
					problemCount.Add(1)
				}
			},
		})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() { _ = w.Run(ctx) }()
		for _, step := range []struct {
			label         string
			expectedCount int32
		}{
			{"restartd/delay=soon", 1},
			{"other=change", 1},
			{"restartd/delay=1s", 1},
			{"restartd/delay=soon", 2},
		} {
			node.Client.Server.Lock()
			web.SetLabels(step.label)
			node.Client.Server.Unlock()
			time.Sleep(time.Hour)
			if actual := problemCount.Load(); actual != step.expectedCount {
				t.Errorf("%d problem events after setting %s, expected %d", actual, step.label, step.expectedCount)
			}
		}
	})
}
