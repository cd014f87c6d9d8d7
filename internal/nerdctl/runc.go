package nerdctl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/model"
)

const (
	// runcRoot is where containerd's shim makes runc store its state, regardless of containerd's own state directory.
	runcRoot      = "/run/containerd/runc"
	runcStateFile = "state.json"
	// procClockTick is the unit of process start times in /proc, on every architecture.
	procClockTick = 10 * time.Millisecond
)

// GetRuncDirectory returns runc's state directory for the container's task.
func GetRuncDirectory(key model.ContainerKey) string {
	return filepath.Join(runcRoot, key.Namespace, key.ID)
}

// MayHaveRuncState is false only if runc is known to have no task for the container, under any containerd of the host.
func MayHaveRuncState(key model.ContainerKey) bool {
	_, err := os.Stat(GetRuncDirectory(key))
	return !errors.Is(err, fs.ErrNotExist)
}

// EditPoststopHooks applies edit to the hooks that the deletion of task will run, unless one has the argument marker.
// runc copies them from the spec when it creates a task, and no containerd call reaches that copy.
// It fails for a task of another runtime, and if runc's state is not accessible.
func EditPoststopHooks(key model.ContainerKey, task model.Task, marker string, edit containerd.HookEditor) error {
	// The directory stays open, so that the write cannot go to that of a later task.
	directory, err := os.OpenRoot(GetRuncDirectory(key))
	if err != nil {
		return err
	}
	defer directory.Close()
	state, err := directory.ReadFile(runcStateFile)
	if err != nil {
		return err
	}
	if !bytes.Contains(state, fmt.Appendf(nil, `"init_process_pid":%d,`, task.Pid)) {
		return fmt.Errorf("%s does not contain the state of process %d", directory.Name(), task.Pid)
	}
	if bytes.Contains(state, fmt.Appendf(nil, `,%q,`, marker)) { // This saves milliseconds of decoding.
		return nil
	}
	edited, err := edit.ApplyToJSON(state, []string{"config", "Hooks"}, "poststop")
	if edited == nil {
		return err
	}
	return renameio.WriteFile(runcStateFile, edited, 0o600, renameio.WithRoot(directory))
}

// CheckRuncSpace returns ENOSPC if runc's file system is full. runc then cannot write its own error message.
func CheckRuncSpace() error {
	var fileSystem syscall.Statfs_t
	if syscall.Statfs(runcRoot, &fileSystem) == nil && fileSystem.Bavail == 0 {
		return fmt.Errorf("%s: %w", runcRoot, syscall.ENOSPC)
	}
	return nil
}

// ReadTaskStartTime returns the uptime at which the process of task started, which only runc records.
// It is unknown for a task of another runtime, and if runc's state is not accessible.
func ReadTaskStartTime(key model.ContainerKey, task model.Task) (uptime time.Duration, isKnown bool) {
	file, err := os.Open(filepath.Join(GetRuncDirectory(key), runcStateFile))
	if err != nil {
		return 0, false
	}
	defer file.Close()
	fields := decodeFieldsUpTo(json.NewDecoder(file), "init_process_start")
	ticks, _ := fields["init_process_start"].(float64)
	return time.Duration(ticks) * procClockTick, ticks > 0 && fields["init_process_pid"] == float64(task.Pid)
}

// decodeFieldsUpTo decodes an object up to lastName or an error. The whole spec follows in runc's state,
// and ps would decode it for every container.
func decodeFieldsUpTo(decoder *json.Decoder, lastName string) map[json.Token]any {
	fields := map[json.Token]any{}
	if _, err := decoder.Token(); err != nil {
		return fields
	}
	for fields[lastName] == nil {
		name, err := decoder.Token()
		if err != nil {
			break
		}
		var value any
		if err := decoder.Decode(&value); err != nil {
			break
		}
		fields[name] = value
	}
	return fields
}
