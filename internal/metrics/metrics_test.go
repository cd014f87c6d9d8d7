package metrics

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/restartd/restartd/internal/model"
)

func newEvent(id, name string, kind model.EventKind, state model.ContainerState) model.Event {
	return model.Event{Kind: kind, Namespace: "default", ID: id, Name: name, State: state}
}

func newRunningEvent(id, name string) model.Event {
	return newEvent(id, name, model.EventObserved, model.StateRunning)
}

func newRestartEvent(id, name string, cause model.Cause) model.Event {
	event := newEvent(id, name, model.EventStarted, model.StateRunning)
	event.Cause = cause
	event.Downtime = 200 * time.Millisecond
	return event
}

func newRemovalEvent(id, name string) model.Event {
	return newEvent(id, name, model.EventForgotten, "")
}

// scrapeSeries returns the sample lines that contain substring.
func scrapeSeries(t testing.TB, m *Metrics, substring string) []string {
	t.Helper()
	recorder := httptest.NewRecorder()
	m.newHandler(Probes{}).ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if recorder.Code != http.StatusOK {
		t.Fatalf("scrape: %d %s", recorder.Code, recorder.Body)
	}
	var lines []string
	for line := range strings.Lines(recorder.Body.String()) {
		if !strings.HasPrefix(line, "#") && strings.Contains(line, substring) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

func assertSeries(t *testing.T, m *Metrics, substring string, expected ...string) {
	t.Helper()
	if diff := cmp.Diff(expected, scrapeSeries(t, m, substring)); diff != "" {
		t.Errorf("series with %s (-expected +actual):\n%s", substring, diff)
	}
}

func TestContainerSeriesAreUpdatedAndRemoved(t *testing.T) {
	m := New("v1")
	m.Record(newRunningEvent("a", "web"))
	assertSeries(t, m, `"web"`,
		`restartd_container_restarts{name="web",namespace="default"} 0`,
		`restartd_container_state{name="web",namespace="default",state="running"} 1`,
		`restartd_restarts_total{name="web",namespace="default",reason="failure"} 0`)

	m.Record(newRestartEvent("a", "web", model.CauseOOM))
	failed := newEvent("a", "web", model.EventStartFailed, model.StateBackoff)
	failed.RestartCount = 2
	failed.Delay = 400 * time.Millisecond
	m.Record(failed)
	assertSeries(t, m, `"web"`,
		`restartd_backoff_seconds{name="web",namespace="default"} 0.4`,
		`restartd_container_restarts{name="web",namespace="default"} 2`,
		`restartd_container_start_failing{name="web",namespace="default"} 1`,
		`restartd_container_state{name="web",namespace="default",state="backoff"} 1`,
		`restartd_restarts_total{name="web",namespace="default",reason="failure"} 0`,
		`restartd_restarts_total{name="web",namespace="default",reason="oom"} 1`,
		`restartd_start_failures_total{name="web",namespace="default"} 1`)

	m.CountWebhookOutcome("delivered")
	if problems, err := testutil.GatherAndLint(m.registry); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}

	m.Record(newRemovalEvent("a", "web"))
	assertSeries(t, m, `namespace=`)
}

func TestNeedsAttentionCombinesEventsAndScans(t *testing.T) {
	m := New("v1")
	newConditionEvent := func(id string, condition model.Condition) model.Event {
		event := newRunningEvent(id, id)
		event.Condition = condition
		return event
	}
	formatSeries := func(name string, reason model.Condition) string {
		return fmt.Sprintf(`restartd_container_needs_attention{name="%s",namespace="default",reason="%s"} 1`, name, reason)
	}
	m.Record(newConditionEvent("final", model.ConditionFinalCode))
	m.Record(newConditionEvent("stable", model.ConditionRestarting))
	m.Record(newRunningEvent("recovered", "recovered"))
	m.Record(newRunningEvent("loop", "loop"))
	m.RecordScan([]model.Diagnosis{
		{Event: newConditionEvent("recovered", model.ConditionGaveUp)},
		{Event: newConditionEvent("loop", model.ConditionRestarting)},
		{Event: newRunningEvent("hung", "hung"), Problems: []string{"its shim does not answer"}},
	})
	assertSeries(t, m, "needs_attention",
		formatSeries("final", "final-code"), formatSeries("hung", "problem"), formatSeries("loop", "restarting"))
	m.Record(newRemovalEvent("loop", "loop"))
	m.Record(newRunningEvent("final", "final"))
	assertSeries(t, m, "needs_attention", formatSeries("hung", "problem"))
	m.RecordScan(nil)
	assertSeries(t, m, "needs_attention")
}

func TestNameLabels(t *testing.T) {
	newCrashEvent := func(id, name string) model.Event { return newRestartEvent(id, name, model.CauseFailure) }
	otherNamespaceEvent := newRunningEvent("a", "web")
	otherNamespaceEvent.Namespace = "prod"
	formatSeries := func(name, namespace string, count int) string {
		return fmt.Sprintf(`restartd_restarts_total{name="%s",namespace="%s",reason="failure"} %d`, name, namespace, count)
	}
	for _, test := range []struct {
		name     string
		events   []model.Event
		expected []string
	}{
		{
			"renamed",
			[]model.Event{newCrashEvent("a", "web"), newRunningEvent("a", "api")},
			[]string{formatSeries("api", "default", 1)},
		},
		{
			"re-created after the removal",
			[]model.Event{newCrashEvent("a", "web"), newRemovalEvent("a", "web"), newRunningEvent("b", "web")},
			[]string{formatSeries("web", "default", 0)},
		},
		{
			"re-created before the removal is seen",
			[]model.Event{
				newCrashEvent("a", "web"), newRunningEvent("b", "web"), newCrashEvent("a", "web"), newRemovalEvent("a", "web"),
			},
			[]string{formatSeries("web", "default", 0)},
		},
		{
			"one name twice",
			[]model.Event{newCrashEvent("a", "web"), newRunningEvent("b", "web"), newCrashEvent("a", "web")},
			[]string{formatSeries("web", "default", 0), formatSeries("web@a", "default", 2)},
		},
		{
			"suffixed name is also in use",
			[]model.Event{newCrashEvent("a", "web"), newRunningEvent("b", "web"), newRunningEvent("c", "web@a")},
			[]string{formatSeries("web", "default", 0), formatSeries("web@a", "default", 0), formatSeries("web@a@a", "default", 1)},
		},
		{
			"one name in two namespaces",
			[]model.Event{newCrashEvent("a", "web"), otherNamespaceEvent},
			[]string{formatSeries("web", "default", 1), formatSeries("web", "prod", 0)},
		},
		{
			"names that differ only in invalid UTF-8",
			[]model.Event{newCrashEvent("a", "w\xff"), newRunningEvent("b", "w\xfe")},
			[]string{formatSeries("w\uFFFD", "default", 0), formatSeries("w\uFFFD@a", "default", 1)},
		},
		{
			"quotes and line breaks",
			[]model.Event{newRunningEvent("a", "x\"} 1\nup")},
			[]string{formatSeries(`x\"} 1\nup`, "default", 0)},
		},
		{
			"event without a container",
			[]model.Event{{Kind: model.EventProblem, Detail: "disk full"}},
			nil,
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			m := New("v1")
			for _, event := range test.events {
				m.Record(event)
			}
			assertSeries(t, m, "restartd_restarts_total", test.expected...)
		})
	}
}

