package main

import (
	"fmt"
	"strings"
	"syscall"

	"time"

	"github.com/restartd/restartd/internal/testnode"
)

// The first projectSize containers of the scale part belong to this Compose project.
const project, projectSize = "shop", 10

// measureCommands reports the latency of the commands that address the container name, or the project.
func (node *benchmarkNode) measureCommands(name string, addRow func(title, value string)) {
	nsenterOverhead := measureMedian(func() { getOrExit(node.Run("true")) })
	for _, commandLine := range []string{"ps NAME", "wait-ready", "wait-ready --project P", "kill -s HUP NAME", "restart NAME", "restart --project P"} {
		argv := strings.Fields("restartd " + strings.NewReplacer("NAME", name, " P", " "+project).Replace(commandLine))
		addRow(fmt.Sprintf("`restartd %s`", commandLine), formatDuration(measureMedian(func() { getOrExit(node.Run(argv...)) })-nsenterOverhead))
	}

	var times []time.Duration
	for range 5 {
		startTime := time.Now()
		events := getOrExit(node.Start("restartd", "events"))
		getOrExit(testnode.WaitUntil("restartd events to subscribe", testnode.WaitOptions{Timeout: waitOptions.Timeout, Interval: time.Millisecond}, func() (string, bool) {
			output := events.ReadLog()
			return output, !events.IsRunning() || strings.Contains(output, "following")
		}))
		times = append(times, time.Since(startTime))
		exitOnError(events.WaitForLog("following"))
		exitOnError(events.Stop(syscall.SIGINT))
	}
	addRow("`restartd events`, until subscribed", formatDuration(getMedian(times)-nsenterOverhead))
}
