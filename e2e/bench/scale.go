package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/restartd/restartd/internal/testnode"
)

const metricsAddress = "127.0.0.1:9479"

// measureScale measures the latency of each interface on one node, at each container count in sizes.
func measureScale(sizes, restartdFlags []string) {
	restartdFlags = append(slices.Clone(restartdFlags), "--listen", metricsAddress)
	node := startBenchmarkNode("restartd", restartdFlags)
	defer func() { exitOnError(node.Close()) }()
	var titles []string
	valuesByTitle := map[string][]string{}
	addRow := func(title, value string) {
		if valuesByTitle[title] == nil {
			titles = append(titles, title)
		}
		valuesByTitle[title] = append(valuesByTitle[title], value)
		log.Printf("%s: %s", title, value)
	}

	var containers []testContainer
	for _, size := range sizes {
		log.Printf("growing to %s containers", size)
		containers = append(containers, node.runSpecs(buildMixedSpecs(len(containers), getOrExit(strconv.Atoi(size))))...)
		// The overhead of entering the node's namespaces is subtracted from each command's latency.
		nsenterOverhead := measureMedian(func() { getOrExit(node.Run("true")) })
		command := func(argv ...string) time.Duration {
			return measureMedian(func() { getOrExit(node.Run(argv...)) }) - nsenterOverhead
		}
		ps, nerdctl := command("restartd", "ps"), command("nerdctl", "ps", "-a")
		addRow("`restartd ps`", formatDuration(ps))
		addRow("`nerdctl ps -a`", fmt.Sprintf("%s (%.2f)", formatDuration(nerdctl), float64(ps)/float64(nerdctl)))
		addRow("`restartd explain`", formatDuration(command("restartd", "explain", containers[len(containers)-1].Name)))
		addRow("`restartd doctor`", formatDuration(command("restartd", "doctor")))
		node.measureCommands(containers[len(containers)-1].Name, addRow)
		addRow("`/metrics`", formatDuration(measureMedian(func() { node.scrapeMetrics() })))

		exitOnError(node.StopRestartd(syscall.SIGTERM))
		addRow("`restartd release`", formatDuration(measureDuration(func() { getOrExit(node.Run("restartd", "release")) })-nsenterOverhead))
		addRow("First start of the daemon, taking over all containers", formatDuration(measureDuration(func() { exitOnError(node.StartRestartd(restartdFlags...)) })-nsenterOverhead))
		exitOnError(node.StopRestartd(syscall.SIGTERM))
		addRow("Later start of the daemon", formatDuration(measureDuration(func() { exitOnError(node.StartRestartd(restartdFlags...)) })-nsenterOverhead))
		addRow("A resync", formatDuration(node.measureSecondResync()))

		exitOnError(node.PowerCut())
		before := make([]int, len(containers))
		for i, container := range containers {
			before[i] = container.CountRuns()
		}
		exitOnError(node.PowerOn())
		startTime, last := time.Now(), time.Time{}
		exitOnError(node.StartRestartd(restartdFlags...))
		for i, container := range containers {
			if started := container.WaitForRuns(before[i] + 1)[before[i]].Start; started.After(last) {
				last = started
			}
		}
		addRow("Boot, until all run", formatDuration(last.Sub(startTime)))
		node.scrapeMetrics()
		time.Sleep(5 * time.Second)
		addRow("RSS 5 s after that, and at its peak", fmt.Sprintf("%.0f, %.0f MiB", readRSSMiB(node.Restartd()), readProcField(node.Restartd(), "status", "VmHWM")/1024))
		addRow("Anonymous memory at that time", fmt.Sprintf("%.1f MiB", readAnonymousMiB(node.Restartd())))
	}
	printHeader(append([]string{"Containers"}, sizes...)...)
	for _, title := range titles {
		printRow(append([]string{title}, valuesByTitle[title]...)...)
	}
}

// buildMixedSpecs returns a realistic mix for the indexes [from, to): containers of nerdctl and ctr, with settings,
// dependencies and long labels.
func buildMixedSpecs(from, to int) (specs []containerSpec) {
	for i := from; i < to; i++ {
		spec := containerSpec{kind: noNetwork}
		// nerdctl run slows down as containers are added, so ctr creates most of those after the first 100.
		if i%10 == 3 || i%10 == 7 || (i >= 100 && i%10 != 0) {
			spec.kind = withCtr
		}
		switch i % 10 {
		case 5:
			spec.labels = []string{"restartd/max-delay=5 min", "notes=" + strings.Repeat("x", 2000)}
		case 9:
			spec.labels = []string{"restartd/after=" + formatContainerName(i-1) + "," + formatContainerName(max(i-10, 0))}
		}
		if i < projectSize {
			spec.labels = append(spec.labels, "com.docker.compose.project="+project, "com.docker.compose.service="+formatContainerName(i))
		}
		specs = append(specs, spec)
	}
	return specs
}

func measureDuration(operation func()) time.Duration {
	startTime := time.Now()
	operation()
	return time.Since(startTime)
}

// measureMedian returns the median duration of five calls of operation.
func measureMedian(operation func()) time.Duration {
	var times []time.Duration
	for range 5 {
		times = append(times, measureDuration(operation))
	}
	return getMedian(times)
}

func (node *benchmarkNode) scrapeMetrics() string {
	client := http.Client{Transport: &http.Transport{DialContext: node.DialContext, DisableKeepAlives: true}}
	response, err := client.Get("http://" + metricsAddress + "/metrics")
	exitOnError(err)
	defer response.Body.Close()
	return string(getOrExit(io.ReadAll(response.Body)))
}

// measureSecondResync returns the duration of the resync that starts 1 s after the daemon's first one.
func (node *benchmarkNode) measureSecondResync() time.Duration {
	readSyncTimestamp := func() float64 {
		_, rest, _ := strings.Cut(node.scrapeMetrics(), "\nrestartd_last_sync_timestamp_seconds ")
		return getOrExit(strconv.ParseFloat(strings.Fields(rest)[0], 64))
	}
	first := readSyncTimestamp()
	time.Sleep(2 * time.Second)
	second := getOrExit(testnode.WaitUntil("the second resync", testnode.WaitOptions{Timeout: waitOptions.Timeout, Interval: 2 * time.Second}, func() (float64, bool) {
		timestamp := readSyncTimestamp()
		return timestamp, timestamp != first
	}))
	return time.Duration((second - first - 1) * float64(time.Second))
}
