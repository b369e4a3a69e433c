// Package clickhouse stores samples and results in ClickHouse. It reads Kafka in
// groups of its own, so an outage here holds up nothing else. A batch may be
// inserted twice; the tables' keys and the views hide that.
package clickhouse

import (
	"context"
	"errors"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"gpucast/internal/health"
	"gpucast/internal/kafkaconn"
	"gpucast/internal/topics"
	"gpucast/schemas"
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
	for topic, w := range map[string]*writer{
		topics.Samples: {target: target, decode: decodeSample, tables: []table{samples()}},
		topics.Results: {target: target, decode: feed.Lasting, tables: []table{jobs(), demand(), forecasts(), sizings(), placements(), warnings(), rejected()}},
	} {
		f := feed.Feed{Conn: conn, Name: "clickhouse." + topic, Topic: conn.Name(topic), Linger: linger, Board: board, Registry: registry}
		group.Go(func() error {
			defer w.disconnect()
			return f.Run(ctx, w.store)
		})
	}
	return group.Wait()
}

// decodeSample returns nil for a record that the usage stage rejects, and so accounts for.
func decodeSample(record *kgo.Record) *schemas.Record {
	r, _ := schemas.Admit(record.Value, max(0, record.Timestamp.UnixMilli()))
	return r
}

// A writer stores one topic's records.
type writer struct {
	target *Target
	decode func(*kgo.Record) *schemas.Record
	tables []table
	conn   clickhouse.Conn
}

func (w *writer) store(ctx context.Context, _ *kgo.Client, batch []*kgo.Record) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := w.insert(ctx, batch); err != nil {
		// The next connection checks the schema again, in case the server has come back empty.
		w.disconnect()
		return w.target.explain(err)
	}
	return nil
}

func (w *writer) insert(ctx context.Context, batch []*kgo.Record) (err error) {
	if w.conn == nil {
		if w.conn, err = w.target.connect(ctx); err != nil {
			return err
		}
	}
	if len(batch) == 0 {
		return w.conn.Ping(ctx)
	}
	var arrivals []arrival
	for _, record := range batch {
		r := w.decode(record)
		if r != nil {
			arrivals = append(arrivals, arrival{r, record.Timestamp})
		}
		// An erasure takes what came before it in the topic, and spares what comes after.
		if r.GetErase() != nil {
			if err := w.insertRows(ctx, arrivals); err != nil {
				return err
			}
			if err := erase(ctx, w.conn, r.Cluster, r.GetErase().User); err != nil {
				return err
			}
			arrivals = nil
		}
	}
	return w.insertRows(ctx, arrivals)
}

func (w *writer) insertRows(ctx context.Context, arrivals []arrival) error {
	for _, t := range w.tables {
		if err := w.insertColumns(ctx, t.name, t.columns(arrivals)); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) insertColumns(ctx context.Context, table string, columns []column) error {
	if len(columns) == 0 {
		return nil
	}
	// The server makes a column's dictionary many times as fast as the client would.
	ctx = clickhouse.Context(ctx, clickhouse.WithSettings(clickhouse.Settings{"low_cardinality_allow_in_native_format": 0}))
	batch, err := w.conn.PrepareBatch(ctx, insertStatement(table, columns))
	if err != nil {
		return err
	}
	for i, c := range columns {
		if err := batch.Column(i).Append(c.values); err != nil {
			return errors.Join(err, batch.Close())
		}
	}
	return batch.Send()
}

func (w *writer) disconnect() {
	if w.conn != nil {
		_ = w.conn.Close() // Nothing is buffered.
		w.conn = nil
	}
}
