package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/containerd/v2/pkg/identifiers"
	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/restartd/restartd/store"
)

func newConnectionFlags() []cli.Flag {
	address := newStringFlag("address", defaults.DefaultAddress, "`PATH` of containerd's socket", "a")
	namespace := newStringFlag("namespace", "", "only this containerd `NAMESPACE` (default: all)", "n")
	address.EnvVars = append(address.EnvVars, "CONTAINERD_ADDRESS")
	namespace.EnvVars = append(namespace.EnvVars, "CONTAINERD_NAMESPACE")
	return []cli.Flag{address, namespace}
}

// target is the containerd socket and namespace that a command operates on. An empty namespace means all.
type target struct{ socket, namespace string }

func readTarget(c *cli.Context) (target, error) {
	socket := strings.TrimPrefix(getFlagValue(c, "address"), "unix://")
	const maxSocketPathBytes = 107
	if socket == "" || strings.Contains(socket, "://") || len(socket) > maxSocketPathBytes {
		return target{}, newUsageError("--address %.120q: use the path of a socket, of at most %d bytes, such as %s",
			socket, maxSocketPathBytes, defaults.DefaultAddress)
	}
	namespace := getFlagValue(c, "namespace")
	if namespace != "" && identifiers.Validate(namespace) != nil {
		return target{}, newUsageError("--namespace %.80q: use one name of letters, digits, dots and dashes, such as default",
			namespace)
	}
	return target{socket: socket, namespace: namespace}, nil
}

func (t target) refuseForeignNamespace() error {
	if exclusion := store.GetNamespaceExclusion(t.namespace); exclusion != store.Included {
		return newUsageError("namespace %s %s, and is never supervised; name another, or give --namespace= for all",
			t.namespace, exclusion)
	}
	return nil
}

// errNotListening means that the socket accepts no connection; containerd may still start later.
var errNotListening = errors.New("containerd is not listening")

// checkSocket dials the socket directly, because gRPC does not report the cause of a failed connection.
func (t target) checkSocket(ctx context.Context) error {
	if info, err := os.Stat(t.socket); err == nil && info.Mode()&fs.ModeSocket == 0 {
		return fmt.Errorf("%s is not a socket; give --address the path of containerd.sock", t.socket)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", t.socket)
	if err == nil {
		return conn.Close()
	}
	if errors.Is(err, fs.ErrPermission) {
		return newPermissionError(t.socket)
	}
	hint := "start it, or give its socket with --address"
	if runtimeDir := os.Getenv("XDG_RUNTIME_DIR"); os.Geteuid() != 0 && runtimeDir != "" {
		hint += " (rootless: " + filepath.Join(runtimeDir, "containerd/containerd.sock") + ")"
	}
	return fmt.Errorf("%w on %s; %s", errNotListening, t.socket, hint)
}

// newPermissionError returns the error for a dial of socket that was denied, with the fix for the effective user.
func newPermissionError(socket string) error {
	var stat unix.Stat_t
	if os.Geteuid() != 0 || unix.Stat(socket, &stat) != nil {
		return fmt.Errorf("permission denied on %s; run restartd as root, or as the user who runs that containerd", socket)
	}
	return fmt.Errorf("permission denied on %s, which belongs to user %d and group %d, and restartd has no capability to pass that; "+
		"give it that group, with SupplementaryGroups=%[3]d in a drop-in of the unit, or supplementalGroups in the pod",
		socket, stat.Uid, stat.Gid)
}
