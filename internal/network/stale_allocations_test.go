package network

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
)

func TestOnlyEmptyAndOrphanedAllocationsAreStale(t *testing.T) {
	c, boot := newAttachedContainer(t, "bridge", nerdctlBridgeConfig), time.Now()
	removedID, existingID, otherRootID := strings.Repeat("a", 64), strings.Repeat("b", 64), strings.Repeat("c", 64)
	err := errors.Join(os.MkdirAll(nerdctl.GetAllocationDirectory("bridge"), 0o700), os.MkdirAll(filepath.Join(c.DataStore, "containers", "my-ns", existingID), 0o700))
	for name, allocation := range map[string]struct {
		content string
		age     time.Duration
	}{
		"10.4.0.2": {"", -time.Hour},
		"10.4.0.3": {"my-ns-" + removedID + "\r\neth0", time.Hour},
		"10.4.0.4": {"my-ns-" + removedID + "\r\neth0", -time.Hour}, // Of this boot.
		"10.4.0.5": {"my-ns-" + existingID + "\r\neth0", time.Hour},
		"10.4.0.6": {removedID + "\r\neth0", time.Hour},              // Not nerdctl's.
		"10.4.0.7": {"my-ns-" + otherRootID + "\r\neth0", time.Hour}, // Of another data root.
		"lock":     {"", time.Hour},
	} {
		path := filepath.Join(nerdctl.GetAllocationDirectory("bridge"), name)
		err = errors.Join(err, os.WriteFile(path, []byte(allocation.content), 0o600), os.Chtimes(path, boot, boot.Add(-allocation.age)))
	}
	var actual []string
	for _, allocation := range c.findStaleAllocations(boot, func(holder model.ContainerKey) bool { return holder.ID != otherRootID }) {
		actual = append(actual, allocation.address)
	}
	if expected := []string{"10.4.0.2", "10.4.0.3"}; err != nil || !slices.Equal(actual, expected) {
		t.Errorf("got %v, expected %v: %v", actual, expected, err)
	}
}
