package proxy

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice/sluice"
)

var (
	attemptsMetric  = seriesMetric("sluice_attempts_total", "Attempts that have ended, by result.", "result")
	tokensMetric    = seriesMetric("sluice_tokens_total", "Tokens that providers reported.", "kind")
	waitMetric      = seriesMetric("sluice_wait_seconds", "Time that attempts waited to be admitted.")
	waitingMetric   = seriesMetric("sluice_waiting_calls", "Calls that wait to be admitted.")
	inFlightMetric  = seriesMetric("sluice_in_flight_calls", "Calls in flight, of all who share the store.")
	heldMetric      = seriesMetric("sluice_held", "1 while calls are held back, with the cause.", "cause")
	sizeMetric      = seriesMetric("sluice_limit_size", "The amount that a limit allows in its period.", "limit", "source")
	remainingMetric = seriesMetric("sluice_limit_remaining", "The amount that could be spent now.", "limit", "source")

	refusalsMetric = prometheus.NewDesc("sluice_proxy_refusals_total", "Requests that the proxy answered with an error of its own.", []string{"reason"}, nil)
	openMetric     = prometheus.NewDesc("sluice_proxy_open_calls", "Calls that are being read, waiting or in flight.", nil, nil)
	bufferedMetric = prometheus.NewDesc("sluice_proxy_buffered_bytes", "Memory that the bodies of open calls hold.", nil, nil)
)

func seriesMetric(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"account", "model"}, labels...), nil)
}

func (s *Server) newMetrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		prometheus.CollectorFunc(s.collect),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func (s *Server) collect(out chan<- prometheus.Metric) {
	out <- gauge(openMetric, s.calls.used.Load())
	out <- gauge(bufferedMetric, s.buffered.used.Load())
	for _, metric := range s.monitor.metrics() {
		out <- metric
	}
}

func (m *monitor) metrics() (list []prometheus.Metric) {
	snapshots := m.snapshots()
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.surveyLocked(snapshots)
	for reason, n := range m.refusals {
		list = append(list, counter(refusalsMetric, n, reason))
	}
	for key, s := range m.series {
		account, model, load := key.account, key.model, now.loads[key]
		list = append(list,
			counter(attemptsMetric, s.Sent-s.Throttled-s.Failed, account, model, "accepted"),
			counter(attemptsMetric, s.Throttled, account, model, "throttled"),
			counter(attemptsMetric, s.Failed, account, model, "failed"),
			counter(attemptsMetric, s.TurnedAway, account, model, "unsent"),
			counter(tokensMetric, s.Input, account, model, "input"),
			counter(tokensMetric, s.Output, account, model, "output"),
			gauge(waitingMetric, load.waiting, account, model),
			gauge(inFlightMetric, load.inFlight, account, model),
			s.waitHistogram(key),
		)
		if load.hold.Cause != sluice.NotHeld {
			list = append(list, gauge(heldMetric, 1, account, model, load.hold.Cause.String()))
		}
	}
	for _, l := range now.limits {
		labels := []string{l.account, l.model, l.metricLabel(), l.source.String()}
		list = append(list, gauge(sizeMetric, l.Limit.N, labels...), gauge(remainingMetric, l.Remaining, labels...))
	}
	return list
}

// metricLabel leaves out a size that was learned, which may change at any time.
func (l limitState) metricLabel() string {
	switch limit := l.Limit; {
	case l.source == sluice.Declared:
		limit.Model = ""
		return limit.String()
	case l.per == 0:
		return l.unit.String()
	}
	return l.unit.String() + "/" + l.per.String()
}

func (s *series) waitHistogram(key seriesKey) prometheus.Metric {
	buckets, below := map[float64]uint64{}, uint64(0)
	for i, bound := range waitBounds {
		below += s.waits[i]
		buckets[bound] = below
	}
	return prometheus.MustNewConstHistogram(waitMetric, uint64(s.Sent+s.TurnedAway), s.Waited.Seconds(), buckets, key.account, key.model)
}

func counter(desc *prometheus.Desc, n int64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(n), labels...)
}

func gauge[T int | int64](desc *prometheus.Desc, n T, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(n), labels...)
}
