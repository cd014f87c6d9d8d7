// Package hostfile reads, writes and locks the files that restartd shares with nerdctl, runc and CNI.
package hostfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// ErrTooLarge is returned for a file that exceeds the limit of ReadUpTo.
var ErrTooLarge = errors.New("file too large")

// Exists reports whether path exists and is accessible.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// ReadJSON decodes the file at path into target.
func ReadJSON(path string, target any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, target)
}

// ReadUpTo reads a file that a container can write. It allocates at most maxBytes, even if the file grows meanwhile.
func ReadUpTo(path string, maxBytes int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > int64(maxBytes) {
		return nil, fmt.Errorf("%s has more than %d bytes: %w", path, maxBytes, ErrTooLarge)
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(file, data)
	return data, err
}

// HasContent reports whether the file at path contains exactly data.
func HasContent(path string, data []byte) bool {
	current, err := ReadUpTo(path, len(data))
	return err == nil && bytes.Equal(current, data)
}

// WriteIfChanged overwrites the file in place, which keeps its locks and bind mounts, unless it already contains data.
func WriteIfChanged(path string, data []byte) error {
	if HasContent(path, data) {
		return nil
	}
	return os.WriteFile(path, data, 0o600)
}

// WriteAtomically leaves either the old content or data at path, even after a power cut.
func WriteAtomically(path string, data []byte) error {
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}

// Lock calls flock on path with each of operations in turn.
func Lock(path string, operations ...int) (unlock func(), _ error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	for _, operation := range operations {
		if err := unix.Flock(int(file.Fd()), operation); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	return func() {
		_ = unix.Flock(int(file.Fd()), unix.LOCK_UN) // After Close alone, a child that is being forked would keep the lock.
		_ = file.Close()
	}, nil
}
