package clickhouse

import (
	"context"
	"errors"
	"iter"
	"runtime"
	"slices"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/schemas"
)

// blockRecords is how many records go in one block of an insert. Blocks share their memory, and the server joins them into one part.
const blockRecords = 128

// An inserter stores a batch of one topic's records. It is not safe for concurrent use.
type inserter func(ctx context.Context, conn clickhouse.Conn, batch []*kgo.Record) error

func sampleInserter() inserter {
	t, decoders := samples(), make([]schemas.Decoder, blockRecords)
	return func(ctx context.Context, conn clickhouse.Conn, batch []*kgo.Record) error {
		return t.insert(ctx, conn, func(yield func([]arrival) bool) {
			var arrivals []arrival
			for records := range slices.Chunk(batch, blockRecords) {
				arrivals = arrivals[:0]
				for i, record := range records {
					// The usage stage rejects the others, and so accounts for them.
					if r, err := decoders[i].Admit(record.Value, max(0, record.Timestamp.UnixMilli())); err == nil {
						arrivals = append(arrivals, arrival{Record: r, received: record.Timestamp})
					}
				}
				if !yield(arrivals) {
					return
				}
			}
		})
	}
}

// insert makes one insert of all the blocks, unless none has a row for the table.
func (t table) insert(ctx context.Context, conn clickhouse.Conn, blocks iter.Seq[[]arrival]) (err error) {
	var batch driver.Batch
	for arrivals := range blocks {
		columns := t.columns(arrivals)
		if len(columns) == 0 {
			continue
		}
		if batch == nil {
			batch, err = conn.PrepareBatch(ctx, insertStatement(t.name, columns))
			if err != nil {
				return err
			}
		}
		if err := send(batch, columns); err != nil {
			return errors.Join(err, batch.Abort())
		}
		// On a single core, a placement should not wait for a whole batch.
		runtime.Gosched()
	}
	if batch == nil {
		return nil
	}
	return batch.Send()
}

func send(batch driver.Batch, columns []column) error {
	for i, c := range columns {
		if err := batch.Column(i).Append(c.values); err != nil {
			return err
		}
	}
	return batch.Flush()
}
