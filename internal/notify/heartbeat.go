package notify

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/restartd/restartd/internal/clock"
)

// Heartbeat sends periodic requests to a monitoring service, which alerts when they stop.
type Heartbeat struct {
	httpClient
	interval time.Duration
}

// NewHeartbeat validates url and urlFile without reading the file; Check reads it.
func NewHeartbeat(url, urlFile string, interval time.Duration, log logrus.FieldLogger) (*Heartbeat, error) {
	target, err := parseEndpoint("heartbeat", url, urlFile)
	return &Heartbeat{httpClient: newHTTPClient(target, log), interval: interval}, err
}

// Test sends one heartbeat without retries. Its results are as for Sender.Test.
func (h *Heartbeat) Test(ctx context.Context) (summary string, err error) {
	result, err := h.sendHeartbeat(ctx, retryableRequest{})
	return result.String(), err
}

// Run sends a heartbeat every interval until ctx is canceled. It calls
// checkSupervising before each attempt, and skips the attempt on error.
func (h *Heartbeat) Run(ctx context.Context, checkSupervising func(context.Context) error) {
	for h.IsSet() && ctx.Err() == nil {
		if checkSupervising(ctx) != nil {
			clock.Sleep(ctx, time.Second)
			continue
		}
		nextHeartbeatAt := time.Now().Add(h.interval)
		h.sendWithRetries(ctx, checkSupervising)
		clock.Sleep(ctx, time.Until(nextHeartbeatAt))
	}
}

// sendWithRetries sends one heartbeat and logs the result. Retries stop when the next heartbeat is due.
func (h *Heartbeat) sendWithRetries(ctx context.Context, checkSupervising func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, max(h.interval, attemptTimeout+time.Second))
	defer cancel()
	_, err := h.sendHeartbeat(ctx, retryableRequest{
		maxRetries:       retriesPerSend,
		prepare:          func(*http.Request) error { return checkSupervising(ctx) },
		onRetryableError: h.logResult,
	})
	if ctx.Err() == nil {
		h.logResult(err)
	}
}

// sendHeartbeat sends request as a GET, the only method that Uptime Kuma 1 accepts.
func (h *Heartbeat) sendHeartbeat(ctx context.Context, request retryableRequest) (response, error) {
	request.method = http.MethodGet
	result, err := h.sendRequest(ctx, request)
	// healthchecks.io returns 200 for a ping that it ignores, with "OK (not found)" or "OK (rate limited)".
	if err == nil && strings.HasPrefix(result.body, "OK (") {
		return result, fmt.Errorf("the heartbeat was ignored with %q: check the URL and --heartbeat-interval", result.body)
	}
	return result, err
}
