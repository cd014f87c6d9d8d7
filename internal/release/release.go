// Package release hands containers back to containerd's restart plugin while no daemon is supervising.
package release

import (
	"context"
	"fmt"

	"github.com/containerd/errdefs"
	"golang.org/x/sync/errgroup"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/control"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/internal/standby"
	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/internal/task"
	"github.com/restartd/restartd/store"
)

// maxConcurrentWrites keeps containerd busy, which commits one write at a time.
const maxConcurrentWrites = 4

// Result describes what Run has done.
type Result struct {
	IsStandbyRemoved bool
	Containers       []Container
	// Failures has one error for each container that was not handed back.
	Failures []error
}

// Container is a container as it was before the release, and its new status label.
type Container struct {
	*status.Item
	Status store.Status
}

// Run hands back the containers of namespace, or of all if that is "". It also removes the standby,
// unless that supervises other namespaces too.
func Run(ctx context.Context, client *containerd.Client, socket, namespace string, node lifecycle.NodeConfig) (Result, error) {
	version, err := client.GetVersion(ctx)
	if err != nil {
		return Result{}, err
	}
	// This comes first, so that a misspelled namespace does not remove the standby.
	scan, err := status.NewScan(ctx, client, version, node, namespace)
	if err != nil {
		return Result{}, err
	}
	var result Result
	// The standby has the namespace of the last daemon. One that remains skips the released containers.
	if namespace == "" || namespace == control.ReadDaemonInfo(socket).Namespace {
		result.IsStandbyRemoved, err = standby.Remove(ctx, client, socket, standby.StopTimeout)
		if err != nil {
			return result, fmt.Errorf("remove the standby: %w", err)
		}
	}
	items, err := scan.EvaluateAll(ctx)
	if err != nil {
		return result, err
	}
	result.Containers, result.Failures = handBackAll(ctx, task.NewRunner(client, nerdctl.FileLocks{}), items)
	return result, nil
}

func handBackAll(ctx context.Context, runner task.Runner, items []*status.Item) (released []Container, failures []error) {
	type outcome struct {
		wasHeld bool
		status  store.Status
		err     error
	}
	outcomes := make([]outcome, len(items))
	var writes errgroup.Group
	writes.SetLimit(maxConcurrentWrites)
	for i, item := range items {
		writes.Go(func() error {
			patch := item.BuildHandBackPatch()
			newStatus, err := runner.HandBack(ctx, &item.Container, patch)
			outcomes[i] = outcome{wasHeld: len(patch) > 0, status: newStatus, err: err}
			return nil
		})
	}
	_ = writes.Wait() // The errors are in outcomes.
	for i, item := range items {
		result := outcomes[i]
		if result.err != nil && !errdefs.IsNotFound(result.err) {
			failures = append(failures, fmt.Errorf("%s was not handed back: %w", item.Container.Name, result.err))
		}
		if result.err == nil && result.wasHeld {
			released = append(released, Container{Item: item, Status: result.status})
		}
	}
	return released, failures
}
