package main

import (
	"fmt"
	"time"
)

// measureLoops measures how crash loops affect the downtime of other containers.
func measureLoops(restartdFlags []string) {
	const samples = 10
	node := startBenchmarkNode("restartd", restartdFlags)
	defer func() { exitOnError(node.Close()) }()
	getWriteCount := node.countWrites()
	sampleContainers, loopingContainers := node.runContainers(2*samples, noNetwork), node.runContainers(50, noNetwork)
	time.Sleep(time.Second)

	printHeader("Beside crash loops", "restartd")
	before := getWriteCount()
	idleDowntime := getMedian(crashContainers(sampleContainers[:samples], time.Second))
	printRow("Label writes per restart", fmt.Sprintf("%.1f", float64(getWriteCount()-before)/samples))
	startCrashLoops(loopingContainers)
	for _, container := range loopingContainers {
		container.WaitForRuns(2) // A container's first crash is prioritized like the samples.
	}
	busy := getMedian(crashContainers(sampleContainers[samples:], time.Second))
	printRow("First crash, idle node", formatDuration(idleDowntime))
	printRow("First crash, while 50 containers crash-loop", fmt.Sprintf("%s (%.2f times)", formatDuration(busy), float64(busy)/float64(idleDowntime)))
}
