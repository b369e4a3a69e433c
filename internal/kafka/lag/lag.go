// Package lag measures how far each stage and sink is behind its topic, from Kafka alone.
package lag

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/kafka/topics"
)

// tolerated is the age of waiting records up to which a reader counts as keeping up.
const tolerated = 30 * time.Second

// A Reader is a stage or a sink.
type Reader struct {
	// Group and Topic are without the prefix. Role is the role of 'serve' that runs it.
	Group, Topic, Role string
	// Processes counts those that are running it. Ran says whether any ever has.
	Processes int
	Ran       bool
	// Waiting counts the offsets that it has yet to commit, and Age is that of the oldest.
	Waiting int64
	Age     time.Duration
}

// Behind reports whether the reader is not keeping up.
func (r Reader) Behind() bool { return r.Age > tolerated }

// Measure returns the readers in the order of the data's path.
func Measure(ctx context.Context, conn kafkaconn.Config, client *kgo.Client) ([]Reader, error) {
	readers := []Reader{
		{Group: "usage", Topic: topics.Samples, Role: "usage"}, {Group: "cluster", Topic: topics.Jobs, Role: "cluster"}, {Group: "topics", Topic: topics.Results, Role: "topics"},
		{Group: "clickhouse.results", Topic: topics.Results, Role: "clickhouse"}, {Group: "clickhouse.samples", Topic: topics.Samples, Role: "clickhouse"},
	}
	for i := range readers {
		if err := readers[i].measure(ctx, conn, kadm.NewClient(client)); err != nil {
			return nil, conn.Explain(err)
		}
	}
	return readers, nil
}

func (r *Reader) measure(ctx context.Context, conn kafkaconn.Config, admin *kadm.Client) error {
	group, topic := conn.Name(r.Group), conn.Name(r.Topic)
	described, err := admin.DescribeGroups(ctx, group)
	err = cmp.Or(err, described.Error())
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return err
	}
	// The ends are read first, so that what arrives meanwhile is not counted.
	spans, err := SpansOf(ctx, admin, topic)
	if err != nil {
		return err
	}
	committed, err := admin.FetchOffsets(ctx, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return err
	}
	r.Processes = len(described[group].Members)
	r.Ran = r.Processes > 0 || len(committed[topic]) > 0
	if !r.Ran {
		return nil
	}
	for partition, span := range spans {
		from := max(span.From, committed[topic][partition].At)
		r.Waiting += max(0, span.Until-from)
		spans[partition] = Span{from, min(span.Until, from+1)}
	}
	oldest, err := Read(ctx, conn, topic, spans)
	for _, record := range oldest {
		r.Age = max(r.Age, time.Since(record.Timestamp))
	}
	return err
}

// A Span is a range of one partition's offsets.
type Span struct{ From, Until int64 }

// SpansOf returns, by partition, where a topic's committed records lie.
func SpansOf(ctx context.Context, admin *kadm.Client, topic string) (map[int32]Span, error) {
	starts, startErr := admin.ListStartOffsets(ctx, topic)
	ends, err := admin.ListCommittedOffsets(ctx, topic)
	spans := map[int32]Span{}
	ends.Each(func(end kadm.ListedOffset) {
		spans[end.Partition] = Span{starts[topic][end.Partition].Offset, end.Offset}
	})
	return spans, cmp.Or(startErr, err, starts.Error(), ends.Error())
}

// Read returns the committed records in the spans, by time. Transaction markers are among them.
func Read(ctx context.Context, conn kafkaconn.Config, topic string, spans map[int32]Span) ([]*kgo.Record, error) {
	var records []*kgo.Record
	err := Scan(ctx, conn, topic, spans, func(r *kgo.Record) { records = append(records, r) }, kgo.FetchMaxPartitionBytes(256<<10))
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return a.Timestamp.Compare(b.Timestamp) })
	return records, nil
}

// Scan is like [Read], but keeps nothing. It gives visit the records of each partition in order.
func Scan(ctx context.Context, conn kafkaconn.Config, topic string, spans map[int32]Span, visit func(*kgo.Record), options ...kgo.Opt) error {
	unread := map[int32]kgo.Offset{}
	for partition, span := range spans {
		if span.From < span.Until {
			unread[partition] = kgo.NewOffset().At(span.From)
		}
	}
	if len(unread) == 0 {
		return nil
	}
	client, err := conn.Franz(ctx, append(options, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: unread}), kgo.FetchMaxWait(100*time.Millisecond))...)
	if err != nil {
		return err
	}
	defer client.Close()
	for done := map[int32]bool{}; len(done) < len(unread); {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			if done[r.Partition] {
				continue
			}
			if r.Offset+1 >= spans[r.Partition].Until {
				done[r.Partition] = true
				client.PauseFetchPartitions(map[string][]int32{topic: {r.Partition}})
			}
			visit(r)
		}
	}
	return nil
}
