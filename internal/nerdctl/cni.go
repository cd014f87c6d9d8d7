package nerdctl

import (
	"net/netip"
	"path/filepath"
	"regexp"
)

// CNIStateDirectory holds the IP allocations of the host-local plugin, and CNI's cached result for each attachment.
// It is a variable for tests.
var CNIStateDirectory = "/var/lib/cni"

// cniConfigDirectory holds the network definitions. nerdctl writes the default one at its first use.
const cniConfigDirectory = "/etc/cni"

var safeName = regexp.MustCompile(`^\w[\w.-]*$`)

// IsSafeName reports whether the name of a network or an interface is safe as a path element and as a shell word.
func IsSafeName(name string) bool { return safeName.MatchString(name) }

// GetAllocationDirectory returns host-local's directory for network.
func GetAllocationDirectory(network string) string {
	return filepath.Join(CNIStateDirectory, "networks", network)
}

// GetAllocationPath returns the file that contains the ID of the container to which address is allocated.
func GetAllocationPath(network string, address netip.Addr) string {
	return filepath.Join(GetAllocationDirectory(network), address.String())
}
