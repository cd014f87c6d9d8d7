package store

import (
	"encoding/json"
	"maps"
	"strings"

	"github.com/restartd/restartd/internal/model"
)

// GetStateDir returns nerdctl's directory for the container, or "" if another client created it.
func (r *ContainerRecord) GetStateDir() string { return r.Annotations[stateDirAnnotation] }

// HasRemovalLock reports whether the nerdctl that created the container holds a lock while it removes it.
// The annotation was introduced after that lock.
func (r *ContainerRecord) HasRemovalLock() bool { return r.Annotations[HostConfigAnnotation] != "" }

// ParseNetworks returns the values of nerdctl's --network flags, and false if they are not recorded.
func (r *ContainerRecord) ParseNetworks() (networks []string, isRecorded bool) {
	err := json.Unmarshal([]byte(r.Annotations[networksAnnotation]), &networks)
	return networks, err == nil
}

// GetShmDirectory returns the directory that backs --ipc shareable, or "".
func (r *ContainerRecord) GetShmDirectory() string { return r.parseIPC().HostShmPath }

// ipcConfig is nerdctl's IPC annotation. Its field names are JSON keys.
type ipcConfig struct{ VictimContainerID, HostShmPath string }

func (r *ContainerRecord) parseIPC() (config ipcConfig) {
	_ = json.Unmarshal([]byte(r.Annotations[ipcAnnotation]), &config) // Without the annotation, nothing is shared.
	return config
}

func (c *Container) readAnnotations() {
	c.StateDir = c.GetStateDir()
	c.LogURI = GetPersistentLogURI(c.Annotations[logURIAnnotation])
	c.addNamespaceProvider(model.PIDNamespace, c.Annotations[pidProviderAnnotation])
	c.addNamespaceProvider(model.IPCNamespace, c.parseIPC().VictimContainerID)
	networks, _ := c.ParseNetworks()
	for _, network := range networks {
		if providerID, isShared := strings.CutPrefix(network, "container:"); isShared {
			c.addNamespaceProvider(model.NetworkNamespace, providerID)
		}
	}
}

func (c *Container) addNamespaceProvider(kind model.NamespaceKind, providerID string) {
	if providerID == "" {
		return
	}
	if c.NamespaceProviders == nil {
		c.NamespaceProviders = map[model.NamespaceKind]string{}
	}
	c.NamespaceProviders[kind] = providerID
}

// PredictNerdctlContainer returns the Container that would result if nerdctl created one with labels.
func PredictNerdctlContainer(labels map[string]string, hasHealthCheck bool) Container {
	record := ContainerRecord{Labels: map[string]string{}, Annotations: map[string]string{stateDirAnnotation: "/"}}
	if hasHealthCheck {
		record.Labels[healthCheckKey] = `{"Test":["CMD","true"]}`
	}
	maps.Copy(record.Labels, labels)
	return ParseContainer(record, DefaultSettings())
}
