//go:build vm

package vm

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/testnode"
)

// testContainer is a container that runs testdata/workload.sh.
type testContainer struct {
	*guest
	testnode.Container[event]
	program shellProgram
	// port is the port published on the guest. With 0 the container has no network.
	port int
}

// newContainer returns the handle of a container, and does not create the container.
func (g *guest) newContainer(name string, port int) testContainer {
	program := shellProgram{g, name}
	waitOptions := testnode.WaitOptions{Timeout: waitTimeout, Interval: pollInterval}
	return testContainer{g, testnode.NewContainer(diagnosticReporter{g}, name, program, waitOptions), program, port}
}

// diagnosticReporter adds the guest's diagnostics to each failure.
type diagnosticReporter struct{ *guest }

func (r diagnosticReporter) Fatal(args ...any) {
	r.Helper()
	r.requireNoWaitError(errors.New(fmt.Sprint(args...)))
}

func (container testContainer) run(policy string, flags ...string) testContainer {
	container.Helper()
	if container.port != 0 {
		flags = append([]string{"--network", "bridge", "-p", fmt.Sprintf("%d:8080", container.port)}, flags...)
	}
	args := container.BuildRunArgs(policy, append([]string{"-v", "/opt:/opt:ro"}, flags...)...)
	container.runShell("mkdir /record/%[1]s; mkfifo /record/%[1]s/commands; : >/record/%[1]s/events", container.Name)
	container.runShell("nerdctl run -d %s sh /opt/workload.sh %s", strings.Join(args, " "), container.Name)
	return container
}

// exceedMemoryLimit makes the current run allocate memory until the kernel kills it, and waits for the exit.
func (container testContainer) exceedMemoryLimit() {
	container.Helper()
	runNumber := container.CountRuns()
	if !container.program.sendCommand("hog") {
		container.Fatalf("%s is not running", container.Name)
	}
	container.WaitForExit(runNumber)
}

// startCrashLoop makes every run exit immediately, until the next boot.
func (container testContainer) startCrashLoop() {
	container.Helper()
	container.runShell(": >/record/%s/loop-%s", container.Name, container.bootID)
	container.program.sendCommand("exit 1")
}

func (container testContainer) respondsAt(host string, port int) bool {
	container.Helper()
	response, _ := container.tryShell(fmt.Sprintf("busybox timeout 5 busybox wget -qO- http://%s:%d/", host, port))
	return response == container.Name
}

// isServing reports whether the published port responds or, for a container without a network, whether it runs.
func (container testContainer) isServing() bool {
	container.Helper()
	if container.port == 0 {
		return container.IsRunning()
	}
	return container.respondsAt("127.0.0.1", container.port)
}

// waitUntilServing returns an error unless the container serves within timeout.
func (container testContainer) waitUntilServing(timeout time.Duration) error {
	container.Helper()
	_, err := testnode.WaitUntil(container.Name+" to serve", testnode.WaitOptions{Timeout: timeout, Interval: pollInterval}, func() (bool, bool) {
		isServing := container.isServing()
		return isServing, isServing
	})
	return err
}

// assertRunning waits until the container has expectedRuns runs and serves, and checks that it kept its first run's
// address.
func (container testContainer) assertRunning(runs int) {
	container.Helper()
	container.WaitForRuns(runs)
	container.requireNoWaitError(container.waitUntilServing(waitTimeout))
	all := container.ReadRuns()
	if len(all) != runs {
		container.Errorf("%s has run %d times, expected %d", container.Name, len(all), runs)
	}
	if address := all[0].detail; container.port != 0 && !container.respondsAt(address, 8080) {
		container.Errorf("%s does not respond at %s; its runs: %v", container.Name, address, all)
	}
}

func (container testContainer) assertNotRunning(runs int) {
	container.Helper()
	if actual, running := container.CountRuns(), container.IsRunning(); actual != runs || running {
		container.Errorf("%s has run %d times and running is %t, expected it not to run after %d runs", container.Name, actual, running, runs)
	}
}

// listLeakedAddresses returns the allocated IP addresses that the last run of none of apps has.
func (g *guest) listLeakedAddresses(apps ...testContainer) []string {
	g.Helper()
	allocations := strings.Fields(g.runShell("cd /var/lib/cni/networks/bridge; echo 10.*"))
	for _, container := range apps {
		runs := container.ReadRuns()
		allocations = slices.DeleteFunc(allocations, func(address string) bool { return address == runs[len(runs)-1].detail })
	}
	return allocations
}
