package notify

import (
	"context"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	"github.com/sirupsen/logrus"
)

const (
	attemptTimeout = 15 * time.Second
	minRetryDelay  = time.Second
	maxRetryDelay  = time.Minute
	maxRetryAfter  = 10 * time.Minute
	// retriesPerSend is the number of retries of one request before control returns to the caller.
	retriesPerSend = 7
)

// httpClient sends requests to one endpoint, one at a time. Its errors contain no part of the URL except the host.
type httpClient struct {
	endpoint
	http *http.Client
	log  logrus.FieldLogger
	// lastLoggedError deduplicates the log entries of an outage. It is empty after a success.
	lastLoggedError string
}

func newHTTPClient(target endpoint, log logrus.FieldLogger) httpClient {
	c := httpClient{endpoint: target, http: retryablehttp.NewClient().HTTPClient, log: log}
	c.http.Timeout = attemptTimeout
	// A followed redirect turns into a GET with no body, which can look like success.
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c
}

// retryableRequest is a request with its retry limit and callbacks.
type retryableRequest struct {
	method     string
	body       []byte
	maxRetries int
	// prepare, if not nil, modifies the request before each attempt. An error aborts the attempt.
	prepare func(*http.Request) error
	// onRetryableError, if not nil, is called for each failed attempt that can be retried.
	onRetryableError func(error)
}

// response summarizes the last HTTP response to a request. code is 0 if there was none.
type response struct {
	code int
	body string
	// retryDelay is how long to wait before the next request once the retries are exhausted.
	retryDelay time.Duration
}

func (r response) String() string {
	if r.code == 0 {
		return ""
	}
	return strings.TrimSuffix(formatStatusLine(r.code)+": "+r.body, ": ")
}

func (r retryableRequest) reportRetryableError(err error) {
	if r.onRetryableError != nil {
		r.onRetryableError(err)
	}
}

// prepareAttempt sets the endpoint's current URL on attempt and calls request.prepare.
func (c *httpClient) prepareAttempt(request retryableRequest, attempt *http.Request) error {
	err := c.setRequestURL(attempt)
	if err == nil && request.prepare != nil {
		err = request.prepare(attempt)
	}
	if err != nil {
		request.reportRetryableError(err)
	}
	return err
}

// sendRequest sends request with up to request.maxRetries retries, and returns the result of the last attempt.
func (c *httpClient) sendRequest(ctx context.Context, request retryableRequest) (response, error) {
	req, err := retryablehttp.NewRequestWithContext(ctx, request.method, "", request.body)
	if err != nil {
		return response{retryDelay: maxRetryDelay}, err
	}
	if err := c.prepareAttempt(request, req.Request); err != nil {
		return response{retryDelay: maxRetryDelay}, err
	}
	retryClient := retryablehttp.Client{
		HTTPClient:   c.http,
		RetryMax:     request.maxRetries,
		RetryWaitMin: minRetryDelay,
		RetryWaitMax: maxRetryDelay,
		Backoff:      getRetryDelay,
		PrepareRetry: func(attempt *http.Request) error { return c.prepareAttempt(request, attempt) },
		// The default handler quotes the URL. This one returns the error of CheckRetry.
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
		CheckRetry: func(ctx context.Context, resp *http.Response, err error) (bool, error) {
			err = c.classifyResponse(req.URL, resp, err)
			if err == nil || IsRejection(err) || ctx.Err() != nil {
				return false, err
			}
			request.reportRetryableError(err)
			return true, err
		},
	}
	resp, err := retryClient.Do(req)
	result := response{retryDelay: getRetryDelay(minRetryDelay, maxRetryDelay, retriesPerSend, resp)}
	if resp != nil {
		defer resp.Body.Close()
		result.code = resp.StatusCode
		result.body = readRedactedExcerpt(resp.Body, req.URL)
	}
	return result, err
}

// getRetryDelay returns minDelay doubled attempt times, capped at maxDelay, with jitter so that nodes do
// not retry simultaneously. A Retry-After header in resp can increase the delay up to maxRetryAfter.
func getRetryDelay(minDelay, maxDelay time.Duration, attempt int, resp *http.Response) time.Duration {
	delay := retryablehttp.DefaultBackoff(minDelay, maxDelay, attempt, nil)
	retryAfter := retryablehttp.DefaultBackoff(0, 0, 0, resp)
	return max(delay-rand.N(delay/2), min(retryAfter, maxRetryAfter))
}

// logResult logs err unless it equals the last logged error. A nil err is logged only after a failure.
func (c *httpClient) logResult(err error) {
	switch {
	case err == nil && c.lastLoggedError != "":
		c.lastLoggedError = ""
		c.log.Infof("%ss are being delivered again", c.kind)
	case err != nil && err.Error() != c.lastLoggedError:
		c.lastLoggedError = err.Error()
		c.log.WithError(err).Warnf("cannot deliver %ss, and will keep trying", c.kind)
	}
}
