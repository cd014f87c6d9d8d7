package fake

import (
	"context"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/model"
)

// EditHooks implements containerd.API. The fake's containers have no hooks.
func (*Client) EditHooks(context.Context, model.ContainerKey, containerd.HookEditor) error {
	return nil
}

// RunHook implements containerd.API. The fake has no host.
func (*Client) RunHook(context.Context, specs.Hook) error { return nil }

// MapDevices implements containerd.API. The fake's containers have no devices.
func (*Client) MapDevices(context.Context, model.ContainerKey, []containerd.DeviceMapping) ([]string, error) {
	return nil, nil
}
