// Command program is /bin/workload in the test image.
package main

import (
	"fmt"
	"os"

	"github.com/restartd/restartd/internal/testnode/workload"
)

// internalErrorCode is an exit code that no test requests.
const internalErrorCode = 99

func main() {
	self := workload.Workload{Dir: workload.MountPoint}
	entryPoint := self.RunMain
	if len(os.Args) > 1 && os.Args[1] == "probe" {
		entryPoint = self.Probe
	}
	code, err := entryPoint()
	if err != nil {
		fmt.Fprintln(os.Stderr, "workload:", err)
		code = internalErrorCode
	}
	os.Exit(code)
}
