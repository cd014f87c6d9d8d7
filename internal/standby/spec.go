package standby

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// binaryName is the name of the only file in the standby's root file system.
const binaryName = "restartd"

// Mounts maps directories in the daemon's mount namespace to their paths on the host.
type Mounts map[string]string

// ParseMounts parses list, such as "/srv/nerdctl,/run/k3s/containerd:/run/containerd".
func ParseMounts(list string) (Mounts, error) {
	mounts := Mounts{}
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		source, destination, hasDestination := strings.Cut(strings.TrimSpace(item), ":")
		if !hasDestination {
			destination = source
		}
		if !filepath.IsAbs(source) || !filepath.IsAbs(destination) || strings.Contains(destination, ":") || filepath.Clean(destination) == "/" {
			return nil, fmt.Errorf("%.120q: use DIRECTORY or HOST_DIRECTORY:DIRECTORY, with full paths, such as /srv/nerdctl", item)
		}
		mounts[filepath.Clean(destination)] = filepath.Clean(source)
	}
	return mounts, nil
}

// buildMounts returns the OCI mounts for m and for the directories that every daemon of socket uses, parents first.
func (m Mounts) buildMounts(socket string) []specs.Mount {
	const (
		nerdctlData = "/var/lib/nerdctl"
		cniData     = "/var/lib/cni"
		runcState   = "/run/containerd/runc"
		shimSockets = "/run/containerd/s"
	)
	socketDirectory := filepath.Dir(socket)
	sources := Mounts{socketDirectory: socketDirectory, runcState: runcState}
	for _, directory := range []string{nerdctlData, cniData} {
		if _, err := os.Stat(directory); err == nil {
			sources[directory] = directory
		}
	}
	maps.Copy(sources, m)
	if _, err := os.Stat(shimSockets); err == nil && sources[socketDirectory] != filepath.Dir(shimSockets) {
		sources[shimSockets] = shimSockets
	}

	// /proc is read-only because root could otherwise change sysctls without any capability.
	mounts := []specs.Mount{
		{Destination: "/proc", Type: "proc", Source: "proc", Options: []string{"ro", "nosuid", "noexec", "nodev"}},
		{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "mode=755", "size=64k"}},
	}
	for _, destination := range slices.Sorted(maps.Keys(sources)) {
		options := []string{"rbind", "rslave"} // Propagate the host's submounts, such as those of --ipc shareable.
		switch destination {
		case socketDirectory:
			options = []string{"bind"} // Not recursive, to exclude the root file systems of other containers.
		case cniData:
			options = append(options, "ro")
		}
		mounts = append(mounts, specs.Mount{Destination: destination, Type: "bind", Source: sources[destination], Options: options})
	}
	return mounts
}

// buildSpec returns the JSON-encoded OCI spec of the standby id, which runs restartd with args.
// The process has no capabilities and no network.
func buildSpec(id string, args []string, mounts []specs.Mount) []byte {
	spec := specs.Spec{
		// The spec uses no later feature, and specs.Version may be newer than the host's runtime.
		Version:  "1.0.2",
		Hostname: id,
		Root:     &specs.Root{Path: "rootfs", Readonly: true},
		Mounts:   mounts,
		Process: &specs.Process{
			Args:            append([]string{"/" + binaryName}, args...),
			Cwd:             "/",
			User:            specs.User{UID: 0, GID: 0},
			Capabilities:    &specs.LinuxCapabilities{}, // Empty but not nil, to drop every capability.
			NoNewPrivileges: true,
		},
		Linux: &specs.Linux{
			CgroupsPath: "/" + id,
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.MountNamespace},
				{Type: specs.PIDNamespace},
				{Type: specs.IPCNamespace},
				{Type: specs.UTSNamespace},
				{Type: specs.NetworkNamespace},
			},
			Resources: &specs.LinuxResources{Devices: []specs.LinuxDeviceCgroup{{Allow: false, Access: "rwm"}}},
		},
	}
	encoded, _ := json.Marshal(spec) // Encoding a Spec cannot fail.
	return encoded
}
