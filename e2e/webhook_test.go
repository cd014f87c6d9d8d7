//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/restartd/restartd/internal/testnode"
)

const (
	urlToken      = "s3cr3tT0ken"
	webhookSecret = "whsec_cmVzdGFydGQgdGVzdCBzZWNyZXQgb2YgMzIgYnl0ZXM="
)

type delivery struct {
	at     time.Time
	header http.Header
	body   string
}

// receiver is a webhook server on the node's loopback.
type receiver struct {
	url        string
	mu         sync.Mutex
	deliveries []delivery
}

// startReceiver starts a server that calls respond with the number of each request, counted from 1.
func (h *host) startReceiver(respond func(requestNumber int, w http.ResponseWriter, r *http.Request)) *receiver {
	listener, err := h.node.Listen()
	h.requireNoError(err)
	rec := &receiver{url: fmt.Sprintf("http://%s/hook/%s?key=%[2]s", listener.Addr(), urlToken)}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // The test checks the body.
		rec.mu.Lock()
		rec.deliveries = append(rec.deliveries, delivery{time.Now(), r.Header, string(body)})
		requestNumber := len(rec.deliveries)
		rec.mu.Unlock()
		respond(requestNumber, w, r)
	})}
	go func() { _ = server.Serve(listener) }()
	h.Cleanup(func() { _ = server.Close() })
	return rec
}

func (r *receiver) getDeliveries() []delivery {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.deliveries)
}

func (h *host) waitForDeliveries(r *receiver, minCount int) {
	h.Helper()
	h.waitForCount("webhook requests", minCount, func() int { return len(r.getDeliveries()) })
}

func TestWebhooksAreSignedAndAggregatedDuringCrashLoop(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	rec := h.startReceiver(func(int, http.ResponseWriter, *http.Request) {})
	h.flags = []string{"--webhook-url", rec.url, "--webhook-secret-file", "/etc/secret", "--node-name", "edge-7", "--max-delay", "100ms"}
	h.runShell(`printf '%s\r\n' "$1" >/etc/secret`, webhookSecret)
	h.startDaemon()
	h.runContainer("job", "on-failure:8").StartCrashLoop(3)
	h.waitUntil("the gave_up message", func() (any, bool) {
		actual := rec.getDeliveries()
		return actual, len(actual) > 0 && strings.Contains(actual[len(actual)-1].body, "gave_up")
	})

	verifier, err := standardwebhooks.NewWebhook(webhookSecret)
	h.requireNoError(err)
	var types []string
	for _, d := range rec.getDeliveries() {
		h.requireNoError(verifier.Verify([]byte(d.body), d.header))
		h.assertContains(d.body, `"node":"edge-7"`, `"name":"job"`, `"lastExitCode":3`)
		types = append(types, strings.TrimPrefix(decodeLines[struct{ Type string }](h, d.body)[0].Type, "container."))
	}
	if expected := "restarted restarted restarted restarted crash_looping gave_up"; strings.Join(types, " ") != expected {
		t.Errorf("messages: %v, expected %s", types, expected)
	}
	h.assertContains(h.runCommand("restartd", "notify-test", "--webhook-url", rec.url), "200 OK")
}

