package main

import (
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/testnode/workload"
	"github.com/restartd/restartd/restart"
)

const (
	rowCtr         = "First crash, ctr container"
	rowNone        = "First crash, no network"
	rowBridge      = "First crash, bridge"
	rowLateness    = "Crash loop on a bridge, lateness"
	rowHundred     = "100 at once, no network: median"
	rowHundredLast = "100 at once, no network: last"
	rowThirty      = "30 at once, bridge: median"
	rowThirtyLast  = "30 at once, bridge: last"
	rowBoot        = "Boot of 30 on a bridge, until every port responds"
)

var rowTitles = []string{rowCtr, rowNone, rowBridge, rowLateness, rowHundred, rowHundredLast, rowThirty, rowThirtyLast, rowBoot}

// result holds one contender's measurements. A measurement that does not apply is absent or 0.
type result struct {
	contender string
	durations map[string]time.Duration
	// rssMiB and anonymousMiB are the daemon's VmRSS and RssAnon.
	rssMiB, anonymousMiB float64
	// writtenKiB is containerd's disk writes per restart.
	writtenKiB float64
	// minLateness is the minimum time from the end of a backoff delay to the next run.
	minLateness time.Duration
}

type results []result

// scenarioNames are the valid values of -work.
var scenarioNames = []string{"ctr", "none", "bridge", "hundred", "thirty", "loop", "boot"}

func comparePeers(contenders, scenarios, restartdFlags []string) (all results) {
	for _, name := range scenarios {
		if !slices.Contains(scenarioNames, name) {
			log.Fatalf("unknown scenario %q; expected one of %s", name, strings.Join(scenarioNames, ","))
		}
	}
	for _, contender := range contenders {
		node := startBenchmarkNode(contender, restartdFlags)
		r := node.measureRestarts(scenarios)
		exitOnError(node.Close())
		if slices.Contains(scenarios, "boot") {
			node = startBenchmarkNode(contender, restartdFlags)
			r.durations[rowBoot] = node.measureBoot()
			exitOnError(node.Close())
		}
		log.Printf("%+v", r)
		all = append(all, r)
	}
	return all
}

// measureRestarts runs the given scenarios, and creates only the containers that they need.
func (node *benchmarkNode) measureRestarts(scenarios []string) result {
	const samples = 10
	gap := 500 * time.Millisecond
	if node.contender == "monitor" {
		gap = time.Second // The samples then cover one poll interval of containerd's restart plugin evenly.
	}
	isSelected := func(name string) bool { return slices.Contains(scenarios, name) }
	countIfSelected := func(name string, n int) int {
		if isSelected(name) {
			return n
		}
		return 0
	}
	r := result{contender: node.contender, durations: map[string]time.Duration{}}
	ctrContainers := node.runContainers(countIfSelected("ctr", 2*samples), withCtr)
	noNetworkContainers := node.runContainers(max(countIfSelected("none", samples), countIfSelected("hundred", 100)), noNetwork)
	bridgeContainers := node.runContainers(max(countIfSelected("bridge", samples), countIfSelected("thirty", 30)), onBridge)

	var lastCrash time.Time
	waitForBackoffReset := func() { time.Sleep(stableRunDuration - time.Since(lastCrash)) }
	written, crashes := readProcField(node.Containerd(), "io", "write_bytes"), 0
	for _, single := range []struct {
		scenario, row string
		containers    []testContainer
	}{{"ctr", rowCtr, ctrContainers}, {"none", rowNone, noNetworkContainers}, {"bridge", rowBridge, bridgeContainers}} {
		if isSelected(single.scenario) {
			time.Sleep(time.Second)
			r.durations[single.row] = getMedian(crashContainers(single.containers[:samples], gap))
			crashes, lastCrash = crashes+samples, time.Now()
		}
	}
	if node.client[0] == "nerdctl" && crashes > 0 {
		r.writtenKiB = (readProcField(node.Containerd(), "io", "write_bytes") - written) / 1024 / float64(crashes)
	}
	for _, burst := range []struct {
		scenario, median, last string
		containers             []testContainer
	}{{"hundred", rowHundred, rowHundredLast, noNetworkContainers}, {"thirty", rowThirty, rowThirtyLast, bridgeContainers}} {
		if isSelected(burst.scenario) {
			waitForBackoffReset()
			time.Sleep(2 * time.Second)
			downtimes := crashContainers(burst.containers, 0)
			r.durations[burst.median], r.durations[burst.last] = getMedian(downtimes), slices.Max(downtimes)
		}
	}
	if node.daemon != nil { // The contenders without a daemon have no backoff either.
		r.rssMiB, r.anonymousMiB = readRSSMiB(node.daemon), readAnonymousMiB(node.daemon)
		if isSelected("loop") {
			lateness := node.measureLateness()
			r.durations[rowLateness], r.minLateness = getMedian(lateness), slices.Min(lateness)
		}
	}
	return r
}

