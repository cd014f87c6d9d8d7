//go:build deploy

package deploy

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/restartd/restartd/internal/testnode"
)

// All steps share one cluster, because it is slow to start. Each step depends on the previous one.
func TestKubernetes(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	web := c.runContainer("web", "always")
	stopped := c.runContainer("stopped", "unless-stopped")
	c.startControlPlane()
	c.startKubelet()

	t.Log("the DaemonSet restarts a nerdctl container")
	c.runCommand("kubectl", "apply", "-k", getManifestPath(""))
	c.waitForRollout()
	web.assertRestartByRestartd(1)
	web.assertEveryRunLogged()
	web.assertRemovalLockUsed()
	c.assertDaemonConfined()
	c.assertContains("ps in the pod", c.runShell(readDocumentedScript(t, "install-kubernetes.md", "restartd ps")), "web")
	c.waitForOutput(`restartd_restarts_total{name="web"`, "busybox", "wget", "-qO-", "http://"+c.getPodField(".status.podIP")+":9479/metrics")

	t.Log("it ignores the containers of pods")
	c.assertPodsIgnored(func() { web.assertRestartByRestartd(2) })

	t.Log("restart counts persist across a rolling update, which adds a webhook from the Secret")
	receiver := c.startWebhookReceiver()
	c.runShell("cd /var/tmp; echo $1 >webhook-url.txt\n"+readDocumentedScript(t, "install-kubernetes.md", "create secret"), "http://"+nodeIP+":"+webhookPort)
	c.assertRollingUpdateWithoutOverlap("RESTARTD_WEBHOOK_URL_FILE=/etc/restartd/url")
	web.assertRestartByRestartd(3)
	requireNoError(t, receiver.WaitForLog("container.restarted"))
	c.assertContains("the webhook, which names the node and not the pod", receiver.ReadLog(), `"`+testnode.Hostname+`"`)

	t.Log("restart counts and the pod survive a restart of containerd")
	daemon := c.listDaemonPIDs()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		requireNoError(t, c.node.StopContainerd(signal))
		requireNoError(t, c.node.StartContainerd())
	}
	web.assertRestartByRestartd(4)
	web.assertEveryRunLogged()
	c.assertEqual("the daemon's process", fmt.Sprint(c.listDaemonPIDs()), fmt.Sprint(daemon))

	t.Log("the pod keeps a standby that is small and confined")
	c.assertContains("doctor in the pod", c.runKubectl("exec", "daemonset/restartd", "--", "restartd", "doctor"), daemonWithStandby)
	c.assertIdleStandbyMemory()
	c.assertStandbyConfined()
	c.assertStandbyHandlesPowerCut(web)
	c.assertStandbyHandlesLostPod(web)

	t.Log("the release overlay releases the containers to containerd")
	c.runCommand("nerdctl", "stop", stopped.id)
	c.runShell("cd $1\n"+readDocumentedScript(t, "install-kubernetes.md", "overlays/release\n"), testnode.GetCheckoutPath())
	c.waitForRollout()
	c.assertContains("release's output", c.runKubectl("logs", "daemonset/restartd", "-c", "release"), "web")
	c.assertNoStandby()
	web.assertRestartByContainerd()
	assertAllStayStopped(stopped)
	c.assertEqual("restarts of the idle container", c.getPodField(".status.containerStatuses[0].restartCount"), "0")

	t.Log("the k3s overlay finds the socket in k3s's directory, and is released by the patch")
	c.runShell("mount -m --bind /run/containerd /run/k3s/containerd")
	c.runCommand("kubectl", "apply", "-k", getManifestPath("overlays/k3s"))
	c.waitForRollout()
	c.assertEqual("the socket's directory", c.getPodField(`.spec.volumes[?(@.name=="containerd")].hostPath.path`), "/run/k3s/containerd")
	web.waitUntilTakenOver()
	web.crashAndWaitForRestart()
	c.waitForSupervisor(daemonWithStandby)
	c.assertContains("the standby's spec", c.runShell("ctr -n restartd-standby containers info $(ctr -n restartd-standby containers list -q)"), `"source": "/run/k3s/containerd"`)
	c.runShell("cd $1\n"+readDocumentedScript(t, "install-kubernetes.md", "--patch-file"), testnode.GetCheckoutPath())
	c.waitForRollout()
	c.assertNoStandby()
	web.assertRestartByContainerd()
	c.runShell(readDocumentedScript(t, "install-kubernetes.md", "delete namespace"))

	t.Log("the static pod returns after a power cut, with no API server")
	c.runCommand("cp", getManifestPath("static-pod/restartd.yaml"), clusterDir+"/manifests")
	web.waitUntilTakenOver()
	c.waitForOutput("true", "kubectl", "-n", "kube-system", "get", "pod", "restartd-"+testnode.Hostname, "-o", "jsonpath={.status.containerStatuses[0].ready}")
	runs := web.CountRuns()
	requireNoError(t, c.node.PowerCut())
	requireNoError(t, c.node.PowerOn())
	assertAllStayStopped(web)
	c.startKubelet()
	web.waitForCurrentRun(runs + 1)
	web.assertRestartByRestartd(1)
	c.assertDaemonConfined()

	t.Log("the image releases a node whose static pod is gone")
	c.startControlPlane() // kubelet stops no pod until it has synced with the API server.
	c.runCommand("rm", clusterDir+"/manifests/restartd.yaml")
	c.waitForNoDaemon()
	c.runShell(readDocumentedScript(t, "install-kubernetes.md", "run --rm"))
	web.assertRestartByContainerd()
}

