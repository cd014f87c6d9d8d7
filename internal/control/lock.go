// Package control coordinates the restartd processes of one containerd socket, through the socket's directory.
//
// The daemon lock allows one daemon per socket. It is a flock on the directory itself, so that a pod and
// a host service share it and deleting files cannot release it. The lock file holds the boot token and
// describes the daemon. The activity socket serves state that no label holds: starts in progress, and
// labels that could not be written.
package control

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

var (
	// ErrHeld means that another daemon supervises the socket.
	ErrHeld = errors.New("another restartd already supervises this socket")
	// ErrStandby wraps ErrHeld. The standby holds the lock, and releases it when it detects TakeoverRequested.
	ErrStandby = fmt.Errorf("%w: the standby", ErrHeld)
)

// GetLockPath returns the path of the lock file for socket. If socket is a symbolic link,
// the path is derived from its target, so that both names share one lock.
func GetLockPath(socket string) string {
	if target, err := os.Readlink(socket); err == nil {
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(socket), target)
		}
		socket = target
	}
	return filepath.Join(filepath.Dir(socket), "restartd.lock")
}

// DaemonInfo is the configuration that a daemon publishes to commands in the lock file.
type DaemonInfo struct {
	// Namespace is empty if the daemon supervises all namespaces.
	Namespace string `json:"namespace,omitempty"`
	// Settings holds the values of the daemon's setting flags, by flag name.
	Settings map[string]string `json:"settings,omitempty"`
	// StaleStopAfter is 0 if the daemon does not publish the value.
	StaleStopAfter time.Duration `json:"staleStopAfter,omitempty"`
	KeepsStandby   bool          `json:"keepsStandby,omitempty"`
	// ConfigErrors describes invalid environment variables, and ConfigWarnings describes unknown ones.
	ConfigErrors   []string `json:"configErrors,omitempty"`
	ConfigWarnings []string `json:"configWarnings,omitempty"`
	// IsStandby is published as a LockFlag, so that it survives deletion of the lock file.
	IsStandby bool `json:"-"`
}

// Lock is held by the daemon for as long as it runs.
type Lock struct {
	socket    string
	daemon    DaemonInfo
	directory *os.File
	file      *os.File
	// BootToken identifies the current boot.
	BootToken string
}

// AcquireLock acquires the lock of socket without blocking, and publishes daemon in the lock file.
// The error wraps fs.ErrNotExist if the directory of socket does not exist.
func AcquireLock(socket string, daemon DaemonInfo) (*Lock, error) {
	bootToken, err := ReadBootToken(socket)
	if err != nil {
		return nil, err
	}
	l := &Lock{socket: socket, daemon: daemon, BootToken: bootToken}
	if err := l.Renew(); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Renew reacquires the lock if the directory was recreated, as a service manager
// may do, and restores the lock file if it was deleted.
func (l *Lock) Renew() error {
	path := GetLockPath(l.socket)
	if err := reopenIfReplaced(&l.directory, filepath.Dir(path), os.O_RDONLY, l.lockDirectory); err != nil {
		return err
	}
	return reopenIfReplaced(&l.file, path, os.O_RDWR|os.O_CREATE, l.writeLockFile)
}

// reopenIfReplaced does nothing if *held is the file at path. Otherwise it opens
// path with flag, calls prepare, and replaces *held with the new file.
func reopenIfReplaced(held **os.File, path string, flag int, prepare func(*os.File) error) error {
	heldInfo, _ := (*held).Stat() // If *held is nil, heldInfo is nil and matches no file.
	if pathInfo, err := os.Stat(path); err == nil && os.SameFile(heldInfo, pathInfo) {
		return nil
	}
	file, err := os.OpenFile(path, flag, 0o644)
	if err != nil {
		return err
	}
	if err := prepare(file); err != nil {
		return errors.Join(err, file.Close())
	}
	_ = (*held).Close() // Nothing is buffered.
	*held = file
	return nil
}

func (l *Lock) lockDirectory(directory *os.File) error {
	err := unix.Flock(int(directory.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	switch {
	case errors.Is(err, unix.EWOULDBLOCK) && heldByDaemon.IsHeld(l.socket):
		return ErrHeld
	case errors.Is(err, unix.EWOULDBLOCK):
		return ErrStandby
	case err != nil:
		return fmt.Errorf("lock %s: %w", directory.Name(), err)
	case l.daemon.IsStandby:
		return heldByStandby.acquireOn(directory)
	}
	return heldByDaemon.acquireOn(directory)
}

// writeLockFile writes the boot token and the DaemonInfo to file. It also locks file,
// so that readers can tell that the content belongs to a running daemon.
func (l *Lock) writeLockFile(file *os.File) error {
	err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	if errors.Is(err, unix.EAGAIN) {
		return ErrHeld
	}
	if err != nil {
		return fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	// Write before truncating, so that a concurrent reader always finds the token.
	description, _ := json.Marshal(l.daemon) // Encoding DaemonInfo cannot fail.
	content := fmt.Appendf(nil, "%s\n%s\n", l.BootToken, description)
	if _, err := file.WriteAt(content, 0); err != nil {
		return err
	}
	return file.Truncate(int64(len(content)))
}

// Close releases the lock. The lock file is kept, because it holds the boot token.
func (l *Lock) Close() {
	// Neither file has buffered data, so errors are ignored.
	_ = l.file.Close()
	_ = l.directory.Close()
}

// GetLockHolder returns the daemon that supervises socket, or nil. It never acquires the
// lock, so it cannot make a starting daemon fail.
func GetLockHolder(socket string) (*DaemonInfo, error) {
	var daemon DaemonInfo
	isStandby := heldByStandby.IsHeld(socket)
	isFileLocked, err := isLocked(GetLockPath(socket), 0)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case isFileLocked:
		daemon = ReadDaemonInfo(socket)
	case !isStandby && !heldByDaemon.IsHeld(socket):
		return nil, nil
	}
	daemon.IsStandby = isStandby
	return &daemon, nil
}

// ReadDaemonInfo returns what the latest daemon of socket published during this boot, even if it has exited.
func ReadDaemonInfo(socket string) (daemon DaemonInfo) {
	content, _ := os.ReadFile(GetLockPath(socket)) // The file is missing or incomplete until a daemon has started.
	_, description, _ := bytes.Cut(content, []byte("\n"))
	_ = json.Unmarshal(description, &daemon)
	return daemon
}

// CheckSocketDirectory returns an error if the directory of socket is a bind mount, as in a pod, whose
// source was deleted. No socket can appear there again; only a new container mounts the new directory.
func CheckSocketDirectory(socket string) error {
	var info unix.Stat_t
	directory := filepath.Dir(socket)
	err := unix.Stat(directory, &info)
	if err == nil && info.Nlink == 0 {
		return fmt.Errorf("the directory mounted at %s has been deleted on the host; start restartd again, to mount the new one", directory)
	}
	return nil
}
