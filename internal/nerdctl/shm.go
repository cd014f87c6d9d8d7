package nerdctl

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// RestoreShm recreates the directory of --ipc shareable, which nerdctl stop removes. It does nothing for "".
// If it fails, the start fails too, and runc's error names the directory.
func RestoreShm(directory string) {
	if directory == "" {
		return
	}
	_ = os.Mkdir(directory, 0o700)
	_ = os.Chmod(directory, fs.ModeSticky|0o777)
}

// IsShmOnDisk reports whether directory lacks the tmpfs that only nerdctl can mount. Rootless nerdctl
// mounts it in another mount namespace, so the result is false unless root owns the directory.
func IsShmOnDisk(directory string) bool {
	var stat unix.Stat_t
	if err := unix.Stat(directory, &stat); err != nil || stat.Uid != 0 {
		return false
	}
	var fileSystem unix.Statfs_t
	return unix.Statfs(directory, &fileSystem) == nil && fileSystem.Type != unix.TMPFS_MAGIC
}
