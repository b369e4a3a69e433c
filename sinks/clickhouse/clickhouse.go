// Package clickhouse stores samples and results in ClickHouse. It reads Kafka in
// groups of its own, so an outage here holds up nothing else. A batch may be
// inserted twice; the tables' keys and the views hide that.
package clickhouse

import (
	"context"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"gpucast/internal/health"
	"gpucast/internal/kafkaconn"
	"gpucast/internal/topics"
	"gpucast/sinks/internal/feed"
)

const (
	// linger makes about one insert a second per table, which ClickHouse's merges keep up with.
	linger = time.Second
	// storeTimeout ends the wait for a server that has gone silent.
	storeTimeout = time.Minute
)

// Run stores until ctx ends.
func Run(ctx context.Context, conn kafkaconn.Config, target *Target, board *health.Board, registry prometheus.Registerer) error {
	group, ctx := errgroup.WithContext(ctx)
	for topic, insert := range map[string]inserter{topics.Samples: sampleInserter(), topics.Results: resultInserter()} {
		f := feed.Feed{Conn: conn, Name: "clickhouse." + topic, Topic: conn.Name(topic), Linger: linger, Board: board, Registry: registry}
		w := &writer{target: target, insert: insert}
		group.Go(func() error {
			defer w.disconnect()
			return f.Run(ctx, w.store)
		})
	}
	return group.Wait()
}

// A writer stores one topic's records.
type writer struct {
	target *Target
	insert inserter
	conn   clickhouse.Conn
}

func (w *writer) store(ctx context.Context, _ *kgo.Client, batch []*kgo.Record) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := w.try(ctx, batch); err != nil {
		// The next connection checks the schema again, in case the server has come back empty.
		w.disconnect()
		return w.target.explain(err)
	}
	return nil
}

func (w *writer) try(ctx context.Context, batch []*kgo.Record) (err error) {
	if w.conn == nil {
		if w.conn, err = w.target.connect(ctx); err != nil {
			return err
		}
	}
	if len(batch) == 0 {
		return w.conn.Ping(ctx)
	}
	if w.target.options.Protocol == clickhouse.Native {
		// The server makes a column's dictionary many times as fast as the client would.
		ctx = clickhouse.Context(ctx, clickhouse.WithSettings(clickhouse.Settings{"low_cardinality_allow_in_native_format": 0}))
	}
	return w.insert(ctx, w.conn, batch)
}

func (w *writer) disconnect() {
	if w.conn != nil {
		_ = w.conn.Close() // Nothing is buffered.
		w.conn = nil
	}
}
