package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/restartd/restartd/internal/testnode"
)

// measureIdle measures restartd's CPU usage and label writes on an idle node.
func measureIdle(restartdFlags []string) {
	const resync, sample, resyncCount = 2 * time.Minute, 20 * time.Second, 20
	node := startBenchmarkNode("restartd", restartdFlags)
	defer func() { exitOnError(node.Close()) }()
	getWriteCount := node.countWrites()
	node.runContainers(100, noNetwork)
	time.Sleep(2 * time.Second)
	printHeader("Idle, 100 containers", "restartd")

	before := getWriteCount()
	restartdCPU := measureCPUUsage([]int{node.Restartd().PID()}, resync)
	printRow("Label writes in 2 minutes", strconv.Itoa(getWriteCount()-before))
	printRow("CPU usage", fmt.Sprintf("%.3f%% of a core", restartdCPU*100))

	// The cost of one resync is below the noise of containerd and the shims, so measure many.
	runtimePIDs := append(listShimPIDs(node.Node), node.Containerd().PID())
	exitOnError(node.StopRestartd(syscall.SIGTERM))
	baselineCPU := measureCPUUsage(runtimePIDs, sample)
	exitOnError(node.StartRestartd(append(slices.Clone(restartdFlags), "--resync", (sample / resyncCount).String())...))
	resyncCPU := (measureCPUUsage(runtimePIDs, sample) - baselineCPU) * float64(sample/resyncCount) / float64(resync)
	printRow("The same, including the cost of its resyncs in containerd and the shims", fmt.Sprintf("%.3f%% of a core", (restartdCPU+resyncCPU)*100))
}

// measureChecks measures the CPU usage of health checks on the whole node, by comparison with the same node without
// restartd.
func measureChecks(restartdFlags []string) {
	const interval = 30 * time.Second
	node := startBenchmarkNode("restartd", restartdFlags)
	defer func() { exitOnError(node.Close()) }()
	getWriteCount := node.countWrites()
	containers := node.runContainers(100, withHealthCheck)
	for _, container := range containers {
		waitUntil("the first probe of "+container.Name, func() (int, bool) {
			probeCount := len(container.ReadRuns()[0].Probes)
			return probeCount, probeCount > 0
		})
	}
	time.Sleep(time.Second)
	before, restartdCPU := getWriteCount(), readCPUTime([]int{node.Restartd().PID()})
	totalCPU := measureSystemCPUUsage(interval)
	restartdCPU, written := readCPUTime([]int{node.Restartd().PID()})-restartdCPU, getWriteCount()-before
	rss := readRSSMiB(node.Restartd())
	exitOnError(node.StopRestartd(syscall.SIGTERM))
	baselineCPU := measureSystemCPUUsage(interval)

	printHeader("100 containers with a check every 30 s", "restartd")
	printRow("Label writes while all are healthy", strconv.Itoa(written))
	printRow("CPU usage", fmt.Sprintf("%.2f%% of a core", float64(restartdCPU)/float64(interval)*100))
	printRow("The same, with containerd, runc and the checks themselves", fmt.Sprintf("%.1f%% of a core", (totalCPU-baselineCPU)*100))
	printRow("RSS", fmt.Sprintf("%.0f MiB", rss))
}

// measureSystemCPUUsage returns the CPU usage of all processes over period, in cores.
func measureSystemCPUUsage(period time.Duration) float64 {
	readBusySeconds := func() float64 {
		cpu := getOrExit(getOrExit(procfs.NewDefaultFS()).Stat()).CPUTotal
		return cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ
	}
	before := readBusySeconds()
	time.Sleep(period)
	return (readBusySeconds() - before) / period.Seconds()
}

// measureChurn measures restartd's memory over thousands of restarts.
func measureChurn(restartdFlags []string) {
	node := startBenchmarkNode("restartd", restartdFlags)
	defer func() { exitOnError(node.Close()) }()
	node.runContainers(100, noNetwork)
	printHeader("Many restarts, beside 100 containers", "restartd")
	churn := node.runContainers(10, withCtr, "restartd/max-delay=100ms")
	startCrashLoops(churn)
	var rss []string
	restartCounts := []int{500, 1000, 2000, 3000}
	for _, restarts := range restartCounts {
		churn[0].WaitForRuns(restarts / len(churn))
		rss = append(rss, fmt.Sprintf("%.1f", readRSSMiB(node.Restartd())))
	}
	printRow(fmt.Sprintf("RSS after about %s restarts", strings.ReplaceAll(strings.Trim(fmt.Sprint(restartCounts), "[]"), " ", ", ")),
		strings.Join(rss, ", ")+" MiB")
}

// countWrites returns a function that returns the number of container updates since this call.
func (node *benchmarkNode) countWrites() func() int {
	events := getOrExit(node.Start("ctr", "events", `topic=="/containers/update"`))
	return func() int { return strings.Count(events.ReadLog(), "\n") }
}

// measureCPUUsage returns the CPU usage of the processes pids over period, in cores.
func measureCPUUsage(pids []int, period time.Duration) float64 {
	before := readCPUTime(pids)
	time.Sleep(period)
	return float64(readCPUTime(pids)-before) / float64(period)
}

// listShimPIDs returns the PIDs of the node's shims, in the caller's PID namespace.
func listShimPIDs(n *testnode.Node) (pids []int) {
	readPIDNamespace := func(pid int) string {
		link, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", pid)) // The process may have exited.
		return link
	}
	for _, path := range getOrExit(filepath.Glob("/proc/[0-9]*/comm")) {
		pid := getOrExit(strconv.Atoi(filepath.Base(filepath.Dir(path))))
		if name, _ := os.ReadFile(path); string(name) == "containerd-shim\n" && readPIDNamespace(pid) == readPIDNamespace(n.Containerd().PID()) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// readCPUTime returns the total CPU time of the threads of pids, with nanosecond resolution. It omits exited threads.
func readCPUTime(pids []int) (total time.Duration) {
	for _, pid := range pids {
		for _, path := range getOrExit(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
			total += time.Duration(getOrExit(strconv.ParseInt(strings.Fields(string(getOrExit(os.ReadFile(path))))[0], 10, 64)))
		}
	}
	return total
}
