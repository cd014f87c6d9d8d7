package notify_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/containerd/errdefs"
	"github.com/google/go-cmp/cmp"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/restartd/restartd/internal/containerd/fake"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/notify"
	"github.com/restartd/restartd/internal/status/statustest"
	"github.com/restartd/restartd/store"
	"github.com/restartd/restartd/watcher"
)

// request is what the receiver has read.
type request struct {
	id, body string
	// summary is the type and the container, such as "gave_up web".
	summary, message string
	isAccepted       bool
}

// receiver is a webhook server on loopback. It disables keep-alive, since synctest's
// clock does not advance while a goroutine reads a connection.
type receiver struct {
	mu sync.Mutex
	// responder returns the status code for a request, or abortConnection.
	responder func(summary string) int
	requests  []request
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body) // A truncated body fails the test's assertions.
	var payload struct {
		Type string
		Data struct{ Name, Message string }
	}
	_ = json.Unmarshal(body, &payload)
	summary := strings.TrimSpace(strings.TrimPrefix(payload.Type, "container.") + " " + payload.Data.Name)
	r.mu.Lock()
	defer r.mu.Unlock()
	code := r.responder(summary)
	r.requests = append(r.requests, request{
		id:         req.Header.Get("Webhook-Id"),
		body:       string(body),
		summary:    summary,
		message:    payload.Data.Message,
		isAccepted: code == http.StatusOK,
	})
	if code == abortConnection {
		panic(http.ErrAbortHandler)
	}
	w.WriteHeader(code)
}

// abortConnection is the status code that makes the receiver close the connection without a response.
const abortConnection = 0

func (r *receiver) respondWithStatus(code int) { r.setResponder(func(string) int { return code }) }

func (r *receiver) setResponder(responder func(summary string) int) {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.responder = responder
}

// drainRequests returns the requests since the last call.
func (r *receiver) drainRequests() (requests []request) {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	requests = r.requests
	r.requests = nil
	return requests
}

// node is the watcher, the tracker and the sender, on the fake containerd and synctest's clock.
type node struct {
	*statustest.Node
	*receiver
	t             *testing.T
	server        *fake.Server
	url, bootFile string
	bootedAt      time.Time
	// webhookEvents is the value of --webhook-events.
	webhookEvents string
	// isStandby makes the next daemon run without a sender.
	isStandby bool

	// The server's lock guards these.
	faults     map[string]fault
	client     *fake.Client
	writeCount int
	diagnoses  []model.Diagnosis

	stopDaemon func()
}

// fault holds the failures that are injected into a container.
type fault struct {
	// exitCode, if not 0, makes each task exit with that code after a second.
	exitCode uint32
	// failingOp is the fake.Call.Op that fails.
	failingOp string
	// probeFailure is the result of each health probe. It is empty for a success.
	probeFailure string
}

func runWithNode(t *testing.T, test func(*node)) {
	t.Helper()
	webhookReceiver := &receiver{responder: func(string) int { return http.StatusOK }}
	server := httptest.NewUnstartedServer(webhookReceiver)
	server.Config.SetKeepAlivesEnabled(false)
	server.Start()
	defer server.Close()
	synctest.Test(t, func(t *testing.T) {
		n := &node{
			Node:     statustest.New(t),
			receiver: webhookReceiver,
			t:        t,
			url:      server.URL,
			bootFile: filepath.Join(t.TempDir(), "boot"),
			bootedAt: time.Now(),
			faults:   map[string]fault{},
		}
		n.server = n.Client.Server
		n.startDaemon()
		defer time.Sleep(time.Minute) // Let the timers of injected exits expire.
		defer func() { n.stopDaemon() }()
		test(n)
	})
}

func getKey(name string) model.ContainerKey {
	return model.ContainerKey{Namespace: "default", ID: name}
}

// mutateServer calls change with the server locked, and then sleeps 10 ms so that the daemon can react.
func (n *node) mutateServer(change func()) {
	n.server.Lock()
	change()
	n.server.Unlock()
	time.Sleep(10 * time.Millisecond)
}

