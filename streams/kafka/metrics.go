package kafka

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	inputs, outputs, transactions, dropped *prometheus.CounterVec
	lagRecords, lagSeconds                 *prometheus.GaugeVec
	restores                               *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{"stage"}, labels...))
	}
	gauge := func(name, help string) *prometheus.GaugeVec {
		return with.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"stage", "task"})
	}
	return &metrics{
		inputs:       counter("gpucast_stage_input_records_total", "Input records whose work is committed."),
		outputs:      counter("gpucast_stage_output_records_total", "Committed output records."),
		transactions: counter("gpucast_stage_transactions_total", "Transactions, committed or failed.", "outcome"),
		dropped:      counter("gpucast_stage_dropped_total", "Things rejected, dropped as repeats, ignored or evicted.", "reason"),
		lagRecords:   gauge("gpucast_task_lag_records", "Input offsets that a task of this process has yet to commit."),
		lagSeconds:   gauge("gpucast_task_lag_seconds", "Age of the record that a task is working on; 0 when it is idle."),
		restores: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "gpucast_task_restore_seconds", Help: "Time taken to read a task's state.", Buckets: prometheus.ExponentialBuckets(0.125, 2, 10),
		}, []string{"stage"}),
	}
}

// forget removes a task that has moved to another process.
func (m *metrics) forget(labels []string) {
	m.lagRecords.DeleteLabelValues(labels...)
	m.lagSeconds.DeleteLabelValues(labels...)
}