func TestDowntimeExcludesBootsAndPlannedRestarts(t *testing.T) {
	m := New("v1")
	for _, cause := range []model.Cause{model.CauseFailure, model.CauseBoot, model.CausePlanned} {
		m.Record(newRestartEvent("a", "web", cause))
	}
	assertSeries(t, m, "restartd_downtime_seconds_sum", "restartd_downtime_seconds_sum 0.2")
	assertSeries(t, m, "restartd_downtime_seconds_count", "restartd_downtime_seconds_count 1")
}

func TestDaemonSeries(t *testing.T) {
	m := New("v1.2.3")
	assertSeries(t, m, "restartd_build_info", `restartd_build_info{version="v1.2.3"} 1`)
	m.SetConnected(true)
	assertSeries(t, m, "restartd_containerd", "restartd_containerd_connected 1")
	m.SetConnected(false)
	assertSeries(t, m, "restartd_containerd", "restartd_containerd_connected 0")
	m.RecordSync(time.UnixMilli(1500))
	assertSeries(t, m, "restartd_last_sync", "restartd_last_sync_timestamp_seconds 1.5")
	m.CountWebhookOutcome("dropped")
	assertSeries(t, m, `"dropped"`, `restartd_webhooks_total{outcome="dropped"} 1`)
}

func TestConcurrentScrapesKeepRestartCount(t *testing.T) {
	m := New("v1")
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 500 {
				m.Record(newRestartEvent("a", "web", model.CauseFailure))
			}
		})
	}
	for range 10 {
		scrapeSeries(t, m, "web")
	}
	wg.Wait()
	assertSeries(t, m, "restartd_restarts_total", `restartd_restarts_total{name="web",namespace="default",reason="failure"} 2000`)
}

func BenchmarkScrape(b *testing.B) {
	for _, count := range []int{10, 100, 1000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			m := New("v1")
			for i := range count {
				m.Record(newRestartEvent(fmt.Sprintf("%064x", i), fmt.Sprint("web-", i), model.CauseFailure))
			}
			handler := m.newHandler(Probes{})
			request := httptest.NewRequest(http.MethodGet, "/metrics", nil)
			b.ReportAllocs()
			for b.Loop() {
				handler.ServeHTTP(&httptest.ResponseRecorder{}, request)
			}
		})
	}
}
