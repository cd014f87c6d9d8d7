package fake

import (
	"context"
	"os"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/model"
)

// The fake models a restartd that cannot access the shims' sockets.

// WaitForShimExit implements containerd.API.
func (*Client) WaitForShimExit(context.Context, model.ContainerKey) (model.ContainerdEvent, bool) {
	return model.ContainerdEvent{}, false
}

// FindStoppedShim implements containerd.API.
func (*Client) FindStoppedShim(context.Context, model.ContainerKey) (containerd.StoppedShim, bool) {
	return containerd.StoppedShim{}, false
}

// ShutDownShim implements containerd.API.
func (*Client) ShutDownShim(context.Context, containerd.StoppedShim) error {
	return errdefs.ErrNotFound
}

// GetDefaultBundle implements containerd.API. The result is never a directory.
func (*Client) GetDefaultBundle(model.ContainerKey) string { return os.DevNull }
