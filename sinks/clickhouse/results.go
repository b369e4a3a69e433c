package clickhouse

import (
	"context"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/kafka/topics"
	"gpucast/sinks/internal/feed"
)

// topicsTable has the revision base of each results topic that the database was filled from.
const topicsTable = "result_topics"

// revisedTables are those whose rows have a revision.
func revisedTables() []table {
	return []table{jobs(), demand(), forecasts(), sizings(), placements(), warnings()}
}

func resultTables() []table { return append(revisedTables(), rejected()) }

// A resultInserter stores the results topic.
type resultInserter struct {
	tables       []table
	erased       *feed.Erasures
	revisionBase int32
}

// prepare finds out what must be known before a topic's results go into a database.
func (in *resultInserter) prepare(ctx context.Context, kafka kafkaconn.Config, w *writer, start feed.Start) error {
	err := w.use(ctx, func(ctx context.Context, conn clickhouse.Conn) (err error) {
		in.revisionBase, err = revisionBase(ctx, conn, start)
		return err
	})
	if err != nil {
		return err
	}
	if !start.FarBehind {
		in.erased = &feed.Erasures{}
		return nil
	}
	in.erased, err = feed.FindErasures(ctx, kafka, start.Topic.Name, start.Spans)
	return kafka.Explain(err)
}

func (in *resultInserter) insert(ctx context.Context, conn clickhouse.Conn, batch []*kgo.Record) error {
	var arrivals []arrival
	for i, record := range batch {
		r := feed.Lasting(record)
		if r != nil && !in.erased.Covers(record, r) {
			arrivals = append(arrivals, arrival{Record: r, received: record.Timestamp, revisionBase: in.revisionBase})
		}
		// An erasure takes what came before it in the topic, and spares what comes after.
		if r.GetErase() == nil && i+1 < len(batch) {
			continue
		}
		for _, t := range in.tables {
			if err := t.insert(ctx, conn, slices.Chunk(arrivals, blockRecords)); err != nil {
				return err
			}
		}
		arrivals = nil
		if r.GetErase() != nil {
			if err := erase(ctx, conn, r.Cluster, r.GetErase().User); err != nil {
				return err
			}
		}
	}
	return nil
}

// revisionBase returns what to add to the revisions of a topic's results. It is 0 for the first
// topic of a database. A later topic's revisions may have started again, and must pass the stored ones.
func revisionBase(ctx context.Context, conn clickhouse.Conn, start feed.Start) (int32, error) {
	topicID := hex.EncodeToString(start.Topic.ID[:])
	var base int32
	var rows, rowsOfTopic uint64
	// If two processes have each chosen a base, both take the lower.
	read := func() error {
		return conn.QueryRow(ctx, "SELECT minIf(revision_base, topic_id = $1), countIf(topic_id = $1), count() FROM "+topicsTable, topicID).Scan(&base, &rowsOfTopic, &rows)
	}
	if err := read(); err != nil || rowsOfTopic > 0 {
		return base, err
	}
	var highest int32
	maxima := each(revisedTables(), func(t table) string { return "SELECT max(revision) AS highest FROM " + t.name })
	if err := conn.QueryRow(ctx, "SELECT max(highest) FROM ("+strings.Join(maxima, " UNION ALL ")+")").Scan(&highest); err != nil {
		return 0, err
	}
	base = highest / topics.RevisionStep * topics.RevisionStep
	// Release 0.1 did not list its topic. If the sink has offsets in this one, the rows came from it.
	sameTopic := rows == 0 && start.ReadBefore
	if highest > 0 && !sameTopic {
		base += topics.RevisionStep
	}
	if err := conn.Exec(ctx, "INSERT INTO "+topicsTable+" (topic_id, revision_base) SELECT ?, ?", topicID, base); err != nil {
		return 0, err
	}
	err := read()
	return base, err
}
