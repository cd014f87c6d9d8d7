// Package nerdctl reads and repairs the files of nerdctl, and of the programs that it drives: runc and
// the CNI plugins. None of these formats is a public interface.
package nerdctl

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/restartd/restartd/internal/hostfile"
	"github.com/restartd/restartd/store"
)

// lifecycleFile is in the state directory. Each of nerdctl's hooks reads it.
const lifecycleFile = "lifecycle.json"

// Container locates the files of a container that nerdctl has created.
type Container struct {
	store.ContainerRecord
	// DataStore holds the files of all containers, and StateDir those of this one.
	DataStore, StateDir string
	Networks            []string
}

// Open returns nil unless nerdctl created the container, and its files are accessible and have the expected layout.
func Open(record store.ContainerRecord) *Container {
	stateDir := record.GetStateDir()
	dataStore := filepath.Join(stateDir, "..", "..", "..")
	hasExpectedLayout := filepath.IsAbs(stateDir) && stateDir == filepath.Join(dataStore, "containers", record.Namespace, record.ID)
	networks, hasNetworks := record.ParseNetworks()
	if !hasExpectedLayout || !hasNetworks || !hostfile.Exists(stateDir) {
		return nil
	}
	return &Container{ContainerRecord: record, DataStore: dataStore, StateDir: stateDir, Networks: networks}
}

// IsOnlyOnNetwork reports whether name, such as "host" or "none", is the container's only network.
func (c *Container) IsOnlyOnNetwork(name string) bool {
	return slices.Equal(c.Networks, []string{name})
}

// ListStoreDirectories returns the directories in which nerdctl and CNI store the container's state.
func (c *Container) ListStoreDirectories() []string {
	return []string{c.DataStore, CNIStateDirectory, cniConfigDirectory}
}

// GetHookDirectory returns restartd's subdirectory of the state directory, which nerdctl rm removes with it.
func (c *Container) GetHookDirectory() string { return filepath.Join(c.StateDir, "restartd") }

// GetHookFilePath returns the path of the file name in GetHookDirectory.
func (c *Container) GetHookFilePath(name string) string {
	return filepath.Join(c.GetHookDirectory(), name)
}

// CreateHookDirectory does not use MkdirAll, which would recreate the state directory of a removed container.
func (c *Container) CreateHookDirectory() error {
	err := os.Mkdir(c.GetHookDirectory(), 0o700)
	if errors.Is(err, os.ErrExist) {
		return nil
	}
	return err
}

// SaveStartTime sets the time that nerdctl inspect shows as StartedAt, as nerdctl's hook would.
func (c *Container) SaveStartTime(startTime time.Time) error {
	unlock, err := hostfile.Lock(c.StateDir, unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		return err
	}
	defer unlock()
	path := filepath.Join(c.StateDir, lifecycleFile)
	var fields map[string]any
	if err := hostfile.ReadJSON(path, &fields); err != nil || fields == nil {
		return err
	}
	fields["started_at"] = startTime
	data, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	return hostfile.WriteAtomically(path, data) // nerdctl cannot start a container if this file is truncated.
}
