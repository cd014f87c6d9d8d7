//go:build deploy

package deploy

import (
	"path"
	"strings"
)

// assertNoPrivileges checks the process whose /proc directory is proc.
func (h host) assertNoPrivileges(proc string) {
	h.Helper()
	status := h.runCommand("cat", proc+"/status")
	for _, line := range []string{"CapEff:\t0000000000000000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"} {
		h.assertContains("the daemon's status", status, line)
	}
}

// assertReadOnly asserts that directories are read-only in the mount namespace of the process whose /proc directory is
// proc.
func (h host) assertReadOnly(proc string, directories ...string) {
	h.Helper()
	for _, directory := range directories {
		if _, err := h.tryCommand("touch", path.Join(proc, "root", directory, "mark")); err == nil || !strings.Contains(err.Error(), "Read-only") {
			h.Errorf("writing to the daemon's %s: %v, expected a read-only file system", directory, err)
		}
	}
}
