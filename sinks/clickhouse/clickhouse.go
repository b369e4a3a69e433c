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
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/prices"
	"gpucast/sinks/internal/feed"
)

const (
	// linger makes about one insert a second per table, which ClickHouse's merges keep up with.
	linger = time.Second
	// storeTimeout ends the wait for a server that has gone silent.
	storeTimeout = time.Minute
)

// Run stores until ctx ends. Tables that are new to it are filled with all that Kafka holds.
func Run(ctx context.Context, conn kafkaconn.Config, target *Target, list prices.List, board *health.Board, registry prometheus.Registerer) error {
	group, ctx := errgroup.WithContext(ctx)
	start := func(topic string, w *writer, prepare func(context.Context, feed.Start) error) {
		f := feed.Feed{
			Conn: conn, Name: "clickhouse." + topic, Topic: conn.Name(topic), Linger: linger, Board: board, Registry: registry,
			Destination: w.destination, Prepare: prepare,
		}
		group.Go(func() error {
			defer w.disconnect()
			return f.Run(ctx, w.store)
		})
	}
	start(topics.Samples, &writer{target: target, tables: namesOf(samples()), insert: sampleInserter()}, nil)

	results := &resultInserter{tables: resultTables()}
	resultWriter := &writer{target: target, tables: namesOf(results.tables...), insert: results.insert, prices: &list}
	start(topics.Results, resultWriter, func(ctx context.Context, at feed.Start) error {
		return results.prepare(ctx, conn, resultWriter, at)
	})
	return group.Wait()
}

// A writer stores one topic's records.
type writer struct {
	target *Target
	// tables names those that insert fills.
	tables []string
	insert inserter
	// prices, if set, are stored at each connection.
	prices *prices.List
	conn   clickhouse.Conn
}

func (w *writer) destination(ctx context.Context) (id string, err error) {
	err = w.use(ctx, func(ctx context.Context, conn clickhouse.Conn) error {
		id, err = identify(ctx, conn, w.tables)
		return err
	})
	return id, err
}

func (w *writer) store(ctx context.Context, _ *kgo.Client, batch []*kgo.Record) error {
	if len(batch) == 0 {
		return nil
	}
	return w.use(ctx, func(ctx context.Context, conn clickhouse.Conn) error {
		if w.target.options.Protocol == clickhouse.Native {
			// The server makes a column's dictionary many times as fast as the client would.
			ctx = clickhouse.Context(ctx, clickhouse.WithSettings(clickhouse.Settings{"low_cardinality_allow_in_native_format": 0}))
		}
		return w.insert(ctx, conn, batch)
	})
}

// use calls work with a connection, which it makes if need be.
func (w *writer) use(ctx context.Context, work func(context.Context, clickhouse.Conn) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if w.conn == nil {
		w.conn, err = w.target.connect(ctx)
		if err == nil && w.prices != nil {
			err = storePrices(ctx, w.conn, *w.prices)
		}
	}
	if err == nil {
		err = work(ctx, w.conn)
	}
	if err != nil {
		// The next connection checks the schema again, in case a table has gone.
		w.disconnect()
		return w.target.explain(err)
	}
	return nil
}

func (w *writer) disconnect() {
	if w.conn != nil {
		_ = w.conn.Close() // Nothing is buffered.
		w.conn = nil
	}
}
