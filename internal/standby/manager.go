// Package standby manages a container that runs restartd's own binary. containerd's restart
// plugin starts the container at boot, and its process supervises whenever no daemon does.
//
// The container is created through containerd's API alone, in a dedicated namespace. A restartd pod
// therefore needs no additional privilege or mount, and kubelet's garbage collection never sees it.
package standby

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/restartd/restartd/internal/clock"
	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/control"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/task"
	"github.com/restartd/restartd/store"
)

const (
	// Command is the restartd subcommand that the standby runs.
	Command = "standby"

	// selfPath refers to the running binary even after an upgrade has replaced its file.
	selfPath = "/proc/self/exe"
	// startupTimeout is how long a standby may take to acquire control.StandbyAlive.
	startupTimeout      = 15 * time.Second
	startupPollInterval = 100 * time.Millisecond
)

// Options configures a standby.
type Options struct {
	// Flags are the daemon's flags that the standby inherits. They must not contain secrets.
	Flags  []string
	Mounts Mounts
}

// Manager installs and replaces the standby of one containerd instance.
type Manager struct {
	Client *containerd.Client
	Socket string
	Log    logrus.FieldLogger

	binaryDigest []byte
}

// Ensure leaves exactly one running standby, built from this binary and options. The new standby
// starts before outdated ones are removed, so that one exists after a power failure at any time.
func (m *Manager) Ensure(ctx context.Context, options Options) error {
	id, spec, err := m.buildDesiredSpec(options)
	if err != nil {
		return err
	}
	standbys, err := listContainers(ctx, m.Client)
	if err != nil {
		return err
	}
	current, exists := standbys[id]
	delete(standbys, id) // The remaining entries are outdated.
	if store.GetStatus(current.Labels) == store.StatusRunning && m.waitUntilAlive(ctx) {
		return m.removeContainers(ctx, standbys)
	}

	if exists {
		if err := removeContainer(ctx, m.Client, current, StopTimeout); err != nil {
			return err
		}
	}
	if err := m.installContainer(ctx, model.ContainerKey{Namespace: store.StandbyNamespace, ID: id}, spec); err != nil {
		return err
	}
	if err := m.removeContainers(ctx, standbys); err != nil {
		return err
	}
	if !m.waitUntilAlive(ctx) {
		return errors.New("the standby has not locked the socket's directory; check that restartd is a static binary, " +
			"and if the directory has another path on the host, specify it with --standby-mounts")
	}
	m.Log.WithFields(logrus.Fields{"id": id, "replaced": len(standbys)}).Info("the standby is ready")
	return nil
}

// removeContainers removes standbys and stops at the first error.
func (m *Manager) removeContainers(ctx context.Context, standbys map[string]containerd.Container) error {
	for _, container := range standbys {
		if err := removeContainer(ctx, m.Client, container, StopTimeout); err != nil {
			return err
		}
	}
	return nil
}

// buildDesiredSpec returns the OCI spec for options, and a container ID that changes whenever the spec or the binary does.
func (m *Manager) buildDesiredSpec(options Options) (id string, spec []byte, err error) {
	if m.binaryDigest == nil {
		m.binaryDigest, err = hashBinaryArchive()
		if err != nil {
			return "", nil, err
		}
	}
	socket, err := filepath.Abs(m.Socket)
	if err != nil {
		return "", nil, err
	}
	socket, err = filepath.EvalSymlinks(socket)
	if err != nil {
		return "", nil, err
	}
	args := slices.Concat([]string{Command, "--address=" + socket}, options.Flags)
	mounts := options.Mounts.buildMounts(socket)
	digest := sha256.Sum256(slices.Concat(m.binaryDigest, buildSpec("", args, mounts)))
	id = fmt.Sprintf("%s-%x", store.StandbyNamespace, digest[:6])
	return id, buildSpec(id, args, mounts), nil
}

func hashBinaryArchive() ([]byte, error) {
	hash := sha256.New()
	err := streamBinaryArchive(func(archive io.Reader) error {
		_, err := io.Copy(hash, archive)
		return err
	})
	if err != nil {
		return nil, err
	}
	return hash.Sum(nil), nil
}

// streamBinaryArchive calls consume with a tar archive of this binary, without buffering the binary in memory.
func streamBinaryArchive(consume func(io.Reader) error) error {
	binary, err := os.Open(selfPath)
	if err != nil {
		return err
	}
	defer binary.Close()
	info, err := binary.Stat()
	if err != nil {
		return err
	}
	var header bytes.Buffer
	if err := tar.NewWriter(&header).WriteHeader(&tar.Header{Name: binaryName, Mode: 0o555, Size: info.Size()}); err != nil {
		return err
	}
	// tar pads a file to a whole block, and ends the archive with two zero blocks.
	const blockSize = 512
	paddingSize := -info.Size() & (blockSize - 1)
	trailer := make([]byte, paddingSize+2*blockSize)
	return consume(io.MultiReader(&header, binary, bytes.NewReader(trailer)))
}

// installContainer creates the container key from spec, starts it, and enables the restart plugin for it.
func (m *Manager) installContainer(ctx context.Context, key model.ContainerKey, spec []byte) error {
	err := streamBinaryArchive(func(archive io.Reader) error {
		return m.Client.Install(ctx, key, spec, nil, archive)
	})
	if err != nil {
		return err
	}
	container, err := m.Client.GetContainer(ctx, key)
	if err != nil {
		return err
	}
	runner := newRunner(m.Client)
	if _, err := runner.Prepare(ctx, task.StartRequest{Container: container}); err != nil {
		return fmt.Errorf("create task %s: %w", key.ID, err)
	}
	if err := runner.Commit(ctx, key); err != nil {
		return fmt.Errorf("start task %s: %w", key.ID, err)
	}
	// Set the label last, or the restart plugin would race with the start above.
	_, err = m.Client.SetLabels(ctx, key, store.SetStatus(store.StatusRunning))
	return err
}

// waitUntilAlive reports whether a standby holds control.StandbyAlive within startupTimeout.
// It also returns true if ctx is canceled, since cancellation is no evidence of a failure.
func (m *Manager) waitUntilAlive(ctx context.Context) bool {
	err := clock.PollUntil(ctx, startupPollInterval, startupTimeout, os.ErrDeadlineExceeded, func() (bool, error) {
		return control.StandbyAlive.IsHeld(m.Socket), nil
	})
	return !errors.Is(err, os.ErrDeadlineExceeded)
}