// assertDaemonConfined checks the daemon's privileges in /proc, not in the manifest.
func (c cluster) assertDaemonConfined() {
	c.Helper()
	proc := "/proc/" + strings.Join(c.listDaemonPIDs(), ",")
	c.assertNoPrivileges(proc)
	c.assertReadOnly(proc, "/")
	if mounts := c.runCommand("cat", proc+"/mounts"); strings.Contains(mounts, "serviceaccount") {
		c.Errorf("the pod has an API token:\n%s", mounts)
	}
}

// assertPodsIgnored kills a pod's container that has a restart policy label, and asserts that restartd does not touch it.
// laterRestart must prove that the daemon has processed a later exit.
func (c cluster) assertPodsIgnored(laterRestart func()) {
	c.Helper()
	const format = "jsonpath={.status.containerStatuses[0].containerID}"
	c.runKubectl("run", "bystander", "--image", pauseImage, "--image-pull-policy", "Never", "--restart", "Never")
	c.runKubectl("wait", "--for", "condition=Ready", "pod/bystander", "--timeout=170s")
	id := strings.TrimPrefix(c.runKubectl("get", "pod/bystander", "-o", format), "containerd://")
	c.runCommand("ctr", "-n", "k8s.io", "containers", "label", id, "containerd.io/restart.policy=always")
	before := c.runCommand("ctr", "-n", "k8s.io", "containers", "info", id)

	c.runCommand("ctr", "-n", "k8s.io", "tasks", "kill", "--signal", "KILL", id)
	c.runKubectl("wait", "--for", "jsonpath={.status.phase}=Failed", "pod/bystander", "--timeout=170s")
	laterRestart()

	c.assertEqual("the pod's container", c.runCommand("ctr", "-n", "k8s.io", "containers", "info", id), before)
	if tasks := c.runCommand("ctr", "-n", "k8s.io", "tasks", "list", "-q"); strings.Contains(tasks, id) {
		c.Errorf("the pod's container %s has a task again", id)
	}
}

// assertRollingUpdateWithoutOverlap sets newSetting, and asserts that two daemons never run concurrently, and that the new
// pod did not restart because the old one held the lock.
func (c cluster) assertRollingUpdateWithoutOverlap(newSetting string) {
	c.Helper()
	old := fmt.Sprint(c.listDaemonPIDs())
	c.runKubectl("set", "env", "daemonset/restartd", newSetting)
	c.waitUntil(func() error {
		daemons := c.listDaemonPIDs()
		if len(daemons) > 1 {
			c.Fatalf("two daemons run at once: %v", daemons)
		}
		if len(daemons) == 0 || fmt.Sprint(daemons) == old {
			return fmt.Errorf("the daemons are %v, and were %s", daemons, old)
		}
		return nil
	})
	c.waitForRollout()
	c.assertEqual("restarts of the new pod", c.getPodField(".status.containerStatuses[0].restartCount"), "0")
}
