package testnode

import (
	"net"
	"os"
	"path/filepath"
	"syscall"
)

// Address is containerd's socket inside a node.
const Address = "/run/containerd/containerd.sock"

const (
	configFile = "/etc/containerd/config.toml"

	latestConfig = `version = 3
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.cri.v1.images", "io.containerd.cri.v1.runtime"]
[debug]
level = "warn"
[plugins."io.containerd.monitor.container.v1.restart"]
interval = "1s"
`
	olderConfig = `version = 2
disabled_plugins = ["io.containerd.grpc.v1.cri"]
[debug]
level = "warn"
[plugins."io.containerd.internal.v1.restart"]
interval = "1s"
`
	// With containerd's default timeouts of 2 to 5 s, a slow shim on a loaded machine makes a test's command fail.
	longTimeouts = `
[timeouts]
"io.containerd.timeout.task.state" = "30s"
"io.containerd.timeout.shim.load" = "30s"
"io.containerd.timeout.shim.cleanup" = "30s"
`
)

// GetSocketPath returns the path at which the caller can dial the node's containerd. It is stable across reboots.
func (n *Node) GetSocketPath() string { return n.GetHostPath(Address) }

func (n *Node) configureContainerd() error {
	config := n.options.Config
	switch {
	case n.options.StockConfig:
		return nil
	case config != "":
	case n.options.Version == Latest:
		config = latestConfig
	default:
		config = olderConfig
	}
	if !n.options.StockTimeouts {
		config += longTimeouts
	}
	if err := os.MkdirAll(n.GetHostPath(filepath.Dir(configFile)), 0o755); err != nil {
		return err
	}
	return os.WriteFile(n.GetHostPath(configFile), []byte(config), 0o644)
}

// StartContainerd starts containerd and waits until it accepts connections.
func (n *Node) StartContainerd() error {
	p, err := n.startDaemon(&n.containerd, "containerd")
	if err != nil {
		return err
	}
	return p.waitUntil("serve", func() bool {
		conn, err := net.Dial("unix", n.GetSocketPath())
		if err != nil {
			return false
		}
		return conn.Close() == nil
	})
}

// StopContainerd sends signal to containerd and waits for its exit. Containers keep running.
func (n *Node) StopContainerd(signal syscall.Signal) error {
	return stopProcess(n.Containerd(), signal)
}

// Containerd returns the containerd that was started last.
func (n *Node) Containerd() *Process {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.containerd
}

// StartRestartd starts `restartd run` with flags, and waits until its first resync is complete.
func (n *Node) StartRestartd(flags ...string) error {
	p, err := n.LaunchRestartd(flags...)
	if err != nil {
		return err
	}
	return p.WaitForLog("supervising")
}

// LaunchRestartd starts `restartd run` with flags, and does not wait until it is ready.
func (n *Node) LaunchRestartd(flags ...string) (*Process, error) {
	binary, err := BuildRestartd()
	if err != nil {
		return nil, err
	}
	return n.startDaemon(&n.restartd, append([]string{binary, "run"}, flags...)...)
}

// StopRestartd sends signal to restartd, if it is running, and waits for its exit.
func (n *Node) StopRestartd(signal syscall.Signal) error { return stopProcess(n.Restartd(), signal) }

// Restartd returns the restartd that was started last, or nil.
func (n *Node) Restartd() *Process {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.restartd
}

func (n *Node) startDaemon(field **Process, argv ...string) (*Process, error) {
	p, err := n.Start(argv...)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	*field = p
	return p, nil
}

func stopProcess(p *Process, signal syscall.Signal) error {
	if p == nil {
		return nil
	}
	return p.Stop(signal)
}
