package status_test

import (
	"strings"
	"testing"

	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/internal/status/statustest"
)

func TestDescribeNotReady(t *testing.T) {
	const healthCheckLabel = `nerdctl/healthcheck={"Test":["CMD","true"]}`
	for name, test := range map[string]struct {
		setUp    func(*statustest.Node)
		expected string
	}{
		"running": {
			setUp:    func(node *statustest.Node) { node.Run("web", "always") },
			expected: "",
		},
		"finished": {
			setUp:    func(node *statustest.Node) { node.Run("web", "on-failure").Exit(0) },
			expected: "",
		},
		"in clean-exit-delay": {
			setUp:    func(node *statustest.Node) { node.Run("web", "always", "restartd/clean-exit-delay=1h").Exit(0) },
			expected: "",
		},
		"succeeded without a policy": {
			setUp:    func(node *statustest.Node) { node.Run("web", "no").Exit(0) },
			expected: "",
		},
		"failed without a policy": {
			setUp:    func(node *statustest.Node) { node.Run("web", "no").Exit(3) },
			expected: "not supervised, and ended with code 3",
		},
		"not yet checked": {
			setUp:    func(node *statustest.Node) { node.Run("web", "always", healthCheckLabel) },
			expected: "its health check has not passed yet",
		},
		"running in a crash loop": {
			setUp:    func(node *statustest.Node) { node.Run("web", "always").Save(withRestartCount(3)) },
			expected: "not yet stable after 3 consecutive restarts",
		},
		"in backoff": {
			setUp:    func(node *statustest.Node) { node.Run("web", "always").Exit(0) },
			expected: "backoff",
		},
		"stopped with code 0": {
			setUp:    func(node *statustest.Node) { node.Run("web", "always").SetStopFlag().Exit(0) },
			expected: "stopped by a user",
		},
		"being stopped": {
			setUp:    func(node *statustest.Node) { node.Run("web", "always").SetStopFlag() },
			expected: "asked to stop",
		},
		"exit code in no-restart-codes": {
			setUp:    func(node *statustest.Node) { node.Run("web", "always", "restartd/no-restart-codes=7").Exit(7) },
			expected: "exited",
		},
		"never started": {
			setUp:    func(node *statustest.Node) { node.Create("web", "always") },
			expected: "never started",
		},
	} {
		t.Run(name, func(t *testing.T) {
			node := statustest.New(t)
			test.setUp(node)
			actual := status.DescribeNotReady(node.Find("web"))
			if (actual == "") != (test.expected == "") || !strings.Contains(actual, test.expected) {
				t.Errorf("got %q, expected %q", actual, test.expected)
			}
		})
	}
}

func TestExplainOmitsUnknownUptime(t *testing.T) {
	node := statustest.New(t)
	node.Run("web", "always")
	report := status.Explain(node.Find("web"), true)
	if report.Status != "up" || !strings.Contains(report.Why, "already running") {
		t.Errorf("Status = %q, Why = %q; expected no uptime in either", report.Status, report.Why)
	}
}
