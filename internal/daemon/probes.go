package daemon

import (
	"context"
	"errors"
	"strings"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/restartd/restartd/internal/clock"
)

func (d *daemon) checkLiveness() error {
	current := d.watcher.Load()
	if current == nil {
		return nil
	}
	return current.CheckLiveness()
}

func (d *daemon) checkReadiness() error {
	current := d.watcher.Load()
	if current == nil {
		return errors.New("waiting for containerd, or for the standby to yield")
	}
	return current.CheckReadiness()
}

// checkReadinessAndConfig also fails for an invalid setting, which halts a rolling update.
func (d *daemon) checkReadinessAndConfig() error {
	if len(d.ConfigErrors) > 0 {
		return errors.New(strings.Join(d.ConfigErrors, "\n"))
	}
	return d.checkReadiness()
}

// checkSupervising returns nil if a container that crashed now would be restarted.
func (d *daemon) checkSupervising(ctx context.Context) error {
	if err := errors.Join(d.checkReadiness(), d.checkLiveness()); err != nil {
		return err
	}
	_, err := d.client.GetVersion(ctx) // A hung containerd keeps its connections open.
	return err
}

func (d *daemon) notifySystemd(state string) {
	if _, err := systemd.SdNotify(false, state); err != nil {
		d.Log.WithError(err).Warn("cannot notify systemd")
	}
}

func (d *daemon) feedWatchdog(ctx context.Context) {
	interval, err := systemd.SdWatchdogEnabled(false)
	if err != nil || interval <= 0 {
		return
	}
	for {
		if d.checkLiveness() == nil {
			d.notifySystemd(systemd.SdNotifyWatchdog)
		}
		if !clock.Sleep(ctx, interval/2) {
			return
		}
	}
}
