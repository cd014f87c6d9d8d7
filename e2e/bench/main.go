// Command bench compares restartd with other restart managers on temporary test nodes, and prints Markdown tables.
// docs/performance.md describes the method.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"time"
)

func main() {
	parts := flag.String("parts", "peers,loops,windows,idle,checks,churn,scale", "the parts to run")
	names := flag.String("contenders", "restartd,podman,docker,monitor", "the contenders of the peers part; released is restartd at commit "+releasedCommit)
	work := flag.String("work", strings.Join(scenarioNames, ","), "the scenarios of the peers part")
	sizes := flag.String("sizes", "10,100,1000", "the container counts of the scale part")
	flags := flag.String("restartd-flags", "", "additional flags for restartd run")
	plot := flag.String("plot", "", "write a plot of peers to this SVG `file`")
	flag.Parse()
	log.SetFlags(log.Ltime)
	restartdFlags := strings.Fields(*flags)
	for part := range strings.SplitSeq(*parts, ",") {
		switch part {
		case "peers":
			results := comparePeers(strings.Split(*names, ","), strings.Split(*work, ","), restartdFlags)
			results.printTable()
			if *plot != "" {
				exitOnError(os.WriteFile(*plot, []byte(results.renderSVG()), 0o644))
			}
		case "windows":
			measureWindows(restartdFlags)
		case "loops":
			measureLoops(restartdFlags)
		case "idle":
			measureIdle(restartdFlags)
		case "checks":
			measureChecks(restartdFlags)
		case "churn":
			measureChurn(restartdFlags)
		case "scale":
			measureScale(strings.Split(*sizes, ","), restartdFlags)
		default:
			log.Fatalf("unknown part %q", part)
		}
	}
}

// exitOnError exits if err is not nil, since later measurements would be invalid. The node's cleaner then removes it.
func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func getOrExit[T any](value T, err error) T {
	exitOnError(err)
	return value
}

func printRow(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func printHeader(cells ...string) {
	fmt.Println()
	printRow(cells...)
	fmt.Println("|---|" + strings.Repeat("--:|", len(cells)-1))
}

func formatDuration(d time.Duration) string {
	switch {
	case d >= 2*time.Second:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d >= 10*time.Millisecond:
		return fmt.Sprintf("%d ms", d.Round(time.Millisecond).Milliseconds())
	}
	return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
}
