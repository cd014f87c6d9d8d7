package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
)

// containerKind selects how a container is created. Docker and Podman treat withCtr as noNetwork.
type containerKind string

const (
	withCtr   containerKind = "ctr"
	noNetwork containerKind = "none"
	onBridge  containerKind = "bridge"
	// withPublishedPort is on a bridge network, and responds on a port of the node.
	withPublishedPort containerKind = "published"
	// withHealthCheck has no network, and a health check at the default interval.
	withHealthCheck containerKind = "checked"
)

// stableRunDuration exceeds the run duration that resets the backoff delay.
const stableRunDuration = 11 * time.Second

// releasedCommit is the commit of restartd that the contender "released" runs.
const releasedCommit = "aaf69f7"

// benchmarkNode is a test node that runs one contender. All contenders use the same containerd and runc.
type benchmarkNode struct {
	*testnode.Node
	contender     string
	restartdFlags []string
	// daemon is nil for a contender without its own daemon.
	daemon *testnode.Process
	// client is the command prefix that runs containers.
	client         []string
	containerCount int
}

func startBenchmarkNode(contender string, restartdFlags []string) *benchmarkNode {
	log.Printf("booting a node for %s", contender)
	options := testnode.Options{StockConfig: true}
	if contender == "docker" {
		options.Path = []string{getOrExit(testnode.GetToolDirectory("docker.io-debian"))}
	}
	node := &benchmarkNode{Node: getOrExit(testnode.Boot(options)), contender: contender, restartdFlags: restartdFlags, client: []string{"nerdctl"}}
	node.startContender()
	switch contender {
	case "docker":
		node.client = []string{"docker"}
		node.loadImage()
	case "podman":
		runc := filepath.Join(getOrExit(testnode.GetToolDirectory("runc")), "runc")
		node.client = []string{"podman", "--runtime", runc, "--cgroup-manager", "cgroupfs", "--events-backend", "file"}
		// By default Podman raises each container's rlimits, for which a test node may lack the capability.
		getOrExit(node.Shell(`mkdir -p /etc/containers; printf '[containers]\ndefault_ulimits=["nofile=1024:1024","nproc=1024:1024"]\n' >/etc/containers/containers.conf`))
		node.loadImage()
	}
	return node
}

// startContender starts the contender's daemon, if it has one.
func (node *benchmarkNode) startContender() {
	switch node.contender {
	case "monitor", "podman":
	case "restartd":
		exitOnError(node.StartRestartd(node.restartdFlags...))
		node.daemon = node.Restartd()
	case "released":
		binary := getOrExit(testnode.GetReleasedBinary(releasedCommit))
		node.daemon = getOrExit(node.Start(append([]string{binary, "run"}, node.restartdFlags...)...))
		exitOnError(node.daemon.WaitForLog("supervising"))
	case "docker":
		node.daemon = getOrExit(node.Start("dockerd", "--containerd", testnode.Address))
		exitOnError(node.daemon.WaitForLog("API listen on"))
	default:
		log.Fatalf("unknown contender %q", node.contender)
	}
}

func (node *benchmarkNode) loadImage() {
	load := node.Command(append(slices.Clone(node.client), "load")...)
	load.Stdin = bytes.NewReader(getOrExit(testnode.ImageSpec{Name: testnode.Image}.Archive()))
	if out, err := load.CombinedOutput(); err != nil {
		log.Fatalf("load the image: %v: %s", err, out)
	}
}

// testContainer is a container and its workload.
type testContainer struct {
	testnode.WorkloadContainer
	port int
}

// exitReporter is the testnode.Reporter that exits the benchmark on a failure.
type exitReporter struct{}

func (exitReporter) Helper() {}

func (exitReporter) Fatal(args ...any) { log.Fatal(args...) }

// containerSpec describes a container to create.
type containerSpec struct {
	kind   containerKind
	labels []string
}

// runContainers creates and starts n containers of kind k with the given labels.
func (node *benchmarkNode) runContainers(n int, k containerKind, labels ...string) []testContainer {
	return node.runSpecs(slices.Repeat([]containerSpec{{k, labels}}, n))
}

