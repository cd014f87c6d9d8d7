package nerdctl

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/restartd/restartd/internal/errortext"
	"github.com/restartd/restartd/internal/hostfile"
	"github.com/restartd/restartd/store"
)

// SuggestRemediations names the corrupted files that cause startError, and how to repair them. The daemon
// repairs those that it can access, so this relies on the error and needs no access itself.
func SuggestRemediations(record store.ContainerRecord, startError string) (remediations []string) {
	networks, hasNetworks := record.ParseNetworks()
	if !hasNetworks {
		return nil
	}
	causes := describeEmptyAllocations(networks, startError)
	if errortext.IsLifecycleFileCorrupted(startError) {
		cause := filepath.Join(record.GetStateDir(), lifecycleFile) + " is corrupted, as by a power cut"
		causes = append([]string{cause}, causes...)
	}
	dataRoot := filepath.Join(record.GetStateDir(), "../../../..")
	for _, cause := range causes {
		remediations = append(remediations,
			fmt.Sprintf("%s; remove that file, or let the daemon write to %s so that it repairs such files", cause, dataRoot))
	}
	return remediations
}

func describeEmptyAllocations(networks []string, startError string) (causes []string) {
	address, err := netip.ParseAddr(errortext.FindUnavailableAddress(startError))
	if err != nil {
		return nil
	}
	for _, network := range networks {
		if !IsSafeName(network) {
			continue
		}
		path := GetAllocationPath(network, address)
		if info, err := os.Stat(path); err == nil && info.Size() == 0 {
			causes = append(causes, "the IP allocation "+path+" is empty, as after a power cut")
		} else if !hostfile.Exists(CNIStateDirectory) {
			causes = append(causes, "unless another container has its address, a power cut has emptied the IP allocation "+path)
		}
	}
	return causes
}
