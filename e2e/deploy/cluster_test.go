//go:build deploy

package deploy

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/restartd/restartd/internal/testnode"
)

const (
	clusterDir = "/var/lib/cluster"
	kubeconfig = "--kubeconfig=" + clusterDir + "/kubeconfig"
	nodeIP     = "192.0.2.1"
	pauseImage = "restartd.test/pause:latest"
)

// cluster is a single-node Kubernetes cluster.
type cluster struct{ host }

func getKubernetesBinDirectory(t *testing.T) string {
	t.Helper()
	return runOnHost(t, "hack/fetch", "kubernetes") + "/bin"
}

// newCluster returns a node with restartd's image imported. No Kubernetes component is running yet.
func newCluster(t *testing.T) cluster {
	t.Helper()
	config, err := os.ReadFile(getTestdataPath("containerd-with-cri.toml"))
	requireNoError(t, err)
	c := cluster{newHost(t, testnode.Options{
		Config: string(config),
		OnBoot: getTestdataPath("prepare-kubelet.sh"),
		Path:   []string{getKubernetesBinDirectory(t)},
	})}
	requireNoError(t, c.node.ImportImage("k8s.io", testnode.ImageSpec{Name: pauseImage, Entrypoint: []string{"sh", "-c", "trap exit TERM; sleep 86400 & wait"}}))
	c.runCommand("ctr", "-n", "k8s.io", "images", "import", c.buildImage(runtime.GOARCH))
	t.Cleanup(func() {
		if t.Failed() {
			report, _ := c.node.Shell("kubectl get events -A || true; tail -n 40 /var/log/pods/*restartd*/*/*.log")
			t.Log(report)
		}
	})
	return c
}

func (c cluster) startControlPlane() {
	c.Helper()
	const key = clusterDir + "/service-account.key"
	c.startProcess("etcd", "--data-dir", clusterDir+"/etcd", "--logger", "zap", "--log-level", "error")
	c.startProcess("kube-apiserver", "--etcd-servers", "http://127.0.0.1:2379", "--bind-address", "127.0.0.1",
		"--advertise-address", nodeIP, "--cert-dir", clusterDir+"/certs", "--token-auth-file", clusterDir+"/tokens.csv",
		"--authorization-mode", "RBAC", "--service-account-key-file", key, "--service-account-signing-key-file", key,
		"--service-account-issuer", "https://restartd.test", "--service-cluster-ip-range", "10.96.0.0/24",
		"--kubelet-preferred-address-types", "InternalIP")
	c.waitForOutput("ok", "kubectl", "get", "--raw", "/readyz")
	c.startProcess("kube-scheduler", kubeconfig, "--leader-elect=false", "--secure-port=0")
	c.startProcess("kube-controller-manager", kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--service-account-private-key-file", key, "--root-ca-file", clusterDir+"/certs/apiserver.crt",
		"--flex-volume-plugin-dir", clusterDir+"/volume-plugins")
}

func (c cluster) startKubelet() *testnode.Process {
	c.Helper()
	return c.startProcess("kubelet", kubeconfig, "--config", clusterDir+"/kubelet.yaml", "--node-ip", nodeIP)
}

func getManifestPath(path string) string { return getCheckoutPath("deploy/kubernetes/" + path) }

func (c cluster) runKubectl(args ...string) string {
	c.Helper()
	return c.runCommand(append([]string{"kubectl", "--namespace", "restartd"}, args...)...)
}

func (c cluster) waitForRollout() {
	c.Helper()
	// Until the node has registered, a rollout to no nodes counts as complete.
	c.waitForOutput("1", "kubectl", "-n", "restartd", "get", "daemonset/restartd", "-o", "jsonpath={.status.desiredNumberScheduled}")
	c.runKubectl("rollout", "status", "daemonset/restartd", "--timeout=170s")
	// The old Pod object can still exist after the rollout.
	c.waitForOutput("1", "sh", "-c", "kubectl -n restartd get pods -l app.kubernetes.io/name=restartd -o name | wc -l")
}

// getPodField returns the field at jsonPath of the DaemonSet's pod.
func (c cluster) getPodField(jsonPath string) string {
	c.Helper()
	return c.runKubectl("get", "pods", "-l", "app.kubernetes.io/name=restartd", "-o", "jsonpath={.items[*]"+jsonPath+"}")
}

// listDaemonPIDs returns the PIDs of every `restartd run` on the node.
func (h host) listDaemonPIDs() []string {
	out, _ := h.tryCommand("pgrep", "--full", "^/usr/bin/restartd run") // It fails if there is none.
	return strings.Fields(out)
}
