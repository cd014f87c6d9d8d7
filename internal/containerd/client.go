package containerd

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	containersapi "github.com/containerd/containerd/api/services/containers/v1"
	eventsapi "github.com/containerd/containerd/api/services/events/v1"
	namespacesapi "github.com/containerd/containerd/api/services/namespaces/v1"
	snapshotsapi "github.com/containerd/containerd/api/services/snapshots/v1"
	tasksapi "github.com/containerd/containerd/api/services/tasks/v1"
	versionapi "github.com/containerd/containerd/api/services/version/v1"
	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/errdefs/pkg/errgrpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/restartd/restartd/internal/model"
)

const (
	// callTimeout bounds a call that containerd handles itself or forwards to a shim.
	callTimeout = time.Minute
	// hookTimeout bounds a call that runs runc and its hooks. On a slow device with many starts,
	// those queue for minutes, and a canceled call leaves an incomplete task.
	hookTimeout = 10 * time.Minute
	// streamWindowBytes is fixed, because with a dynamic window gRPC buffers a whole container list.
	streamWindowBytes = 256 << 10
)

// Client implements API for a real containerd. It calls the gRPC services directly, because containerd's
// client library holds a whole container list in memory, reads a container three times to create
// its task, and adds megabytes of unused code.
type Client struct {
	socketPath string
	// serverAddress is the path to which containerd has bound its socket. A link or a mount can make socketPath differ.
	serverAddress atomic.Pointer[string]
	conn          *grpc.ClientConn
	containers    containersapi.ContainersClient
	tasks         tasksapi.TasksClient
	snapshots     snapshotsapi.SnapshotsClient
	events        eventsapi.EventsClient
	namespaces    namespacesapi.NamespacesClient
}

var _ API = (*Client)(nil)

// NewClient returns a client for socketPath. It connects on first use, and reconnects after an outage.
func NewClient(socketPath string) (*Client, error) {
	client := &Client{socketPath: socketPath}
	client.serverAddress.Store(&socketPath)
	conn, err := grpc.NewClient("passthrough:///containerd",
		grpc.WithContextDialer(client.dialSocket),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, MaxDelay: time.Second},
			MinConnectTimeout: callTimeout,
		}),
		grpc.WithStaticStreamWindowSize(streamWindowBytes),
		grpc.WithStaticConnWindowSize(4*streamWindowBytes),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(defaults.DefaultMaxRecvMsgSize)),
	)
	if err != nil {
		return nil, err
	}
	client.conn = conn
	client.containers = containersapi.NewContainersClient(conn)
	client.tasks = tasksapi.NewTasksClient(conn)
	client.snapshots = snapshotsapi.NewSnapshotsClient(conn)
	client.events = eventsapi.NewEventsClient(conn)
	client.namespaces = namespacesapi.NewNamespacesClient(conn)
	return client, nil
}

func (c *Client) dialSocket(ctx context.Context, _ string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", c.socketPath)
	if err != nil {
		return nil, err
	}
	c.serverAddress.Store(new(conn.RemoteAddr().String()))
	return conn, nil
}

// Close closes the connection.
func (c *Client) Close() error { return c.conn.Close() }

// callRPC calls method in namespace, which is "" for a global service, and converts its error to an errdefs class.
func callRPC[Request, Response any](ctx context.Context, namespace string, timeout time.Duration,
	method func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request,
) (Response, error) {
	if namespace != "" {
		ctx = namespaces.WithNamespace(ctx, namespace)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := method(ctx, request)
	// The deadline also expires in containerd and the shim, whose error may arrive first and have another class.
	if deadline, _ := ctx.Deadline(); err != nil && !time.Now().Before(deadline) {
		return response, context.DeadlineExceeded
	}
	return response, errgrpc.ToNative(err)
}

// GetVersion implements API.
func (c *Client) GetVersion(ctx context.Context) (model.ContainerdVersion, error) {
	response, err := callRPC(ctx, "", callTimeout, versionapi.NewVersionClient(c.conn).Version, &emptypb.Empty{})
	return model.ContainerdVersion(response.GetVersion()), err
}

// ListNamespaces implements API.
func (c *Client) ListNamespaces(ctx context.Context) ([]string, error) {
	response, err := callRPC(ctx, "", callTimeout, c.namespaces.List, &namespacesapi.ListNamespacesRequest{})
	var names []string
	for _, namespace := range response.GetNamespaces() {
		names = append(names, namespace.GetName())
	}
	return names, err
}
