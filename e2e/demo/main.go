// Command demo demonstrates restartd on a temporary test node.
package main

import (
	"fmt"
	"log"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/testnode"
)

type demo struct{ *testnode.Node }

func main() {
	log.SetFlags(0)
	fmt.Println("Booting a temporary node with its own containerd. The host's is not touched.")
	node, err := testnode.Boot(testnode.Options{StockConfig: true})
	exitOnError(err)
	exitOnError(node.StartRestartd())
	d := demo{node}

	printHeading("A crash loop, a job with a limit, and a database")
	d.runAndPrint(`nerdctl run -d --name web --restart always $IMAGE sh -c 'sleep 1; exit 1'`)
	d.runAndPrint(`nerdctl run -d --name job --restart on-failure:3 $IMAGE sh -c 'sleep 1; exit 2'`)
	d.runAndPrint(`nerdctl run -d --name db --restart always $IMAGE sleep 1000`)

	printHeading("A user stops the database")
	d.runAndPrint(`nerdctl stop -t 1 db`)

	printHeading("restartd's log: the backoff delay doubles, the job reaches its limit, the stop is respected")
	d.followLog("delay=6.4s", "state=gave-up", "state=stopped")

	printHeading("Current status")
	d.runAndPrint("restartd ps")
	d.runAndPrint("restartd explain web")
	d.runAndPrint("restartd explain job")
	exitOnError(node.Close())
	fmt.Println("\nThe node and all its containers have been removed.")
}

// exitOnError exits if err is not nil. The node's cleaner then removes it.
func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func printHeading(text string) { fmt.Printf("\n# %s\n", text) }

func (d demo) runAndPrint(command string) {
	fmt.Println("\n$", command)
	out, err := d.Shell("IMAGE=" + testnode.Image + "; " + command)
	exitOnError(err)
	fmt.Println(out)
}

// followLog prints the daemon's restart decisions, without container IDs, until each of texts has appeared in one.
func (d demo) followLog(texts ...string) {
	printedLineCount := 0
	_, err := testnode.WaitUntil("log messages of restartd", testnode.WaitOptions{Timeout: 2 * time.Minute, Interval: 100 * time.Millisecond}, func() ([]string, bool) {
		lines := strings.Split(d.Restartd().ReadLog(), "\n")
		for ; printedLineCount < len(lines)-1; printedLineCount++ {
			if line := lines[printedLineCount]; strings.Contains(line, "restart scheduled") || strings.Contains(line, "not restarting") {
				fmt.Println(omittedFieldsPattern.ReplaceAllString(line, ""))
				texts = slices.DeleteFunc(texts, func(text string) bool { return strings.Contains(line, text) })
			}
		}
		return texts, len(texts) == 0
	})
	if err != nil {
		log.Fatalf("%v\n%s", err, d.ReadLogs())
	}
}

var omittedFieldsPattern = regexp.MustCompile(`^time="[0-9-]+T|(Z|[+-]\d\d:\d\d)" level=\w+| (id|namespace|policy)=\S+`)
