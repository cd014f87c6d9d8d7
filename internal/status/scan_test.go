package status_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/containerd/fake"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/internal/status/statustest"
)

func TestNeedsAttention(t *testing.T) {
	node := statustest.New(t)
	node.Run("running", "always")
	node.Run("crashed", "always").Exit(1)
	node.Run("finished", "on-failure").Exit(0)
	node.Run("final", "always", "restartd/no-restart-codes=7").Exit(7)
	node.Run("planned", "always", "restartd/clean-exit-delay=1m").Exit(0)
	node.Run("stopped", "always").SetStopFlag().Exit(0)
	node.Run("typo", "allways")
	node.Run("unknown-setting", "always", "restartd/dealy=1s")
	node.Run("after-running", "always", "restartd/after=running,crashed,finished")
	node.Run("after-stopped", "always", "restartd/after=stopped")
	node.Run("after-nobody", "always", "restartd/after=nobody")
	node.Run("stopped-after-stopped", "always", "restartd/after=stopped").SetStopFlag().Exit(0)
	items := node.EvaluateAll()
	var actual []string
	for _, item := range items {
		if item.NeedsAttention() {
			actual = append(actual, item.Container.Name)
		}
	}
	expected := []string{"after-nobody", "after-stopped", "crashed", "final", "typo", "unknown-setting"}
	if !slices.Equal(actual, expected) {
		t.Errorf("got %v, expected %v", actual, expected)
	}
}

func TestUnresponsiveShimKeepsSavedState(t *testing.T) {
	node := statustest.New(t)
	node.Run("web", "always").Save()
	node.Client.InjectFault = func(call fake.Call) (fault fake.Fault) {
		if call.Op == "Task" {
			fault.InjectedError = errdefs.ErrUnavailable
		}
		return fault
	}
	item := node.Find("web")
	if item.Peer.Status != model.StateRunning || len(item.Problems) != 1 ||
		!strings.Contains(item.Problems[0], "shim does not answer") {
		t.Errorf("state %s, problems %q; expected running and one problem about the shim", item.Peer.Status, item.Problems)
	}
}

func TestSelectByNameOrID(t *testing.T) {
	node := statustest.New(t)
	node.Run("4f1c", "always", "nerdctl/name=web")
	node.Run("4f2d", "always", "nerdctl/name=worker")
	for _, test := range []struct{ name, request, expected string }{
		{"name", "web", "4f1c"},
		{"qualified name with whitespace", " default/worker ", "4f2d"},
		{"ID prefix", "4f1", "4f1c"},
		{"ambiguous ID prefix", "4f", "could be any of"},
		{"misspelled name", "wbe", "did you mean default/web"},
		{"unknown name", "database", "those with a restart policy are"},
		{"other namespace", "other/web", "no container"},
		{"empty name", "default/", "empty"},
	} {
		t.Run(test.name, func(t *testing.T) {
			if actual := formatSelection(t, node, "", test.request); !strings.Contains(actual, test.expected) {
				t.Errorf("Select(%q) = %q, expected %q", test.request, actual, test.expected)
			}
		})
	}
}

// hookedAPI calls beforeListContainers between a scan's task list and its container list.
type hookedAPI struct {
	containerd.API
	beforeListContainers func()
}

func (h hookedAPI) ListContainers(ctx context.Context, namespace string, visit func(containerd.Container)) error {
	h.beforeListContainers()
	return h.API.ListContainers(ctx, namespace, visit)
}

func TestCrashBetweenTaskAndContainerListsIsNotUserStart(t *testing.T) {
	node := statustest.New(t)
	web := node.Run("web", "always").Save()
	api := hookedAPI{API: node.Client, beforeListContainers: func() { web.Exit(1).Save() }}
	scan, err := status.NewScan(t.Context(), api, "2.4.2", node.NodeConfig, "")
	if err != nil {
		t.Fatal(err)
	}
	items, err := scan.EvaluateAll(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if actual := items[0].GetStatusEvent(); actual.State != model.StateBackoff || actual.RestartCount != 1 {
		t.Errorf("state %s, restart count %d; expected backoff and 1", actual.State, actual.RestartCount)
	}
}
