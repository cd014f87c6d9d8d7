package status_test

import (
	"strings"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/internal/status/statustest"
	"github.com/restartd/restartd/store"
)

func withRestartCount(count int) func(*store.State) {
	return func(state *store.State) {
		state.Boot.Count = count
		state.Boot.ConsecutiveRestarts = count
	}
}

func withStopAge(age time.Duration) func(*store.State) {
	return func(state *store.State) {
		state.Phase = store.StopRequested{Stop: store.Stop{At: state.GetStop().At.Add(-age)}}
	}
}

func withWaitingFor(entries string) func(*store.State) {
	return func(state *store.State) {
		pending := state.Phase.(store.Pending)
		pending.ScheduledStart.WaitingFor = entries
		state.Phase = pending
	}
}

// renderExplanation returns the output of explain for the container web.
func renderExplanation(t *testing.T, node *statustest.Node, daemonRunning bool) string {
	t.Helper()
	var out strings.Builder
	if err := status.Explain(node.Find("web"), daemonRunning).Write(&out, false); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// assertContains checks that output contains each of expected, after collapsing its whitespace.
func assertContains(t *testing.T, output string, expected ...string) {
	t.Helper()
	collapsed := strings.Join(strings.Fields(output), " ")
	for _, substring := range expected {
		if !strings.Contains(collapsed, substring) {
			t.Errorf("%q is missing from:\n%s", substring, output)
		}
	}
}

func TestExplain(t *testing.T) {
	const untilUser = "until a user starts it, even through a reboot"
	const untilBoot = "until a user starts it or the host reboots"
	for name, test := range map[string]struct {
		setUp    func(*statustest.Node)
		expected []string
	}{
		"no policy": {
			setUp:    func(node *statustest.Node) { node.Run("web", "no") },
			expected: []string{"not supervised", "It has no restart policy."},
		},
		"no policy, and down": {
			setUp:    func(node *statustest.Node) { node.Run("web", "no").Exit(1) },
			expected: []string{"It is not running. It has no restart policy.", "restartd start web"},
		},
		"waiting": {
			setUp: func(node *statustest.Node) {
				node.Run("db", "always").Exit(1)
				node.Run("web", "always", "restartd/after=db:healthy").Exit(1).Save(withWaitingFor("db:healthy, seed:completed, vpn"))
			},
			expected: []string{"once db is healthy and seed has completed and vpn is ready"},
		},
		"invalid policy": {
			setUp:    func(node *statustest.Node) { node.Run("web", "allways") },
			expected: []string{"web: invalid", "use no, always"},
		},
		"never started": {
			setUp:    func(node *statustest.Node) { node.Create("web", "always") },
			expected: []string{"web: created", "restartd start web"},
		},
		"running": {
			setUp:    func(node *statustest.Node) { node.Run("web", "always").Save(withRestartCount(2)) },
			expected: []string{"If it fails now, it is restarted after 400ms."},
		},
		"running at the restart limit": {
			setUp:    func(node *statustest.Node) { node.Run("web", "on-failure:2").Save(withRestartCount(2)) },
			expected: []string{"it stays down: the limit of on-failure"},
		},
		"crash loop": {
			setUp:    func(node *statustest.Node) { node.Run("web", "always").Save(withRestartCount(7)).Exit(139) },
			expected: []string{"web: backoff", "ended by SIGSEGV", "8 consecutive exits", "grown to 13s"},
		},
		"finished": {
			setUp:    func(node *statustest.Node) { node.Run("web", "on-failure", "restartd/no-restart-codes=7").Exit(7) },
			expected: []string{"web: exited", untilUser},
		},
		"stopped": {
			setUp:    func(node *statustest.Node) { node.Run("web", "unless-stopped").SetStopFlag().Exit(0) },
			expected: []string{"A user stopped it.", untilUser},
		},
		"stopped with policy always": {
			setUp:    func(node *statustest.Node) { node.Run("web", "always").SetStopFlag().Exit(0) },
			expected: []string{untilBoot},
		},
		"failed removal": {
			setUp: func(node *statustest.Node) {
				node.Run("web", "always", "nerdctl/name=web").Save().SetLabels("nerdctl/error=cannot delete running task").Exit(137)
			},
			expected: []string{"tried to remove it", untilUser},
		},
		"give-up-after reached before a reboot": {
			setUp: func(node *statustest.Node) {
				node.Run("web", "on-failure", "restartd/give-up-after=3").Save(withRestartCount(3)).Exit(1)
				time.Sleep(time.Second / 4) // An exit immediately before a reboot could be attributed to the shutdown.
				node.Container("web").Save()
				node.Reboot()
			},
			expected: []string{"web: gave-up", "After 3 consecutive restarts", untilUser},
		},
		"signalled": {
			setUp:    func(node *statustest.Node) { node.Run("web", "always").SetStopFlag().Save(withStopAge(time.Second)) },
			expected: []string{"it stays down: stopped by a user"},
		},
		"signalled, with a stale stop flag": {
			setUp: func(node *statustest.Node) {
				node.Client.Server.Wall = func() time.Time { return time.Now().Add(-12 * time.Second) }
				node.Run("web", "always").SetStopFlag().Save(withStopAge(12 * time.Second))
				node.StaleStopAfter = time.Second
			},
			expected: []string{"it is restarted after 100ms", "the stop flag was cleared"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			node := statustest.New(t)
			test.setUp(node)
			assertContains(t, renderExplanation(t, node, true), test.expected...)
		})
	}
}

func TestExplainWithoutDaemon(t *testing.T) {
	node := statustest.New(t)
	node.Run("web", "always").Exit(1)
	actual := renderExplanation(t, node, false)
	if !strings.Contains(actual, "Next      Nothing, since no restartd daemon") ||
		!strings.Contains(actual, "systemctl start restartd") {
		t.Error(actual)
	}
}

func TestExplainEscapesNameAndOmitsItFromCommands(t *testing.T) {
	node := statustest.New(t)
	node.Run("web", "always", "nerdctl/name=\x1b[2J; reboot").Exit(1)
	actual := renderExplanation(t, node, true)
	if strings.Contains(actual, "\x1b") || !strings.Contains(actual, `\x1b[2J; reboot`) ||
		!strings.Contains(actual, "restartd start web ") {
		t.Errorf("%q", actual)
	}
}

func withHealth(health model.Health, detail string) func(*store.State) {
	return func(state *store.State) {
		state.Run.Health = model.HealthResult{Status: health, Detail: detail}
		entry := store.HistoryEntry{At: time.Now(), Event: store.HistoryNote, Detail: string(health) + ": " + detail}
		state.Lifetime.History = append(state.Lifetime.History, entry)
	}
}

func TestExplainReportsHealth(t *testing.T) {
	const failure = "the check exited with code 1: Error: Unknown option 'you'. Use 'mosquitto_pub --help' to see usage."
	for health, expected := range map[model.Health][]string{
		model.HealthHealthy:  {"It is healthy."},
		model.HealthStarting: {"Its health check has not passed yet."},
		model.HealthUnhealthy: {
			"to see usage. It",
			"restartd restart web",
			" unhealthy: the check exited with code 1: Error: Unknown option 'you'. Us...",
		},
	} {
		t.Run(string(health), func(t *testing.T) {
			node := statustest.New(t)
			node.Run("web", "always", `nerdctl/healthcheck={"Test":["CMD","true"]}`).Save(withHealth(health, failure))
			assertContains(t, renderExplanation(t, node, true), expected...)
		})
	}
}

func TestExplainAfterBootMentionsOnlyRunningDaemon(t *testing.T) {
	node := statustest.New(t)
	node.Run("web", "always").Save()
	node.Reboot()
	for name, daemonRunning := range map[string]bool{"with daemon": true, "without daemon": false} {
		t.Run(name, func(t *testing.T) {
			actual := renderExplanation(t, node, daemonRunning)
			if !strings.Contains(actual, "lost power or shut down") || strings.Contains(actual, "was back") != daemonRunning {
				t.Errorf("unexpected output:\n%s", actual)
			}
		})
	}
}

func TestExplainPreservesLogIndentation(t *testing.T) {
	report := status.Report{Timeline: []status.TimelineEntry{{}}, LastOutput: []status.OutputLine{{Text: "\tmain.go:7\x1b"}}}
	var out strings.Builder
	if err := report.Write(&out, false); err != nil || !strings.Contains(out.String(), `|     main.go:7\x1b`) {
		t.Errorf("%q, %v", &out, err)
	}
}
