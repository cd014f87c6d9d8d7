package hosthelper

import (
	"path/filepath"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// removeBundleScript also removes the hidden directory to which containerd renames a bundle before deleting it.
// If that remains, as after a Create whose caller was killed, no later bundle can be deleted. The script
// never removes files from a rootfs that is still mounted.
const removeBundleScript = `for bundle in "$1/$2" "$1/.$2"; do
  umount -l "$bundle/rootfs"
  rmdir "$bundle/rootfs"
  [ -e "$bundle/rootfs" ] || rm -rf "$bundle"
done`

// BundleClaimFile marks a bundle that belongs to no task of containerd's.
const BundleClaimFile = "restartd-claim"

// BuildBundleRemovalHook returns a hook that removes the directory bundle, which no task may be using.
func BuildBundleRemovalHook(bundle string) specs.Hook {
	return buildBundleHook(removeBundleScript, bundle)
}

// BuildClaimedBundleRemovalHook is BuildBundleRemovalHook, except that the hook keeps a bundle without BundleClaimFile.
// Another process may have removed the claimed one, after which a new task can use the path.
func BuildClaimedBundleRemovalHook(bundle string) specs.Hook {
	return buildBundleHook(`[ -e "$1/$2/`+BundleClaimFile+`" ] || exit 0; `+removeBundleScript, bundle)
}

func buildBundleHook(script, bundle string) specs.Hook {
	return specs.Hook{
		Path: "/bin/sh",
		Args: []string{"sh", "-c", script, "restartd-bundle", filepath.Dir(bundle), filepath.Base(bundle)},
		Env:  []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"},
	}
}
