//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
)

// server is a container that responds with its name on a published port.
type server struct {
	*testContainer
	port int
}

// runServer runs a server on the default bridge, unless flags name a network.
func (h *host) runServer(name string, port int, policy string, flags ...string) server {
	h.Helper()
	if !slices.Contains(flags, "--network") {
		flags = append(flags, "--network", "bridge")
	}
	return server{h.runContainer(name, policy, append(testnode.GetServerFlags(name, port), flags...)...), port}
}

func (h *host) waitForAnswer(protocol, address string, port int, expected string) {
	h.Helper()
	h.waitUntil(fmt.Sprintf("%s from %s, port %d/%s", expected, address, port, protocol), func() (any, bool) {
		answer, _ := h.node.SendRequest(protocol, address, port) // The request is retried after an error.
		return answer, answer == expected
	})
}

func (s server) getLastRun() workload.Run {
	runs := s.ReadRuns()
	return runs[len(runs)-1]
}

// assertServing sends requests to the published port and to each of the container's addresses.
func (s server) assertServing() {
	s.Helper()
	for _, protocol := range []string{"tcp", "udp"} {
		s.waitForAnswer(protocol, "127.0.0.1", s.port, s.Name)
		for _, address := range s.getLastRun().Addresses() {
			s.waitForAnswer(protocol, address, workload.Port, s.Name)
		}
	}
}

// assertSameAddresses compares every run with the first.
func (s server) assertSameAddresses() {
	s.Helper()
	runs := s.ReadRuns()
	for i, run := range runs {
		if len(run.Addresses()) == 0 || !slices.Equal(run.Addresses(), runs[0].Addresses()) {
			s.Errorf("run %d of %s was at %v, and the first at %v", i+1, s.Name, run.Addresses(), runs[0].Addresses())
		}
	}
}

func (s server) assertSameLinks() {
	s.Helper()
	if diff := cmp.Diff(s.ReadRuns()[0].Links, s.getLastRun().Links); diff != "" {
		s.Errorf("the links of %s have changed:\n%s", s.Name, diff)
	}
}

func (s server) getExpectedEndpoint() testnode.ExpectedEndpoint {
	return testnode.ExpectedEndpoint{ID: s.key.ID, Name: s.Name, Links: s.getLastRun().Links, Port: s.port}
}

func (a *testContainer) getReleasedEndpoint() testnode.ExpectedEndpoint {
	return testnode.ExpectedEndpoint{ID: a.key.ID, Name: a.Name}
}

// assertNetworkResources retries, because the kernel deletes the links of a destroyed namespace asynchronously.
func (h *host) assertNetworkResources(endpoints ...testnode.ExpectedEndpoint) {
	h.Helper()
	h.waitWithTimeout(time.Minute, "the network audit to pass", func() (any, bool) {
		err := h.node.AuditNetwork(endpoints)
		return err, err == nil
	})
}

// getLastHookTime returns when nerdctl's createRuntime hook last ran for the container.
func (a *testContainer) getLastHookTime() time.Time {
	a.Helper()
	log, err := os.Stat(a.node.GetHostPath(a.getLabel("nerdctl/state-dir") + "/oci-hook.createRuntime.log"))
	a.requireNoError(err)
	return log.ModTime()
}

type setupKind string

const (
	fastSetup setupKind = "fast network setup"
	fullSetup setupKind = "full network setup"
)

// crashAndAssertSetup crashes the container and checks that the restart uses the expected network setup.
func (a *testContainer) crashAndAssertSetup(expected setupKind) {
	a.Helper()
	before, actual := a.getLastHookTime(), fastSetup
	a.Crash()
	a.waitUntilSupervised()
	if !a.getLastHookTime().Equal(before) {
		actual = fullSetup
	}
	if actual != expected {
		a.Errorf("run %d of %s used %s, expected %s", a.CountRuns(), a.Name, actual, expected)
	}
}
