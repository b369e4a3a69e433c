package web

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"gpucast/internal/results"
	"gpucast/schemas"
	"gpucast/sinks/web/internal/store"
)

// staleAfterMs is the age at which a forecast's gauges go, so that nothing scales on an old one.
const staleAfterMs = 3 * schemas.HourMs

var horizons = []struct {
	label    string
	lengthMs int64
}{
	{"15m", 15 * schemas.MinuteMs}, {"1h", schemas.HourMs}, {"3h", 3 * schemas.HourMs},
	{"6h", 6 * schemas.HourMs}, {"12h", 12 * schemas.HourMs}, {"24h", schemas.DayMs},
}

type metrics struct {
	requests *prometheus.CounterVec
	advice   prometheus.Histogram

	demand, capacity, peak, origin, errors      *prometheus.Desc
	shortNow, shortageChance                    *prometheus.Desc
	clock, nodes, gpus, warnings, jobs, dropped *prometheus.Desc
	urgent, sourceTroubles                      *prometheus.Desc
	all                                         []*prometheus.Desc
}

func newMetrics() *metrics {
	m := &metrics{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "gpucast_web_requests_total", Help: "Requests to the dashboard and the API, by HTTP status."}, []string{"code"}),
		advice: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "gpucast_web_advice_seconds", Help: "Time from publishing a question to its answer.", Buckets: []float64{.005, .01, .025, .05, .1, .15, .25, .5, 1, 3},
		}),
	}
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		m.all = append(m.all, prometheus.NewDesc(name, help, labels, nil))
		return m.all[len(m.all)-1]
	}
	ofSeries := func(name, help string, labels ...string) *prometheus.Desc {
		return describe(name, help, append([]string{"cluster", "partition", "metric"}, labels...)...)
	}
	m.demand = ofSeries("gpucast_demand", "A series' mean in its latest step. The whole cluster has an empty partition.")
	m.capacity = ofSeries("gpucast_capacity", "What the available nodes offer, in the series' unit.")
	m.shortNow = ofSeries("gpucast_shortage", "1 if demand is above capacity now, or no node is working; otherwise 0.")
	m.peak = ofSeries("gpucast_forecast_peak", "The highest step of a forecast's percentile, from now to the horizon.", "horizon", "percentile")
	m.shortageChance = ofSeries("gpucast_forecast_shortage_chance", "The highest chance of a step being above capacity, from now to the horizon.", "horizon")
	m.origin = ofSeries("gpucast_forecast_origin_timestamp_seconds", "When a series' latest hourly forecast was made.")
	m.errors = ofSeries("gpucast_forecast_mean_absolute_error", "The error of forecasts 1 to 24 hours ahead over up to four weeks, by the model and by the last value.", "method")
	m.clock = describe("gpucast_cluster_result_timestamp_seconds", "The event time of a cluster's latest result.", "cluster")
	m.nodes = describe("gpucast_nodes", "Nodes that are available, unavailable or silent.", "cluster", "state")
	m.gpus = describe("gpucast_gpus", "GPUs by their state on the dashboard's map.", "cluster", "state")
	m.warnings = describe("gpucast_warnings_open", "Warnings that have not cleared.", "cluster", "trouble")
	m.urgent = describe("gpucast_warnings_urgent", "Open warnings of a job that is about to be lost.", "cluster")
	m.jobs = describe("gpucast_web_jobs", "Attempts that the dashboard and the API hold in memory.")
	m.sourceTroubles = describe("gpucast_source_troubles", "Troubles that keep collectors and agents from seeing all that they should. Health names them.")
	m.dropped = describe("gpucast_web_dropped_total", "Results that the dashboard and the API have evicted or ignored to stay within their bounds.", "reason")
	return m
}

// Describe makes the server a [prometheus.Collector].
func (s *Server) Describe(out chan<- *prometheus.Desc) {
	s.metrics.requests.Describe(out)
	s.metrics.advice.Describe(out)
	for _, desc := range s.metrics.all {
		out <- desc
	}
}

type gauges chan<- prometheus.Metric

