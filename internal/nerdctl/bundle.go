package nerdctl

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/hostfile"
	"github.com/restartd/restartd/internal/hosthelper"
)

// ClaimBundle ensures that the bundle of an orphaned shim exists, because the shim makes runc write its log there.
// containerd 2 removes that bundle and containerd 1 keeps it. It returns false if the bundle belongs to a new task.
//
// The bundle blocks every Create, so ClaimBundle marks it for FindClaimedBundle in case this process is killed.
func ClaimBundle(shim containerd.StoppedShim) (isClaimed bool, _ error) {
	bundle := shim.LocalBundle
	if filepath.Base(bundle) != shim.Exit.ID {
		return false, fmt.Errorf("bundle %q of an orphaned shim does not belong to container %s", bundle, shim.Exit.ID)
	}
	claimPath := filepath.Join(bundle, hosthelper.BundleClaimFile)
	err := os.Mkdir(bundle, 0o700)
	if errors.Is(err, fs.ErrExist) {
		pid, _ := os.ReadFile(filepath.Join(bundle, "init.pid")) // A new task may not have this file yet.
		if string(pid) != fmt.Sprint(shim.Exit.Pid) && !hostfile.Exists(claimPath) {
			return false, nil
		}
	} else if err != nil {
		return false, err
	}
	if err := os.WriteFile(claimPath, []byte(shim.HostBundle), 0o600); err != nil {
		return false, errors.Join(err, os.Remove(bundle))
	}
	return true, nil
}

// FindClaimedBundle returns the host's path of localBundle if ClaimBundle has marked it, and otherwise "".
func FindClaimedBundle(localBundle string) (hostBundle string) {
	content, err := os.ReadFile(filepath.Join(localBundle, hosthelper.BundleClaimFile))
	if err != nil || filepath.Base(string(content)) != filepath.Base(localBundle) {
		return ""
	}
	return string(content)
}