func (n *node) runContainer(name, policy string, labels ...string) {
	n.mutateServer(func() { n.Run(name, policy, labels...) })
}

func (n *node) exitTask(name string, code uint32) {
	n.mutateServer(func() { n.server.Exit(getKey(name), code) })
}

// crashTask makes the task exit with code 1 crashCount times. Each new task runs for longer than stable-after.
func (n *node) crashTask(name string, crashCount int) {
	for range crashCount {
		n.exitTask(name, 1)
		time.Sleep(15 * time.Second)
	}
}

func (n *node) setFault(name string, injected fault) {
	n.mutateServer(func() {
		n.faults[name] = injected
		if injected.exitCode != 0 {
			n.server.Exit(getKey(name), injected.exitCode)
		}
	})
}

func (n *node) newClient() *fake.Client {
	return &fake.Client{
		Server: n.server,
		Check:  func(key model.ContainerKey) string { return n.faults[key.ID].probeFailure },
		InjectFault: func(call fake.Call) (fault fake.Fault) {
			if n.faults[call.ID].failingOp == call.Op {
				fault.InjectedError = errdefs.ErrUnknown
			}
			return fault
		},
		After: func(call fake.Call, err error) {
			if call.Op == "SetLabels" {
				n.writeCount++
			}
			if code := n.faults[call.ID].exitCode; call.Op == "Start" && err == nil && code != 0 {
				n.scheduleExit(call.ContainerKey, code)
			}
		},
	}
}

// scheduleExit makes the current task exit with code after a second, unless it has been replaced.
// Call it with the server locked.
func (n *node) scheduleExit(key model.ContainerKey, code uint32) {
	task := n.server.Task(key)
	time.AfterFunc(time.Second, func() {
		n.server.Lock()
		defer n.server.Unlock()
		if n.server.Task(key).IsSame(task) {
			n.server.Exit(key, code)
		}
	})
}

// diagnosisRecorder also keeps the result of the last scan, as the metrics do.
type diagnosisRecorder struct {
	*notify.Tracker
	node *node
}

func (r diagnosisRecorder) EndScan(failing []model.Diagnosis) {
	r.Tracker.EndScan(failing)
	r.node.server.Lock()
	defer r.node.server.Unlock()
	r.node.diagnoses = failing
}

func (n *node) startDaemon() {
	log, _ := logtest.NewNullLogger()
	sender, err := notify.NewSender(notify.SenderConfig{URL: n.url, NodeName: "edge-1"}, log)
	if err != nil {
		n.t.Fatal(err)
	}
	topics, err := notify.ParseTopics(n.webhookEvents)
	if err != nil {
		n.t.Fatal(err)
	}
	client := n.newClient()
	n.client = client
	bootedAt := n.bootedAt
	now := func() model.Timestamp { return model.Timestamp{Wall: time.Now(), Uptime: time.Since(bootedAt)} }
	cfg := notify.TrackerConfig{
		BootToken: n.BootToken, Containerd: client, Topics: topics, BootFile: n.bootFile, Log: log, Now: now,
		CountOutcome: func(model.DeliveryOutcome) {},
		Send: func(ctx context.Context, message notify.Message, onRetry func()) error {
			n.server.Lock()
			isDead := client.Dead
			n.server.Unlock()
			if isDead {
				<-ctx.Done()
				return ctx.Err()
			}
			return sender.Send(ctx, message, onRetry)
		},
	}
	if n.isStandby {
		cfg.Send = nil
	}
	tracker := notify.NewTracker(cfg)
	w := watcher.New(watcher.Config{
		NodeConfig: n.NodeConfig, Containerd: client, Locks: client, Probes: client,
		Resync: 2 * time.Minute, MaxStarts: 4, Log: log, Now: now,
		Diagnoses:          diagnosisRecorder{Tracker: tracker, node: n},
		OnSupervisionStart: tracker.LoadContainer,
		Sink:               tracker.Record,
		OnConnectionChange: func(bool) error { return nil },
		OnSync:             func(time.Time) {},
	})
	watcherCtx, cancelWatcher := context.WithCancel(n.t.Context())
	trackerCtx, cancelTracker := context.WithCancel(n.t.Context())
	var daemon sync.WaitGroup
	daemon.Go(func() { tracker.Run(trackerCtx, w.CheckReadiness) })
	daemon.Go(func() {
		defer cancelTracker()
		_ = w.Run(watcherCtx) // Only OnConnectionChange can make it fail.
	})
	n.stopDaemon = func() {
		cancelWatcher()
		daemon.Wait()
	}
	time.Sleep(10 * time.Millisecond)
}

