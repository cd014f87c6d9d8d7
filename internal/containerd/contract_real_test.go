//go:build e2e

package containerd_test

import (
	"cmp"
	"context"
	"syscall"
	"testing"
	"time"

	containersapi "github.com/containerd/containerd/api/services/containers/v1"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/health"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/internal/task"
	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
)

func TestContractOnRealContainerd(t *testing.T) {
	for _, version := range []testnode.Version{testnode.Latest, testnode.V17, testnode.Debian} {
		t.Run(cmp.Or(string(version), "latest"), func(t *testing.T) {
			t.Parallel()
			runContract(t, newRealBackend(t, testnode.StartForTest(t, testnode.Options{Version: version})))
		})
	}
}

func newRealBackend(t *testing.T, node *testnode.Node) backend {
	client, err := containerd.NewClient(node.GetSocketPath())
	requireNoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	// The subtests run in their own goroutines, which must not call t.Fatal on this t.
	assertNoError := func(err error) {
		if err != nil {
			t.Error(err)
		}
	}
	runCommand := func(argv ...string) {
		_, err := node.Run(argv...)
		assertNoError(err)
	}
	signalShim := func(signal string, key model.ContainerKey) {
		runCommand("pkill", signal, "-f", "containerd-shim.* -id "+key.ID+" ")
	}
	workloads := map[model.ContainerKey]workload.Workload{}
	return backend{
		Runner:   task.NewRunner(client, nerdctl.FileLocks{}),
		Executor: health.TaskExecutor{Client: client},
		stateDir: t.TempDir(),
		addContainer: func(key model.ContainerKey, labels map[string]string) {
			program, err := node.Workload(key.ID)
			assertNoError(err)
			workloads[key] = program
			argv := []string{"ctr", "containers", "create", "--mount", program.GetMountFlag()}
			for label, value := range labels {
				argv = append(argv, "--label", label+"="+value)
			}
			runCommand(append(argv, testnode.Image, key.ID)...)
		},
		exitTask: func(key model.ContainerKey, code uint32) {
			_, err := testnode.WaitUntil("the workload of "+key.ID+" to run", waitOptions, func() (bool, bool) {
				isRunning := workloads[key].IsRunning()
				return isRunning, isRunning
			})
			assertNoError(err)
			assertNoError(workloads[key].Exit(int(code)))
		},
		pauseTask: func(key model.ContainerKey) { runCommand("ctr", "tasks", "pause", key.ID) },
		// ctr refuses a container that has a task. The server does not.
		removeContainer: func(key model.ContainerKey) {
			conn, err := grpc.NewClient("unix://"+node.GetSocketPath(), grpc.WithTransportCredentials(insecure.NewCredentials()))
			assertNoError(err)
			defer conn.Close()
			_, err = containersapi.NewContainersClient(conn).Delete(namespaces.WithNamespace(t.Context(), key.Namespace),
				&containersapi.DeleteContainerRequest{ID: key.ID})
			assertNoError(err)
		},
		killShim: func(key model.ContainerKey) { signalShim("-KILL", key) },
		abandonDelete: func(key model.ContainerKey) {
			signalShim("-STOP", key)
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(5*time.Second, cancel)
			if client.DeleteTask(ctx, key) == nil {
				t.Error("DeleteTask succeeded while the shim was stopped by SIGSTOP")
			}
			time.Sleep(5 * time.Second) // Let containerd process the cancellation.
			signalShim("-CONT", key)
		},
		restartContainerd: func() {
			assertNoError(node.StopContainerd(syscall.SIGKILL))
			assertNoError(node.StartContainerd())
		},
		reboot: func() {
			assertNoError(node.PowerCut())
			assertNoError(node.PowerOn())
		},
		pollRestartPlugin: func() {},
	}
}
