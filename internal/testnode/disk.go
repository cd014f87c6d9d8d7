package testnode

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// EXT4_IOC_SHUTDOWN, and its flag EXT4_GOING_FLAGS_LOGFLUSH, which commits the journal but flushes no data.
const (
	ext4Shutdown         = 0x8004587d
	ext4FlushJournalOnly = 1
)

// discardUnsyncedWrites leaves the node's disk as a power cut would, a few seconds after the last write: files that were
// never synced exist, but are empty.
func (n *Node) discardUnsyncedWrites() error {
	disk, err := os.Open(n.GetHostPath("/var/lib"))
	if err != nil {
		return err
	}
	// Stop the processes, so that none sees I/O errors. Killing them would unmount the file system, which syncs it.
	err = n.signalAll("STOP")
	if err == nil {
		err = unix.IoctlSetPointerInt(int(disk.Fd()), ext4Shutdown, ext4FlushJournalOnly)
	}
	return errors.Join(err, disk.Close())
}

// signalAll sends signal to every process of the node except init.
func (n *Node) signalAll(signal string) error {
	// kill -1 affects the whole PID namespace, so first verify that it is the node's.
	_, err := n.Shell(`grep -qzxF -- "$1" /proc/1/cmdline; kill -"$2" -1 || true`, n.Dir, signal)
	return err
}
