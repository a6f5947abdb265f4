package monitor

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice/sluice"
)

type labels = prometheus.Labels

// newHistogram returns a histogram that is collected with its series, and dropped with it.
func newHistogram(key seriesKey, name, help string) prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: name, Help: help, ConstLabels: labels{"account": key.account, "model": key.model},
		Buckets: []float64{0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300},
	})
}

func (m *Monitor) metricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{m}, collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// A collector describes nothing in advance, since its series come and go.
type collector struct{ monitor *Monitor }

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s := c.monitor.status()
	reloadFailed := 0
	if slices.ContainsFunc(s.Notices, func(f finding) bool { return f.Headline == reloadHeadline }) {
		reloadFailed = 1
	}
	dropped, _ := c.monitor.usageLog.state()
	out <- metric("proxy_usage_lines_dropped_total", "Lines that the usage log had no room for.", dropped, nil)
	out <- metric("proxy_reload_failed", "1 if the latest reload kept the old settings.", reloadFailed, nil)
	out <- metric("proxy_open_calls", "Calls that are being read, waiting or in flight.", s.OpenCalls, nil)
	out <- metric("proxy_buffered_bytes", "Memory that the bodies of open calls hold.", s.BufferedBytes, nil)
	refusals := map[string]int{}
	for _, f := range s.Refusals {
		refusals[f.cause] += f.Count
	}
	for reason, n := range refusals {
		out <- metric("proxy_refusals_total", "Requests that the proxy refused itself.", n, labels{"reason": reason})
	}
	for _, l := range s.limits {
		of := labels{"account": l.key.account, "model": l.key.model, "limit": l.key.name, "source": l.Source.String()}
		out <- metric("limit_size", "The amount that a limit allows.", l.status.Limit.N, of)
		out <- metric("limit_remaining", "The amount that could be spent now.", l.status.Remaining, of)
	}
	for _, account := range s.Accounts {
		for _, model := range account.Models {
			model.collect(out)
		}
	}
}

func (m modelStatus) collect(out chan<- prometheus.Metric) {
	own := labels{"account": m.Account, "model": m.Model}
	with := func(name, value string) labels { return labels{"account": m.Account, "model": m.Model, name: value} }
	out <- m.waitTime
	out <- m.answerTime
	trouble := int(max(m.Level, levelWaiting) - levelWaiting)
	out <- metric("trouble", "1 while the status page shows a warning, and 2 an error.", trouble, own)
	out <- metric("waiting_calls", "Calls that wait to be admitted.", m.Waiting, own)
	out <- metric("in_flight_calls", "Calls in flight, of all who share the store.", m.InFlight, own)
	out <- metric("oldest_wait_seconds", "Age of the call that has been waiting longest.", m.OldestWait.Seconds(), own)
	out <- metric("oldest_in_flight_seconds", "Age of the oldest call in flight.", m.OldestInFlight.Seconds(), own)
	for kind, n := range map[string]int64{"input": m.total.Input, "output": m.total.Output} {
		out <- metric("tokens_total", "Tokens that providers reported.", n, with("kind", kind))
	}
	for r := range Refused {
		out <- metric("attempts_total", "Attempts that have ended.", m.total.Results[r], with("result", r.String()))
	}
	for _, f := range m.Failures {
		of := with("result", f.result.String())
		of["status"], of["cause"] = strconv.Itoa(f.status), f.cause
		out <- metric("errors_total", "Attempts with no answer.", f.Count, of)
	}
	if cause := m.hold().Cause; cause != sluice.NotHeld {
		out <- metric("held", "1 while calls are held back, with the cause.", 1, with("cause", cause.String()))
	}
}

// metric returns a gauge or, if its name ends as Prometheus has it, a counter.
func metric[T int | int64 | float64](name, help string, value T, of labels) prometheus.Metric {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	return prometheus.MustNewConstMetric(prometheus.NewDesc("sluice_"+name, help, nil, of), kind, float64(value))
}
