package nerdctl

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/restartd/restartd/internal/hostfile"
)

// loggerLock is held by nerdctl's logger from when it is ready until it ends.
const loggerLock = "logger-lock"

// loggerArgument makes nerdctl run as a logger.
const loggerArgument = "_NERDCTL_INTERNAL_LOGGING"

var shellSafePath = regexp.MustCompile(`^/[\w/.@+-]+$`)

// loggerPipe is a FIFO that the logger inherits and never uses, so that its exit shows as a hang-up.
const loggerPipe = "logger-pipe"

// Logger is the log target of a task that is being created. With only URI set, the shim waits for it by itself.
type Logger struct {
	URI string

	stateDir, binary string
	// pipe is the read end of loggerPipe, or nil if an exit of the logger is not to fail the start.
	pipe *os.File
}

// NewConcurrentLogger returns a log target with which the shim goes on to create the task while nerdctl's logger
// starts. Call WaitUntilReady before the task is started. The URI of any other logger is returned unchanged.
func (c *Container) NewConcurrentLogger(logURI string) *Logger {
	parsed, err := url.Parse(logURI)
	if err != nil || !c.canStartLoggerConcurrently(parsed) {
		return &Logger{URI: logURI}
	}
	logger := &Logger{stateDir: c.StateDir, binary: parsed.Path, pipe: c.openLoggerPipe()}
	command := fmt.Sprintf("exec %s %s %s", parsed.Path, loggerArgument, c.DataStore)
	if logger.pipe != nil {
		command += " 9<>" + logger.pipe.Name()
	}
	command += " 5>/dev/null" // The shim waits until descriptor 5 is closed.
	logger.URI = "binary:///bin/sh?" + url.Values{"-c": {command}}.Encode()
	return logger
}

// canStartLoggerConcurrently reports whether logURI is that of a nerdctl logger that signals its readiness, and is safe in a shell command.
func (c *Container) canStartLoggerConcurrently(logURI *url.URL) bool {
	isNerdctlLogger := logURI.Scheme == "binary" && logURI.RawQuery == url.Values{loggerArgument: {c.DataStore}}.Encode()
	isShellSafe := shellSafePath.MatchString(logURI.Path) && shellSafePath.MatchString(c.StateDir)
	return isNerdctlLogger && isShellSafe && hostfile.Exists(filepath.Join(c.StateDir, loggerLock))
}

// openLoggerPipe returns nil for any driver but json-file, since those also exit when their server is down.
func (c *Container) openLoggerPipe() *os.File {
	if config, err := c.readLogConfig(); err != nil || config.Driver != jsonFileDriver {
		return nil
	}
	path := c.GetHookFilePath(loggerPipe)
	_ = unix.Mkfifo(path, 0o600) // It exists after the first start.
	pipe, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	return pipe
}

// WaitUntilReady fails only if the logger has exited and its binary is not found. After a timeout or any other
// exit the start goes on, since a retry may never succeed. The dead logger is then reported as a condition.
func (l *Logger) WaitUntilReady() error {
	const timeout, pollInterval = 5 * time.Second, 2 * time.Millisecond
	if l.stateDir == "" {
		return nil
	}
	for began := time.Now(); time.Since(began) < timeout; time.Sleep(pollInterval) {
		if l.hasExited() {
			return l.checkBinary()
		}
		if !IsLoggerDead(l.stateDir) {
			break
		}
	}
	return nil
}

func (l *Logger) checkBinary() error {
	if hostfile.Exists(l.binary) {
		return nil
	}
	return fmt.Errorf("nerdctl's logger has exited: check that %s exists (if nerdctl has moved, link it there) and that %s is writable", l.binary, l.stateDir)
}

func (l *Logger) hasExited() bool {
	if l.pipe == nil {
		return false
	}
	descriptors := []unix.PollFd{{Fd: int32(l.pipe.Fd())}}
	_, err := unix.Poll(descriptors, 0)
	return err == nil && descriptors[0].Revents&unix.POLLHUP != 0
}

// Close closes the pipe. The logger keeps running.
func (l *Logger) Close() {
	if l.pipe != nil {
		_ = l.pipe.Close() // It was only open for reading.
	}
}

// IsLoggerDead reports whether nerdctl's logger of the container in stateDir has exited.
// Nothing then reads the container's output, and it blocks once a pipe is full.
func IsLoggerDead(stateDir string) bool {
	unlock, err := hostfile.Lock(filepath.Join(stateDir, loggerLock), unix.LOCK_SH|unix.LOCK_NB)
	if err == nil {
		unlock()
	}
	return err == nil
}

// IsLoggerURI reports whether a log URI names nerdctl's logger.
func IsLoggerURI(logURI string) bool { return strings.Contains(logURI, loggerArgument) }
