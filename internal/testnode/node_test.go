//go:build e2e

package testnode

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/restartd/restartd/internal/testnode/workload"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func runCommand(t *testing.T, n *Node, argv ...string) string {
	t.Helper()
	out, err := n.Run(argv...)
	requireNoError(t, err)
	return out
}

func runWorkload(t *testing.T, n *Node) workload.Workload {
	t.Helper()
	app, err := n.Workload("app")
	requireNoError(t, err)
	runCommand(t, n, "nerdctl", "run", "-d", "--name", "app", "-v", app.GetVolumeFlag(), Image)
	waitUntilRunning(t, app)
	return app
}

func waitUntilRunning(t *testing.T, app workload.Workload) {
	t.Helper()
	_, err := WaitUntil("the workload to run", nodeWaitOptions, func() (bool, bool) {
		isRunning := app.IsRunning()
		return isRunning, isRunning
	})
	requireNoError(t, err)
}

func TestPowerCutClearsProcessesAndRunDirectoryButKeepsDisk(t *testing.T) {
	t.Parallel()
	n := StartForTest(t, Options{})
	app := runWorkload(t, n)
	runCommand(t, n, "touch", "/run/mark")
	bootID := runCommand(t, n, "cat", "/proc/sys/kernel/random/boot_id")

	requireNoError(t, n.PowerCut())
	if app.IsRunning() {
		t.Error("the workload survived the power cut")
	}
	requireNoError(t, n.PowerOn())

	if _, err := os.Stat(n.GetHostPath("/run/mark")); !os.IsNotExist(err) {
		t.Errorf("/run/mark after a power cut: %v, expected it not to exist", err)
	}
	if runCommand(t, n, "cat", "/proc/sys/kernel/random/boot_id") == bootID {
		t.Error("the boot id did not change")
	}
	runCommand(t, n, "nerdctl", "start", "app")
	waitUntilRunning(t, app)
}

func TestVersionOptionSelectsContainerd(t *testing.T) {
	t.Parallel()
	for version, expected := range map[Version]string{Latest: "2.", V17: "1.7.", Debian: "1."} {
		n := StartForTest(t, Options{Version: version})
		_, server, _ := strings.Cut(runCommand(t, n, "ctr", "version"), "Server:")
		if actual := strings.Fields(server)[1]; !strings.HasPrefix(actual, expected) {
			t.Errorf("Version %q serves %s, expected %s*", version, actual, expected)
		}
	}
}

const subprocessVariable = "TESTNODE_SUBPROCESS"

func TestNodeIsRemovedWhenCallerIsKilled(t *testing.T) {
	t.Parallel()
	if os.Getenv(subprocessVariable) != "" {
		n := StartForTest(t, Options{})
		runWorkload(t, n)
		runCommand(t, n, "nerdctl", "pause", "app")
		fmt.Println(n.Dir)
		_, _ = n.Containerd().Wait()
		return
	}

	subprocess := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	subprocess.Env = append(os.Environ(), subprocessVariable+"=1")
	output, err := subprocess.StdoutPipe()
	requireNoError(t, err)
	requireNoError(t, subprocess.Start())
	line, err := bufio.NewReader(output).ReadString('\n')
	requireNoError(t, err)
	dir := strings.TrimSpace(line)
	groups, err := planCgroups(filepath.Base(dir))
	requireNoError(t, err)
	// A cgroup cannot be removed while it has a process, and the node's mounts end with its last process.
	nodePaths := append(groups.listDirectories(), dir)
	for _, path := range nodePaths {
		_, err := os.Stat(path)
		requireNoError(t, err)
	}

	requireNoError(t, subprocess.Process.Kill())
	_ = subprocess.Wait()

	_, err = WaitUntil("the node to be removed", nodeWaitOptions, func() ([]string, bool) {
		remainingPaths := slices.DeleteFunc(slices.Clone(nodePaths), func(path string) bool {
			_, err := os.Stat(path)
			return err != nil
		})
		return remainingPaths, len(remainingPaths) == 0
	})
	requireNoError(t, err)
}