// killDaemon simulates SIGKILL: the daemon saves nothing more, and the receiver aborts its remaining requests.
func (n *node) killDaemon() {
	n.mu.Lock()
	responder := n.responder
	n.mu.Unlock()
	n.respondWithStatus(abortConnection)
	n.mutateServer(func() { n.client.Dead = true })
	n.stopDaemon()
	n.setResponder(responder)
}

func (n *node) restartDaemon() {
	n.stopDaemon()
	n.startDaemon()
}

func (n *node) cutPower() {
	n.killDaemon()
	n.mutateServer(n.Reboot)
	n.bootedAt = time.Now()
	n.startDaemon()
}

// drainDelivered drains the requests, and returns the summaries and messages of the accepted ones.
func (n *node) drainDelivered() (summaries, messages []string) {
	for _, r := range n.drainRequests() {
		if r.isAccepted {
			summaries = append(summaries, r.summary)
			messages = append(messages, r.message)
		}
	}
	return summaries, messages
}

// assertDelivered sleeps for duration, and then compares the delivered summaries with expected.
// It returns the last message, or "" if there is none.
func (n *node) assertDelivered(duration time.Duration, expected ...string) (lastMessage string) {
	n.t.Helper()
	time.Sleep(duration)
	actual, messages := n.drainDelivered()
	if diff := cmp.Diff(expected, actual); diff != "" {
		n.t.Errorf("delivered (-expected +actual):\n%s%s", diff, strings.Join(messages, "\n"))
	}
	if len(messages) == 0 {
		return ""
	}
	return messages[len(messages)-1]
}

func (n *node) assertContains(actual, expected string) {
	n.t.Helper()
	if !strings.Contains(actual, expected) {
		n.t.Errorf("%q is missing from %q", expected, actual)
	}
}

// assertWriteCount checks the number of label writes since the last call.
func (n *node) assertWriteCount(expected int) {
	n.t.Helper()
	n.mutateServer(func() {
		if n.writeCount != expected {
			n.t.Errorf("%d label writes, expected %d", n.writeCount, expected)
		}
		n.writeCount = 0
	})
}

func (n *node) assertDiagnosisCount(expected int) {
	n.t.Helper()
	n.mutateServer(func() {
		if len(n.diagnoses) != expected {
			n.t.Errorf("diagnoses of the last scan = %+v, expected %d", n.diagnoses, expected)
		}
	})
}

func (n *node) getLabel(name, label string) (value string) {
	n.mutateServer(func() {
		record, _ := n.server.Record(getKey(name)) // A missing container has no labels.
		value = record.Labels[label]
	})
	return value
}

func (n *node) patchLabels(name string, patch store.Patch) {
	n.mutateServer(func() {
		if err := n.server.Patch(getKey(name), patch); err != nil {
			n.t.Error(err)
		}
	})
}

const (
	healthCheckLabel    = `nerdctl/healthcheck={"Test":["CMD","check"],"Interval":30000000000,"Retries":1}`
	noRestartCode7Label = "restartd/no-restart-codes=7"
	alertLabel          = "restartd/alert"
	// recoveryTimeout is the time in which a recovery is due.
	recoveryTimeout = 13 * time.Minute
)
