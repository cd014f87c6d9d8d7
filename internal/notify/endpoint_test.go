package notify

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/restartd/restartd/internal/model"
)

func assertRedactedError(t *testing.T, err error, expectedError string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expectedError) || strings.Contains(err.Error(), token) {
		t.Errorf("error = %v, expected %q and no token", err, expectedError)
	}
}

func TestNewSenderRejectsInvalidFlags(t *testing.T) {
	for name, test := range map[string]struct {
		cfg           SenderConfig
		expectedError string
	}{
		"no scheme":           {SenderConfig{URL: "receiver.test/" + token}, "must begin with https://"},
		"unsupported scheme":  {SenderConfig{URL: token + ":x"}, "must begin with https://"},
		"no host":             {SenderConfig{URL: "https:///" + token}, "and a host"},
		"invalid escape":      {SenderConfig{URL: "https://receiver.test/%zz" + token}, "malformed"},
		"invalid port":        {SenderConfig{URL: "https://receiver.test:" + token}, "malformed"},
		"two URLs":            {SenderConfig{URL: webhookURL + " " + webhookURL}, "give one URL"},
		"URL and URL file":    {SenderConfig{URL: webhookURL, URLFile: "url"}, "keep one"},
		"URL as file name":    {SenderConfig{URLFile: webhookURL}, "use --webhook-url"},
		"secret as file name": {SenderConfig{URL: webhookURL, SecretFile: "whsec_" + token}, "put the secret in one"},
		"unknown format":      {SenderConfig{Format: "teams"}, "use json, slack or discord"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := NewSender(test.cfg, nil)
			assertRedactedError(t, err, test.expectedError)
		})
	}
}

func TestParseTopics(t *testing.T) {
	actual, err := ParseTopics(" Crash-Looping,container.gave_up booted,node.booted \r\n")
	if expected := []model.NotificationType{model.NotifyCrashLooping, model.NotifyGaveUp, model.NotifyBooted, model.NotifyBooted}; err != nil || !slices.Equal(actual, expected) {
		t.Errorf("got %v, %v; expected %v", actual, err, expected)
	}
	_, err = ParseTopics("restarted,up")
	assertRedactedError(t, err, `"up": choose from [container.restarted`)
}

func TestInvalidFilesFailCheckButNotNewSender(t *testing.T) {
	for expectedError, cfg := range map[string]SenderConfig{
		"no such file":             {URLFile: filepath.Join(t.TempDir(), "url")},
		"not a small regular file": {URLFile: t.TempDir()},
		"the URL is empty":         {URLFile: writeTempFile(t, "\n")},
		"without quotes":           {URLFile: writeTempFile(t, `"`+webhookURL+`"`)},
		"holds no secret":          {URL: webhookURL, SecretFile: writeTempFile(t, "\n")},
		"followed by base64":       {URL: webhookURL, SecretFile: writeTempFile(t, token+"!")},
		"has no effect":            {SecretFile: writeTempFile(t, secretA)},
	} {
		t.Run(expectedError, func(t *testing.T) {
			assertRedactedError(t, newSender(t, cfg).Check(), expectedError)
		})
	}
}

func TestFilesWithBOMAndCRLFAndTwoSecrets(t *testing.T) {
	server := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		user, password, _ := r.BasicAuth()
		_, _ = fmt.Fprint(w, r.URL.Path == "/in", user+password == "upw", r.Header.Get("Content-Type") == "application/json",
			verifySignature(secretA, body, r.Header), verifySignature(secretB, body, r.Header))
	})
	sender := newSender(t, SenderConfig{
		Format:     " JSON\n",
		URLFile:    writeTempFile(t, "\uFEFF "+strings.Replace(server.URL, "http://", "HTTP://u:pw@", 1)+"/in\r\n\r\n"),
		SecretFile: writeTempFile(t, "\uFEFF"+secretA+"\r\n"+secretB+" \r\n"),
	})
	if summary, err := sender.Test(t.Context()); err != nil || summary != "200 OK: true true true <nil> <nil>" {
		t.Errorf("Test = %q, %v", summary, err)
	}
}

func TestErrorsAndResponsesRedactURL(t *testing.T) {
	closed := startServer(t, nil)
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	redirect := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			t.Error("the redirect was followed")
			return
		}
		http.Redirect(w, r, r.RequestURI, http.StatusFound)
	})
	echo := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "Cannot POST\n\x1b"+r.RequestURI, http.StatusNotFound)
	})
	malformedServer := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		_, _ = fmt.Fprintf(conn, "POST %s\r\n\r\n", r.RequestURI)
		_ = conn.Close()
	})
	closed.Close()

	for name, test := range map[string]struct{ baseURL, expectedSummary, expectedError string }{
		"connection refused":    {closed.URL, "", "connection refused"},
		"untrusted certificate": {untrusted.URL, "", "CA certificates"},
		"scheme mismatch":       {strings.Replace(echo.URL, "http", "https", 1), "", "uses plain HTTP"},
		"malformed response":    {malformedServer.URL, "", "without a valid HTTP response"},
		"redirect":              {redirect.URL, "302 Found", "redirects are not followed"},
		"body quotes the URL":   {echo.URL, "404 Not Found: Cannot POST /…/…?…=…", "returned 404 Not Found: check the URL"},
	} {
		t.Run(name, func(t *testing.T) {
			summary, err := newSender(t, SenderConfig{URL: test.baseURL + "/hooks/" + token + "?key=" + token}).Test(t.Context())
			assertRedactedError(t, err, test.expectedError)
			if summary != test.expectedSummary {
				t.Errorf("summary = %q, expected %q", summary, test.expectedSummary)
			}
		})
	}
}

func TestDiscordFormatAddsWaitParameter(t *testing.T) {
	for name, test := range map[string]struct{ format, query, expected string }{
		"no query":        {" Discord", "", "wait=true"},
		"other parameter": {"discord", "?thread_id=7", "thread_id=7&wait=true"},
		"explicit wait":   {"discord", "?wait=false", "wait=false"},
		"slack":           {"slack", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			file := writeFile(t, filepath.Join(t.TempDir(), "url"), "https://receiver.test/hook"+test.query)
			runWithFixture(t, SenderConfig{Format: test.format, URLFile: file}, func(f *senderFixture) {
				f.enqueueGaveUp("web")
				if _, query, _ := strings.Cut(f.drainAttempts()[0].url, "?"); query != test.expected {
					f.t.Errorf("query = %q, expected %q", query, test.expected)
				}
			})
		})
	}
}
