package metrics

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/sirupsen/logrus"

	"github.com/restartd/restartd/internal/clock"
)

const listenRetryInterval = time.Second

// Probes answer /healthz and /readyz. An error becomes a 503 with its text.
type Probes struct {
	CheckLiveness, CheckReadiness func() error
}

// ParseAddress checks the form of an address for Serve, and returns it trimmed.
func ParseAddress(value string) (string, error) {
	address := strings.TrimSpace(value)
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return "", fmt.Errorf("%q is not a host and port: "+
			"use 127.0.0.1:9479 for this machine only, or :9479 for every interface", value)
	}
	return address, nil
}

// Serve serves /metrics, /healthz and /readyz on address until ctx ends. If it
// cannot listen it logs each new error once and retries, so that supervision continues.
func Serve(ctx context.Context, address string, m *Metrics, probes Probes, log logrus.FieldLogger) {
	handler := m.newHandler(probes)
	var lastLoggedError string
	for {
		err := listenAndServe(ctx, address, handler, log)
		if ctx.Err() != nil {
			return
		}
		if err.Error() != lastLoggedError {
			lastLoggedError = err.Error()
			log.WithError(err).Warn("cannot serve metrics and probes, and will keep trying; free the port or change --listen")
		}
		if !clock.Sleep(ctx, listenRetryInterval) {
			return
		}
	}
}

// listenAndServe always returns an error, as http.Serve does.
func listenAndServe(ctx context.Context, address string, handler http.Handler, log logrus.FieldLogger) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	log.WithField("listen", listener.Addr().String()).Info("serving metrics and probes")
	server := &http.Server{
		Handler:      handler,
		ReadTimeout:  10 * time.Second,
		WriteTimeout: 30 * time.Second,
		IdleTimeout:  2 * time.Minute,
	}
	stopAfterFunc := context.AfterFunc(ctx, func() { _ = server.Close() })
	defer stopAfterFunc()
	return server.Serve(listener)
}

func (m *Metrics) newHandler(probes Probes) http.Handler {
	mux := http.NewServeMux()
	// Each scrape builds every series in memory, so only a few may run at once.
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	mux.Handle("GET /healthz", newProbeHandler(probes.CheckLiveness))
	mux.Handle("GET /readyz", newProbeHandler(probes.CheckReadiness))
	return mux
}

func newProbeHandler(probe func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := probe(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}
