package watcher_test

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/status/statustest"
	"github.com/restartd/restartd/watcher"
)

func TestLivenessCheckFailsWhileWorkerIsBlocked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := statustest.New(t)
		node.Run("web", "always")
		log := logrus.New()
		log.SetOutput(io.Discard)
		unblocked := make(chan struct{})
		w := watcher.New(watcher.Config{
			NodeConfig: node.NodeConfig, Containerd: node.Client, Locks: node.Client, Probes: node.Client,
			Resync: time.Minute, MaxStarts: 1, Log: log,
			Sink:               func(model.Event) { <-unblocked },
			OnConnectionChange: func(bool) error { return nil },
			OnSync:             func(time.Time) {},
		})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() { _ = w.Run(ctx) }()
		time.Sleep(time.Minute)
		if w.CheckLiveness() == nil {
			t.Error("CheckLiveness() = nil with a worker blocked for a minute, expected an error")
		}
		close(unblocked)
		time.Sleep(time.Hour)
		if err := w.CheckLiveness(); err != nil {
			t.Errorf("CheckLiveness() = %v after the worker was unblocked, expected nil", err)
		}
	})
}
