package health

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
)

const (
	// keptOutputBytes is how much of a check's output is kept.
	keptOutputBytes = 1 << 10
	// The rest is discarded: unthrottledOutputBytes at once, and then outputChunkBytes per outputThrottle. It
	// must be read, because a healthy check that prints a large page would otherwise block and time out.
	unthrottledOutputBytes = 4 << 20
	outputChunkBytes       = 64 << 10
	outputThrottle         = 10 * time.Millisecond
	// outputDrainTimeout bounds the wait for the reader to empty the FIFO.
	outputDrainTimeout = time.Second
	// shimOpenTimeout is how long the shim of a killed daemon's probe can take to open the FIFO.
	shimOpenTimeout = time.Minute
)

// probeOutput collects the beginning of a check's output.
type probeOutput struct {
	path string
	pipe *os.File
	text chan string
}

// getOutputPath returns a path in runc's directory for the task. That directory is in memory, has
// the same path on the host and in a pod, and is removed with the task.
func getOutputPath(key model.ContainerKey) string {
	return filepath.Join(nerdctl.GetRuncDirectory(key), probeExecID)
}

// UnblockProbe opens the output FIFO of a probe that a killed daemon was starting. Without a reader
// the shim blocks for 30 s, and reports no exit of the container meanwhile.
func UnblockProbe(key model.ContainerKey) {
	pipe, err := os.OpenFile(getOutputPath(key), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	time.AfterFunc(shimOpenTimeout, func() { _ = pipe.Close() })
}

// captureOutput discards the output if runc's directory is not accessible.
func captureOutput(key model.ContainerKey) *probeOutput {
	path := getOutputPath(key)
	_ = unix.Mkfifo(path, 0o600) // It exists after the first probe.
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return &probeOutput{path: os.DevNull}
	}
	output := &probeOutput{path: path, pipe: pipe, text: make(chan string, 1)}
	go func() { output.text <- readProbeOutput(pipe) }()
	return output
}

// readProbeOutput reads until an error, and returns the beginning of the output as one line.
func readProbeOutput(pipe io.Reader) string {
	kept, err := io.ReadAll(io.LimitReader(pipe, keptOutputBytes))
	if err == nil {
		_, err = io.CopyN(io.Discard, pipe, unthrottledOutputBytes)
	}
	for err == nil {
		time.Sleep(outputThrottle)
		_, err = io.CopyN(io.Discard, pipe, outputChunkBytes)
	}
	return strings.Join(strings.Fields(string(kept)), " ")
}

// finish returns the output as one line. Call it after the process is deleted, when the shim has written everything.
func (o *probeOutput) finish() string {
	if o.pipe == nil {
		return ""
	}
	defer o.pipe.Close()
	deadline := time.Now().Add(outputDrainTimeout)
	for o.hasUnreadData() && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
	_ = o.pipe.SetReadDeadline(time.Now()) // This cannot fail for a FIFO.
	return <-o.text
}

func (o *probeOutput) hasUnreadData() bool {
	conn, err := o.pipe.SyscallConn()
	if err != nil {
		return false
	}
	byteCount := 0
	_ = conn.Control(func(fd uintptr) { byteCount, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	return byteCount > 0
}