func TestAlertPersistsAcrossPowerCutAndHeartbeatRequiresContainerd(t *testing.T) {
	runWithEachStopSignal(t, func(t *testing.T, stopSignal syscall.Signal) {
		h := startNodeWithoutDaemon(t, testnode.Options{})
		silent := h.startReceiver(func(_ int, w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
		h.flags = []string{"--webhook-url", silent.url}
		h.startDaemon()
		// The boot restarts the container, so only the saved alert records its exit.
		h.runContainer("web", "always", getLabelFlags("no-restart-codes=7")...).Exit(7)
		h.waitForDeliveries(silent, 1)
		h.assertContains(h.runCommand("restartd", "doctor"), "web is down after exit code 7")
		h.requireNoError(h.node.PowerCut())
		h.requireNoError(h.node.PowerOn())

		accept := func(int, http.ResponseWriter, *http.Request) {}
		rec, heartbeats := h.startReceiver(accept), h.startReceiver(accept)
		h.flags = []string{"--webhook-url", rec.url, "--heartbeat-url", heartbeats.url, "--heartbeat-interval", "1s", "--listen", metricsAddress, "--resync", "1s"}
		h.startDaemon()
		h.waitForMetric(`restartd_webhooks_total{outcome="delivered"} 2`, true)
		tried, actual := silent.getDeliveries()[0], rec.getDeliveries()
		if actual[0].header.Get("webhook-id") != tried.header.Get("webhook-id") || actual[0].body != tried.body {
			t.Errorf("request before the power cut: %+v; after it: %+v; expected the same ID and body", tried, actual[0])
		}
		h.assertContains(actual[0].body, "container.gave_up", "stays down after exit code 7")
		h.assertContains(actual[1].body, "node.booted", `"returned":1,"missing":[]`)

		h.requireNoError(h.node.StopRestartd(syscall.SIGTERM))
		h.startDaemon()
		h.runCommand("ctr", "containers", "label", h.runCommand("nerdctl", "ps", "-q", "--no-trunc"), "restartd/dealy=1s")
		h.waitForMetric(`restartd_container_needs_attention{name="web",namespace="default",reason="problem"} 1`, true)
		var heartbeatCount int
		h.restartContainerd(stopSignal, func() {
			h.waitForStatus("/readyz", http.StatusServiceUnavailable)
			time.Sleep(time.Second) // A heartbeat may be in flight.
			heartbeatCount = len(heartbeats.getDeliveries())
			time.Sleep(2500 * ms) // Exceed two heartbeat intervals.
			if heartbeatCount == 0 || len(heartbeats.getDeliveries()) != heartbeatCount {
				t.Errorf("%d heartbeats with containerd, and %d more without", heartbeatCount, len(heartbeats.getDeliveries())-heartbeatCount)
			}
		})
		h.waitForDeliveries(heartbeats, heartbeatCount+1)
		for _, again := range rec.getDeliveries()[2:] {
			if !strings.Contains(again.body, "container.needs_attention") { // On a slow machine, the invalid label causes this message.
				t.Errorf("the next daemon sent %s", again.body)
			}
		}
		h.assertContains(h.runCommand("restartd", "notify-test", "--heartbeat-url", heartbeats.url), "heartbeat: 200 OK")
	})
}

func TestStandbySavesAlertsForDaemon(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	rec := h.startReceiver(func(int, http.ResponseWriter, *http.Request) {})
	h.startWithStandby("--webhook-url", rec.url)
	a := h.runContainer("web", "always", getLabelFlags("no-restart-codes=7")...)
	h.leaveToStandby()
	a.Exit(7)
	h.waitUntil("the alert to be saved", func() (any, bool) {
		alert := a.getLabel("restartd/alert")
		return alert, alert != ""
	})
	a.start("start")
	h.startDaemon()
	h.waitForDeliveries(rec, 1)
	h.assertContains(rec.getDeliveries()[0].body, "stays down after exit code 7")
}

func TestFailingWebhookReceiverDelaysNoRestartAndURLIsRedacted(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	a := h.runContainer("web", "always", getLabelFlags("max-delay=100ms")...)
	// crashWithReceiver crashes the container twice under a daemon that sends to a new receiver.
	crashWithReceiver := func(logged string, answer func(int, http.ResponseWriter, *http.Request)) *receiver {
		rec := h.startReceiver(answer)
		h.flags = []string{"--webhook-url", rec.url, "--listen", metricsAddress, "--debug"}
		h.restartDaemon()
		a.Crash()
		h.waitForDeliveries(rec, 1)
		a.Crash()
		h.waitForLog(logged)
		if status, metrics := h.httpGet("http://" + metricsAddress + "/metrics"); status != http.StatusOK || strings.Contains(h.readLog()+metrics, urlToken) {
			t.Errorf("the scrape gave %d, or the URL's token was shown:\n%s", status, h.readLog())
		}
		return rec
	}

	crashWithReceiver("started", func(_ int, _ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if wait := a.getDelayAfterRun(2); wait > 14*time.Second { // An attempt times out after 15 s.
		t.Errorf("with a hung receiver, a restart took %v", wait)
	}
	busy := crashWithReceiver("delivered again", func(requestNumber int, w http.ResponseWriter, _ *http.Request) {
		if requestNumber == 1 {
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}).getDeliveries()
	if busy[0].header.Get("webhook-id") != busy[1].header.Get("webhook-id") || busy[0].body != busy[1].body || busy[1].at.Sub(busy[0].at) < 2*time.Second {
		t.Errorf("a 429 was followed by %+v, after %+v", busy[1], busy[0])
	}
	crashWithReceiver("302 Found", func(_ int, w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			t.Error("a redirect was followed")
		}
		http.Redirect(w, r, r.RequestURI, http.StatusFound)
	})
	refusing := crashWithReceiver("400 Bad Request", func(_ int, w http.ResponseWriter, r *http.Request) {
		http.Error(w, r.RequestURI, http.StatusBadRequest)
	})
	h.waitForMetric(`restartd_webhooks_total{outcome="rejected"} 2`, true)
	h.assertCommandFails(1, []string{"restartd", "notify-test", "--webhook-url", refusing.url}, "400 Bad Request")
}
