package containerd

import (
	"context"
	"errors"
	"fmt"
	"io"

	containersapi "github.com/containerd/containerd/api/services/containers/v1"
	diffapi "github.com/containerd/containerd/api/services/diff/v1"
	leasesapi "github.com/containerd/containerd/api/services/leases/v1"
	namespacesapi "github.com/containerd/containerd/api/services/namespaces/v1"
	snapshotsapi "github.com/containerd/containerd/api/services/snapshots/v1"
	"github.com/containerd/containerd/api/types"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/content/proxy"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"google.golang.org/grpc/metadata"

	"github.com/restartd/restartd/internal/model"
)

// These calls create and remove restartd's own containers, in a namespace that holds no others.

const (
	// installLease protects the layer and the snapshot from garbage collection until the record references them.
	installLease = "install"
	// installSnapshotter works on every file system, and with no parent has nothing to copy.
	installSnapshotter = "native"
)

// Install creates a container without an image. Its root file system is the content of the tar archive.
func (c *Client) Install(ctx context.Context, key model.ContainerKey, spec []byte, labels map[string]string, archive io.Reader) (err error) {
	// A killed install leaves its lease, with a layer and a snapshot whose keys would conflict.
	if err := errors.Join(c.collectGarbage(ctx, key.Namespace), c.createLease(ctx, key.Namespace)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.collectGarbage(context.WithoutCancel(ctx), key.Namespace)) }()
	leaseCtx := metadata.AppendToOutgoingContext(ctx, "containerd-lease", installLease)

	layer, err := c.uploadLayer(leaseCtx, key, archive)
	if err != nil {
		return fmt.Errorf("upload the layer: %w", err)
	}
	root, err := callRPC(leaseCtx, key.Namespace, callTimeout, c.snapshots.Prepare,
		&snapshotsapi.PrepareSnapshotRequest{Snapshotter: installSnapshotter, Key: key.ID})
	if err != nil {
		return fmt.Errorf("create the snapshot: %w", err)
	}
	if _, err := callRPC(leaseCtx, key.Namespace, hookTimeout, diffapi.NewDiffClient(c.conn).Apply,
		&diffapi.ApplyRequest{Diff: layer, Mounts: root.GetMounts(), SyncFs: true}); err != nil {
		return fmt.Errorf("unpack the layer: %w", err)
	}
	return c.createRecord(leaseCtx, key.Namespace, spec,
		&containersapi.Container{ID: key.ID, Labels: labels, Snapshotter: installSnapshotter, SnapshotKey: key.ID})
}

func (c *Client) uploadLayer(ctx context.Context, key model.ContainerKey, archive io.Reader) (*types.Descriptor, error) {
	ctx, cancel := context.WithTimeout(namespaces.WithNamespace(ctx, key.Namespace), hookTimeout)
	defer cancel()
	contentStore := proxy.NewContentStore(c.conn)
	writer, err := content.OpenWriter(ctx, contentStore, content.WithRef(key.ID))
	if err != nil {
		return nil, err
	}
	defer writer.Close()
	digester := digest.Canonical.Digester()
	size, err := content.CopyReader(writer, io.TeeReader(archive, digester.Hash()))
	if err != nil {
		return nil, err
	}
	if err := writer.Commit(ctx, size, digester.Digest()); err != nil {
		return nil, err
	}
	return &types.Descriptor{MediaType: ocispec.MediaTypeImageLayer, Digest: digester.Digest().String(), Size: size}, nil
}

// Uninstall removes a container that has no task, and its files.
func (c *Client) Uninstall(ctx context.Context, key model.ContainerKey) error {
	if err := c.deleteRecord(ctx, key); err != nil {
		return err
	}
	return c.collectGarbage(ctx, key.Namespace)
}

// DeleteNamespace removes a namespace that has no container, including the remains of a killed install.
func (c *Client) DeleteNamespace(ctx context.Context, namespace string) error {
	if err := c.collectGarbage(ctx, namespace); err != nil {
		return err
	}
	_, err := callRPC(ctx, "", callTimeout, c.namespaces.Delete, &namespacesapi.DeleteNamespaceRequest{Name: namespace})
	return err
}

func (c *Client) createLease(ctx context.Context, namespace string) error {
	_, err := callRPC(ctx, namespace, callTimeout, leasesapi.NewLeasesClient(c.conn).Create, &leasesapi.CreateRequest{ID: installLease})
	if errdefs.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// collectGarbage deletes the lease synchronously, which is the API's only way to wait for a garbage collection.
func (c *Client) collectGarbage(ctx context.Context, namespace string) error {
	if err := c.createLease(ctx, namespace); err != nil {
		return err
	}
	_, err := callRPC(ctx, namespace, hookTimeout, leasesapi.NewLeasesClient(c.conn).Delete, &leasesapi.DeleteRequest{ID: installLease, Sync: true})
	return err
}
