package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/restartd/restartd/internal/clock"
)

// SenderConfig holds the unparsed values of the webhook flags.
type SenderConfig struct {
	URL, URLFile string
	// Format is json (also if empty), slack or discord.
	Format     string
	SecretFile string
	// NodeName is the host name if empty.
	NodeName string
}

// Sender posts messages one at a time, as signed Standard Webhooks JSON or in the format
// of Slack or Discord. Its errors and log entries contain no part of the URL except the host.
type Sender struct {
	httpClient
	format format
	secret secretFile
	node   string
	// goneURL is the last URL that was reported as permanently invalid, with the status goneCode.
	goneURL  string
	goneCode int
}

// NewSender validates cfg without reading the files that it names; Check reads them.
func NewSender(cfg SenderConfig, log logrus.FieldLogger) (*Sender, error) {
	payloadFormat, err := parseFormat(cfg.Format)
	if err != nil {
		return nil, err
	}
	secret, err := parseSecretFile(cfg.SecretFile)
	if err != nil {
		return nil, err
	}
	node := truncate(strings.TrimSpace(cfg.NodeName), maxNameBytes)
	if node == "" {
		node, err = os.Hostname()
		if err != nil {
			return nil, fmt.Errorf("cannot read the host name: %w: set --node-name", err)
		}
	}
	target, err := parseEndpoint("webhook", cfg.URL, cfg.URLFile)
	target.isDiscord = payloadFormat.isDiscord
	return &Sender{httpClient: newHTTPClient(target, log), format: payloadFormat, secret: secret, node: node}, err
}

// Check validates the current content of the URL and secret files.
func (s *Sender) Check() error {
	if !s.IsSet() && s.secret != "" {
		return errors.New("--webhook-secret-file has no effect: set --webhook-url or --webhook-url-file too")
	}
	_, err := s.secret.loadSigners()
	return errors.Join(s.endpoint.Check(), err)
}

// Test posts one test message without retries. summary is the response's status and
// the start of its body. It is set whenever there was a response, even if err is not nil.
func (s *Sender) Test(ctx context.Context) (summary string, err error) {
	result, err := s.postMessage(ctx, NewMessage(testTopic, time.Now()), 0, nil)
	return result.String(), err
}

// Send posts m with retries, and calls onRetry for each failed attempt that can be retried.
// Before it returns an error other than a rejection, it sleeps for the next backoff delay.
func (s *Sender) Send(ctx context.Context, m Message, onRetry func()) error {
	result, err := s.postMessage(ctx, m, retriesPerSend, func(err error) {
		onRetry()
		s.logResult(err)
	})
	if err == nil {
		s.logResult(nil)
		return nil
	}
	if !IsRejection(err) {
		clock.Sleep(ctx, result.retryDelay)
	}
	return err
}

func (s *Sender) postMessage(ctx context.Context, m Message, maxRetries int, onRetryableError func(error)) (response, error) {
	body, _ := json.Marshal(s.format.buildPayload(m, s.node)) // Strings, integers and a time before the year 10000 always encode.
	var attemptURL string
	prepare := func(req *http.Request) error {
		attemptURL = req.URL.String()
		if attemptURL == s.goneURL {
			return fmt.Errorf("the URL returned %d: give restartd a new one", s.goneCode)
		}
		if key, _, hasQuery := strings.Cut(s.format.defaultQuery, "="); hasQuery && !req.URL.Query().Has(key) {
			req.URL.RawQuery = strings.TrimPrefix(req.URL.RawQuery+"&"+s.format.defaultQuery, "&")
		}
		req.Header.Set("Content-Type", "application/json")
		return s.secret.signRequest(req.Header, m.ID, body)
	}
	result, err := s.sendRequest(ctx, retryableRequest{
		method:           http.MethodPost,
		body:             body,
		maxRetries:       maxRetries,
		prepare:          prepare,
		onRetryableError: onRetryableError,
	})
	if IsGone(err) {
		s.goneURL = attemptURL
		s.goneCode = result.code
	}
	return result, err
}
