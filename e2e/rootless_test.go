//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/restartd/restartd/internal/testnode"
)

const rootlessSocket = "/run/user/4000/containerd/containerd.sock"

// rootlessSetupScript creates the user in the node's /etc, and copies the binaries to a directory that it can read.
const rootlessSetupScript = `
useradd --uid 4000 --create-home --home-dir /var/lib/rootless rootless
install -d -o rootless -m 700 /run/user/4000
install -D -t /opt/rootless "$1" $(which containerd containerd-shim-runc-v2 ctr nerdctl runc restartd)
# slirp4netns needs the mode that udev gives this device.
mount -m -t tmpfs tmpfs /dev/net
mknod -m 666 /dev/net/tun c 10 200
chmod 755 "$2"
# Left by the first containerd, and closed to all but root.
rm -rf /etc/cni
# A user namespace may not mount proc while a part of it is covered.
umount /proc/sys/kernel/random/boot_id
`

func buildRootlessCommand(argv ...string) []string {
	return slices.Concat([]string{
		"setpriv", "--reuid", "rootless", "--regid", "rootless", "--clear-groups", "env",
		"HOME=/var/lib/rootless", "XDG_RUNTIME_DIR=/run/user/4000", "PATH=/opt/rootless:/usr/sbin:/usr/bin:/sbin:/bin",
	}, argv)
}

func (h *host) startAsUser(readyText string, argv ...string) *testnode.Process {
	h.Helper()
	p, err := h.node.Start(buildRootlessCommand(argv...)...)
	h.requireNoError(err)
	h.requireNoError(p.WaitForLog(readyText))
	return p
}

func TestRootlessContainerd(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{StockConfig: true})
	h.requireNoError(h.node.StopContainerd(syscall.SIGTERM))
	download, err := exec.Command("go", "mod", "download", "-C", filepath.Join(testnode.GetCheckoutPath(), "hack", "tools"),
		"-json", "github.com/containerd/nerdctl/v2").Output()
	var nerdctlSource struct{ Dir string }
	h.requireNoError(errors.Join(err, json.Unmarshal(download, &nerdctlSource)))
	h.runShell(rootlessSetupScript, nerdctlSource.Dir+"/extras/rootless/containerd-rootless.sh", h.node.Dir)
	startContainerd := func() *testnode.Process { return h.startAsUser("successfully booted", "containerd-rootless.sh") }
	containerd := startContainerd()
	h.requireNoError(h.node.ImportImageBy(buildRootlessCommand("nerdctl", "load"), testnode.ImageSpec{Name: testnode.Image}))
	h.startAsUser("supervising", "restartd", "run", "-a", rootlessSocket)
	h.connectToContainerd(h.node.GetHostPath(rootlessSocket))

	run := func(name, policy string, flags ...string) *testContainer {
		a := h.newContainer(name)
		h.runCommand("chown", "-R", "rootless", a.Workload.Dir)
		a.key.ID = h.runCommand(buildRootlessCommand(append([]string{"nerdctl", "run", "-d"}, a.BuildRunArgs(policy, flags...)...)...)...)
		a.WaitForRuns(1)
		return a
	}
	job, web, stopped := run("job", "on-failure:2"), run("web", "always", "--network", "bridge"), run("stopped", "unless-stopped")
	h.runCommand(buildRootlessCommand("nerdctl", "stop", "stopped")...)
	job.StartCrashLoop(1)
	web.Crash()
	job.assertDelays(100*ms, 200*ms)
	h.waitUntil("both runs in the log", func() (any, bool) {
		output := h.runCommand(buildRootlessCommand("nerdctl", "logs", "web")...)
		return output, output == "run 1\nrun 2"
	})
	h.waitUntil("ps to report gave-up", func() (any, bool) {
		output := h.runCommand(buildRootlessCommand("restartd", "ps", "-a", rootlessSocket)...)
		return output, strings.Contains(output, "gave-up")
	})
	web.assertStaysRunning(2)

	h.requireNoError(containerd.Stop(syscall.SIGTERM))
	web.Exit(1)
	// nerdctl's unit has KillMode=mixed, so no shim outlives a rootless containerd.
	h.runShell(`kill -KILL $(pgrep -u rootless -x containerd-shim)`)
	startContainerd()
	web.WaitForRuns(3)
	web.assertStaysRunning(3)
	job.waitForReconcile()
	job.assertStaysDown("gave-up", 3)
	stopped.waitForReconcile()
	stopped.assertStaysDown("stopped", 1)
	explained := decodeLines[report](h, h.runCommand(buildRootlessCommand("restartd", "explain", "-a", rootlessSocket, "--format", "json", "web")...))[0]
	if explained.TotalRestarts != 2 {
		t.Errorf("restartd reports %d restarts of web, expected 2", explained.TotalRestarts)
	}
}
