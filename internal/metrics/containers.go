package metrics

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/restartd/restartd/internal/model"
)

var (
	stateDesc = newContainerDesc("restartd_container_state",
		"1 for the container's current state. Other states have no series.", "state")
	healthDesc = newContainerDesc("restartd_container_health",
		"1 for the current health of a running container that has a check. Others have no series.", "health")
	restartCountDesc = newContainerDesc("restartd_container_restarts",
		"The container's RestartCount, which a manual start or a boot resets.")
	backoffDesc = newContainerDesc("restartd_backoff_seconds",
		"Length of the container's current backoff delay. No series outside a delay.")
	restartsDesc = newContainerDesc("restartd_restarts_total",
		"Starts of the container by this run of restartd.", "reason")
	startFailuresDesc = newContainerDesc("restartd_start_failures_total",
		"Starts of the container that failed. No series before the first.")
	startFailingDesc = newContainerDesc("restartd_container_start_failing",
		"1 while the container waits to try a failed start again. No series otherwise.")
	attentionDesc = newContainerDesc("restartd_container_needs_attention",
		"1 while the container makes restartd ps --check fail. No series otherwise.", "reason")
)

func newContainerDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"namespace", "name"}, labels...), nil)
}

// containerSeries holds the values of one container's series.
type containerSeries struct {
	key  model.ContainerKey
	name string
	// nameSequence orders containers of the same name: the highest received the name last.
	nameSequence      uint64
	state             model.ContainerState
	health            model.Health
	restartCount      int
	backoffDelay      time.Duration
	startFailureCount int
	isStartFailing    bool
	condition         model.Condition
	// restartsByCause is copy-on-write, so that a scrape can read it without the lock.
	restartsByCause map[model.Cause]int
}

// containerCollector collects the series of each container. It stores them by key and
// assigns name labels only at a scrape, so removing a container cannot delete the
// series of a recreated container of the same name.
type containerCollector struct {
	mu               sync.Mutex
	byKey            map[model.ContainerKey]containerSeries
	lastNameSequence uint64
	diagnoses        []model.Diagnosis
}

// initialRestartCounts exports a zero for the usual reason, because increase() does not
// see the first value of a series. A zero for each reason would triple a scrape.
var initialRestartCounts = map[model.Cause]int{model.CauseFailure: 0}

func (c *containerCollector) record(event model.Event) {
	key := event.GetKey()
	c.mu.Lock()
	defer c.mu.Unlock()

	if event.Kind == model.EventForgotten {
		delete(c.byKey, key)
		c.diagnoses = slices.DeleteFunc(c.diagnoses, func(diagnosis model.Diagnosis) bool { return key == diagnosis.GetKey() })
		return
	}
	if event.State == "" { // The event is not about a supervised container.
		return
	}
	series, isKnown := c.byKey[key]
	if !isKnown {
		series = containerSeries{key: key, restartsByCause: initialRestartCounts}
	}
	if name := sanitizeName(event.Name); name != series.name {
		c.lastNameSequence++
		series.name = name
		series.nameSequence = c.lastNameSequence
	}
	series.applyEvent(event)
	c.byKey[key] = series
}

// sanitizeName replaces invalid UTF-8 in name, which a label value must not contain.
func sanitizeName(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }

func (s *containerSeries) applyEvent(event model.Event) {
	s.state = event.State
	s.health = event.Health
	s.restartCount = event.RestartCount
	s.condition = ""
	if event.Condition.IsImmediate() {
		s.condition = event.Condition
	}
	s.isStartFailing = event.Kind == model.EventStartFailed || (s.isStartFailing && event.State == model.StateBackoff)
	switch event.Kind {
	case model.EventScheduled:
		s.backoffDelay = event.Delay
	case model.EventStartFailed:
		s.backoffDelay = event.Delay
		s.startFailureCount++
	case model.EventStarted:
		s.restartsByCause = maps.Clone(s.restartsByCause)
		s.restartsByCause[event.Cause]++
	default:
	}
}

// Describe implements prometheus.Collector.
func (*containerCollector) Describe(ch chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		stateDesc, healthDesc, restartCountDesc, backoffDesc, restartsDesc, startFailuresDesc, startFailingDesc, attentionDesc,
	} {
		ch <- desc
	}
}

// takeSnapshot copies every container's series. An immediate condition comes from the events, which
// are always current, and any other condition from the last periodic scan.
func (c *containerCollector) takeSnapshot() []containerSeries {
	c.mu.Lock()
	defer c.mu.Unlock()
	snapshot := maps.Clone(c.byKey)
	for _, diagnosis := range c.diagnoses {
		if diagnosis.GetCondition().IsImmediate() {
			continue
		}
		key := diagnosis.GetKey()
		series, isKnown := snapshot[key]
		if !isKnown { // The container has no events if its shim has never responded.
			series = containerSeries{
				key:          key,
				name:         sanitizeName(diagnosis.Name),
				state:        diagnosis.State,
				restartCount: diagnosis.RestartCount,
			}
		}
		series.condition = cmp.Or(series.condition, diagnosis.GetCondition())
		snapshot[key] = series
	}
	return slices.Collect(maps.Values(snapshot))
}

// Collect implements prometheus.Collector.
func (c *containerCollector) Collect(ch chan<- prometheus.Metric) {
	snapshot := c.takeSnapshot()
	// Duplicate series would fail the whole scrape. The container that received a name last keeps it; the others get a suffix.
	slices.SortFunc(snapshot, func(a, b containerSeries) int { return cmp.Compare(b.nameSequence, a.nameSequence) })
	usedNames := make(map[[2]string]bool, len(snapshot))
	for _, series := range snapshot {
		for usedNames[[2]string{series.key.Namespace, series.name}] {
			series.name += "@" + series.key.ID
		}
		usedNames[[2]string{series.key.Namespace, series.name}] = true
		series.sendMetrics(ch)
	}
}

func (s *containerSeries) sendMetrics(ch chan<- prometheus.Metric) {
	sendMetric := func(desc *prometheus.Desc, valueType prometheus.ValueType, value float64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(desc, valueType, value, append([]string{s.key.Namespace, s.name}, labels...)...)
	}
	sendMetric(stateDesc, prometheus.GaugeValue, 1, string(s.state))
	sendMetric(restartCountDesc, prometheus.GaugeValue, float64(s.restartCount))
	if s.health != "" {
		sendMetric(healthDesc, prometheus.GaugeValue, 1, string(s.health))
	}
	for cause, count := range s.restartsByCause {
		sendMetric(restartsDesc, prometheus.CounterValue, float64(count), string(cause))
	}
	if s.state == model.StateBackoff {
		sendMetric(backoffDesc, prometheus.GaugeValue, s.backoffDelay.Seconds())
	}
	if s.condition != "" {
		sendMetric(attentionDesc, prometheus.GaugeValue, 1, string(s.condition))
	}
	if s.isStartFailing {
		sendMetric(startFailingDesc, prometheus.GaugeValue, 1)
	}
	if s.startFailureCount > 0 {
		sendMetric(startFailuresDesc, prometheus.CounterValue, float64(s.startFailureCount))
	}
}
