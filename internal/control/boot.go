package control

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const tokenLength = 16

// ReadBootToken returns the token that identifies the current boot. Unless EndBoot has replaced
// the token, the result is the same with or without the lock file of socket.
func ReadBootToken(socket string) (string, error) {
	path := GetLockPath(socket)
	var fileSystem unix.Statfs_t
	if err := unix.Statfs(filepath.Dir(path), &fileSystem); err != nil {
		return "", &fs.PathError{Op: "statfs", Path: filepath.Dir(path), Err: err}
	}
	bootID, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", errors.New(err.Error()) // Not wrapped: to callers, ErrNotExist means a missing socket directory.
	}
	if fileSystem.Type != unix.TMPFS_MAGIC {
		return fmt.Sprintf("%.*s", tokenLength, bootID), nil // On persistent storage the lock file may be from an earlier boot.
	}
	// The token in the lock file takes precedence, because EndBoot replaces it with a random one
	// that cannot be derived from the boot ID.
	content, err := os.ReadFile(path)
	if len(content) >= tokenLength {
		return string(content[:tokenLength]), nil
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	// A node that is itself a container reboots without a new kernel boot ID, but mounts a new tmpfs.
	// Since Linux 5.13 each tmpfs has a random file system ID.
	return fmt.Sprintf("%.8s%08x", bootID, uint32(fileSystem.Fsid.Val[0])), nil
}

// EndBoot replaces the token in the lock file of socket, so that the next daemon detects a new boot.
// This is needed for a soft reboot, which keeps both the kernel's boot ID and /run.
func EndBoot(socket string) error {
	file, err := os.OpenFile(GetLockPath(socket), os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(rand.Text()[:tokenLength])
	return errors.Join(err, file.Close())
}
