package containerd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"

	containersapi "github.com/containerd/containerd/api/services/containers/v1"
	"github.com/containerd/containerd/api/types/runc/options"
	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/errdefs/pkg/errgrpc"
	"github.com/containerd/typeurl/v2"
	"github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// ListContainers implements API.
func (c *Client) ListContainers(ctx context.Context, namespace string, visit func(Container)) error {
	ctx, cancel := context.WithTimeout(namespaces.WithNamespace(ctx, namespace), callTimeout)
	defer cancel()
	request := &containersapi.ListContainersRequest{}
	if namespace == store.KubernetesNamespace {
		request.Filters = []string{store.ExcludePodsFilter}
	}
	stream, err := c.containers.ListStream(ctx, request)
	if err != nil {
		return errgrpc.ToNative(err)
	}
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return errgrpc.ToNative(err)
		}
		visit(decodeContainer(namespace, message.GetContainer()))
	}
}

// GetContainer implements API.
func (c *Client) GetContainer(ctx context.Context, key model.ContainerKey) (Container, error) {
	record, err := c.getRecord(ctx, key)
	return decodeContainer(key.Namespace, record), err
}

func (c *Client) getRecord(ctx context.Context, key model.ContainerKey) (*containersapi.Container, error) {
	response, err := callRPC(ctx, key.Namespace, callTimeout, c.containers.Get, &containersapi.GetContainerRequest{ID: key.ID})
	return response.GetContainer(), err
}

// SetLabels implements API.
func (c *Client) SetLabels(ctx context.Context, key model.ContainerKey, patch store.Patch) (Container, error) {
	if len(patch) == 0 {
		return c.GetContainer(ctx, key) // With an empty field mask, containerd would replace the whole record.
	}
	var fieldPaths []string
	for label := range patch {
		fieldPaths = append(fieldPaths, "labels."+label)
	}
	record, err := c.updateRecord(ctx, key.Namespace, &containersapi.Container{ID: key.ID, Labels: patch}, fieldPaths...)
	return decodeContainer(key.Namespace, record), err
}

func (c *Client) updateRecord(
	ctx context.Context, namespace string, record *containersapi.Container, fieldPaths ...string,
) (*containersapi.Container, error) {
	request := &containersapi.UpdateContainerRequest{Container: record, UpdateMask: &fieldmaskpb.FieldMask{Paths: fieldPaths}}
	response, err := callRPC(ctx, namespace, callTimeout, c.containers.Update, request)
	return response.GetContainer(), err
}

// createRecord creates record with the encoded spec and the default runtime.
func (c *Client) createRecord(ctx context.Context, namespace string, spec []byte, record *containersapi.Container) error {
	record.Runtime = &containersapi.Container_Runtime{Name: defaults.DefaultRuntime}
	record.Spec = &anypb.Any{TypeUrl: specTypeURL, Value: spec}
	_, err := callRPC(ctx, namespace, callTimeout, c.containers.Create, &containersapi.CreateContainerRequest{Container: record})
	return err
}

func (c *Client) deleteRecord(ctx context.Context, key model.ContainerKey) error {
	_, err := callRPC(ctx, key.Namespace, callTimeout, c.containers.Delete, &containersapi.DeleteContainerRequest{ID: key.ID})
	return err
}

// partialSpec is the part of specs.Spec that Container needs. It omits the seccomp profile, which is most of a spec.
type partialSpec struct {
	Annotations map[string]string `json:"annotations"`
	Process     struct {
		Terminal bool `json:"terminal"`
	} `json:"process"`
	Linux struct {
		MountLabel  string                 `json:"mountLabel"`
		Sysctl      map[string]string      `json:"sysctl"`
		UIDMappings []specs.LinuxIDMapping `json:"uidMappings"`
		GIDMappings []specs.LinuxIDMapping `json:"gidMappings"`
		Namespaces  []specs.LinuxNamespace `json:"namespaces"`
	} `json:"linux"`
}

func decodeContainer(namespace string, record *containersapi.Container) Container {
	var spec partialSpec
	_ = json.Unmarshal(record.GetSpec().GetValue(), &spec) // A spec that is not OCI has none of these fields.
	container := Container{
		ContainerRecord: store.ContainerRecord{
			Namespace:   namespace,
			ID:          record.GetID(),
			CreatedAt:   record.GetCreatedAt().AsTime(),
			UpdatedAt:   record.GetUpdatedAt().AsTime(),
			Labels:      map[string]string{},
			Annotations: spec.Annotations,
		},
		JoinedPIDs:  parseJoinedPIDs(spec.Linux.Namespaces),
		hasTerminal: spec.Process.Terminal,
		snapshotter: record.GetSnapshotter(),
		snapshotKey: record.GetSnapshotKey(),
		mountLabel:  spec.Linux.MountLabel,
	}
	if uids, gids := spec.Linux.UIDMappings, spec.Linux.GIDMappings; len(uids) > 0 && len(gids) > 0 {
		container.taskOptions = buildIOOwnerOptions(record.GetRuntime(), uids[0].HostID, gids[0].HostID)
	}
	for name := range spec.Linux.Sysctl {
		container.HasLinkSettings = container.HasLinkSettings || strings.Contains(name, "eth")
	}
	// The response to an update lists the labels that it removed, with empty values.
	maps.Copy(container.Labels, record.GetLabels())
	maps.DeleteFunc(container.Labels, func(_, value string) bool { return value == "" })
	return container
}

func parseJoinedPIDs(linuxNamespaces []specs.LinuxNamespace) model.NamespacePIDs {
	pids := model.NamespacePIDs{}
	for _, namespace := range linuxNamespaces {
		var pid uint32
		if _, err := fmt.Sscanf(namespace.Path, "/proc/%d/ns/", &pid); err == nil {
			pids[model.NamespaceKind(namespace.Type)] = pid
		}
	}
	return pids
}

// buildIOOwnerOptions returns the task options that let the root of a user namespace reopen its output,
// as ctr run --uidmap does. They replace the runtime's options, so they are a modified copy of those.
func buildIOOwnerOptions(runtime *containersapi.Container_Runtime, uid, gid uint32) *anypb.Any {
	if !strings.HasPrefix(runtime.GetName(), "io.containerd.runc.") {
		return nil
	}
	var taskOptions options.Options
	if err := proto.Unmarshal(runtime.GetOptions().GetValue(), &taskOptions); err != nil {
		return nil
	}
	taskOptions.IoUid = uid
	taskOptions.IoGid = gid
	encoded, _ := typeurl.MarshalAnyToProto(&taskOptions) // A registered protobuf message cannot fail to encode.
	return encoded
}
