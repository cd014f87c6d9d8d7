package network

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/restartd/restartd/internal/hostfile"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
)

// attachment is CNI's result for one network.
type attachment struct {
	Interfaces []struct{ Name, MAC, Sandbox string }
	IPs        []struct {
		Address netip.Prefix `json:"address"`
		Gateway netip.Addr   `json:"gateway,omitzero"`
	}
	Routes json.RawMessage
}

// getContainerLink returns the name and MAC of the interface inside the container.
func (a attachment) getContainerLink() (name, mac string) {
	for _, link := range a.Interfaces {
		if link.Sandbox != "" {
			return link.Name, link.MAC
		}
	}
	return "", ""
}

// networkState holds a container's attachments by network name. It is the format of nerdctl's meta.json.
type networkState struct {
	Networks   map[string]attachment
	ExtraHosts map[string]string
}

const networkStateFile = "last-place.json"

// readCurrentNetworkState is what nerdctl saved when it set the network up. Its teardown deletes that.
func (c *container) readCurrentNetworkState() (networkState, []byte) {
	var state networkState
	data, err := os.ReadFile(filepath.Join(c.DataStore, "etchosts", c.Namespace, c.ID, "meta.json"))
	if err != nil || json.Unmarshal(data, &state) != nil {
		return networkState{}, nil
	}
	return state, data
}

// saveNetworkState saves the container's addresses, so that it can return to them after a teardown.
func (c *container) saveNetworkState() error {
	current, data := c.readCurrentNetworkState()
	if len(current.Networks) == 0 || hostfile.HasContent(c.GetHookFilePath(networkStateFile), data) {
		return nil
	}
	if err := c.CreateHookDirectory(); err != nil {
		return err
	}
	return hostfile.WriteAtomically(c.GetHookFilePath(networkStateFile), data)
}

// readLastNetworkState returns the saved state, or else the current one, or else an empty one.
func (c *container) readLastNetworkState() networkState {
	var state networkState
	if err := hostfile.ReadJSON(c.GetHookFilePath(networkStateFile), &state); err != nil {
		state, _ = c.readCurrentNetworkState()
	}
	return state
}

// getCNIID is the container's name in IP allocations and firewall rules.
func (c *container) getCNIID() string { return c.Namespace + "-" + c.ID }

// hasNetwork reports whether nerdctl has set a network up for the container that is not known to be torn down.
func (c *container) hasNetwork() bool {
	current, _ := c.readCurrentNetworkState()
	return len(current.Networks) > 0
}

// getAllocationStatus reads the IP allocations of the addresses that nerdctl last gave the container.
func (c *container) getAllocationStatus() model.AllocationStatus {
	current, _ := c.readCurrentNetworkState()
	addressCount, heldCount := 0, 0
	for network, attached := range current.Networks {
		for _, ip := range attached.IPs {
			addressCount++
			holder, _ := os.ReadFile(nerdctl.GetAllocationPath(network, ip.Address.Addr()))
			if strings.HasPrefix(string(holder), c.getCNIID()) {
				heldCount++
			} else if hostfile.Exists(nerdctl.GetAllocationDirectory(network)) {
				return model.AllocationsLost
			}
		}
	}
	if heldCount == 0 || heldCount < addressCount {
		return model.AllocationsUnknown
	}
	return model.AllocationsHeld
}

func (c *container) holdsAllocation() bool {
	for _, network := range c.Networks {
		if !nerdctl.IsSafeName(network) {
			continue
		}
		directory := nerdctl.GetAllocationDirectory(network)
		entries, _ := os.ReadDir(directory) // Only host-local has this directory.
		for _, entry := range entries {
			holder, _ := os.ReadFile(filepath.Join(directory, entry.Name()))
			if strings.HasPrefix(string(holder), c.getCNIID()) {
				return true
			}
		}
	}
	return false
}

// plugin is the configuration of one CNI plugin.
type plugin map[string]any

// knownSettings are those that nerdctl network create gives each plugin of a bridge network. With
// no others, only the bridge plugin's work is tied to a namespace, and the rest lasts as long as the address.
var knownSettings = map[string][]string{
	"bridge":   {"type", "bridge", "isGateway", "ipMasq", "hairpinMode", "mtu", "ipam", "capabilities"},
	"portmap":  {"type", "capabilities"},
	"firewall": {"type", "backend", "ingressPolicy"},
	"tuning":   {"type"},
}

func (p plugin) isKnown() bool {
	settings, known := knownSettings[fmt.Sprint(p["type"])]
	for setting := range p {
		known = known && slices.Contains(settings, setting)
	}
	return known
}

// buildReattachConfig returns the configuration with which the bridge plugin recreates an attachment
// in a new namespace, and changes no IP allocation or firewall rule. It fails for any network but nerdctl's own bridges.
func (c *container) buildReattachConfig(network string, previous attachment) ([]byte, error) {
	name, mac := previous.getContainerLink()
	var record struct{ Config []byte }
	if err := hostfile.ReadJSON(filepath.Join(nerdctl.CNIStateDirectory, "results", network+"-"+c.getCNIID()+"-"+name), &record); err != nil {
		return nil, err
	}
	var list struct {
		CNIVersion string
		Plugins    []plugin
	}
	if err := json.Unmarshal(record.Config, &list); err != nil {
		return nil, err
	}
	if len(list.Plugins) == 0 || len(previous.IPs) == 0 || mac == "" || slices.ContainsFunc(list.Plugins, func(p plugin) bool { return !p.isKnown() }) {
		return nil, fmt.Errorf("network %s is not a bridge with nerdctl's default plugins", network)
	}
	bridge := list.Plugins[0]
	if ipam, _ := bridge["ipam"].(map[string]any); ipam["type"] != "host-local" || ipam["dataDir"] != nil {
		return nil, fmt.Errorf("the IP allocations of network %s are not in %s", network, nerdctl.CNIStateDirectory)
	}
	maps.Copy(bridge, plugin{
		"cniVersion": list.CNIVersion, "name": network, "ipMasq": false, "runtimeConfig": plugin{"mac": mac},
		"ipam": plugin{"type": "static", "addresses": previous.IPs, "routes": previous.Routes},
	})
	return json.Marshal(bridge)
}
