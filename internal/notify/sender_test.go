package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	logtest "github.com/sirupsen/logrus/hooks/test"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/restartd/restartd/internal/model"
)

const (
	token      = "T0kenT0ken"
	webhookURL = "https://receiver.test/hooks/" + token + "?key=" + token
	secretA    = "whsec_YWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFh"
	secretB    = "whsec_YmJiYmJiYmJiYmJiYmJiYmJiYmJiYmJi"
)

type attempt struct {
	at     time.Time
	url    string
	header http.Header
	body   []byte
	// summary is the event type and the container name, such as "gave_up web".
	summary  string
	accepted bool
}

// senderFixture runs a Sender in a synctest bubble, with an in-memory http.RoundTripper.
type senderFixture struct {
	*Sender
	t     *testing.T
	logs  *logtest.Hook
	queue chan Message

	mu        sync.Mutex
	responder responderFunc
	attempts  []attempt
	outcomes  map[string]int
}

type responderFunc func(req *http.Request, summary string) (*http.Response, error)

func respondWithStatus(code int, retryAfter ...string) responderFunc {
	return func(*http.Request, string) (*http.Response, error) {
		return &http.Response{StatusCode: code, Header: http.Header{"Retry-After": retryAfter}, Body: http.NoBody}, nil
	}
}

func failWithUnreachable(*http.Request, string) (*http.Response, error) {
	return nil, os.NewSyscallError("connect", syscall.ENETUNREACH)
}

func blockUntilCanceled(req *http.Request, _ string) (*http.Response, error) {
	<-req.Context().Done()
	return nil, req.Context().Err()
}

func runWithFixture(t *testing.T, cfg SenderConfig, test func(*senderFixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		if cfg.URLFile == "" {
			cfg.URL = webhookURL
		}
		log, logs := logtest.NewNullLogger()
		f := &senderFixture{t: t, logs: logs, queue: make(chan Message, 2), responder: respondWithStatus(200), outcomes: map[string]int{}}
		var err error
		f.Sender, err = NewSender(cfg, log)
		if err != nil {
			t.Fatal(err)
		}
		f.http.Transport = f
		defer close(f.queue)
		go f.sendAll(t.Context())
		test(f)
		if text := f.getLogText(); strings.Contains(text, token) || strings.Contains(text, "/hooks") {
			t.Errorf("the log contains the URL:\n%s", text)
		}
	})
}

// sendAll sends each message until it is delivered or rejected.
func (f *senderFixture) sendAll(ctx context.Context) {
	countOutcome := func(outcome string) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.outcomes[outcome]++
	}
	for m := range f.queue {
		for ctx.Err() == nil {
			err := f.Send(ctx, m, func() { countOutcome("retried") })
			if err == nil {
				countOutcome("delivered")
				break
			}
			if IsRejection(err) {
				countOutcome("rejected")
				break
			}
		}
	}
}

func (f *senderFixture) RoundTrip(req *http.Request) (*http.Response, error) {
	a := attempt{at: time.Now(), url: req.URL.String(), header: req.Header}
	a.summary = req.Method
	if req.Method == http.MethodPost {
		a.body, _ = io.ReadAll(req.Body)
		var sent struct {
			Type string
			Data struct{ Name string }
		}
		if err := json.Unmarshal(a.body, &sent); err != nil {
			f.t.Errorf("body %q: %v", a.body, err)
		}
		a.summary = strings.TrimPrefix(sent.Type, "container.") + " " + sent.Data.Name
	}
	f.mu.Lock()
	responder := f.responder
	f.mu.Unlock()
	resp, err := responder(req, a.summary)
	a.accepted = err == nil && resp.StatusCode/100 == 2
	f.mu.Lock()
	defer f.mu.Unlock()
	f.attempts = append(f.attempts, a)
	return resp, err
}

func (f *senderFixture) setResponder(responder responderFunc) {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.responder = responder
}

// drainAttempts returns the attempts since the last call.
func (f *senderFixture) drainAttempts() []attempt {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	attempts := f.attempts
	f.attempts = nil
	return attempts
}

func (f *senderFixture) drainDelivered() (summaries []string) {
	for _, a := range f.drainAttempts() {
		if a.accepted {
			summaries = append(summaries, a.summary)
		}
	}
	return summaries
}

func (f *senderFixture) assertDelivered(expected ...string) {
	f.t.Helper()
	if diff := cmp.Diff(expected, f.drainDelivered()); diff != "" {
		f.t.Errorf("delivered (-expected +actual):\n%s", diff)
	}
}

func (f *senderFixture) getOutcomeCounts() map[string]int {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.outcomes)
}

func (f *senderFixture) getLogText() string {
	synctest.Wait()
	var text strings.Builder
	for _, entry := range f.logs.AllEntries() {
		fmt.Fprintln(&text, entry.Message, entry.Data)
	}
	return text.String()
}

