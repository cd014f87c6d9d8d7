package nerdctl

import (
	"bytes"
	"path/filepath"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/hostfile/hostfiletest"
)

func TestLogWithOneHugeLineIsReadWithALimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	hostfiletest.WriteFile(t, path, bytes.Repeat([]byte("x"), 10*maxLogRepairBytes), 0)
	hostfiletest.AssertAllocatesAtMost(t, 16, func() {
		if blankedBytes, err := repairLog(path); blankedBytes != 0 || err != nil {
			t.Errorf("blanked %d bytes, expected none; error: %v", blankedBytes, err)
		}
	})
	hostfiletest.WriteFile(t, path, nil, 10*maxScanBytes)
	hostfiletest.AssertAllocatesAtMost(t, 32, func() {
		if entries, _, err := tailLog(path, time.Time{}, time.Now()); len(entries) != 0 || err != nil {
			t.Errorf("found %d entries, expected none; error: %v", len(entries), err)
		}
	})
}

func TestHealthLogIsReadWithALimit(t *testing.T) {
	stateDir := t.TempDir()
	hostfiletest.WriteFile(t, filepath.Join(stateDir, "health.json"), nil, 100<<20)
	hostfiletest.AssertAllocatesAtMost(t, 0, func() {
		if probe, found := ReadLastProbe(stateDir); found {
			t.Errorf("found the probe %+v, expected none", probe)
		}
	})
}
