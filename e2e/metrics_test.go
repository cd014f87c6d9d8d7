//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/restartd/restartd/internal/testnode"
)

const metricsAddress = "127.0.0.1:9479"

func (h *host) waitForStatus(path string, expected int) {
	h.Helper()
	h.waitUntil(fmt.Sprint(path, " to respond with ", expected), func() (any, bool) {
		status, _ := h.httpGet("http://" + metricsAddress + path)
		return status, status == expected
	})
}

func (h *host) waitForMetric(line string, present bool) {
	h.Helper()
	h.waitUntil(fmt.Sprintf("%s to be in the metrics: %v", line, present), func() (any, bool) {
		status, body := h.httpGet("http://" + metricsAddress + "/metrics")
		return body, status == http.StatusOK && strings.Contains(body, line) == present
	})
}

func getPrometheusProgramPath(t *testing.T, name string) string {
	t.Helper()
	dir, err := testnode.GetToolDirectory("prometheus-debian")
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, name)
}

func TestAlertRules(t *testing.T) {
	promtool := exec.Command(getPrometheusProgramPath(t, "promtool"), "test", "rules", "alerts_test.yaml")
	promtool.Dir = filepath.Join(testnode.GetCheckoutPath(), "deploy/prometheus")
	if out, err := promtool.CombinedOutput(); err != nil || !strings.Contains(string(out), "SUCCESS") {
		t.Errorf("promtool: %v\n%s", err, out)
	}
}

func TestPrometheusScrapesMetricsAndFiresAlert(t *testing.T) {
	h := startNode(t, "--listen", metricsAddress)
	h.runShell(`printf '%s\n' "$1" >/var/tmp/prometheus.yaml`, fmt.Sprintf(`{
		global: {scrape_interval: 1s, evaluation_interval: 1s}, rule_files: [%s/deploy/prometheus/alerts.yaml],
		scrape_configs: [{job_name: restartd, static_configs: [{targets: ["%s"]}]}]}`, testnode.GetCheckoutPath(), metricsAddress))
	_, err := h.node.Start(getPrometheusProgramPath(t, "prometheus"), "--config.file", "/var/tmp/prometheus.yaml",
		"--storage.tsdb.path", "/var/tmp/tsdb", "--web.listen-address", "127.0.0.1:9090")
	h.requireNoError(err)
	h.runContainer("job", "on-failure:2").StartCrashLoop(1)
	for _, query := range []string{
		`restartd_restarts_total{namespace="default",name="job",reason="failure"} == 2`,
		`restartd_downtime_seconds_count == 2`, `ALERTS{alertname="RestartdContainerGaveUp",name="job",alertstate="firing"}`,
	} {
		h.waitUntil(query, func() (any, bool) {
			_, body := h.httpGet("http://127.0.0.1:9090/api/v1/query?query=" + url.QueryEscape(query))
			return body, strings.Contains(body, `"value"`)
		})
	}
	h.runCommand("nerdctl", "rm", "job")
	h.waitForMetric(`name="job"`, false)
}

func TestReadinessTracksContainerdAndBusyPortIsRetried(t *testing.T) {
	runWithEachStopSignal(t, func(t *testing.T, stopSignal syscall.Signal) {
		h := startNodeWithoutDaemon(t, testnode.Options{})
		portListener, err := h.node.Start("busybox", "httpd", "-f", "-p", metricsAddress)
		h.requireNoError(err)
		h.waitForStatus("/healthz", http.StatusNotFound)
		h.flags = []string{"--listen", metricsAddress}
		h.startDaemon()
		h.waitForLog("cannot serve metrics")
		h.runCommand("mkdir", "/var/tmp/data")
		a := h.runContainer("web", "always", "-v", "/var/tmp/data:/data")
		a.Crash()
		h.requireNoError(portListener.Stop(syscall.SIGKILL))
		h.waitForStatus("/readyz", http.StatusOK)

		h.restartContainerd(stopSignal, func() {
			h.waitForStatus("/readyz", http.StatusServiceUnavailable)
			h.waitForStatus("/healthz", http.StatusOK)
			h.waitForMetric("restartd_containerd_connected 0", true)
		})
		h.waitForStatus("/readyz", http.StatusOK)

		const failing = `restartd_container_start_failing{name="web",namespace="default"} 1`
		h.runCommand("rmdir", "/var/tmp/data")
		a.Exit(1)
		h.waitForMetric(failing, true)
		h.runCommand("mkdir", "/var/tmp/data")
		h.waitForMetric(failing, false)
	})
}
