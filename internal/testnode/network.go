package testnode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/testnode/workload"
)

// GetServerFlags returns the flags of nerdctl run that make a workload respond with answer on port of the node, over TCP
// and UDP.
func GetServerFlags(answer string, port int) []string {
	mapping := fmt.Sprintf("%d:%d", port, workload.Port)
	return []string{"-e", workload.AnswerVariable + "=" + answer, "-p", mapping, "-p", mapping + "/udp"}
}

// SendRequest sends one request from the node's network namespace, over "tcp" (HTTP) or "udp", and returns the response
// body.
func (n *Node) SendRequest(protocol, host string, port int) (string, error) {
	deadline := time.Now().Add(time.Second)
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	conn, err := n.DialContext(ctx, protocol, net.JoinHostPort(host, strconv.Itoa(port)))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_, err = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
	if err := errors.Join(err, conn.SetDeadline(deadline)); err != nil {
		return "", err
	}
	if protocol == "udp" {
		answer := make([]byte, 512)
		size, err := conn.Read(answer)
		return string(answer[:size]), err
	}
	response, err := io.ReadAll(conn)
	_, body, _ := strings.Cut(string(response), "\r\n\r\n")
	return body, err
}

// ExpectedEndpoint describes the network resources expected of one nerdctl container in the default namespace.
type ExpectedEndpoint struct {
	ID, Name string
	// Links are the interfaces of the current run. A container without links is expected to hold only its name.
	Links []workload.Link
	// Port is the port published with GetServerFlags, or 0.
	Port int
	// IsPartlyReleased is for a container that nerdctl has stopped. It must have no link or IP allocation, and may hold its
	// other resources until its task is deleted.
	IsPartlyReleased bool
	// MayLackName makes the name reservation optional.
	MayLackName bool
}

var (
	ruleContainerIDPattern = regexp.MustCompile(`id: \\"default-(\w+)`)
	ruleAddressPattern     = regexp.MustCompile(`(?m)(?:^-A CNI-FORWARD -s|--to-destination) ([\d.]+)`)
	reservedPortPattern    = regexp.MustCompile(`(?m)^tcp .*:(\d+) .*"sleep"`)
	vethPattern            = regexp.MustCompile(`(?m)^veth`)
)

// AuditNetwork returns an error unless the node's IP allocations, IPv4 firewall rules, links, port reservations and names
// are exactly those of endpoints.
func (n *Node) AuditNetwork(endpoints []ExpectedEndpoint) error {
	found, err := n.listNetworkResources()
	if err != nil {
		return err
	}
	expected, allowed, links := map[string]bool{}, map[string]bool{}, 0
	for _, t := range endpoints {
		name := "name " + t.Name + " of " + t.ID
		for _, resource := range append(t.listNetworkResources(), name) {
			allowed[resource] = allowed[resource] || !t.IsPartlyReleased || !strings.HasPrefix(resource, "IP allocation ")
			if !t.IsPartlyReleased && (resource != name || !t.MayLackName) {
				expected[resource] = true
			}
		}
		if !t.IsPartlyReleased {
			links += len(t.Links)
		}
	}
	allowed[fmt.Sprint(links, " links")], expected[fmt.Sprint(links, " links")] = true, true
	var errs []error
	for _, resource := range slices.Sorted(maps.Keys(found)) {
		if !allowed[resource] {
			errs = append(errs, fmt.Errorf("leaked: %s", resource))
		}
	}
	for _, resource := range slices.Sorted(maps.Keys(expected)) {
		if !found[resource] {
			errs = append(errs, fmt.Errorf("missing: %s", resource))
		}
	}
	return errors.Join(errs...)
}

func (t ExpectedEndpoint) listNetworkResources() (all []string) {
	for _, link := range t.Links {
		all = append(all, "rules of "+t.ID)
		if t.Port != 0 {
			all = append(all, fmt.Sprint("reservation of port ", t.Port))
		}
		for _, address := range link.Addresses {
			all = append(all, "IP allocation "+address+" of default-"+t.ID)
			if !strings.Contains(address, ":") {
				all = append(all, "rules for "+address)
			}
		}
	}
	return all
}

// listNetworkResources queries the kernel, and reads the state files of CNI and nerdctl.
func (n *Node) listNetworkResources() (map[string]bool, error) {
	kernel, err := n.Shell(`iptables-save; ip -brief link; ss --no-header -tulnp`)
	if err != nil {
		return nil, err
	}
	found := map[string]bool{fmt.Sprint(len(vethPattern.FindAllString(kernel, -1)), " links"): true}
	for kind, pattern := range map[string]*regexp.Regexp{"rules of ": ruleContainerIDPattern, "rules for ": ruleAddressPattern, "reservation of port ": reservedPortPattern} {
		for _, match := range pattern.FindAllStringSubmatch(kernel, -1) {
			found[kind+match[1]] = true
		}
	}
	for kind, pattern := range map[string]string{"IP allocation": "/var/lib/cni/networks/*/[0-9a-f]*", "name": "/var/lib/nerdctl/*/names/default/*"} {
		paths, err := filepath.Glob(n.GetHostPath(pattern))
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			content, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			containerID, _, _ := strings.Cut(string(content), "\r")
			found[kind+" "+filepath.Base(path)+" of "+containerID] = true
		}
	}
	return found, nil
}