func (out gauges) set(desc *prometheus.Desc, value float64, labels ...string) {
	out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

// Collect gives the forecasts and the clusters' states as gauges, and the server's own counts.
func (s *Server) Collect(out chan<- prometheus.Metric) {
	m, counts := s.metrics, s.store.Counts()
	m.requests.Collect(out)
	m.advice.Collect(out)
	gauges(out).set(m.jobs, float64(counts.Jobs))
	gauges(out).set(m.sourceTroubles, float64(len(s.SourceTroubles())))
	out <- prometheus.MustNewConstMetric(m.dropped, prometheus.CounterValue, float64(counts.Evicted), "evicted")
	out <- prometheus.MustNewConstMetric(m.dropped, prometheus.CounterValue, float64(counts.Ignored), "ignored")
	for _, cluster := range s.store.Clusters() {
		gauges(out).set(m.clock, float64(cluster.TimeMs)/1000, cluster.Name)
		for _, series := range s.store.Series(cluster.Name) {
			s.collectSeries(out, series, s.nowMs(cluster))
		}
		s.collectStates(out, cluster.Name)
	}
}

func (s *Server) collectSeries(out gauges, series results.Series, nowMs int64) {
	m := s.metrics
	set := func(desc *prometheus.Desc, value float64, more ...string) {
		out.set(desc, value, append([]string{series.Cluster, series.Partition, series.Metric.Word()}, more...)...)
	}
	if series.Hourly == nil {
		return
	}
	set(m.origin, float64(series.Hourly.TimeMs)/1000)
	if nowMs-series.Hourly.TimeMs > staleAfterMs {
		return
	}
	if demand := series.Demand(); demand != nil {
		set(m.demand, *demand)
	}
	shortNow := 0.0
	if schemas.IsShort(series.Metric, series.Demand(), series.Capacity()) {
		shortNow = 1
	}
	if capacity := series.Capacity(); capacity != nil {
		set(m.capacity, *capacity)
		set(m.shortNow, shortNow)
	}
	if accuracy := s.store.History(series).Accuracy(0, results.DayAhead); accuracy.Points > 0 {
		set(m.errors, accuracy.Model.MAE, "model")
		set(m.errors, accuracy.LastValue.MAE, "last_value")
	}
	for _, horizon := range horizons {
		f, from, to := series.Covering(nowMs, nowMs+horizon.lengthMs)
		for percentile, values := range map[string][]float64{"10": f.GetP10(), "50": f.GetP50(), "90": f.GetP90(), "99": f.GetP99()} {
			if len(values) >= to && from < to {
				set(m.peak, slices.Max(values[from:to]), horizon.label, percentile)
			}
		}
		if chances := f.GetOverCapacityChance(); len(chances) >= to && from < to {
			set(m.shortageChance, max(shortNow, slices.Max(chances[from:to])), horizon.label)
		}
	}
}

func (s *Server) collectStates(out gauges, cluster string) {
	census := store.CensusOf(s.store.Nodes(cluster))
	if census.Nodes > 0 {
		out.set(s.metrics.nodes, float64(census.Nodes-census.Unavailable-census.Silent), cluster, "available")
		out.set(s.metrics.nodes, float64(census.Unavailable), cluster, "unavailable")
		out.set(s.metrics.nodes, float64(census.Silent), cluster, "silent")
		for _, state := range store.States() {
			out.set(s.metrics.gpus, float64(census.GPUs[state]), cluster, state)
		}
	}
	open, bySeverity := map[schemas.Trouble]int{}, map[schemas.Severity]int{}
	for _, r := range s.store.Warnings(cluster, "") {
		if w := r.GetWarning(); w.ClearedMs == nil {
			open[w.Trouble]++
			bySeverity[w.Gravity()]++
		}
	}
	out.set(s.metrics.urgent, float64(bySeverity[schemas.Severity_SEVERITY_URGENT]), cluster)
	for number := range schemas.Trouble_name {
		if trouble := schemas.Trouble(number); trouble != schemas.Trouble_TROUBLE_UNSPECIFIED {
			out.set(s.metrics.warnings, float64(open[trouble]), cluster, trouble.Word())
		}
	}
}
