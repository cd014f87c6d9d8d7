package containerd

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/restartd/restartd/internal/clock"
	"github.com/restartd/restartd/internal/model"
)

// SubscriptionDelay is how long a subscription can take to become effective. containerd does not confirm
// one, so a subscriber lists the containers after this time to find the changes that it missed.
const SubscriptionDelay = time.Second

// minStableConnection is the duration of a connection that resets the reconnect backoff.
const minStableConnection = time.Second

// Subscription receives containerd's events, and reconnects after each outage.
type Subscription struct {
	API API
	// OnConnect is called before each subscription. An error ends Run.
	OnConnect func(model.ContainerdVersion) error
	// OnEvent is called for each event, concurrently with Serve. streamCtx is that of Serve.
	OnEvent func(streamCtx context.Context, event model.ContainerdEvent)
	// OnStreamEnd, if set, is called as soon as the event stream has ended, which can be before Serve returns.
	OnStreamEnd func()
	// Serve runs once per connection. When the event stream ends, streamCtx is canceled with the error as its cause.
	Serve func(streamCtx context.Context) error
	// OnDisconnect gets the error of each Serve, with wasConnected set, and of each failed connection attempt.
	// An error ends Run.
	OnDisconnect func(err error, wasConnected bool) error
}

// Run returns nil when ctx ends.
func (s *Subscription) Run(ctx context.Context) error {
	retryBackoff := backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, Multiplier: 2, MaxInterval: time.Second}
	for {
		version, connectionErr := s.API.GetVersion(ctx)
		wasConnected := connectionErr == nil
		if wasConnected {
			if err := s.OnConnect(version); err != nil {
				return err
			}
			connectedAt := time.Now()
			connectionErr = s.serveConnection(ctx)
			if time.Since(connectedAt) > minStableConnection {
				retryBackoff.Reset()
			}
		}
		if err := s.OnDisconnect(connectionErr, wasConnected); err != nil {
			return err
		}
		if !clock.Sleep(ctx, retryBackoff.NextBackOff()) {
			return nil
		}
	}
}

func (s *Subscription) serveConnection(ctx context.Context) error {
	var subscriber sync.WaitGroup
	defer subscriber.Wait()
	streamCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	subscriber.Go(func() {
		err := s.API.Subscribe(streamCtx, func(event model.ContainerdEvent) { s.OnEvent(streamCtx, event) })
		if s.OnStreamEnd != nil {
			s.OnStreamEnd()
		}
		cancel(fmt.Errorf("the event stream ended: %w", err))
	})
	return s.Serve(streamCtx)
}
