// Package metrics turns the watcher's events into Prometheus metrics, and serves
// them beside the liveness and readiness probes.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/restartd/restartd/internal/model"
)

// Metrics holds every series. Its methods are safe for concurrent use, and
// none waits for a scraper.
type Metrics struct {
	registry     *prometheus.Registry
	containers   *containerCollector
	downtime     prometheus.Histogram
	connected    prometheus.Gauge
	lastSync     prometheus.Gauge
	webhooks     *prometheus.CounterVec
	lostLogLines prometheus.Counter
}

// New returns the metrics of a daemon of the given version.
func New(version string) *Metrics {
	registry := prometheus.NewRegistry()
	factory := promauto.With(registry)
	m := &Metrics{
		registry:   registry,
		containers: &containerCollector{byKey: map[model.ContainerKey]containerSeries{}},
		downtime: factory.NewHistogram(prometheus.HistogramOpts{
			Name:    "restartd_downtime_seconds",
			Help:    "Time from a container's exit to its restart, the delay included.",
			Buckets: []float64{0.125, 0.25, 0.5, 1, 2.5, 5, 10, 30, 65, 300, 900},
		}),
		connected: factory.NewGauge(prometheus.GaugeOpts{
			Name: "restartd_containerd_connected",
			Help: "1 while restartd is connected to containerd, else 0.",
		}),
		lastSync: factory.NewGauge(prometheus.GaugeOpts{
			Name: "restartd_last_sync_timestamp_seconds",
			Help: "Unix time of the last resync of the containers, or 0 before the first.",
		}),
		webhooks: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "restartd_webhooks_total",
			Help: "Webhook messages delivered, rejected or dropped, and attempts that failed and are retried.",
		}, []string{"outcome"}),
		lostLogLines: factory.NewCounter(prometheus.CounterOpts{
			Name: "restartd_log_lines_lost_total",
			Help: "Lines of the log that were lost because nothing was reading it.",
		}),
	}
	factory.NewGauge(prometheus.GaugeOpts{
		Name:        "restartd_build_info",
		Help:        "Always 1; the label holds restartd's version.",
		ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)
	for _, outcome := range model.ListDeliveryOutcomes() {
		m.webhooks.WithLabelValues(string(outcome)) // increase() needs an initial sample of 0.
	}
	registry.MustRegister(
		m.containers,
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return m
}

// Record is a model.EventSink.
func (m *Metrics) Record(event model.Event) {
	m.containers.record(event)
	if event.Kind == model.EventStarted && event.Cause.HasDowntime() && event.Cause != model.CausePlanned {
		m.downtime.Observe(event.Downtime.Seconds())
	}
}

// RecordScan replaces the diagnoses that have a condition with those of the latest scan.
func (m *Metrics) RecordScan(diagnoses []model.Diagnosis) {
	m.containers.mu.Lock()
	defer m.containers.mu.Unlock()
	m.containers.diagnoses = diagnoses
}

// SetConnected records whether containerd is reachable.
func (m *Metrics) SetConnected(connected bool) {
	if connected {
		m.connected.Set(1)
	} else {
		m.connected.Set(0)
	}
}

// RecordSync records that a resync ended at endedAt.
func (m *Metrics) RecordSync(endedAt time.Time) {
	m.lastSync.Set(float64(endedAt.UnixMilli()) / 1000)
}

// CountLostLogLine counts one line that the log's reader did not get.
func (m *Metrics) CountLostLogLine() { m.lostLogLines.Inc() }

// CountWebhookOutcome counts one outcome of a webhook.
func (m *Metrics) CountWebhookOutcome(outcome model.DeliveryOutcome) {
	m.webhooks.WithLabelValues(string(outcome)).Inc()
}
