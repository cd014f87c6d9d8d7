package metrics

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
)

var liveButNotReady = Probes{
	CheckLiveness:  func() error { return nil },
	CheckReadiness: func() error { return errors.New("containerd is unavailable") },
}

func TestEndpoints(t *testing.T) {
	handler := New("v1").newHandler(liveButNotReady)
	for _, test := range []struct {
		method, path   string
		expectedStatus int
		expectedBody   string
	}{
		{"GET", "/healthz", 200, "ok"},
		{"GET", "/readyz", 503, "containerd is unavailable"},
		{"GET", "/metrics", 200, "go_goroutines"},
		{"POST", "/metrics", 405, "Not Allowed"},
		{"GET", "/debug/pprof/", 404, "not found"},
	} {
		t.Run(test.method+" "+test.path, func(t *testing.T) {
			recorder := httptest.NewRecorder()
			handler.ServeHTTP(recorder, httptest.NewRequest(test.method, test.path, nil))
			if recorder.Code != test.expectedStatus || !strings.Contains(recorder.Body.String(), test.expectedBody) {
				t.Errorf("got %d %q, expected %d with %q", recorder.Code, recorder.Body, test.expectedStatus, test.expectedBody)
			}
		})
	}
}

func TestServeLogsBusyPortOnceAndRetries(t *testing.T) {
	occupyingListener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	log, hook := logtest.NewNullLogger()
	waitForLines := func(lineCount int) {
		t.Helper()
		const timeout = 30 * time.Second
		deadline := time.Now().Add(timeout)
		for len(hook.AllEntries()) < lineCount {
			if time.Now().After(deadline) {
				t.Fatalf("timed out after %s waiting for log line %d", timeout, lineCount)
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		Serve(ctx, occupyingListener.Addr().String(), New("v1"), liveButNotReady, log)
	}()
	defer func() {
		cancel()
		<-done
	}()

	waitForLines(1)
	time.Sleep(listenRetryInterval * 3 / 2)
	if err := occupyingListener.Close(); err != nil {
		t.Fatal(err)
	}
	waitForLines(2)
	if lines := hook.AllEntries(); lines[0].Level != logrus.WarnLevel || lines[1].Level != logrus.InfoLevel {
		t.Fatalf("logged %q and %q, expected one warning and then one info line", lines[0].Message, lines[1].Message)
	}
	response, err := http.Get("http://" + occupyingListener.Addr().String() + "/healthz")
	if err != nil {
		t.Fatal(err)
	}
	_ = response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Errorf("/healthz = %s", response.Status)
	}
}

func TestParseAddress(t *testing.T) {
	for _, test := range []struct {
		name, value, expected string
		isErrorExpected       bool
	}{
		{name: "surrounding whitespace", value: " :9479\r\n", expected: ":9479"},
		{name: "IPv6", value: "[::1]:80", expected: "[::1]:80"},
		{name: "host name", value: "localhost:9479", expected: "localhost:9479"},
		{name: "port without colon", value: "9479", isErrorExpected: true},
		{name: "no port", value: "localhost", isErrorExpected: true},
		{name: "port out of range", value: ":99999", isErrorExpected: true},
		{name: "empty port", value: "localhost:", isErrorExpected: true},
		{name: "URL", value: "http://localhost:9479", isErrorExpected: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			actual, err := ParseAddress(test.value)
			if actual != test.expected || (err != nil) != test.isErrorExpected {
				t.Errorf("ParseAddress(%q) = %q, %v; expected %q", test.value, actual, err, test.expected)
			}
		})
	}
}
