package containerd

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"time"

	containersapi "github.com/containerd/containerd/api/services/containers/v1"
	namespacesapi "github.com/containerd/containerd/api/services/namespaces/v1"
	tasksapi "github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/restartd/restartd/internal/model"
)

// HookEditor returns a hook with a new path and arguments, or unchanged.
type HookEditor func(specs.Hook) specs.Hook

// EditHooks implements API.
func (c *Client) EditHooks(ctx context.Context, key model.ContainerKey, edit HookEditor) error {
	return c.editSpec(ctx, key, func(spec []byte) ([]byte, error) {
		return edit.ApplyToJSON(spec, []string{"hooks"}, "createRuntime", "poststop")
	})
}

// ApplyToJSON edits the hooks of stages, in the object at fieldPath of document. It keeps all other fields,
// and returns nil if no hook has changed.
func (edit HookEditor) ApplyToJSON(document []byte, fieldPath []string, stages ...string) ([]byte, error) {
	return editField(document, fieldPath, func(data []byte) ([]byte, error) {
		var hooks map[string][]specs.Hook
		var rawHooks map[string][]jsonObject
		if err := errors.Join(json.Unmarshal(data, &hooks), json.Unmarshal(data, &rawHooks)); err != nil {
			return nil, err
		}
		isChanged := false
		for _, stage := range stages {
			for i, original := range hooks[stage] {
				edited := edit(original)
				if edited.Path == original.Path && slices.Equal(edited.Args, original.Args) {
					continue
				}
				rawHooks[stage][i]["path"] = edited.Path
				rawHooks[stage][i]["args"] = edited.Args
				isChanged = true
			}
		}
		if !isChanged {
			return nil, nil
		}
		return json.Marshal(rawHooks)
	})
}

// hookRunnerNamespace holds the temporary containers of RunHook.
const hookRunnerNamespace = "restartd-errands"

// RunHook implements API. The hook belongs to a container with an empty rootfs, so the creation
// of its task fails after the hook and leaves nothing to delete.
func (c *Client) RunHook(ctx context.Context, hook specs.Hook) error {
	spec, err := json.Marshal(specs.Spec{
		Version: "1.0.2",
		Root:    &specs.Root{Path: "rootfs"},
		Process: &specs.Process{Args: []string{"/nothing-to-run"}, Cwd: "/"},
		Mounts:  []specs.Mount{{Destination: "/proc", Type: "proc", Source: "proc"}},
		Linux:   &specs.Linux{Namespaces: []specs.LinuxNamespace{{Type: specs.MountNamespace}, {Type: specs.PIDNamespace}}},
		Hooks:   &specs.Hooks{CreateRuntime: []specs.Hook{hook}},
	})
	if err != nil {
		return err
	}
	key := model.ContainerKey{Namespace: hookRunnerNamespace, ID: "hook-runner-" + rand.Text()}
	if err := c.createRecord(ctx, key.Namespace, spec, &containersapi.Container{ID: key.ID}); err != nil {
		return err
	}
	request := &tasksapi.CreateTaskRequest{ContainerID: key.ID, Rootfs: []*types.Mount{{Type: "tmpfs", Source: "tmpfs"}}}
	_, _ = callRPC(ctx, key.Namespace, hookTimeout, c.tasks.Create, request)
	return c.removeHookRunners(ctx, key)
}

// removeHookRunners removes the container key, and any that a killed restartd has left.
func (c *Client) removeHookRunners(ctx context.Context, key model.ContainerKey) error {
	keys := []model.ContainerKey{key}
	err := c.ListContainers(ctx, hookRunnerNamespace, func(other Container) {
		if time.Since(other.CreatedAt) > hookTimeout {
			keys = append(keys, other.GetKey())
		}
	})
	for _, key := range keys {
		err = errors.Join(err, c.deleteRecord(ctx, key))
	}
	// This fails while another RunHook is in progress, which then deletes the namespace.
	_, _ = callRPC(ctx, "", callTimeout, c.namespaces.Delete, &namespacesapi.DeleteNamespaceRequest{Name: hookRunnerNamespace})
	return err
}
