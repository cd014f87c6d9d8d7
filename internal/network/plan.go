package network

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/store"
)

// setupPlan lists the steps with which hook.sh sets up a new task's network. An empty plan leaves the setup to nerdctl.
type setupPlan []string

func formatStep(fields ...any) string { return fmt.Sprintln(fields...) }

// requestsPreviousIPs reports whether the plan requests the previous IP addresses.
func (p setupPlan) requestsPreviousIPs() bool {
	return slices.ContainsFunc(p, func(step string) bool { return strings.HasPrefix(step, "queue ") })
}

var vethName = regexp.MustCompile(`\bveth[0-9a-f]{8}\b`)

// buildPlans returns the plans to try, in order: the fast setup, if allowFastSetup is set and it is possible;
// nerdctl's setup with the previous addresses; and nerdctl's setup with any address.
// With needsLinksFirst, runc waits until the network interfaces exist.
func (c *container) buildPlans(allowFastSetup, needsLinksFirst bool) (plans []setupPlan) {
	previous := c.readLastNetworkState()
	gatewaySteps, isHostsFileCurrent := c.buildGatewaySteps(previous)
	hostReadSteps := slices.Concat(c.buildCopySteps(), c.buildDeviceSteps())
	linkRemovalSteps := c.buildLinkRemovalSteps(previous)
	requestSteps := slices.Concat(c.buildIPRequestSteps(previous), gatewaySteps)
	if allowFastSetup && isHostsFileCurrent {
		if fastSteps, isPossible := c.buildFastSetupSteps(previous, needsLinksFirst); isPossible {
			// The hook continues with requestSteps if an IP allocation has been released.
			plans = append(plans, slices.Concat(hostReadSteps, linkRemovalSteps, fastSteps, requestSteps))
		}
	}
	if len(requestSteps) > 0 {
		requestPlan := slices.Concat(hostReadSteps, linkRemovalSteps, requestSteps)
		plans = append(plans, requestPlan, requestPlan) // The retry keeps the address after a transient fault.
	}
	return append(plans, hostReadSteps)
}

// buildLinkRemovalSteps remove the host's ends of the old links, whether nerdctl or the hook created them.
func (c *container) buildLinkRemovalSteps(previous networkState) (steps setupPlan) {
	for _, network := range c.Networks {
		name, _ := previous.Networks[network].getContainerLink()
		hookLog, _ := os.ReadFile(c.GetHookFilePath(name + ".log")) // It does not exist before the first fast setup.
		for _, veth := range append(previous.Networks[network].listVeths(), vethName.FindAllString(string(hookLog), 1)...) {
			steps = append(steps, formatStep("unplug", veth))
		}
	}
	return steps
}

func (a attachment) listVeths() (names []string) {
	for _, link := range a.Interfaces {
		names = append(names, vethName.FindAllString(link.Name, 1)...)
	}
	return names
}

func (c *container) buildFastSetupSteps(previous networkState, needsLinksFirst bool) (steps setupPlan, isPossible bool) {
	if c.Annotations[store.PIDFileAnnotation] != "" || c.Annotations[store.NetworkNamespaceAnnotation] != "" {
		return nil, false
	}
	if c.IsOnlyOnNetwork("none") || c.IsOnlyOnNetwork("host") {
		return setupPlan{formatStep("keep")}, true
	}
	var allocations, attachments setupPlan
	for _, network := range c.Networks {
		attached := previous.Networks[network]
		name, _ := attached.getContainerLink()
		if !nerdctl.IsSafeName(network) || !nerdctl.IsSafeName(name) {
			return nil, false
		}
		config, err := c.buildReattachConfig(network, attached)
		if err != nil {
			return nil, false
		}
		for _, ip := range attached.IPs {
			allocations = append(allocations, formatStep("lease", nerdctl.GetAllocationPath(network, ip.Address.Addr()), c.getCNIID()))
		}
		attachments = append(attachments, formatStep("attach", name, string(config)))
	}
	if !needsLinksFirst {
		allocations = append(allocations, formatStep("overlap"))
	}
	return slices.Concat(allocations, attachments, setupPlan{formatStep("keep")}), len(attachments) > 0
}

// buildIPRequestSteps make nerdctl's own hook take the old addresses.
func (c *container) buildIPRequestSteps(previous networkState) setupPlan {
	var reclaim, rewind, mac setupPlan
	for _, network := range c.Networks {
		for i, ip := range previous.Networks[network].IPs {
			address := ip.Address.Addr()
			if nerdctl.IsSafeName(network) {
				reclaim = append(reclaim, formatStep("reclaim", nerdctl.GetAllocationPath(network, address)))
				if !c.HasRemovalLock() { // A nerdctl this old does not release the allocation from before a boot.
					reclaim = append(reclaim, formatStep("reclaim", nerdctl.GetAllocationPath(network, address), c.getCNIID()))
				}
				rewind = append(rewind, formatStep("rewind", filepath.Join(nerdctl.GetAllocationDirectory(network), fmt.Sprint("last_reserved_ip.", i)), address.Prev()))
			}
			// nerdctl gives all links the same MAC. IPv4 announces a new one; IPv6 does not.
			if address.Is6() || len(c.Networks) == 1 {
				mac = c.buildMACSteps(previous.Networks[network])
			}
		}
	}
	switch {
	case len(previous.Networks) == 0:
		return nil
	case len(c.Networks) == 1:
		return slices.Concat(setupPlan{formatStep("queue", "-s")}, reclaim, c.buildAddressSteps(previous.Networks[c.Networks[0]]), mac)
	}
	// nerdctl would request the same address on every network. host-local allocates the successor of
	// its last address, so that is reset instead, while restartd's other starts wait.
	return slices.Concat(setupPlan{formatStep("queue", "-x")}, reclaim, rewind, mac)
}

// buildAddressSteps request addresses as --ip and --ip6 do.
func (c *container) buildAddressSteps(previous attachment) (steps setupPlan) {
	for _, ip := range previous.IPs {
		if address := ip.Address.Addr(); address.Is4() {
			steps = append(steps, c.buildAnnotationSteps(store.IPAnnotation, address)...)
		} else if address.Is6() {
			steps = append(steps, c.buildAnnotationSteps(store.IP6Annotation, address)...)
		}
	}
	return steps
}

// buildMACSteps request a MAC as --mac-address does. Only a veth is certain to be deleted, which frees its MAC.
func (c *container) buildMACSteps(previous attachment) setupPlan {
	_, text := previous.getContainerLink()
	mac, err := net.ParseMAC(text)
	if err != nil || len(previous.listVeths()) == 0 {
		return nil
	}
	return c.buildAnnotationSteps(store.MACAnnotation, mac)
}

// buildAnnotationSteps keeps a value that the user has set.
func (c *container) buildAnnotationSteps(key string, value fmt.Stringer) setupPlan {
	if c.Annotations[key] != "" {
		return nil
	}
	return setupPlan{formatStep("annotate", key, value)}
}
