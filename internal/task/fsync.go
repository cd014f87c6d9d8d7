package task

import (
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/store"
)

const (
	// bundleRoot holds a symlink for each task into containerd's root directory, where the images are unpacked.
	bundleRoot = "/run/containerd/io.containerd.runtime.v2.task"
	// syncInterval lets one sync serve many containers.
	syncInterval = time.Second
)

// Syncer flushes to disk the files that the next start of a container depends on. Neither containerd
// nor CNI syncs an image or an IP allocation, so a power cut can truncate them.
type Syncer struct {
	mu sync.Mutex
	// pending holds one directory of each file system to sync, by device number.
	pending   map[uint64]string
	isRunning bool
}

// ScheduleSync returns immediately. It skips directories that are not accessible.
func (s *Syncer) ScheduleSync(container *store.Container) {
	directories := listSyncDirectories(container)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, directory := range directories {
		var stat unix.Stat_t
		if err := unix.Stat(directory, &stat); err != nil {
			continue
		}
		if s.pending == nil {
			s.pending = map[uint64]string{}
		}
		s.pending[uint64(stat.Dev)] = directory //nolint:unconvert // Dev is narrower on some architectures.
	}
	if len(s.pending) > 0 && !s.isRunning {
		s.isRunning = true
		go s.syncPending()
	}
}

func listSyncDirectories(container *store.Container) []string {
	workDirectory := filepath.Join(bundleRoot, container.Namespace, container.ID, "work")
	if target, err := os.Readlink(workDirectory); err == nil {
		workDirectory = filepath.Dir(target) // The target itself is deleted with the task.
	}
	directories := []string{workDirectory}
	if files := nerdctl.Open(container.ContainerRecord); files != nil {
		directories = append(directories, files.ListStoreDirectories()...)
	}
	return directories
}

func (s *Syncer) syncPending() {
	for {
		directories := s.takePending()
		if len(directories) == 0 {
			return
		}
		for _, path := range directories {
			syncFileSystem(path)
		}
		time.Sleep(syncInterval)
	}
}

func (s *Syncer) takePending() map[uint64]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	directories := s.pending
	s.pending = nil
	s.isRunning = len(directories) > 0
	return directories
}

func syncFileSystem(path string) {
	directory, err := os.Open(path)
	if err != nil {
		return
	}
	defer directory.Close()
	_ = unix.Syncfs(int(directory.Fd())) // The next label write reports a failing disk.
}
