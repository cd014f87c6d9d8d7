package containerd

import (
	"context"
	"hash/maphash"

	"github.com/containerd/containerd/api/events"
	eventsapi "github.com/containerd/containerd/api/services/events/v1"
	"github.com/containerd/containerd/api/types"
	"github.com/containerd/errdefs/pkg/errgrpc"
	"github.com/containerd/typeurl/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

const topicFilter = `topic~="^/(tasks/(create|start|exit|delete|oom|paused|resumed)|containers/.*)$"`

// Subscribe implements API.
func (c *Client) Subscribe(ctx context.Context, handle func(model.ContainerdEvent)) error {
	stream, err := c.events.Subscribe(ctx, &eventsapi.SubscribeRequest{Filters: []string{topicFilter}})
	if err != nil {
		return errgrpc.ToNative(err)
	}
	for {
		envelope, err := stream.Recv()
		if err != nil {
			return errgrpc.ToNative(err)
		}
		if event := decodeEvent(envelope); event.ID != "" {
			handle(event)
		}
	}
}

// exitPayload is a TaskExit or a TaskDelete.
type exitPayload interface {
	GetContainerID() string
	GetPid() uint32
	GetExitStatus() uint32
	GetExitedAt() *timestamppb.Timestamp
}

// decodeEvent returns an event without an ID for the exit of an exec process, and for a payload that
// it cannot decode. The next resync compensates for the latter.
func decodeEvent(envelope *types.Envelope) model.ContainerdEvent {
	event := model.ContainerdEvent{Time: envelope.GetTimestamp().AsTime()}
	event.Namespace = envelope.GetNamespace()
	decoded, _ := typeurl.UnmarshalAny(envelope.GetEvent())
	switch payload := decoded.(type) {
	case *events.TaskStart:
		event.ID = payload.GetContainerID()
		event.Topic = model.TopicTaskStart
		event.Pid = payload.GetPid()
	case *events.TaskExit:
		if payload.GetID() == payload.GetContainerID() {
			return decodeExit(event.Namespace, payload)
		}
	case *events.TaskDelete:
		return decodeExit(event.Namespace, payload)
	case *events.TaskOOM:
		event.ID = payload.GetContainerID()
		event.Topic = model.TopicTaskOOM
	case *events.ContainerUpdate:
		event.ID = payload.GetID()
		return NewUpdateEvent(event, payload.GetLabels())
	case *events.ContainerCreate:
		event.ID = payload.GetID()
		event.Topic = model.TopicContainerCreate
	case interface{ GetContainerID() string }:
		event.ID = payload.GetContainerID()
	case interface{ GetID() string }:
		event.ID = payload.GetID()
	}
	return event
}

func decodeExit(namespace string, payload exitPayload) model.ContainerdEvent {
	key := model.ContainerKey{Namespace: namespace, ID: payload.GetContainerID()}
	return newExitEvent(key, payload.GetPid(), payload.GetExitStatus(), payload.GetExitedAt())
}

func newExitEvent(key model.ContainerKey, pid, exitCode uint32, exitedAt *timestamppb.Timestamp) model.ContainerdEvent {
	return model.ContainerdEvent{ContainerKey: key, Topic: model.TopicTaskExit, Pid: pid, ExitCode: exitCode, Time: exitedAt.AsTime()}
}

var labelHashSeed = maphash.MakeSeed()

// NewUpdateEvent completes event for a write after which the container has labels.
func NewUpdateEvent(event model.ContainerdEvent, labels map[string]string) model.ContainerdEvent {
	event.Topic = model.TopicContainerUpdate
	if store.HasStopFlag(labels) {
		event.Topic = model.TopicStopFlagSet
	}
	event.Conflict = store.ParseTaskConflict(labels)
	for key, value := range labels {
		if value != "" { // The event lists the labels that the write removed, with empty values.
			event.LabelsHash += maphash.Comparable(labelHashSeed, [2]string{key, value})
		}
	}
	return event
}
