package network

import (
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/hostfile"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
)

// maxEmptyAllocationAge is how long host-local's file for a new allocation can be empty.
const maxEmptyAllocationAge = time.Second

// staleAllocation is an IP allocation that no container will release.
type staleAllocation struct {
	network, address string
	// holder is the CNI ID of the removed container, or "" if a power cut has truncated the file.
	holder     string
	modifiedAt time.Time
}

var allocationHolder = regexp.MustCompile(`^(\w[\w.-]*)-([0-9a-f]{64})\r`)

// findStaleAllocations searches the container's networks. isRemoved must be true only if containerd is known
// not to have the container.
func (c *container) findStaleAllocations(bootTime time.Time, isRemoved func(model.ContainerKey) bool) (stale []staleAllocation) {
	for _, network := range c.Networks {
		if !nerdctl.IsSafeName(network) {
			continue
		}
		entries, _ := os.ReadDir(nerdctl.GetAllocationDirectory(network)) // Only host-local has this directory.
		for _, entry := range entries {
			address, parseErr := netip.ParseAddr(entry.Name())
			info, statErr := entry.Info()
			if parseErr != nil || statErr != nil || address.Zone() != "" {
				continue
			}
			allocation := staleAllocation{network: network, address: entry.Name(), modifiedAt: info.ModTime()}
			// Each start recreates its allocation. The time is only a prefilter, because the clock may have been stepped.
			if info.Size() > 0 && allocation.modifiedAt.Before(bootTime) {
				allocation.holder = c.findRemovedHolder(allocation.getPath(), isRemoved)
			}
			isTruncated := info.Size() == 0 && time.Since(allocation.modifiedAt).Abs() > maxEmptyAllocationAge
			if isTruncated || allocation.holder != "" {
				stale = append(stale, allocation)
			}
		}
	}
	return stale
}

// findRemovedHolder returns the CNI ID in the allocation file at path if nerdctl created that container,
// and none of nerdctl, containerd and runc has it any more. Otherwise it returns "".
func (c *container) findRemovedHolder(path string, isRemoved func(model.ContainerKey) bool) string {
	content, _ := os.ReadFile(path) // A released allocation has no holder.
	match := allocationHolder.FindStringSubmatch(string(content))
	dataRoot := filepath.Dir(c.DataStore)
	dataStores, err := os.ReadDir(dataRoot)
	if match == nil || err != nil {
		return ""
	}
	key := model.ContainerKey{Namespace: match[1], ID: match[2]}
	for _, dataStore := range dataStores {
		if hostfile.Exists(filepath.Join(dataRoot, dataStore.Name(), "containers", key.Namespace, key.ID)) {
			return ""
		}
	}
	// The holder may belong to another data root and another containerd, which share only runc's state with this one.
	if nerdctl.MayHaveRuncState(key) || !isRemoved(key) {
		return ""
	}
	return strings.TrimSpace(match[0])
}

func (a staleAllocation) getPath() string {
	return filepath.Join(nerdctl.GetAllocationDirectory(a.network), a.address)
}

// prependRelease returns a plan that first releases the allocation. restartd itself cannot write to that directory.
func (a staleAllocation) prependRelease(plan setupPlan) setupPlan {
	return append(setupPlan{formatStep("reclaim", a.getPath(), a.holder)}, plan...)
}

// isReleased reports whether the file has been removed or replaced by a new allocation.
func (a staleAllocation) isReleased() bool {
	info, err := os.Stat(a.getPath())
	return err != nil || (info.Size() > 0 && (a.holder == "" || !info.ModTime().Equal(a.modifiedAt)))
}

func (a staleAllocation) describeRelease() string {
	if a.holder == "" {
		return "released " + a.address + ", whose allocation file a power cut had emptied"
	}
	return "released " + a.address + ", whose container is gone"
}
