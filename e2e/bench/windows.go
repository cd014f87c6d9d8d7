package main

import (
	"slices"
	"strings"
	"syscall"
	"time"
)

// measureWindows measures, from containerd's events, the race windows that its API does not let restartd close.
func measureWindows(restartdFlags []string) {
	const samples = 20
	node := startBenchmarkNode("restartd", restartdFlags)
	defer func() { exitOnError(node.Close()) }()
	printHeader("Window", "Median", "Maximum")
	measure := func(title, openTopic, closeTopic string, operation func()) {
		events := getOrExit(node.Start("ctr", "events"))
		time.Sleep(time.Second)
		operation()
		time.Sleep(time.Second)
		exitOnError(events.Stop(syscall.SIGTERM))
		durations := parseWindowDurations(events.ReadLog(), openTopic, closeTopic)
		printRow(title, formatDuration(getMedian(durations)), formatDuration(slices.Max(durations)))
	}

	loopingContainers := node.runContainers(1, onBridge, "restartd/delay=2s", "restartd/factor=1")
	measure("restartd's task is Created before the backoff delay ends, on a bridge", " /tasks/create ", " /tasks/start ", func() {
		startCrashLoops(loopingContainers)
		loopingContainers[0].WaitForRuns(samples + 1)
	})
}

// parseWindowDurations returns the time from each event that contains openTopic to the next that contains closeTopic.
func parseWindowDurations(events, openTopic, closeTopic string) (durations []time.Duration) {
	var openedAt time.Time
	for printMetric := range strings.Lines(events) {
		timestamp, _, _ := strings.Cut(printMetric, " UTC ")
		at := getOrExit(time.Parse("2006-01-02 15:04:05.999999999 -0700", timestamp))
		if openedAt.IsZero() && strings.Contains(printMetric, openTopic) {
			openedAt = at
		} else if !openedAt.IsZero() && strings.Contains(printMetric, closeTopic) {
			durations, openedAt = append(durations, at.Sub(openedAt)), time.Time{}
		}
	}
	return durations
}
