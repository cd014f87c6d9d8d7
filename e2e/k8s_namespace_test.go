//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	containersapi "github.com/containerd/containerd/api/services/containers/v1"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/restartd/restartd/internal/testnode"
)

const (
	kubernetes = "k8s.io"
	podLabel   = "io.cri-containerd.kind=container"
)

func (h *host) newContainerInNamespace(namespace, name string) *testContainer {
	a := h.newContainer(name)
	a.key.Namespace = namespace
	return a
}

func (a *testContainer) runWithCtrInNamespace(policy string, flags ...string) *testContainer {
	a.Helper()
	a.runCommand(append([]string{"ctr", "-n", a.key.Namespace, "run", "-d", "--null-io"}, a.BuildCtrArgs(policy, flags...)...)...)
	a.WaitForRuns(1)
	return a
}

func TestNonPodContainersInKubernetesNamespaceAreSupervised(t *testing.T) {
	for name, flags := range map[string][]string{"all namespaces": nil, "that one alone": {"-n", kubernetes}} {
		t.Run(name, func(t *testing.T) {
			h := startNodeWithoutDaemon(t, slowPlugin)
			h.requireNoError(h.node.ImportImage(kubernetes, testnode.ImageSpec{Name: testnode.Image}))
			h.flags = flags
			h.startDaemon()
			// A pod can inherit a policy label from its image.
			pod := h.newContainerInNamespace(kubernetes, "pod").runWithCtrInNamespace("always", "--label", podLabel)
			web, bare := h.newContainerInNamespace(kubernetes, "web").runWithNerdctl("always"), h.newContainerInNamespace(kubernetes, "bare").runWithCtrInNamespace("on-failure")
			if listed := h.runCommand("restartd", "ps"); !strings.Contains(listed, "web") || !strings.Contains(listed, "bare") || strings.Contains(listed, "pod") {
				t.Fatalf("restartd ps:\n%s", listed)
			}
			pod.Exit(1)
			web.Crash()
			bare.Crash()
			bare.waitUntilSupervised()
			h.reboot(h.node.PowerCut)
			web.WaitForRuns(3)
			bare.WaitForRuns(3)
			h.runCommand("restartd", "stop", "web")
			h.assertCommandFails(1, []string{"restartd", "start", kubernetes + "/pod"})
			web.assertStaysDown("stopped", 3)
			pod.assertNoStartScheduled(1)
			if record := pod.getRecord(); !record.UpdatedAt.Equal(record.CreatedAt) {
				t.Errorf("the pod was updated: %v", record.Labels)
			}
		})
	}
}

func TestPodRecordsAndShimsAreNotQueried(t *testing.T) {
	const pods = 250
	h := startNodeWithoutDaemon(t, slowPlugin)
	h.requireNoError(h.node.ImportImage(kubernetes, testnode.ImageSpec{Name: testnode.Image}))
	web, pod := h.newContainerInNamespace(kubernetes, "web").runWithNerdctl("always"), h.newContainerInNamespace(kubernetes, "pod").runWithCtrInNamespace("always", "--label", podLabel)
	// measureBytesRead returns the bytes that a new daemon reads in its first two resyncs.
	measureBytesRead := func() (read int) {
		h.restartDaemon()
		time.Sleep(resyncPeriod)
		counters, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", h.node.Restartd().PID()))
		h.requireNoError(err)
		_, err = fmt.Sscanf(string(counters), "rchar: %d", &read)
		h.requireNoError(err)
		return read
	}
	withOne := measureBytesRead()

	conn, err := grpc.NewClient("unix://"+h.node.GetSocketPath(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	h.requireNoError(err)
	defer conn.Close()
	api, ctx := containersapi.NewContainersClient(conn), namespaces.WithNamespace(t.Context(), kubernetes)
	model, err := api.Get(ctx, &containersapi.GetContainerRequest{ID: pod.key.ID})
	h.requireNoError(err)
	delete(model.Container.Labels, policyLabel)
	for i := range pods {
		model.Container.ID = fmt.Sprint("pod", i)
		_, err := api.Create(ctx, &containersapi.CreateContainerRequest{Container: model.Container})
		h.requireNoError(err)
	}
	// A pod's record is some thousands of bytes.
	if withMany := measureBytesRead(); withMany-withOne > 100*pods {
		t.Errorf("the daemon read %d bytes beside one pod, and %d beside %d more", withOne, withMany, pods)
	}

	// Listing tasks queries every shim, with a timeout of 30 s each on this node.
	h.runCommand("pkill", "-STOP", "-f", "containerd-shim.* -id pod ")
	h.requireNoError(h.node.StopRestartd(syscall.SIGKILL))
	web.Exit(1)
	startTime := time.Now()
	h.startDaemon()
	h.assertContains(h.runCommand("restartd", "ps"), "web")
	if elapsed := time.Since(startTime); elapsed > 25*time.Second {
		t.Errorf("a pod's suspended shim blocked the daemon and ps for %v", elapsed)
	}
	web.waitForRunAfter(2, "a crash")
}
