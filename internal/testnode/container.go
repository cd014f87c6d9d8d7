package testnode

import (
	"errors"
	"fmt"
	"slices"

	"github.com/restartd/restartd/internal/testnode/workload"
)

// Reporter receives the failures of a Container. *testing.T implements it.
type Reporter interface {
	Helper()
	// Fatal must not return.
	Fatal(args ...any)
}

// Program controls the process in a test container, which records each of its runs as an R.
type Program[R any] interface {
	// ReadRuns returns every run so far, oldest first.
	ReadRuns() ([]R, error)
	// Exit makes the current run exit with code, and does not wait for the exit.
	Exit(code int) error
	IsRunning() bool
	// GetVolumeFlag returns the value for nerdctl's -v that mounts the program's record.
	GetVolumeFlag() string
}

// Container is a test container. It observes only its Program, so it is independent of containerd and restartd.
type Container[R any] struct {
	Name string
	// VolumeFlag is the value of -v in BuildRunArgs. It defaults to that of the Program.
	VolumeFlag string

	program     Program[R]
	reporter    Reporter
	waitOptions WaitOptions
}

// NewContainer returns the handle of a container, and does not create the container.
func NewContainer[R any](reporter Reporter, name string, program Program[R], waitOptions WaitOptions) Container[R] {
	return Container[R]{Name: name, VolumeFlag: program.GetVolumeFlag(), program: program, reporter: reporter, waitOptions: waitOptions}
}

// BuildRunArgs returns the arguments of nerdctl run or create, ending with Image. Docker and Podman accept them too.
// The network is none unless flags contains --network.
func (c Container[R]) BuildRunArgs(policy string, flags ...string) []string {
	args := []string{"--name", c.Name, "--restart", policy, "--pull", "never", "-v", c.VolumeFlag}
	if !slices.Contains(flags, "--network") {
		args = append(args, "--network", "none")
	}
	return slices.Concat(args, flags, []string{Image})
}

// ReadRuns returns every run so far, oldest first.
func (c Container[R]) ReadRuns() []R {
	c.reporter.Helper()
	runs, err := c.program.ReadRuns()
	c.requireNoError(err)
	return runs
}

// CountRuns returns the number of runs so far.
func (c Container[R]) CountRuns() int {
	c.reporter.Helper()
	return len(c.ReadRuns())
}

// IsRunning reports whether a process of the program exists.
func (c Container[R]) IsRunning() bool {
	c.reporter.Helper()
	return c.program.IsRunning()
}

// WaitForRuns waits until at least minCount runs have started, and returns all runs.
func (c Container[R]) WaitForRuns(minCount int) (runs []R) {
	c.reporter.Helper()
	c.waitUntil(fmt.Sprintf("run %d of %s", minCount, c.Name), func() (int, bool) {
		runs = c.ReadRuns()
		return len(runs), len(runs) >= minCount
	})
	return runs
}

// WaitUntilRunning waits until a process of the program exists.
func (c Container[R]) WaitUntilRunning() {
	c.reporter.Helper()
	c.waitUntil(c.Name+" to run", func() (int, bool) { return c.CountRuns(), c.IsRunning() })
}

// WaitForExit waits until the run with runNumber, counted from 1, has exited.
func (c Container[R]) WaitForExit(runNumber int) {
	c.reporter.Helper()
	c.waitUntil(fmt.Sprintf("run %d of %s to exit", runNumber, c.Name), func() (int, bool) {
		runCount := c.CountRuns()
		return runCount, runCount > runNumber || (runCount == runNumber && !c.IsRunning())
	})
}

// Exit makes the current run exit with code, and waits for the exit.
func (c Container[R]) Exit(code int) {
	c.reporter.Helper()
	runNumber := c.CountRuns()
	c.requireNoError(c.program.Exit(code))
	c.WaitForExit(runNumber)
}

// Crash makes the current run exit with code 1, and waits for the next run.
func (c Container[R]) Crash() {
	c.reporter.Helper()
	runCount := c.CountRuns()
	c.requireNoError(c.program.Exit(1))
	c.WaitForRuns(runCount + 1)
}

// waitUntil is WaitUntil for a poll whose value is the run count.
func (c Container[R]) waitUntil(description string, poll func() (runCount int, isDone bool)) {
	c.reporter.Helper()
	_, err := WaitUntil(description, c.waitOptions, poll)
	c.requireNoError(err)
}

func (c Container[R]) requireNoError(err error) {
	c.reporter.Helper()
	if err != nil {
		c.reporter.Fatal(fmt.Errorf("container %s: %w", c.Name, err))
	}
}

// WorkloadContainer is a Container whose program is the workload of Image.
type WorkloadContainer struct {
	Container[workload.Run]
	Workload workload.Workload
}

// NewWorkloadContainer creates the workload directory for the container name, and does not create the container.
func (n *Node) NewWorkloadContainer(reporter Reporter, name string, waitOptions WaitOptions) WorkloadContainer {
	reporter.Helper()
	program, err := n.Workload(name)
	c := WorkloadContainer{Container: NewContainer(reporter, name, program, waitOptions), Workload: program}
	c.requireNoError(err)
	return c
}

// BuildCtrArgs returns the arguments of ctr run or ctr containers create, ending with Image and the container's ID.
func (c WorkloadContainer) BuildCtrArgs(policy string, flags ...string) []string {
	args := []string{"--mount", c.Workload.GetMountFlag(), "--label", "containerd.io/restart.policy=" + policy}
	return slices.Concat(args, flags, []string{Image, c.Name})
}

// SetPlan replaces the workload's plan.
func (c WorkloadContainer) SetPlan(plan workload.Plan) {
	c.reporter.Helper()
	c.requireNoError(c.Workload.SetPlan(plan))
}

// StartCrashLoop makes the current run, if there is one, and every later run exit with code.
func (c WorkloadContainer) StartCrashLoop(code int) {
	c.reporter.Helper()
	c.SetPlan(workload.Plan{Exits: true, Code: code})
	if err := c.Workload.Exit(code); !errors.Is(err, workload.ErrNotRunning) {
		c.requireNoError(err)
	}
}
