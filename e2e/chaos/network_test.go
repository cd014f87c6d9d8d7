//go:build e2e

package chaos

import (
	"fmt"
	"slices"
	"time"

	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
)

func (c *containerModel) readLastRun() workload.Run {
	runs := c.readRuns()
	return runs[len(runs)-1]
}

// checkNetwork sends a request to every published port, and compares the node's network resources with the expected ones.
func (r *chaosTest) checkNetwork() {
	var endpoints []testnode.ExpectedEndpoint
	for _, c := range r.containers {
		if c.isCtr || c.state == stateRemoved {
			c.addresses = nil
			continue
		}
		endpoint := testnode.ExpectedEndpoint{ID: c.key.ID, Name: c.name, Links: c.readLastRun().Links, Port: c.port}
		switch c.state {
		case stateStopped:
			endpoint.IsPartlyReleased = true
		case stateExited:
			// nerdctl's hook releases a name when containerd deletes a stopped task.
			endpoint = testnode.ExpectedEndpoint{ID: c.key.ID, Name: c.name, MayLackName: true}
		case stateRunning:
			c.checkEndpoint()
		default:
		}
		endpoints = append(endpoints, endpoint)
	}
	r.checkNetworkResources(endpoints)
}

func (c *containerModel) checkEndpoint() {
	if c.port == 0 {
		return
	}
	for _, protocol := range []string{"tcp", "udp"} {
		_, err := testnode.WaitUntil(fmt.Sprintf("a response on port %d/%s", c.port, protocol), waitOptions, func() (string, bool) {
			response, err := c.node.SendRequest(protocol, "127.0.0.1", c.port)
			return fmt.Sprintf("response %q, error %v", response, err), response == c.name
		})
		if err != nil {
			c.reportViolation(unresponsivePort, "%v", err)
		}
	}
	c.checkAddresses()
}

// checkAddresses allows the addresses to change only after a manual start, or if another container took them.
func (c *containerModel) checkAddresses() {
	previous, current := c.addresses, c.readLastRun().Addresses()
	c.addresses = current
	if previous == nil || c.startedByUser || slices.Equal(previous, current) {
		return
	}
	lastUsedAt := c.getLastStartWithAddresses(previous)
	tookAddresses := func(other *containerModel) bool { return other.getLastStartWithAddresses(previous).After(lastUsedAt) }
	if slices.ContainsFunc(c.containers, tookAddresses) {
		c.incrementStatistic("addresses that another container took while they were free")
		return
	}
	c.reportViolation(changedAddress, "its addresses changed from %v to %v, and no other container has used the former since", previous, current)
}

// getLastStartWithAddresses returns the start time of the latest run that had addresses, or zero.
func (c *containerModel) getLastStartWithAddresses(addresses []string) time.Time {
	for _, run := range slices.Backward(c.readRuns()) {
		if slices.Equal(run.Addresses(), addresses) {
			return run.Start
		}
	}
	return time.Time{}
}

func (r *chaosTest) checkNetworkResources(endpoints []testnode.ExpectedEndpoint) {
	_, err := testnode.WaitUntil("the expected network resources", waitOptions, func() (error, bool) {
		err := r.node.AuditNetwork(endpoints)
		return err, err == nil
	})
	if err != nil {
		r.incrementStatistic(leakedNetwork)
		r.Errorf("%s:\n%v", leakedNetwork, err)
	}
}

// checkEmptyNode removes every nerdctl container, and checks that no network resource remains.
func (r *chaosTest) checkEmptyNode() {
	for _, c := range r.containers {
		if !c.isCtr && c.state != stateRemoved {
			c.remove()
		}
	}
	r.checkNetworkResources(nil)
}
