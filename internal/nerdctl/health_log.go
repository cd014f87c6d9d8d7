package nerdctl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/errortext"
)

// maxProbeLineBytes bounds the part of nerdctl's health log that is read.
const maxProbeLineBytes = 32 << 10

// Probe is a health check that nerdctl's timer has executed. A reboot or a crash removes that timer.
type Probe struct {
	Start, End time.Time
	// ExitCode is negative if the check did not exit by itself.
	ExitCode int
	Output   string
}

// ReadLastProbe returns the last entry of the health log in stateDir, unless nerdctl could not execute that check.
func ReadLastProbe(stateDir string) (probe Probe, found bool) {
	if stateDir == "" {
		return Probe{}, false
	}
	file, err := os.Open(filepath.Join(stateDir, "health.json"))
	if err != nil {
		return Probe{}, false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return Probe{}, false
	}
	tail := make([]byte, min(info.Size(), maxProbeLineBytes))
	byteCount, _ := file.ReadAt(tail, info.Size()-int64(len(tail))) // A short read results in invalid JSON.
	tail = bytes.TrimSpace(tail[:byteCount])
	lastLine := tail[bytes.LastIndexByte(tail, '\n')+1:]
	if err := json.Unmarshal(lastLine, &probe); err != nil {
		return Probe{}, false
	}
	return probe, probe.ExitCode >= 0 || errortext.IsProbeTimeout(probe.Output)
}

// DescribeFailure returns "" if the probe passed.
func (p Probe) DescribeFailure() string {
	switch {
	case p.ExitCode == 0:
		return ""
	case p.ExitCode < 0:
		return "the check has timed out"
	}
	output := strings.Join(strings.Fields(p.Output), " ")
	return strings.TrimSuffix(fmt.Sprintf("the check exited with code %d: %s", p.ExitCode, output), ": ")
}