func (f *senderFixture) assertLoggedOnce(substring string) {
	f.t.Helper()
	if text := f.getLogText(); strings.Count(text, substring) != 1 {
		f.t.Errorf("expected %q once in the log:\n%s", substring, text)
	}
}

func (f *senderFixture) enqueueGaveUp(name string) {
	m := NewMessage(model.NotifyGaveUp, time.Now())
	m.Container = &ContainerInfo{Name: name}
	f.queue <- m
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func writeTempFile(t *testing.T, text string) string {
	t.Helper()
	return writeFile(t, filepath.Join(t.TempDir(), "value"), text)
}

func verifySignature(secret string, body []byte, header http.Header) error {
	verifier, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		return err
	}
	return verifier.VerifyIgnoringTimestamp(body, header)
}

func TestRetriesKeepIDAndBodyAndUpdateSignature(t *testing.T) {
	runWithFixture(t, SenderConfig{SecretFile: writeTempFile(t, secretA)}, func(f *senderFixture) {
		f.setResponder(respondWithStatus(500))
		f.enqueueGaveUp("web")
		time.Sleep(time.Hour)
		attempts := f.drainAttempts()
		delays := map[time.Duration]bool{}
		for i, a := range attempts {
			if string(a.body) != string(attempts[0].body) || a.header.Get("Webhook-Id") != attempts[0].header.Get("Webhook-Id") {
				t.Errorf("attempt %d has a different ID or body: %v %s", i, a.header, a.body)
			}
			if err := verifySignature(secretA, a.body, a.header); err != nil || a.header.Get("Webhook-Timestamp") != fmt.Sprint(a.at.Unix()) {
				t.Errorf("attempt %d at %d: %v, %v", i, a.at.Unix(), a.header, err)
			}
			if i == 0 {
				continue
			}
			delay := a.at.Sub(attempts[i-1].at)
			maxDelay := min(time.Second<<((i-1)%(retriesPerSend+1)), time.Minute)
			if delay < maxDelay/2 || delay > maxDelay {
				t.Errorf("delay %d = %v, expected %v to %v", i, delay, maxDelay/2, maxDelay)
			}
			delays[delay] = true
		}
		if len(delays) < 50 {
			t.Errorf("%d distinct delays in %d attempts: expected at least 50, from jitter and unlimited retries", len(delays), len(attempts))
		}
		f.assertLoggedOnce("receiver.test returned 500")
	})
}

func TestOutcomeByStatusCode(t *testing.T) {
	for code, expected := range map[int]string{
		200: "delivered", 204: "delivered", 404: "retried", 408: "retried", 429: "retried", 500: "retried", 503: "retried",
		302: "rejected", 304: "rejected", 400: "rejected", 401: "rejected", 403: "rejected", 501: "rejected",
	} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			runWithFixture(t, SenderConfig{}, func(f *senderFixture) {
				f.setResponder(respondWithStatus(code))
				f.enqueueGaveUp("web")
				time.Sleep(10 * time.Minute)
				attempts := len(f.drainAttempts())
				if actual := f.getOutcomeCounts(); !maps.Equal(actual, map[string]int{expected: attempts}) || (attempts > 1) != (expected == "retried") {
					t.Errorf("%d: %d attempts, outcomes %v; expected %s", code, attempts, actual, expected)
				}
			})
		})
	}
}

func TestMessageIsDeliveredAfterTransientStatus(t *testing.T) {
	for _, code := range []int{http.StatusNotFound, http.StatusRequestTimeout} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			runWithFixture(t, SenderConfig{}, func(f *senderFixture) {
				f.setResponder(respondWithStatus(code))
				f.enqueueGaveUp("web")
				time.Sleep(time.Minute)
				f.setResponder(respondWithStatus(200))
				time.Sleep(time.Minute)
				f.assertDelivered("gave_up web")
				f.assertLoggedOnce(fmt.Sprint("receiver.test returned ", code))
			})
		})
	}
}

func TestRetryAfter(t *testing.T) {
	for value, expected := range map[string]time.Duration{
		"90":                            90 * time.Second,
		"Sat, 01 Jan 2000 00:05:00 GMT": 5 * time.Minute, // synctest's clock starts at midnight of that day.
		"86400":                         maxRetryAfter,
	} {
		t.Run(value, func(t *testing.T) {
			runWithFixture(t, SenderConfig{}, func(f *senderFixture) {
				f.setResponder(respondWithStatus(429, value))
				f.enqueueGaveUp("web")
				f.setResponder(respondWithStatus(200))
				time.Sleep(time.Hour)
				if actual := f.drainAttempts(); len(actual) != 2 || actual[1].at.Sub(actual[0].at) != expected {
					t.Errorf("Retry-After %s: attempts %v, expected two, %v apart", value, actual, expected)
				}
			})
		})
	}
}

