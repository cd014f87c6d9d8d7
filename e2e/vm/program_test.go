//go:build vm

package vm

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/testnode/workload"
)

// shellProgram is the testnode.Program for testdata/workload.sh. A run is its start event.
type shellProgram struct {
	*guest
	name string
}

// event is one line of a workload's record.
type event struct {
	boot         string
	uptime       time.Duration
	kind, detail string
}

// readEvents returns the recorded events of the given kinds, or all of them if kinds is empty.
func (program shellProgram) readEvents(kinds ...string) (events []event) {
	program.Helper()
	for line := range strings.Lines(program.runShell("cat /record/%s/events", program.name)) {
		fields := append(strings.Fields(line), "")
		uptime, err := time.ParseDuration(fields[1] + "s")
		program.requireNoError(err)
		if len(kinds) == 0 || slices.Contains(kinds, fields[2]) {
			events = append(events, event{fields[0], uptime, fields[2], fields[3]})
		}
	}
	return events
}

// sendCommand writes text to the workload's command pipe, and reports whether a process had it open.
func (program shellProgram) sendCommand(text string) bool {
	program.Helper()
	_, isDelivered := program.tryShell(fmt.Sprintf("echo %s | dd of=/record/%s/commands oflag=nonblock", text, program.name))
	return isDelivered
}

func (program shellProgram) ReadRuns() ([]event, error) {
	program.Helper()
	return program.readEvents("start"), nil
}

func (program shellProgram) Exit(code int) error {
	program.Helper()
	if !program.sendCommand(fmt.Sprint("exit ", code)) {
		return workload.ErrNotRunning
	}
	return nil
}

func (program shellProgram) IsRunning() bool {
	program.Helper()
	return program.sendCommand("nothing")
}

func (program shellProgram) GetVolumeFlag() string { return "/record/" + program.name + ":/record" }