// measureBoot returns the time from containerd's start after a power cut until every published port responds.
func (node *benchmarkNode) measureBoot() time.Duration {
	containers := node.runContainers(30, withPublishedPort)
	time.Sleep(time.Second)
	exitOnError(node.PowerCut())
	exitOnError(node.PowerOn())
	if node.contender == "podman" {
		getOrExit(node.Run("rm", "-r", "/var/lib/cni/networks")) // Podman starts no container while the stale IP allocations exist.
	}
	return measureDuration(func() {
		node.startContender()
		if node.contender == "podman" { // As podman-restart.service does.
			getOrExit(node.Run(append(slices.Clone(node.client), "start", "--all", "--filter", "restart-policy=always")...))
		}
		for _, container := range containers {
			waitUntil("a response from "+container.Name, func() (string, bool) {
				response, _ := node.SendRequest("tcp", "127.0.0.1", container.port) // Errors are expected until the container runs.
				return response, response == container.Name
			})
		}
	})
}

// measureLateness returns, for restarts in a crash loop, the downtime minus Docker's backoff delay.
func (node *benchmarkNode) measureLateness() (lateness []time.Duration) {
	// The backoff delays from 800 ms to 3.2 s, which are long enough to overlap the creation of the next task.
	const first, last, loops = 3, 5, 3
	for _, container := range node.runContainers(loops, onBridge) {
		container.StartCrashLoop(1)
		runs := container.WaitForRuns(last + 2)
		container.SetPlan(workload.Plan{})
		for restartIndex := first; restartIndex <= last; restartIndex++ {
			lateness = append(lateness, runs[restartIndex+1].Start.Sub(runs[restartIndex].End)-restart.DockerRules().GetBackoff(restartIndex, 0))
		}
		container.WaitForRuns(last + 3)
	}
	return lateness
}

// printTable prints the results, each with the ratio of the first contender's value to it.
func (all results) printTable() {
	header := []string{"Scenario"}
	for _, r := range all {
		header = append(header, r.contender)
	}
	printHeader(header...)
	printMetric := func(title string, getValue func(result) float64, format func(float64) string) {
		if !slices.ContainsFunc(all, func(r result) bool { return getValue(r) != 0 }) {
			return
		}
		cells := []string{title}
		for i, r := range all {
			switch value := getValue(r); {
			case value == 0:
				cells = append(cells, "")
			case i == 0 || getValue(all[0]) == 0:
				cells = append(cells, format(value))
			default:
				cells = append(cells, fmt.Sprintf("%s (%.2f)", format(value), getValue(all[0])/value))
			}
		}
		printRow(cells...)
	}
	formatNanoseconds := func(value float64) string { return formatDuration(time.Duration(value)) }
	for _, row := range rowTitles {
		printMetric(row, func(r result) float64 { return float64(r.durations[row]) }, formatNanoseconds)
		if row == rowLateness {
			printMetric("The same, minimum", func(r result) float64 { return float64(r.minLateness) }, formatNanoseconds)
		}
	}
	formatMiB := func(value float64) string { return fmt.Sprintf("%.1f MiB", value) }
	printMetric("RSS", func(r result) float64 { return r.rssMiB }, formatMiB)
	printMetric("Anonymous memory", func(r result) float64 { return r.anonymousMiB }, formatMiB)
	printMetric("Written by containerd per restart", func(r result) float64 { return r.writtenKiB }, func(v float64) string { return fmt.Sprintf("%.0f KiB", v) })
	fmt.Printf("\nIn parentheses: %s's value divided by that value.\n", all[0].contender)
}
