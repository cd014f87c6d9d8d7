// Package workload is the program that runs in test containers, and the handle through which a test controls it and reads
// its record. They share only a directory, so the record is independent of containerd and restartd.
package workload

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// MountPoint is where a container must mount Workload.Dir.
const MountPoint = "/record"

// ProbeCommand is a health check that records each execution, and passes or fails according to the Plan.
const ProbeCommand = "/bin/workload probe"

const (
	planFile    = "plan.json"
	recordFile  = "record.jsonl"
	commandPipe = "commands"
)

// Plan configures the program. With the zero Plan it is healthy, runs until Exit is called, and exits 0 on SIGTERM or
// SIGINT. It survives SIGHUP.
type Plan struct {
	// Exits makes each run that starts from now on end with Code after After.
	Exits bool
	Code  int
	After time.Duration
	// AllocateMiB is how much memory each run that starts from now on touches.
	AllocateMiB int

	// On SIGTERM or SIGINT a run drains for StopDelay and ends with StopCode.
	StopDelay time.Duration
	StopCode  int

	// A probe fails if Unhealthy is set, or if its run is younger than HealthyAfter.
	Unhealthy    bool
	HealthyAfter time.Duration
	// ProbeHangs makes a probe never end.
	ProbeHangs bool
}

// Workload is a test's handle to the program in one container.
type Workload struct {
	// Dir is the directory to mount at MountPoint.
	Dir string
}

// New initializes dir as the directory of a workload with the zero Plan.
func New(dir string) (Workload, error) {
	w := Workload{Dir: dir}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return w, err
	}
	if err := syscall.Mkfifo(w.getPath(commandPipe), 0o600); err != nil {
		return w, fmt.Errorf("create the command pipe in %s: %w", dir, err)
	}
	return w, w.SetPlan(Plan{})
}

// GetVolumeFlag returns the value for nerdctl's -v.
func (w Workload) GetVolumeFlag() string { return w.Dir + ":" + MountPoint }

// GetMountFlag returns the value for ctr's --mount.
func (w Workload) GetMountFlag() string {
	return "type=bind,src=" + w.Dir + ",dst=" + MountPoint + ",options=rbind:rw"
}

// SetPlan replaces the Plan atomically.
func (w Workload) SetPlan(plan Plan) error {
	data, err := json.Marshal(plan)
	if err != nil {
		return err
	}
	temporaryPath := w.getPath(planFile + ".new")
	if err := os.WriteFile(temporaryPath, data, 0o644); err != nil {
		return err
	}
	return os.Rename(temporaryPath, w.getPath(planFile))
}

// ErrNotRunning is returned by Exit if no process reads the command pipe.
var ErrNotRunning = errors.New("the workload is not running")

// Exit makes the current run exit with code, and does not wait for the exit.
func (w Workload) Exit(code int) error {
	commands, err := w.openCommandPipe()
	if err != nil {
		return err
	}
	_, err = commands.Write([]byte{byte(code)})
	if errors.Is(err, syscall.EPIPE) {
		err = ErrNotRunning
	}
	return errors.Join(err, commands.Close())
}

// IsRunning reports whether a process of the workload exists, paused or not.
func (w Workload) IsRunning() bool {
	commands, err := w.openCommandPipe()
	if err != nil {
		return false
	}
	_ = commands.Close()
	return true
}

// openCommandPipe succeeds only while a run has the pipe open for reading.
func (w Workload) openCommandPipe() (*os.File, error) {
	commands, err := os.OpenFile(w.getPath(commandPipe), os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, syscall.ENXIO) {
		return nil, ErrNotRunning
	}
	return commands, err
}

func (w Workload) readPlan() (Plan, error) {
	var plan Plan
	data, err := os.ReadFile(w.getPath(planFile))
	if err != nil {
		return plan, err
	}
	err = json.Unmarshal(data, &plan)
	return plan, err
}

func (w Workload) getPath(name string) string { return filepath.Join(w.Dir, name) }
