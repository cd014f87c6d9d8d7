// Package statustest creates containers in a fake containerd, for unit tests of command output.
package statustest

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/containerd/fake"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/store"
)

// Node is a fake containerd without a restartd daemon.
type Node struct {
	lifecycle.NodeConfig
	Client *fake.Client
	t      *testing.T
}

// New returns an empty node.
func New(t *testing.T) *Node {
	return &Node{
		NodeConfig: lifecycle.NodeConfig{BootToken: "first", Defaults: store.DefaultSettings(), StaleStopAfter: 10 * time.Minute},
		Client:     &fake.Client{Server: fake.New()},
		t:          t,
	}
}

func (n *Node) requireNoError(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *Node) newScan() *status.Scan {
	scan, err := status.NewScan(n.t.Context(), n.Client, "2.4.2", n.NodeConfig, "")
	n.requireNoError(err)
	return scan
}

// ListContainers returns a scan that has listed the containers.
func (n *Node) ListContainers() *status.Scan {
	scan := n.newScan()
	n.requireNoError(scan.List(n.t.Context()))
	return scan
}

// EvaluateAll evaluates every container.
func (n *Node) EvaluateAll() []*status.Item {
	items, err := n.newScan().EvaluateAll(n.t.Context())
	n.requireNoError(err)
	return items
}

// Find evaluates the container that name identifies, and fails the test if there is none.
func (n *Node) Find(name string) *status.Item {
	items, failures := n.ListContainers().Select(n.t.Context(), status.Selection{Names: []string{name}})
	n.requireNoError(errors.Join(failures...))
	return items[0]
}

// Reboot ends every task and begins a new boot.
func (n *Node) Reboot() {
	n.Client.Server.CutPower()
	n.Client.Server.Restart()
	n.BootToken += "+"
}

// Container is a handle to a container of a Node.
type Container struct {
	*Node
	key model.ContainerKey
}

// Container returns a handle to the existing container id in the default namespace.
func (n *Node) Container(id string) *Container {
	return &Container{Node: n, key: model.ContainerKey{Namespace: "default", ID: id}}
}

// Create creates a container with labels given as key=value. With a nerdctl/ label, it also gets nerdctl's annotations.
func (n *Node) Create(id, policy string, labels ...string) *Container {
	c := n.Container(id)
	var annotations map[string]string
	if slices.ContainsFunc(labels, func(label string) bool { return strings.HasPrefix(label, "nerdctl/") }) {
		annotations = map[string]string{"nerdctl/state-dir": "/state/" + id, "nerdctl/host-config": "{}"}
	}
	n.Client.Server.Add(c.key, map[string]string{"containerd.io/restart.policy": policy}, annotations, nil)
	return c.SetLabels(labels...)
}

// Run creates a container and starts it.
func (n *Node) Run(id, policy string, labels ...string) *Container {
	return n.Create(id, policy, labels...).Start()
}

// Start gives the container a new task.
func (c *Container) Start() *Container {
	server := c.Client.Server
	server.KillShim(c.key)
	err := server.BeginCreate(c.key, nil)
	server.EndCreate(c.key, "")
	c.requireNoError(errors.Join(err, server.Start(c.key)))
	return c
}

// SetLabels sets labels given as key=value.
func (c *Container) SetLabels(labels ...string) *Container {
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		c.requireNoError(c.Client.Server.Patch(c.key, store.Patch{key: value}))
	}
	return c
}

// SetStopFlag sets the stop flag.
func (c *Container) SetStopFlag() *Container {
	return c.SetLabels("containerd.io/restart.explicitly-stopped=true")
}

// Exit ends the task.
func (c *Container) Exit(code uint32) *Container {
	c.Client.Server.Exit(c.key, code)
	return c
}

// Save evaluates the container, applies changes to its state, and writes the state labels as the daemon does.
func (c *Container) Save(changes ...func(*store.State)) *Container {
	item := c.Find(c.key.ID)
	for _, change := range changes {
		change(&item.State.State)
	}
	c.requireNoError(c.Client.Server.Patch(c.key, item.State.BuildLabelPatch(&item.Container)))
	return c
}
