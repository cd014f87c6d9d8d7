package workload

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// Run is the record of one execution of the program.
type Run struct {
	// Start and End are the times of its first and last instruction. End is zero if it is still running or was killed.
	Start, End time.Time
	// Code is the exit code, if End is set.
	Code       int
	Namespaces Namespaces
	// Links is set for a run that serves.
	Links   []Link
	Signals []Signal
	Probes  []Probe
}

// Namespaces names the kernel namespaces of a run, as /proc/self/ns does.
type Namespaces struct{ Net, PID, IPC string }

// Signal is one signal that a run caught.
type Signal struct {
	Time   time.Time
	Signal syscall.Signal
}

// Probe is one health check of a run.
type Probe struct {
	Time   time.Time
	Passed bool
}

type entryKind string

const (
	entryStart  entryKind = "start"
	entryEnd    entryKind = "end"
	entrySignal entryKind = "signal"
	entryProbe  entryKind = "probe"
)

// entry is one line of the record.
type entry struct {
	Kind       entryKind
	Time       time.Time
	Code       int            `json:",omitzero"`
	Signal     syscall.Signal `json:",omitzero"`
	Namespaces Namespaces     `json:",omitzero"`
	Links      []Link         `json:",omitzero"`
}

// ReadRuns returns every run so far, oldest first.
func (w Workload) ReadRuns() ([]Run, error) {
	data, err := os.ReadFile(w.getPath(recordFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var runs []Run
	for line := range bytes.Lines(data) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break // Still being written.
		}
		var e entry
		if err := json.Unmarshal(line, &e); err != nil {
			return nil, fmt.Errorf("record of %s: %w", w.Dir, err)
		}
		if e.Kind == entryStart {
			runs = append(runs, Run{Start: e.Time, Namespaces: e.Namespaces, Links: e.Links})
		} else if len(runs) > 0 {
			runs[len(runs)-1].applyEntry(e)
		}
	}
	return runs, nil
}

func (r *Run) applyEntry(e entry) {
	switch e.Kind {
	case entryEnd:
		r.End, r.Code = e.Time, e.Code
	case entrySignal:
		r.Signals = append(r.Signals, Signal{Time: e.Time, Signal: e.Signal})
	case entryProbe:
		r.Probes = append(r.Probes, Probe{Time: e.Time, Passed: e.Code == 0})
	}
}

func (w Workload) appendEntry(e entry) error {
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(w.getPath(recordFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(append(line, '\n'))
	return errors.Join(err, file.Close())
}
