package feed

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/health"
)

// A reader makes a feed's batches.
type reader struct {
	Feed
	check   *health.Check
	expired prometheus.Counter
	// next has, by partition, the offset after the last that was read.
	next map[int32]int64
}

// gather waits for records. It returns them all, and those that are not transaction markers.
func (in reader) gather(ctx context.Context, client *kgo.Client) (batch, data []*kgo.Record) {
	// Coming back now and then lets an idle sink notice that its store is down, or up again.
	ctx, cancel := context.WithTimeout(ctx, max(in.Linger, time.Second))
	defer cancel()
	for size := 0; size < maxBatchBytes && ctx.Err() == nil && (in.Linger > 0 || len(batch) == 0); {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil && ctx.Err() == nil {
			in.check.Set(in.Conn.Explain(err))
		} else if !fetches.Empty() {
			in.check.Set(nil)
		}
		fetches.EachPartition(func(p kgo.FetchTopicPartition) { in.noteExpired(client, p) })
		for r := range fetches.RecordsAll() {
			batch = append(batch, r)
			if !r.Attrs.IsControl() {
				data, size = append(data, r), size+len(r.Value)
			}
		}
	}
	return batch, data
}

// noteExpired reports a partition whose start has passed the sink. The client skips ahead in silence.
func (in reader) noteExpired(client *kgo.Client, p kgo.FetchTopicPartition) {
	if len(p.Records) == 0 {
		return
	}
	next := max(in.next[p.Partition], client.CommittedOffsets()[p.Topic][p.Partition].Offset)
	if lost := p.LogStartOffset - next; next > 0 && lost > 0 {
		in.Board.Log.Error("Kafka deleted records before they were stored; its retention is shorter than this sink was stopped", "sink", in.Name, "offsets", lost)
		in.expired.Add(float64(lost))
	}
	in.next[p.Partition] = p.Records[len(p.Records)-1].Offset + 1
}