func formatContainerName(number int) string { return fmt.Sprintf("app%d", number) }

// runSpecs creates one container per spec, and returns when all are running.
func (node *benchmarkNode) runSpecs(specs []containerSpec) []testContainer {
	containers := make([]testContainer, len(specs))
	var group errgroup.Group
	group.SetLimit(2)
	for i, spec := range specs {
		name := formatContainerName(node.containerCount)
		node.containerCount++
		container := testContainer{node.NewWorkloadContainer(exitReporter{}, name, waitOptions), 10000 + node.containerCount}
		containers[i] = container
		var flags []string
		for _, label := range spec.labels {
			flags = append(flags, "--label", label)
		}
		var argv []string
		if spec.kind == withCtr && node.client[0] == "nerdctl" {
			argv = append([]string{"ctr", "run", "-d", "--null-io"}, container.BuildCtrArgs("always", flags...)...)
		} else {
			if spec.kind == onBridge || spec.kind == withPublishedPort {
				flags = append(flags, "--network", "bridge")
			}
			if spec.kind == withPublishedPort {
				flags = append(flags, "-e", workload.AnswerVariable+"="+name, "-p", fmt.Sprintf("%d:%d", container.port, workload.Port))
			}
			if spec.kind == withHealthCheck {
				flags = append(flags, "--health-cmd", workload.ProbeCommand, "--health-interval", "30s")
			}
			argv = slices.Concat(node.client, []string{"run", "-d"}, container.BuildRunArgs("always", flags...))
		}
		group.Go(func() error {
			_, err := node.Run(argv...)
			if err == nil && argv[0] == "ctr" && node.daemon == nil {
				// containerd's restart plugin needs this label. If it were set at creation, the plugin would race with ctr to start the
				// task.
				_, err = node.Run("ctr", "containers", "label", name, "containerd.io/restart.status=running")
			}
			return err
		})
		if i == 0 {
			exitOnError(group.Wait()) // The first container creates the default network.
		}
	}
	exitOnError(group.Wait())
	for _, container := range containers {
		container.WaitForRuns(1)
	}
	return containers
}

// waitOptions has a long poll interval, to keep the CPU usage of a wait out of the measurements.
var waitOptions = testnode.WaitOptions{Timeout: 10 * time.Minute, Interval: 100 * time.Millisecond}

// waitUntil exits on a timeout.
func waitUntil[T any](description string, poll func() (T, bool)) {
	getOrExit(testnode.WaitUntil(description, waitOptions, poll))
}

// crashContainers makes each container exit, at intervals of gap, and returns the downtimes.
func crashContainers(containers []testContainer, gap time.Duration) (downtimes []time.Duration) {
	before := make([]int, len(containers))
	for i, container := range containers {
		before[i] = container.CountRuns()
	}
	for _, container := range containers {
		exitOnError(container.Workload.Exit(1)) // Container.Exit would wait, which serializes a burst.
		time.Sleep(gap)
	}
	for i, container := range containers {
		runs := container.WaitForRuns(before[i] + 1)
		downtimes = append(downtimes, runs[before[i]].Start.Sub(runs[before[i]-1].End))
	}
	return downtimes
}

// startCrashLoops makes every run of the containers exit immediately.
func startCrashLoops(containers []testContainer) {
	for _, container := range containers {
		container.StartCrashLoop(1)
	}
}

func getMedian(times []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(times))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// readProcField returns the number on the line "name: number" of /proc/PID/file.
func readProcField(p *testnode.Process, file, name string) float64 {
	_, rest, _ := strings.Cut(string(getOrExit(os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.PID(), file)))), "\n"+name+":")
	return getOrExit(strconv.ParseFloat(strings.Fields(rest)[0], 64))
}

func readRSSMiB(p *testnode.Process) float64 { return readProcField(p, "status", "VmRSS") / 1024 }

func readAnonymousMiB(p *testnode.Process) float64 {
	return readProcField(p, "status", "RssAnon") / 1024
}
