// Package testnode boots a temporary node: real containerd, runc, CNI and nerdctl
// in private mount, network, PID, UTS, IPC, cgroup and time namespaces. It needs
// root, and never touches the host's containerd.
//
//	node, err := testnode.Boot(testnode.Options{})
//	defer node.Close()
//	err = node.StartRestartd()
//	app, err := node.Workload("app")
//	_, err = node.Run("nerdctl", "run", "-d", "--restart", "always", "-v", app.GetVolumeFlag(), testnode.Image)
//	err = app.Exit(1)
//
// In a node, /run is lost at a power cut. /etc, /opt, /var/lib, /var/log and /var/tmp are private and persistent. Every
// other path is the host's.
//
// Commands may run from many goroutines. Calls that start or stop the node or
// its daemons must not overlap each other.
package testnode

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/restartd/restartd/internal/testnode/workload"
)

// Hostname is the name of every node.
const Hostname = "testnode"

// Options configures a node. The zero value is the pinned containerd with its restart plugin polling every second, which
// exposes races with the plugin.
type Options struct {
	Version Version
	// StockConfig runs containerd without a config file. Config is then ignored.
	StockConfig bool
	// StockTimeouts keeps containerd's default timeouts for calls to a shim.
	StockTimeouts bool
	// Config replaces containerd's config file.
	Config string
	// CgroupV2 gives the node only the unified hierarchy. On a host that also
	// mounts version 1, that hierarchy lacks the controllers bound there.
	CgroupV2 bool
	// OwnDisk puts /var/lib on an ext4 image, on which a power cut loses unsynced writes.
	OwnDisk bool
	// OnBoot is a shell script that runs in the node at each boot, before containerd.
	OnBoot string
	// Path lists directories to prepend to PATH.
	Path []string
}

// Node is a temporary machine made of private namespaces.
type Node struct {
	// Dir contains all of the node's files. It has the same path inside and outside the node.
	Dir string

	options            Options
	programDirectories []string
	cgroups            cgroups
	cleaner            *cleaner
	cpuLimit           float64

	mu         sync.Mutex
	machine    *machine
	processes  []*Process
	containerd *Process
	restartd   *Process
}

// Boot returns a node with containerd serving and Image in the default
// namespace. It first builds whatever program is missing.
func Boot(options Options) (*Node, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("a test node needs root, to create namespaces and run containers")
	}
	programs, err := listProgramDirectories(options.Version)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "restartd-node-")
	if err != nil {
		return nil, err
	}
	n := &Node{Dir: dir, options: options, programDirectories: programs}
	n.cgroups, err = planCgroups(filepath.Base(dir))
	if err == nil {
		n.cleaner, err = startCleaner(dir, n.cgroups)
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	if options.OwnDisk {
		err = exec.Command("mke2fs", "-q", "-t", "ext4", filepath.Join(dir, "var-lib.ext4"), "4G").Run()
	}
	if err == nil {
		err = n.PowerOn()
	}
	if err == nil {
		err = n.ImportImage("default", ImageSpec{Name: Image})
	}
	if err == nil && options.OwnDisk {
		_, err = n.Run("sync", "--file-system", "/var/lib")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("boot a test node: %w\n%s", err, n.ReadLogs()), n.Close())
	}
	return n, nil
}

// Close kills every process of the node and removes its files and cgroups. The cleaner does the same if the calling
// process dies.
func (n *Node) Close() error {
	return errors.Join(n.powerOff(), n.cleaner.cleanUp())
}

// Workload creates the directory of a new workload, for a container of Image to mount.
func (n *Node) Workload(name string) (workload.Workload, error) {
	return workload.New(filepath.Join(n.Dir, "workloads", name))
}

// GetHostPath converts an absolute path in the node to one that the caller can open. The result is stable across reboots.
// path must not traverse an absolute symlink.
func (n *Node) GetHostPath(path string) string { return filepath.Join(n.Dir, "root", path) }
