package testnode

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// waitTimeout bounds every wait on a node. It is long, because nodes share a loaded machine.
const waitTimeout = 3 * time.Minute

// Env returns the complete environment of a command in the node. No variable of the caller, such as CONTAINERD_ADDRESS, is
// inherited.
func (n *Node) Env() []string {
	path := slices.Concat(n.options.Path, n.programDirectories, []string{"/usr/sbin", "/usr/bin", "/sbin", "/bin"})
	return []string{
		"PATH=" + strings.Join(path, ":"),
		"HOME=/var/tmp",
		"CNI_PATH=/usr/lib/cni",
		"CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS=1",
	}
}

func (n *Node) newHostCommand(argv []string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = n.Env()
	return cmd
}

// Command prepares argv to run in the node's root directory. The command's Process is a parent outside the node that
// forwards no signals; use Start to send signals.
func (n *Node) Command(argv ...string) *exec.Cmd {
	pid, err := n.getInitPID()
	enter := []string{"nsenter", "--all", "--target", strconv.Itoa(pid), "--"}
	cmd := n.newHostCommand(wrapWithCgroups(n.cgroups.mapToStrings(cgroup.getSystemDirectory), append(enter, argv...)...))
	if err != nil {
		cmd.Err = err
	}
	return cmd
}

// CommandError is the failure of a command in the node.
type CommandError struct {
	Argv   []string
	Stderr string
	// Err is an *exec.ExitError if the command ran.
	Err error
}

func (e *CommandError) Error() string {
	return fmt.Sprintf("%s: %v: %s", strings.Join(e.Argv, " "), e.Err, e.Stderr)
}

func (e *CommandError) Unwrap() error { return e.Err }

// Run runs argv in the node and returns its trimmed standard output. A failure is a *CommandError.
func (n *Node) Run(argv ...string) (string, error) {
	cmd := n.Command(argv...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.WaitDelay = 10 * time.Second
	err := cmd.Start()
	if err == nil {
		deadline := time.AfterFunc(waitTimeout, func() { _ = cmd.Process.Kill() })
		err = cmd.Wait()
		deadline.Stop()
	}
	if err != nil {
		err = &CommandError{Argv: argv, Stderr: strings.TrimSpace(stderr.String()), Err: err}
	}
	return strings.TrimSpace(stdout.String()), err
}

// Shell is like Run for a bash script that exits at its first error. args are its positional parameters.
func (n *Node) Shell(script string, args ...string) (string, error) {
	return n.Run(append([]string{"bash", "-euc", script, "bash"}, args...)...)
}

// DialContext connects to address from the node's network namespace. It can be used as http.Transport.DialContext.
func (n *Node) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return openInNetwork(n, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, network, address) })
}

// Listen opens a TCP port on the node's loopback interface, for a server in the calling process.
func (n *Node) Listen() (net.Listener, error) {
	return openInNetwork(n, func() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") })
}

// openInNetwork calls open in the node's network namespace. The socket stays in that namespace.
func openInNetwork[Socket any](n *Node, open func() (Socket, error)) (socket Socket, err error) {
	pid, err := n.getInitPID()
	if err != nil {
		return socket, err
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		return socket, err
	}
	defer namespace.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // Never unlocked, so the thread ends with the goroutine.
		err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			socket, err = open()
		}
	}()
	<-done
	return socket, err
}
