package daemon

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/clock"
	"github.com/restartd/restartd/internal/standby"
)

// RunStandby runs the standby's process, which supervises only while no daemon does.
func RunStandby(ctx context.Context, config Config) error {
	file := standby.LogFile(standby.GetLogPath(config.Socket))
	config.Log.SetOutput(file)
	err := standby.Serve(ctx, config.Socket, func(supervisionCtx context.Context) error {
		return (&daemon{Config: config, isStandby: true}).runWithLogQueue(supervisionCtx)
	})
	if err != nil {
		config.Log.SetOutput(file)
		config.Log.WithError(err).Error("the standby exits, so that containerd's restart plugin starts it again")
	}
	return err
}

// reconcileStandby updates the standby after each resync. A daemon without --standby removes any
// standby, which would otherwise take over later with an outdated binary and settings.
func (d *daemon) reconcileStandby(ctx context.Context, resyncs <-chan struct{}) {
	// Each attempt may write the binary again, which wears flash memory.
	retryBackoff := backoff.ExponentialBackOff{InitialInterval: time.Second, Multiplier: 4, MaxInterval: time.Hour}
	for {
		select {
		case <-ctx.Done():
			return
		case <-resyncs:
		}
		err := d.updateStandby(ctx)
		for err != nil && !errdefs.IsUnavailable(err) && ctx.Err() == nil {
			d.Log.WithError(err).Warn("cannot bring the standby up to date, and will keep trying")
			if !clock.Sleep(ctx, retryBackoff.NextBackOff()) {
				return
			}
			err = d.updateStandby(ctx)
		}
		if err == nil && d.Standby == nil {
			return
		}
		retryBackoff.Reset()
	}
}

func (d *daemon) updateStandby(ctx context.Context) error {
	if d.Standby == nil {
		return d.removeStandby(ctx, standby.StopTimeout)
	}
	manager := standby.Manager{Client: d.client, Socket: d.Socket, Log: d.Log}
	return manager.Ensure(ctx, *d.Standby)
}

func (d *daemon) removeStandby(ctx context.Context, stopTimeout time.Duration) error {
	removed, err := standby.Remove(ctx, d.client, d.Socket, stopTimeout)
	if removed {
		d.Log.Info("removed the standby")
	}
	return err
}
