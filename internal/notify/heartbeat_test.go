package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"
)

func TestHeartbeatRetriesAndPausesWhileDisconnected(t *testing.T) {
	runWithFixture(t, SenderConfig{}, func(f *senderFixture) {
		h, err := NewHeartbeat(webhookURL, "", time.Minute, f.log)
		if err != nil {
			t.Fatal(err)
		}
		h.http.Transport = f
		var disconnected atomic.Bool
		go h.Run(f.t.Context(), func(context.Context) error {
			if disconnected.Load() {
				return errors.New("not connected")
			}
			return nil
		})
		time.Sleep(10*time.Minute - time.Second)
		f.assertDelivered(slices.Repeat([]string{"GET"}, 10)...)

		f.setResponder(failWithUnreachable)
		time.Sleep(3 * time.Second)
		f.setResponder(respondWithStatus(200))
		time.Sleep(10 * time.Second)
		f.assertDelivered("GET")

		f.setResponder(respondWithStatus(503))
		time.Sleep(time.Minute)
		f.drainAttempts()
		disconnected.Store(true) // Between two retries.
		time.Sleep(time.Hour)
		if attempts := f.drainAttempts(); len(attempts) > 0 {
			t.Errorf("%d attempts while disconnected, expected none", len(attempts))
		}
		f.setResponder(respondWithStatus(200))
		disconnected.Store(false)
		time.Sleep(time.Second)
		f.assertDelivered("GET")

		f.setResponder(blockUntilCanceled)
		time.Sleep(time.Hour)
		f.assertLoggedOnce("request timed out")
	})
}

func TestHeartbeatResponseClassification(t *testing.T) {
	for name, test := range map[string]struct {
		code                int
		body, expectedError string
	}{
		"healthchecks.io success":       {200, "OK", ""},
		"healthchecks.io unknown check": {200, "OK (not found)", "was ignored"},
		"healthchecks.io rate limit":    {200, "OK (rate limited)", "was ignored"},
		"Uptime Kuma success":           {200, `{"ok":true}`, ""},
		"Uptime Kuma unknown monitor":   {404, `{"ok":false}`, "404 Not Found: check the URL"},
	} {
		t.Run(name, func(t *testing.T) {
			const path = "/api/push/" + token + "?status=up&msg=OK&ping="
			server := startServer(t, func(w http.ResponseWriter, r *http.Request) {
				if r.Method != http.MethodGet || r.RequestURI != path || r.ContentLength != 0 || r.Header.Get("Webhook-Id") != "" {
					t.Errorf("unexpected request %s %s with headers %v", r.Method, r.RequestURI, r.Header)
				}
				w.WriteHeader(test.code)
				_, _ = fmt.Fprint(w, test.body)
			})
			h, err := NewHeartbeat("", writeTempFile(t, server.URL+path+"\n"), time.Minute, nil)
			if err != nil {
				t.Fatal(err)
			}
			_, err = h.Test(t.Context())
			if err != nil || test.expectedError != "" {
				assertRedactedError(t, err, cmp.Or(test.expectedError, "no error"))
			}
		})
	}
}
