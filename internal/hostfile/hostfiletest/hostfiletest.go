// Package hostfiletest has helpers for the tests of limits on untrusted files.
package hostfiletest

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// AssertAllocatesAtMost fails if work allocates more than maxMiB in all, which also bounds its peak.
func AssertAllocatesAtMost(t *testing.T, maxMiB uint64, work func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	if allocatedMiB := (after.TotalAlloc - before.TotalAlloc) >> 20; allocatedMiB > maxMiB {
		t.Errorf("allocated %d MiB, expected at most %d", allocatedMiB, maxMiB)
	}
}

// WriteFile writes content, and extends the file with NUL bytes to size if that is larger.
func WriteFile(t *testing.T, path string, content []byte, size int64) {
	t.Helper()
	err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600), os.Truncate(path, max(size, int64(len(content)))))
	if err != nil {
		t.Fatal(err)
	}
}
