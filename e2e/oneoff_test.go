//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
)

// project is a compose project whose one service, app, is the workload.
type project struct {
	file    string
	service *testContainer
}

func (h *host) newProject(lines ...string) *project {
	h.Helper()
	p := &project{filepath.Join(h.node.Dir, "compose.yaml"), h.newContainer("shop-app-1")}
	text := fmt.Sprintf("services:\n  app:\n    image: %s\n    pull_policy: never\n    volumes: [%q]\n    %s\n",
		testnode.Image, p.service.VolumeFlag, strings.Join(lines, "\n    "))
	h.requireNoError(os.WriteFile(p.file, []byte(text), 0o644))
	return p
}

func (p *project) buildCommand(args ...string) []string {
	return append([]string{"nerdctl", "compose", "-p", "shop", "-f", p.file}, args...)
}

func (p *project) up() *testContainer {
	a := p.service
	a.Helper()
	runs := a.CountRuns()
	a.runCommand(p.buildCommand("up", "-d")...)
	a.key.ID = a.runCommand("nerdctl", "inspect", "--format", "{{.ID}}", a.Name)
	a.WaitForRuns(runs + 1)
	a.waitUntilSupervised()
	return a
}

func TestComposeOneOffContainerRunsOnce(t *testing.T) {
	h := startNode(t)
	p := h.newProject("restart: always", "healthcheck: {test: [CMD, /bin/workload, probe]}")
	a := p.service
	assertOneOffsStayDown := func(runCount int) {
		t.Helper()
		for id := range strings.FieldsSeq(h.runCommand("ctr", "containers", "ls", "-q")) {
			oneOff := *a
			oneOff.key.ID = id
			oneOff.assertStaysDown("exited", runCount)
		}
		a.assertDown(runCount)
	}
	for i, try := range []struct {
		flags []string
		code  int
	}{{[]string{"--rm", "--interactive=false"}, 0}, {[]string{"-d"}, 0}, {[]string{"-d"}, 1}} {
		a.SetPlan(workload.Plan{Exits: true, Code: try.code, After: time.Second})
		h.runCommand(append(p.buildCommand("run"), append(try.flags, "app")...)...)
		h.waitUntil("the one-off container to exit", func() (any, bool) {
			run := a.WaitForRuns(i + 1)[i]
			return run, !run.End.IsZero()
		})
		assertOneOffsStayDown(i + 1)
	}
	if t.Failed() {
		return
	}
	if listed := h.runCommand("nerdctl", "ps", "-a"); strings.Contains(listed, "Restarting") {
		t.Errorf("nerdctl ps:\n%s", listed)
	}
	h.runCommand("restartd", "ps", "--check")

	h.reboot(h.node.PowerCut)
	assertOneOffsStayDown(3)

	// The service itself is supervised, and so is a container that only has such a name.
	a.SetPlan(workload.Plan{})
	p.up().Crash()
	similarName := h.runContainer("shop-app-run-0123456789ab", "always", getLabelFlags("delay=1h")...)
	similarName.Exit(1)
	similarName.waitForState("backoff")

	h.requireNoError(h.node.StopRestartd(syscall.SIGTERM))
	h.runCommand("restartd", "release")
	time.Sleep(restartPluginPeriod)
	a.assertRunning(5)
}

func TestNamedOneOffRunsOnceWithOverride(t *testing.T) {
	h := startNode(t)
	p := h.newProject("restart: always", "network_mode: none")
	a := p.service
	override := filepath.Join(h.node.Dir, "compose.restartd.yaml")
	h.runShell(`restartd compose -p shop -f "$1" >"$2"`, p.file, override)

	a.SetPlan(workload.Plan{Exits: true, After: time.Second})
	h.runCommand(p.buildCommand("-f", override, "run", "-d", "--name", "debug", "app")...)
	h.waitUntil("the one-off container to be exited or restarted", func() (any, bool) {
		state := h.runCommand("restartd", "ps", "--format", "{{.State}}", "debug")
		return state, a.CountRuns() > 1 || state == "exited"
	})
	a.assertDown(1)

	a.SetPlan(workload.Plan{})
	h.runCommand(p.buildCommand("-f", override, "up", "-d")...)
	a.key.ID = h.runCommand("nerdctl", "inspect", "--format", "{{.ID}}", a.Name)
	a.WaitForRuns(2)
	a.waitUntilSupervised()
	a.Crash()
}
