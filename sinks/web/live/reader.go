package live

import (
	"context"
	"maps"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/schemas"
	"gpucast/sinks/internal/feed"
)

// A reader passes one topic's results to the server, less those of users who have been erased since.
type reader struct {
	topicID [16]byte
	add     func(*schemas.Record)

	mu sync.Mutex
	// next has, by partition, the offset after the last result that was taken.
	// takenBefore is what it had when the topic was last opened, since that is read from its start each time.
	next, takenBefore map[int32]int64
	// earlier has the erasures that were in the topic when it was opened, and meanwhile those that have come since.
	earlier   *feed.Erasures
	meanwhile feed.Erasures
}

// open readies the reader for the topic's first record.
func (in *reader) open(earlier *feed.Erasures) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.earlier = earlier
	in.takenBefore = maps.Clone(in.next)
}

// take passes on the next record of a partition.
func (in *reader) take(record *kgo.Record) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if record.Attrs.IsControl() || record.Offset < in.takenBefore[record.Partition] {
		return
	}
	in.next[record.Partition] = record.Offset + 1
	r := feed.Result(record)
	if !in.earlier.Covers(record, r) && !in.meanwhile.Covers(record, r) {
		in.add(gather(r))
	}
}

// takeUrgent passes on replies and erasures from the topic's end, while the earlier results are still being read.
func (in *reader) takeUrgent(ctx context.Context, client *kgo.Client) {
	defer client.Close()
	for ctx.Err() == nil {
		for record := range client.PollFetches(ctx).RecordsAll() {
			r, err := schemas.Decode(record.Value)
			switch {
			case err != nil:
			case r.GetReply() != nil:
				in.add(r)
			case r.GetErase() != nil:
				in.eraseEarly(record, r)
			}
		}
	}
}

func (in *reader) eraseEarly(record *kgo.Record, r *schemas.Record) {
	in.mu.Lock()
	defer in.mu.Unlock()
	// Once take has passed the erasure, a repeat would remove the user's newer jobs.
	if record.Offset >= in.next[record.Partition] {
		in.meanwhile.Note(record, r)
		in.add(r)
	}
}
