package network

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/restartd/restartd/internal/hostfile"
	"github.com/restartd/restartd/store"
)

const (
	// gatewayFile holds the address that nerdctl gave to --add-host NAME:host-gateway. nerdctl does not record that keyword.
	gatewayFile = "host-gateway"
	// gatewayInterfaceFile holds the hostInterface that had that address.
	gatewayInterfaceFile = "host-gateway-interface.json"
)

// hostInterface is a link of the host with its IPv4 addresses.
type hostInterface struct {
	Name      string   `json:"name"`
	Addresses []string `json:"addresses"`
}

// listHostInterfaces omits loopback, and the link-local addresses that a DHCP client takes until the server responds.
// nerdctl takes the first address for host-gateway.
func listHostInterfaces() (interfaces []hostInterface) {
	links, _ := net.Interfaces() // Then the list is empty.
	for _, link := range links {
		found := hostInterface{Name: link.Name}
		addresses, _ := link.Addrs() // The interface has just been deleted.
		for _, address := range addresses {
			if network, isIPNet := address.(*net.IPNet); isIPNet && network.IP.To4() != nil && network.IP.IsGlobalUnicast() {
				found.Addresses = append(found.Addresses, network.IP.String())
			}
		}
		if len(found.Addresses) > 0 {
			interfaces = append(interfaces, found)
		}
	}
	return interfaces
}

// parseExtraHosts returns the address of each --add-host, by name.
func (c *container) parseExtraHosts() map[string]string {
	var entries []string
	_ = json.Unmarshal([]byte(c.Annotations[store.ExtraHostsAnnotation]), &entries) // Then it has none.
	hosts := map[string]string{}
	for _, entry := range entries {
		name, address, _ := strings.Cut(entry, ":")
		hosts[name] = address
	}
	return hosts
}

// saveGateway records an --add-host that names the host itself, while the host still has that address.
func (c *container) saveGateway() error {
	named := slices.Collect(maps.Values(c.parseExtraHosts()))
	if len(named) == 0 || hostfile.Exists(c.GetHookFilePath(gatewayInterfaceFile)) {
		return nil
	}
	interfaces := listHostInterfaces()
	if len(interfaces) == 0 || !slices.Contains(named, interfaces[0].Addresses[0]) {
		return nil
	}
	if err := c.CreateHookDirectory(); err != nil {
		return err
	}
	if err := hostfile.WriteAtomically(c.GetHookFilePath(gatewayFile), []byte(interfaces[0].Addresses[0])); err != nil {
		return err
	}
	data, _ := json.Marshal(interfaces[0]) // It always encodes.
	return hostfile.WriteAtomically(c.GetHookFilePath(gatewayInterfaceFile), data)
}

// isRenumbered reports whether the interface that had the host's address has a new one. An address that is only absent may still be assigned.
func (c *container) isRenumbered(interfaces []hostInterface) bool {
	var before hostInterface
	if hostfile.ReadJSON(c.GetHookFilePath(gatewayInterfaceFile), &before) != nil {
		return false
	}
	isNew := func(address string) bool { return !slices.Contains(before.Addresses, address) }
	return slices.ContainsFunc(interfaces, func(link hostInterface) bool {
		return link.Name == before.Name && slices.ContainsFunc(link.Addresses, isNew)
	})
}

// resolveExtraHosts gives the names of the host the bridge's address, as Docker does, once the host has been renumbered.
// It returns nil for a container that has no such name.
func (c *container) resolveExtraHosts(previous networkState) map[string]string {
	savedAddress, err := os.ReadFile(c.GetHookFilePath(gatewayFile))
	if err != nil || len(c.Networks) == 0 || len(previous.Networks[c.Networks[0]].IPs) == 0 {
		return nil
	}
	hosts := c.parseExtraHosts()
	bridge := previous.Networks[c.Networks[0]].IPs[0].Gateway
	interfaces := listHostInterfaces()
	hasAddress := slices.ContainsFunc(interfaces, func(link hostInterface) bool { return slices.Contains(link.Addresses, string(savedAddress)) })
	if hasAddress || !bridge.IsValid() {
		return hosts
	}
	isRenumbered := c.isRenumbered(interfaces)
	for name, address := range hosts {
		if address == string(savedAddress) && (isRenumbered || previous.ExtraHosts[name] == bridge.String()) {
			hosts[name] = bridge.String()
		}
	}
	return hosts
}

// buildGatewaySteps apply resolveExtraHosts. isCurrent is set if the container's hosts file needs no change.
func (c *container) buildGatewaySteps(previous networkState) (steps setupPlan, isCurrent bool) {
	hosts := c.resolveExtraHosts(previous)
	if hosts == nil {
		return nil, true
	}
	if !maps.Equal(hosts, c.parseExtraHosts()) {
		var entries []string
		for _, name := range slices.Sorted(maps.Keys(hosts)) {
			entries = append(entries, name+":"+hosts[name])
		}
		// The annotation is JSON, within the JSON of the runtime's state. Strings cannot fail to encode.
		list, _ := json.Marshal(entries)
		quoted, _ := json.Marshal(string(list))
		steps = setupPlan{formatStep("annotate", store.ExtraHostsAnnotation, string(quoted[1:len(quoted)-1]))}
	}
	return steps, maps.Equal(hosts, previous.ExtraHosts)
}

// describeGatewayChange returns "" unless the next start gives an --add-host name another address than the last run had.
func (c *container) describeGatewayChange() string {
	previous := c.readLastNetworkState()
	hosts := c.resolveExtraHosts(previous)
	var changes []string
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		if hosts[name] != previous.ExtraHosts[name] {
			changes = append(changes, fmt.Sprintf("%s from %s to %s", name, previous.ExtraHosts[name], hosts[name]))
		}
	}
	if len(changes) == 0 {
		return ""
	}
	return "changed " + strings.Join(changes, ", ") + " in its /etc/hosts, since the host's address has changed"
}
