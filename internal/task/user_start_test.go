package task_test

import (
	"testing"
	"testing/synctest"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/containerd/fake"
	"github.com/restartd/restartd/internal/status/statustest"
	"github.com/restartd/restartd/internal/task"
)

func TestStartByUserRetriesFailedCreateOnceWithoutRemovalLock(t *testing.T) {
	for name, test := range map[string]struct {
		labels          []string
		failureCount    int
		expectedRunning bool
	}{
		"ctr, one failure":     {nil, 1, true},
		"ctr, two failures":    {nil, 2, false},
		"nerdctl, one failure": {[]string{"nerdctl/name=web"}, 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				node := statustest.New(t)
				node.Run("web", "always", test.labels...).Exit(1)
				remainingFailures := test.failureCount
				node.Client.InjectFault = func(call fake.Call) fake.Fault {
					if call.Op != "Create" || remainingFailures == 0 {
						return fake.Fault{}
					}
					remainingFailures--
					return fake.Fault{InjectedError: errdefs.ErrUnknown}
				}
				err := task.NewRunner(node.Client, node.Client).StartByUser(t.Context(), &node.Find("web").Container, "", false)
				isRunning := node.Find("web").Task.IsAlive()
				if isRunning != test.expectedRunning || (err == nil) != test.expectedRunning {
					t.Errorf("running: %t, expected %t; error: %v", isRunning, test.expectedRunning, err)
				}
			})
		})
	}
}
