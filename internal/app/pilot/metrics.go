package pilot

import "github.com/prometheus/client_golang/prometheus"

var dropped = prometheus.NewDesc("gpucast_pilot_dropped_total", "What the stages have dropped or evicted, by reason.", []string{"reason"}, nil)

// Describe makes the pilot a [prometheus.Collector].
func (p *Pilot) Describe(to chan<- *prometheus.Desc) { to <- dropped }

// Collect gives its metrics.
func (p *Pilot) Collect(to chan<- prometheus.Metric) {
	p.mu.Lock()
	counts := p.host.Counts()
	p.mu.Unlock()
	for reason, n := range counts {
		to <- prometheus.MustNewConstMetric(dropped, prometheus.CounterValue, float64(n), reason)
	}
}
