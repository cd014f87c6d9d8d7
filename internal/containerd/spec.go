package containerd

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"path"

	containersapi "github.com/containerd/containerd/api/services/containers/v1"

	"github.com/restartd/restartd/internal/model"
)

const (
	specTypeURL    = "types.containerd.io/opencontainers/runtime-spec/1/Spec"
	processTypeURL = "types.containerd.io/opencontainers/runtime-spec/1/Process"
)

// jsonObject is used to edit a stored spec. Unlike specs.Spec, it keeps the fields of newer spec versions.
type jsonObject = map[string]any

func decodeObject(data []byte) (jsonObject, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber() // A float cannot represent an rlimit of 2^64-1.
	var object jsonObject
	err := decoder.Decode(&object)
	return object, err
}

// jsonEditor returns the replacement for data, or nil to keep it.
type jsonEditor func(data []byte) ([]byte, error)

// editField applies edit to the value at fieldPath, without decoding other values. It returns nil if nothing has changed.
func editField(data []byte, fieldPath []string, edit jsonEditor) ([]byte, error) {
	if len(fieldPath) == 0 {
		return edit(data)
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, err
	}
	name := fieldPath[0]
	if fields[name] == nil {
		return nil, nil
	}
	edited, err := editField(fields[name], fieldPath[1:], edit)
	if edited == nil {
		return nil, err
	}
	fields[name] = edited
	return json.Marshal(fields)
}

// editSpec reads the container's spec, and saves the replacement that edit returns, if any.
func (c *Client) editSpec(ctx context.Context, key model.ContainerKey, edit jsonEditor) error {
	record, err := c.getRecord(ctx, key)
	if err != nil {
		return err
	}
	spec, err := edit(record.GetSpec().GetValue())
	if spec == nil {
		return err
	}
	record.Spec.Value = spec
	_, err = c.updateRecord(ctx, key.Namespace, &containersapi.Container{ID: key.ID, Spec: record.GetSpec()}, "spec")
	return err
}

// updateNamespacePaths replaces the pids in the spec's namespace paths with providerPIDs.
func (c *Client) updateNamespacePaths(ctx context.Context, key model.ContainerKey, providerPIDs model.NamespacePIDs) error {
	return c.editSpec(ctx, key, func(data []byte) ([]byte, error) {
		spec, err := decodeObject(data)
		if err != nil {
			return nil, err
		}
		var typedSpec partialSpec
		_ = json.Unmarshal(data, &typedSpec) // As in decodeContainer, a field of another type is ignored.
		// The key is the old pid and not the kind, because nerdctl can join more of a provider's namespaces than requested.
		newPIDs := map[string]uint32{}
		for kind, oldPID := range parseJoinedPIDs(typedSpec.Linux.Namespaces) {
			if pid, isShared := providerPIDs[kind]; isShared {
				newPIDs[fmt.Sprintf("/proc/%d/ns/", oldPID)] = pid
			}
		}
		linux, _ := spec["linux"].(jsonObject)
		entries, _ := linux["namespaces"].([]any)
		for _, entry := range entries {
			namespace, _ := entry.(jsonObject)
			if directory, name := path.Split(fmt.Sprint(namespace["path"])); newPIDs[directory] != 0 {
				namespace["path"] = fmt.Sprintf("/proc/%d/ns/%s", newPIDs[directory], name)
			}
		}
		return json.Marshal(spec)
	})
}
