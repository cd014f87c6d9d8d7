package testnode

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Process is a program that runs in the background of a node.
type Process struct {
	name    string
	logFile string
	// parent is nsenter, which stays outside the node and exits with its child's status.
	parent *exec.Cmd
	pid    int
	done   chan struct{}
}

// Start runs argv in the background of the node, with stdout and stderr redirected to a new log file.
func (n *Node) Start(argv ...string) (*Process, error) {
	p := &Process{name: filepath.Base(argv[0]), parent: n.Command(argv...), done: make(chan struct{})}
	log, err := os.CreateTemp(n.Dir, p.name+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p.logFile = log.Name()
	p.parent.Stdout, p.parent.Stderr = log, log
	p.parent.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := p.parent.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.parent.Wait() // Process.Wait returns the exit code.
		close(p.done)
	}()
	n.mu.Lock()
	n.processes = append(n.processes, p)
	n.mu.Unlock()
	_, err = WaitUntil(p.name+" to start", nodeWaitOptions, func() (error, bool) {
		var childErr error
		p.pid, childErr = readChildPID(p.parent.Process.Pid)
		return childErr, childErr == nil || !p.IsRunning()
	})
	return p, err
}

// PID returns the process ID in the caller's PID namespace.
func (p *Process) PID() int { return p.pid }

// IsRunning reports whether the process has not yet exited.
func (p *Process) IsRunning() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Signal sends signal to the process, unless it has exited.
func (p *Process) Signal(signal syscall.Signal) error {
	if !p.IsRunning() {
		return nil
	}
	if err := syscall.Kill(p.pid, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("signal %s: %w", p.name, err)
	}
	if signal == syscall.SIGCONT {
		p.resumeParent()
	}
	if signal == syscall.SIGKILL {
		go p.resumeParentUntilExit()
	}
	return nil
}

// resumeParent continues nsenter, which stops itself when its child stops.
func (p *Process) resumeParent() { _ = p.parent.Process.Signal(syscall.SIGCONT) }

// resumeParentUntilExit continues nsenter repeatedly until it has reaped its child, since it may stop after the first
// SIGCONT.
func (p *Process) resumeParentUntilExit() {
	// Process.Wait reports a timeout.
	_, _ = WaitUntil(p.name+" to exit", nodeWaitOptions, func() (int, bool) {
		p.resumeParent()
		return p.pid, !p.IsRunning()
	})
}

// Wait waits for the process to exit and returns its exit code, which is -1 after a fatal signal.
func (p *Process) Wait() (int, error) {
	select {
	case <-p.done:
		return p.parent.ProcessState.ExitCode(), nil
	case <-time.After(waitTimeout):
		return 0, fmt.Errorf("%s did not exit within %s", p.name, waitTimeout)
	}
}

// Stop sends signal and waits for the process to exit.
func (p *Process) Stop(signal syscall.Signal) error {
	if err := p.Signal(signal); err != nil {
		return err
	}
	_, err := p.Wait()
	return err
}

// ReadLog returns the output of the process so far.
func (p *Process) ReadLog() string {
	text, err := os.ReadFile(p.logFile)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// WaitForLog waits until the process has printed text.
func (p *Process) WaitForLog(text string) error {
	return p.waitUntil(fmt.Sprintf("print %q", text), func() bool { return strings.Contains(p.ReadLog(), text) })
}

func (p *Process) waitUntil(description string, condition func() bool) error {
	_, err := WaitUntil(p.name+" to "+description, nodeWaitOptions, func() (string, bool) {
		if !p.IsRunning() || condition() {
			return "", true
		}
		return p.readLogTail(), false
	})
	if err != nil {
		return err
	}
	if !p.IsRunning() && !condition() {
		return fmt.Errorf("%s exited and did not %s:\n%s", p.name, description, p.ReadLog())
	}
	return nil
}

// ReadLogs returns the last lines of every background process, for a failure report.
func (n *Node) ReadLogs() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	var report strings.Builder
	for _, p := range n.processes {
		fmt.Fprintf(&report, "--- %s\n%s", p.name, p.readLogTail())
	}
	return report.String()
}

// readLogTail returns the last 80 lines of the process's output.
func (p *Process) readLogTail() string {
	lines := strings.SplitAfter(p.ReadLog(), "\n")
	return strings.Join(lines[max(0, len(lines)-80):], "")
}

func readChildPID(pid int) (int, error) {
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(children)))
}
