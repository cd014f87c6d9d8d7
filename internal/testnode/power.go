package testnode

import (
	"bufio"
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

//go:embed init.sh
var initScript string

// shutdownGracePeriod is the time from SIGTERM to SIGKILL at a shutdown, as with BusyBox's init.
const shutdownGracePeriod = time.Second

// machine is one boot of a node.
type machine struct {
	unshare *exec.Cmd
	// input is init's stdin. Closing it makes init exit, which kills every process of the node.
	input   io.Closer
	initPID int
}

// ErrPoweredOff is returned for operations on a node that is powered off.
var ErrPoweredOff = errors.New("the node is powered off")

func (n *Node) getInitPID() (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.machine == nil {
		return 0, ErrPoweredOff
	}
	return n.machine.initPID, nil
}

// PowerOn boots a node that is off and starts containerd, but not restartd.
func (n *Node) PowerOn() error {
	if _, err := n.getInitPID(); err == nil {
		return errors.New("the node is already on")
	}
	if err := n.cgroups.create(); err != nil {
		return err
	}
	m, err := n.startInit()
	if err != nil {
		return err
	}
	n.mu.Lock()
	n.machine = m
	n.mu.Unlock()

	if err := n.cgroups.moveToSystemGroup(m.unshare.Process.Pid, m.initPID); err != nil {
		return err
	}
	if err := os.Symlink(fmt.Sprintf("/proc/%d/root", m.initPID), n.GetHostPath("/")); err != nil {
		return err
	}
	if n.cpuLimit > 0 {
		if err := n.LimitCPU(n.cpuLimit); err != nil {
			return err
		}
	}
	if err := n.configureContainerd(); err != nil {
		return err
	}
	if n.options.OnBoot != "" {
		if _, err := n.Shell(n.options.OnBoot); err != nil {
			return err
		}
	}
	return n.StartContainerd()
}

func (n *Node) startInit() (*machine, error) {
	// Offset the node's boot-time and monotonic clocks to near zero, as after a real boot.
	var uptime unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &uptime); err != nil {
		return nil, err
	}
	clockOffset := fmt.Sprint(-uptime.Sec)
	cniPlugins, err := GetToolDirectory("cni-plugins")
	if err != nil {
		return nil, err
	}
	hierarchies := []string{""}
	if !n.options.CgroupV2 {
		hierarchies = n.cgroups.mapToStrings(func(g cgroup) string { return g.controllers })
	}
	cmd := n.newHostCommand(wrapWithCgroups(n.cgroups.listDirectories(), slices.Concat([]string{
		"unshare", "--mount", "--net", "--pid", "--uts", "--ipc", "--cgroup", "--fork", "--kill-child",
		"--time", "--boottime=" + clockOffset, "--monotonic=" + clockOffset,
		"bash", "-c", initScript, "init", n.Dir, Hostname, cniPlugins,
	}, hierarchies)...))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	m := &machine{unshare: cmd, input: input}
	_, err = bufio.NewReader(output).ReadString('\n')
	if err == nil {
		m.initPID, err = readChildPID(cmd.Process.Pid)
	}
	if err != nil {
		err = errors.Join(err, input.Close(), cmd.Wait())
		return nil, fmt.Errorf("start the node's init: %w: %s", err, &stderr)
	}
	return m, nil
}

// PowerCut kills every process of the node at once, and leaves it off.
// Only with Options.OwnDisk does it lose writes that were not yet synced.
func (n *Node) PowerCut() (err error) {
	if _, initErr := n.getInitPID(); initErr == nil && n.options.OwnDisk {
		err = n.discardUnsyncedWrites()
	}
	return errors.Join(err, n.powerOff())
}

func (n *Node) powerOff() error {
	n.mu.Lock()
	m, processes := n.machine, n.processes
	n.machine = nil
	n.mu.Unlock()
	if m == nil {
		return nil
	}
	if err := m.input.Close(); err != nil {
		return err
	}
	for _, p := range processes {
		go p.resumeParentUntilExit()
	}
	if err := n.cgroups.remove(); err != nil {
		return err
	}
	_ = m.unshare.Wait() // It exits with the status of init's failed read.
	for _, p := range processes {
		<-p.done
	}
	return os.RemoveAll(n.GetHostPath("/"))
}

// ShutDownInOrder stops restartd, then containerd, then all other processes, as systemd does, and leaves the node off.
func (n *Node) ShutDownInOrder() error {
	if err := n.StopRestartd(syscall.SIGTERM); err != nil {
		return err
	}
	if err := n.StopContainerd(syscall.SIGTERM); err != nil {
		return err
	}
	return n.ShutDownAtOnce()
}

// ShutDownAtOnce sends SIGTERM to every process of the node simultaneously and SIGKILL 1 s later, as a simple init does,
// and leaves the node off.
func (n *Node) ShutDownAtOnce() error {
	if err := n.signalAll("TERM"); err != nil {
		return err
	}
	time.Sleep(shutdownGracePeriod)
	return n.powerOff()
}
