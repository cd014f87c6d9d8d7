// Package task starts and stops a container's task, for the daemon and for the commands. It makes no restart decision.
//
// A start is Prepare, which is the slow part, and then Commit or Abort. Their containerd calls ignore
// the cancellation of the context, because a canceled call can leave an incomplete task.
package task

import (
	"context"
	"errors"
	"fmt"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/internal/network"
	"github.com/restartd/restartd/store"
)

// Runner starts and stops the tasks of one node.
type Runner struct {
	containerd.API
	nerdctl.Locks
	Network network.Manager
}

// NewRunner returns a Runner whose network manager uses api.
func NewRunner(api containerd.API, locks nerdctl.Locks) Runner {
	return Runner{API: api, Locks: locks, Network: network.NewManager(api)}
}

// GetProviderPIDs returns the pid of each provider of a namespace in joinedPIDs. It is 0 if the provider has
// no live task, and also if the task cannot be read.
func GetProviderPIDs(
	ctx context.Context, api containerd.API, container *store.Container, joinedPIDs model.NamespacePIDs,
) (model.NamespacePIDs, error) {
	pids := model.NamespacePIDs{}
	var errs []error
	for kind, id := range container.NamespaceProviders {
		if _, isJoined := joinedPIDs[kind]; !isJoined {
			continue // The provider uses the host's namespace.
		}
		task, err := api.GetTask(ctx, model.ContainerKey{Namespace: container.Namespace, ID: id})
		if err != nil {
			errs = append(errs, fmt.Errorf("read the task of the %s namespace provider: %w", kind, err))
		}
		pids[kind] = task.GetLivePID()
	}
	return pids, errors.Join(errs...)
}

// ReleaseNetwork releases the addresses and ports of a container that stays down. lock is the state of nerdctl's
// removal lock as the caller has found it. isDone is false after an error, and if another process holds that lock.
func (r Runner) ReleaseNetwork(ctx context.Context, container *store.Container, lock model.RemovalLock) (isDone bool, _ error) {
	if !r.Network.GetStatus(container.ContainerRecord).IsSetUp && !r.Network.HoldsAllocation(container.ContainerRecord) {
		return true, nil
	}
	if lock != model.LockHeld {
		r.CreateRemovalLock(container.StateDir)
		lock, unlock := r.LockRemoval(container.StateDir)
		defer unlock()
		if lock == model.LockBusy {
			return false, nil
		}
	}
	err := r.Network.Release(context.WithoutCancel(ctx), container.ContainerRecord)
	if err != nil && !errdefs.IsNotFound(err) {
		return false, fmt.Errorf("release the addresses and ports: %w", err)
	}
	return true, nil
}

// HandBack returns container to containerd's restart plugin: it writes patch, unless that is empty, and restores
// nerdctl's hooks. It attempts both, and can be repeated. It returns the status label as written.
func (r Runner) HandBack(ctx context.Context, container *store.Container, patch store.Patch) (store.Status, error) {
	var labelErr error
	if len(patch) > 0 {
		_, labelErr = r.SetLabels(ctx, container.GetKey(), patch)
	}
	// This follows the labels, because until then a standby would wrap the hooks again.
	hookErr := r.Network.RestoreHooks(ctx, container.ContainerRecord)
	return store.GetStatus(patch.ApplyTo(container.Labels)), errors.Join(labelErr, hookErr)
}