func TestRetryAfterAppliesAcrossSendCalls(t *testing.T) {
	runWithFixture(t, SenderConfig{}, func(f *senderFixture) {
		f.setResponder(respondWithStatus(429, "300"))
		f.enqueueGaveUp("web")
		f.enqueueGaveUp("db")
		time.Sleep(2*time.Hour - time.Second)
		if actual := len(f.drainAttempts()); actual != 24 {
			t.Errorf("%d attempts in two hours, expected one every 5 minutes", actual)
		}
	})
}

func TestOutageLogsFailureAndRecoveryOnce(t *testing.T) {
	for cause, responder := range map[string]responderFunc{"network is unreachable": failWithUnreachable, "request timed out": blockUntilCanceled} {
		t.Run(cause, func(t *testing.T) {
			runWithFixture(t, SenderConfig{}, func(f *senderFixture) {
				f.setResponder(responder)
				f.enqueueGaveUp("web")
				time.Sleep(time.Hour)
				f.setResponder(respondWithStatus(200))
				time.Sleep(2 * time.Minute)
				f.assertDelivered("gave_up web")
				f.assertLoggedOnce(cause)
				f.assertLoggedOnce("delivered again")
			})
		})
	}
}

func TestDeliveryWaitsForURLAndSecretFiles(t *testing.T) {
	dir := t.TempDir()
	cfg := SenderConfig{URLFile: filepath.Join(dir, "url"), SecretFile: filepath.Join(dir, "secret")}
	runWithFixture(t, cfg, func(f *senderFixture) {
		f.enqueueGaveUp("web")
		time.Sleep(time.Hour)
		writeFile(t, cfg.URLFile, webhookURL)
		time.Sleep(time.Hour)
		writeFile(t, cfg.SecretFile, "not base64!")
		time.Sleep(time.Hour)
		if attempts := f.drainAttempts(); len(attempts) > 0 {
			t.Errorf("sent without a secret: %s", attempts[0].body)
		}
		f.assertLoggedOnce("a secret must be whsec_")

		writeFile(t, cfg.SecretFile, secretA)
		time.Sleep(time.Minute)
		if actual := f.drainAttempts(); len(actual) != 1 || verifySignature(secretA, actual[0].body, actual[0].header) != nil {
			t.Errorf("attempts = %v, expected one, signed", actual)
		}
	})
}

func TestRetryIsNotSentWhileSecretFileIsEmpty(t *testing.T) {
	secretFile := writeTempFile(t, secretA)
	runWithFixture(t, SenderConfig{SecretFile: secretFile}, func(f *senderFixture) {
		f.setResponder(respondWithStatus(503))
		f.enqueueGaveUp("web")
		f.setResponder(respondWithStatus(200))
		writeFile(t, secretFile, "")
		time.Sleep(time.Hour)
		f.assertDelivered()
		writeFile(t, secretFile, secretB)
		time.Sleep(time.Minute)
		f.assertDelivered("gave_up web")
	})
}

func TestGoneStopsDeliveryUntilTheURLChanges(t *testing.T) {
	urlFile := writeTempFile(t, webhookURL)
	runWithFixture(t, SenderConfig{URLFile: urlFile}, func(f *senderFixture) {
		f.setResponder(respondWithStatus(410))
		f.enqueueGaveUp("web")
		f.enqueueGaveUp("db")
		time.Sleep(time.Hour)
		if actual := len(f.drainAttempts()); actual != 1 {
			t.Errorf("%d attempts, expected none after the 410", actual)
		}
		f.setResponder(respondWithStatus(200))
		writeFile(t, urlFile, "https://receiver.test/new")
		time.Sleep(time.Minute)
		if actual := f.drainAttempts(); len(actual) != 1 || actual[0].summary != "gave_up db" || actual[0].url != "https://receiver.test/new" {
			t.Errorf("attempts = %v, expected db's event at the new URL", actual)
		}
	})
}

func TestDiscordNotFoundIsFinal(t *testing.T) {
	for name, cfg := range map[string]SenderConfig{
		"by format": {Format: "discord"},
		"by host":   {Format: "slack", URLFile: writeTempFile(t, "https://discord.com/api/webhooks/1/x/slack")},
	} {
		t.Run(name, func(t *testing.T) {
			runWithFixture(t, cfg, func(f *senderFixture) { // Its transport handles every request in memory.
				f.setResponder(respondWithStatus(http.StatusNotFound))
				f.enqueueGaveUp("web")
				f.enqueueGaveUp("db")
				time.Sleep(time.Hour)
				if attemptCount := len(f.drainAttempts()); attemptCount != 1 {
					t.Errorf("%d attempts, expected none after the 404", attemptCount)
				}
			})
		})
	}
}

func newSender(t *testing.T, cfg SenderConfig) *Sender {
	t.Helper()
	s, err := NewSender(cfg, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.http.CloseIdleConnections)
	return s
}

func startServer(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}
