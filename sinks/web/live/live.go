// Package live joins a web server to Kafka. Every server reads all the results that
// Kafka has kept, outside any group, so it hears an answer whichever worker gives it.
package live

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/health"
	"gpucast/internal/kafkaconn"
	"gpucast/internal/topics"
	"gpucast/schemas"
	"gpucast/sinks/internal/feed"
)

// A Link is one server's connection. It is safe for concurrent use.
type Link struct {
	conn   kafkaconn.Config
	check  *health.Check
	sender atomic.Pointer[sender]
}

type sender struct {
	client *kgo.Client
	topic  topics.Topic
}

// NewLink returns a link whose check passes once it has read the earlier results.
func NewLink(conn kafkaconn.Config, check *health.Check) *Link {
	return &Link{conn: conn, check: check}
}

// Publish sends a record to the cluster stage. It fails until [Link.Run] has reached Kafka.
func (l *Link) Publish(ctx context.Context, r *schemas.Record) error {
	s := l.sender.Load()
	if s == nil {
		return errors.New("there is no connection to Kafka yet")
	}
	data, err := schemas.Encode(r)
	if err != nil {
		return err
	}
	// A record that may be in flight does not heed its context.
	sent, key := make(chan error, 1), []byte(r.Key())
	s.client.TryProduce(ctx, &kgo.Record{Topic: s.topic.Name, Partition: s.topic.Partition(key), Key: key, Value: data}, func(_ *kgo.Record, err error) { sent <- err })
	select {
	case err := <-sent:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Run gives add every result, in each cluster's order, until ctx ends. Replies may overtake the rest.
func (l *Link) Run(ctx context.Context, layout topics.Layout, add func(*schemas.Record)) error {
	results := layout[topics.Results].Name
	// A question that is sent twice is answered twice, which does no harm.
	client, err := l.conn.Franz(ctx, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.DisableIdempotentWrite(),
		kgo.ConsumeTopics(results), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.FetchMaxBytes(8<<20), kgo.FetchMaxPartitionBytes(4<<20))
	if err != nil {
		return err
	}
	defer client.Close()
	ends, unread, err := l.backlog(ctx, client, results)
	if err != nil {
		return nil //nolint:nilerr // It gives up only when ctx has ended.
	}
	repliesCtx, caughtUp := context.WithCancel(ctx)
	defer caughtUp()
	if len(unread) > 0 {
		replies, err := l.conn.Franz(repliesCtx, kgo.ConsumePartitions(ends.Offsets().KOffsets()), kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()))
		if err != nil {
			return err
		}
		go passReplies(repliesCtx, replies, add)
	}
	l.sender.Store(&sender{client, layout[topics.Jobs]})

	for ctx.Err() == nil {
		if len(unread) == 0 && err == nil {
			l.check.Set(nil)
			caughtUp()
		}
		pollCtx, cancel := context.WithTimeout(ctx, 5*time.Second)
		fetches := client.PollFetches(pollCtx)
		if err = fetches.Err(); pollCtx.Err() != nil {
			err = nil
		} else if err != nil {
			l.check.Set(l.conn.Explain(err))
		}
		cancel()
		for record := range fetches.RecordsAll() {
			if !record.Attrs.IsControl() {
				add(feed.Result(record))
			}
			if record.Offset+1 >= unread[record.Partition] {
				delete(unread, record.Partition)
			}
		}
	}
	return nil
}

// backlog returns where the topic's committed records end, and the same for only the partitions that have any.
func (l *Link) backlog(ctx context.Context, client *kgo.Client, topic string) (ends kadm.ListedOffsets, unread map[int32]int64, err error) {
	admin := kadm.NewClient(client)
	for {
		starts, startErr := admin.ListStartOffsets(ctx, topic)
		ends, err = admin.ListCommittedOffsets(ctx, topic)
		if err = cmp.Or(startErr, err, starts.Error(), ends.Error()); err == nil {
			unread = map[int32]int64{}
			ends.Each(func(end kadm.ListedOffset) {
				if starts[topic][end.Partition].Offset < end.Offset {
					unread[end.Partition] = end.Offset
				}
			})
			return ends, unread, nil
		}
		if !health.Sleep(ctx, time.Second/4) {
			return nil, nil, ctx.Err()
		}
		l.check.Set(l.conn.Explain(err))
	}
}

// passReplies lets questions be answered while the earlier results are still being read.
func passReplies(ctx context.Context, client *kgo.Client, add func(*schemas.Record)) {
	defer client.Close()
	for ctx.Err() == nil {
		for record := range client.PollFetches(ctx).RecordsAll() {
			if r, err := schemas.Decode(record.Value); err == nil && r.GetReply() != nil {
				add(r)
			}
		}
	}
}
