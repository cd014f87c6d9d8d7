package notify

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
)

// Errors from net/http and response bodies can quote the URL, whose path and query
// are secret. This file therefore builds its own error messages and redacts bodies.

// statusError is a response with a status other than 2xx.
type statusError struct {
	kind, host string
	code       int
	// isGone is true if the status means that the URL is permanently invalid.
	isGone bool
}

func (e *statusError) Error() string {
	text := e.host + " returned " + formatStatusLine(e.code)
	switch {
	case e.isRetryable() && e.code != http.StatusNotFound: // A 404 may also mean a wrong URL, so it gets a hint.
		return text
	case e.isGone:
		return text + ": give restartd a new " + e.kind + " URL"
	case e.code < http.StatusBadRequest:
		return text + ": redirects are not followed, so give the final URL"
	case e.kind != "webhook":
		return text + ": check the URL"
	case e.code == http.StatusUnauthorized, e.code == http.StatusForbidden:
		return text + ": check the URL and the secret"
	default:
		return text + ": check the URL and --webhook-format"
	}
}

// isRetryable reports whether the status is transient. This includes 404, which a proxy returns while its backend is being deployed.
func (e *statusError) isRetryable() bool {
	return (e.code == http.StatusNotFound && !e.isGone) || e.code == http.StatusRequestTimeout || e.code == http.StatusTooManyRequests ||
		(e.code >= 500 && e.code != http.StatusNotImplemented)
}

// IsGone reports whether err is a response that marks the URL as permanently invalid.
func IsGone(err error) bool {
	status, ok := errors.AsType[*statusError](err)
	return ok && status.isGone
}

// IsRejection reports whether err is a response that an immediate retry cannot change.
func IsRejection(err error) bool {
	status, ok := errors.AsType[*statusError](err)
	return ok && !status.isRetryable()
}

func formatStatusLine(code int) string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", code, http.StatusText(code)))
}

var discordHostPattern = regexp.MustCompile(`(?i)(^|\.)discord(app)?\.com$`)

// classifyResponse returns nil if the request to u, with the result resp and err,
// succeeded. Otherwise it returns an error that contains no part of u except the host.
func (e endpoint) classifyResponse(u *url.URL, resp *http.Response, err error) error {
	switch {
	case err != nil:
		return fmt.Errorf("cannot reach %s: %s", u.Host, describeNetworkError(err))
	case resp.StatusCode/100 != 2:
		// Discord restricts a client that keeps calling a webhook after a 404.
		isDiscord := e.isDiscord || discordHostPattern.MatchString(u.Hostname())
		isGone := resp.StatusCode == http.StatusGone || (resp.StatusCode == http.StatusNotFound && isDiscord)
		return &statusError{kind: e.kind, host: u.Host, code: resp.StatusCode, isGone: isGone}
	default:
		return nil
	}
}

func describeNetworkError(err error) string {
	if certErr, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return toSingleLine(certErr.Err.Error()) + ": check this node's clock and CA certificates"
	}
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return "request timed out"
	}
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok {
		return "DNS lookup: " + dnsErr.Err
	}
	if syscallErr, ok := errors.AsType[*os.SyscallError](err); ok {
		return syscallErr.Err.Error()
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return "the server uses plain HTTP, but the URL scheme is https"
	}
	return "the connection ended without a valid HTTP response"
}

var wordPattern = regexp.MustCompile(`[\pL\pN]{3,}`)

// readRedactedExcerpt returns the start of body, with every word of the credentials, path and query of u redacted.
func readRedactedExcerpt(body io.Reader, u *url.URL) string {
	const (
		maxReadBytes    = 16 << 10
		maxExcerptBytes = 300
	)
	raw, _ := io.ReadAll(io.LimitReader(body, maxReadBytes)) // A partial body is still useful.
	text := string(raw)
	password, _ := u.User.Password()
	query, _ := url.QueryUnescape(u.RawQuery)
	secrets := strings.Join([]string{u.User.Username(), password, u.Path, query, u.RequestURI()}, " ")
	if words := wordPattern.FindAllString(secrets, -1); len(words) > 0 {
		secret := regexp.MustCompile("(?i)" + strings.Join(words, "|"))
		secret.Longest()
		text = secret.ReplaceAllString(text, ellipsis)
	}
	return truncate(toSingleLine(text), maxExcerptBytes)
}
