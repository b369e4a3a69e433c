// Package feed gives a sink a topic's committed records at least once: a batch's
// offsets are committed only after the sink has stored it.
package feed

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/health"
	"gpucast/internal/kafkaconn"
)

const (
	// maxBatchBytes is the size at which a batch is stored without waiting for more. Decoded, it takes ten times as much.
	maxBatchBytes = 4 << 20
	commitEvery   = 500 * time.Millisecond
)

// A Feed is one sink's reading of one topic.
type Feed struct {
	Conn kafkaconn.Config
	// Name names the group, the check and the metrics.
	Name  string
	Topic string
	// Linger is how long records are gathered for one batch. With none, each fetch is one.
	Linger   time.Duration
	Board    *health.Board
	Registry prometheus.Registerer
}

// Store stores a batch, which may be empty, however often it is given the same
// records, and keeps no part of them. client is for producing. ctx outlasts the order to stop by a little.
type Store func(ctx context.Context, client *kgo.Client, batch []*kgo.Record) error

// Run feeds store until ctx ends, and retries whatever fails. The first batch is empty.
func (f Feed) Run(ctx context.Context, store Store, options ...kgo.Opt) error {
	with, labels := promauto.With(f.Registry), prometheus.Labels{"sink": f.Name}
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels})
	}
	storing, in := f.Board.Add("sink "+f.Name), reader{
		Feed: f, check: f.Board.Add("sink " + f.Name + ", reading"), next: map[int32]int64{},
		expired: counter("gpucast_sink_expired_total", "Offsets that Kafka deleted before the sink had read them."),
	}
	stored := counter("gpucast_sink_records_total", "Records that a sink has handled.")
	failures := counter("gpucast_sink_failures_total", "Batches that had to be tried again.")
	lag := with.NewGauge(prometheus.GaugeOpts{Name: "gpucast_sink_lag_seconds", Help: "Age of the batch that a sink is storing; 0 when it is idle.", ConstLabels: labels})

	graceCtx, cancel := kafkaconn.WithGrace(ctx)
	defer cancel()
	options = append(options, kgo.AutoCommitMarks(), kgo.AutoCommitInterval(commitEvery), kgo.FetchMaxBytes(maxBatchBytes/2), kgo.FetchMaxWait(time.Second), kafkaconn.Recycling(),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { in.check.Set(nil) }))
	if f.Linger > 0 {
		options = append(options, kgo.FetchMinBytes(256<<10), kgo.FetchMaxWait(f.Linger/2))
	}
	client, err := f.Conn.Franz(graceCtx, append(options, f.Conn.Group(f.Name, f.Topic)...)...)
	if err != nil {
		return err
	}
	defer client.Close()
	// A record that may be in flight does not heed its context.
	defer context.AfterFunc(graceCtx, client.Close)()

	var batch, data []*kgo.Record
	for ctx.Err() == nil {
		if storing.Retry(ctx, func() error {
			if len(data) > 0 {
				lag.Set(max(0, time.Since(data[0].Timestamp).Seconds()))
			}
			err := store(graceCtx, client, data)
			if err != nil {
				failures.Inc()
			}
			return err
		}) != nil {
			break
		}
		client.MarkCommitRecords(batch...)
		for _, r := range batch {
			r.Recycle()
		}
		stored.Add(float64(len(data)))
		lag.Set(0)
		batch, data = in.gather(ctx, client)
	}
	return nil
}
