// Package feed gives a sink a topic's committed records at least once: a batch's
// offsets are committed only after the sink has stored it.
package feed

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/health"
	"gpucast/internal/kafka/kafkaconn"
)

const (
	// maxBatchBytes is the size at which a batch is stored without waiting for more. Decoded, it takes ten times as much.
	maxBatchBytes = 4 << 20
	commitEvery   = 500 * time.Millisecond
)

var errNewDestination = errors.New("the destination has changed")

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
	// Destination, if set, returns a short id of where the sink stores records, and is called before each
	// batch. A destination with a new id lacks what the last one had, so the topic is read again from its start.
	Destination func(context.Context) (string, error)
	// Prepare, if set, is called before the first batch for each destination.
	Prepare func(context.Context, Start) error
}

// Store stores a batch, which may be empty, however often it is given the same
// records, and keeps no part of them. client is for producing. ctx outlasts the order to stop by a little.
type Store func(ctx context.Context, client *kgo.Client, batch []*kgo.Record) error

// A sink is a feed while it runs.
type sink struct {
	Feed
	store   Store
	options []kgo.Opt

	storing, reading          *health.Check
	stored, failures, expired prometheus.Counter
	lag                       prometheus.Gauge
}

// Run feeds store until ctx ends, and retries whatever fails. The first batch is empty.
// It stands still once the topic is replaced, and the next Run reads the new one from its start.
func (f Feed) Run(ctx context.Context, store Store, options ...kgo.Opt) error {
	with, labels := promauto.With(f.Registry), prometheus.Labels{"sink": f.Name}
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels})
	}
	s := &sink{
		Feed: f, store: store, options: options,
		storing:  f.Board.Add("sink " + f.Name),
		reading:  f.Board.Add("sink " + f.Name + ", reading"),
		expired:  counter("gpucast_sink_expired_total", "Offsets that Kafka deleted before the sink had read them."),
		stored:   counter("gpucast_sink_records_total", "Records that a sink has handled."),
		failures: counter("gpucast_sink_failures_total", "Batches that had to be tried again."),
		lag:      with.NewGauge(prometheus.GaugeOpts{Name: "gpucast_sink_lag_seconds", Help: "Age of the batch that a sink is storing; 0 when it is idle.", ConstLabels: labels}),
	}
	defer s.storing.Remove()
	defer s.reading.Remove()
	for ctx.Err() == nil {
		current, err := s.prepare(ctx)
		if err == nil {
			err = s.fill(ctx, current)
		}
		if ctx.Err() == nil && !errors.Is(err, errNewDestination) {
			return err
		}
	}
	return nil
}

// retry tries until it succeeds or ctx ends, and counts the failures.
func (s *sink) retry(ctx context.Context, try func() error) error {
	return s.storing.Retry(ctx, func() error {
		err := try()
		if err != nil && !errors.Is(err, errNewDestination) {
			s.failures.Inc()
		}
		return err
	})
}

func (s *sink) destination(ctx context.Context) (string, error) {
	if s.Destination == nil {
		return "", nil
	}
	return s.Destination(ctx)
}

// prepare waits until the destination and the topic are there, and returns the label of the two.
func (s *sink) prepare(ctx context.Context) (current label, err error) {
	err = s.retry(ctx, func() error {
		destination, err := s.destination(ctx)
		if err != nil {
			return err
		}
		start, err := s.findStart(ctx, destination)
		if err != nil {
			return s.Conn.Explain(err)
		}
		current = label{start.Topic.ID, destination}
		if s.Prepare == nil {
			return nil
		}
		return s.Prepare(ctx, start)
	})
	return current, err
}

// fill stores batches until ctx ends or the destination changes.
func (s *sink) fill(ctx context.Context, current label) error {
	graceCtx, cancel := kafkaconn.WithGrace(ctx)
	defer cancel()
	client, err := s.join(graceCtx, current)
	if err != nil {
		return err
	}
	defer client.Close()
	// A record that may be in flight does not heed its context.
	defer context.AfterFunc(graceCtx, client.Close)()

	in := reader{Feed: s.Feed, check: s.reading, expired: s.expired, next: map[int32]int64{}}
	var batch, data []*kgo.Record
	for ctx.Err() == nil {
		err := s.retry(ctx, func() error {
			if len(data) > 0 {
				s.lag.Set(max(0, time.Since(data[0].Timestamp).Seconds()))
			}
			destination, err := s.destination(graceCtx)
			if err != nil {
				return err
			}
			if destination != current.destination {
				return health.Permanent(errNewDestination)
			}
			return s.store(graceCtx, client, data)
		})
		if err != nil {
			return err
		}
		client.MarkCommitRecords(batch...)
		for _, r := range batch {
			r.Recycle()
		}
		s.stored.Add(float64(len(data)))
		s.lag.Set(0)
		batch, data = in.gather(ctx, client)
	}
	return nil
}

// join returns a member of the sink's group.
func (s *sink) join(ctx context.Context, current label) (*kgo.Client, error) {
	options := []kgo.Opt{
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(commitEvery), kgo.FetchMaxBytes(maxBatchBytes / 2), kgo.FetchMaxWait(time.Second), kafkaconn.Recycling(),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { s.reading.Set(nil) }),
	}
	if s.Linger > 0 {
		options = append(options, kgo.FetchMinBytes(256<<10), kgo.FetchMaxWait(s.Linger/2))
	}
	restarted := func(partitions []int32) {
		s.Board.Log.Warn("the sink's offsets are not known to be for this topic and destination, so it stores all that Kafka holds", "sink", s.Name, "partitions", partitions)
	}
	return s.Conn.Franz(current.onCommits(ctx), slices.Concat(s.options, options, current.onAssignment(restarted), s.Conn.Group(s.Name, s.Topic))...)
}
