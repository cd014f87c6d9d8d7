package standby

import (
	"context"
	"errors"
	"syscall"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/containerd"
)

// Freeze sends SIGSTOP to every standby, which suspends it for the rest of this boot. containerd's restart
// plugin would restart a standby that exited, and a removed standby would be missing at the next boot.
func Freeze(ctx context.Context, client *containerd.Client) error {
	standbys, err := listContainers(ctx, client)
	for _, container := range standbys {
		killErr := client.KillTask(ctx, container.GetKey(), syscall.SIGSTOP)
		if !errdefs.IsNotFound(killErr) {
			err = errors.Join(err, killErr)
		}
	}
	return err
}
