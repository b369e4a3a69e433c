// Package live joins a web server to Kafka. Every server reads all the results that
// Kafka has kept, outside any group, so it hears an answer whichever worker gives it.
package live

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/health"
	"gpucast/internal/kafkaconn"
	"gpucast/internal/lag"
	"gpucast/internal/topics"
	"gpucast/schemas"
	"gpucast/sinks/internal/feed"
)

// lagsLast is how long a measurement of lags is used for, and how long one may take.
const lagsLast = 3 * time.Second

// manyResults take about a second to read.
const manyResults = 100_000

var errNotConnected = errors.New("there is no connection to Kafka yet")

// A Link is one server's connection. It is safe for concurrent use.
type Link struct {
	conn   kafkaconn.Config
	check  *health.Check
	sender atomic.Pointer[sender]
	lags   struct {
		sync.Mutex
		readers    []lag.Reader
		err        error
		measuredAt time.Time
	}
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
		return errNotConnected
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
// If there are many earlier results, it calls giveWay before it reads them.
func (l *Link) Run(ctx context.Context, layout topics.Layout, add func(*schemas.Record), giveWay func()) error {
	results := layout[topics.Results].Name
	// A question that is sent twice is answered twice, which does no harm.
	client, err := l.conn.Franz(ctx, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.DisableIdempotentWrite(),
		kgo.ConsumeTopics(results), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.FetchMaxBytes(8<<20), kgo.FetchMaxPartitionBytes(4<<20))
	if err != nil {
		return err
	}
	defer client.Close()
	unread, ends := l.backlog(ctx, client, results), map[int32]kgo.Offset{}
	var earlier int64
	for partition, span := range unread {
		earlier += span.Until - span.From
		if ends[partition] = kgo.NewOffset().At(span.Until); span.From >= span.Until {
			delete(unread, partition)
		}
	}
	repliesCtx, caughtUp := context.WithCancel(ctx)
	defer caughtUp()
	if len(unread) > 0 {
		replies, err := l.conn.Franz(repliesCtx, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{results: ends}), kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()))
		if err != nil {
			return err
		}
		go passReplies(repliesCtx, replies, add)
	}
	if l.sender.Store(&sender{client, layout[topics.Jobs]}); earlier > manyResults {
		giveWay()
	}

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
				add(gather(feed.Result(record)))
			}
			if record.Offset+1 >= unread[record.Partition].Until {
				delete(unread, record.Partition)
			}
		}
	}
	return nil
}

// backlog waits until it can say where the topic's committed records lie. It returns nil if ctx ends first.
func (l *Link) backlog(ctx context.Context, client *kgo.Client, topic string) map[int32]lag.Span {
	for {
		spans, err := lag.SpansOf(ctx, kadm.NewClient(client), topic)
		if err == nil {
			return spans
		}
		if !health.Sleep(ctx, time.Second/4) {
			return nil
		}
		l.check.Set(l.conn.Explain(err))
	}
}

// Lags says how far the stages and sinks are behind. It asks Kafka at most once in a few seconds.
func (l *Link) Lags() ([]lag.Reader, error) {
	s := l.sender.Load()
	if s == nil {
		return nil, errNotConnected
	}
	l.lags.Lock()
	defer l.lags.Unlock()
	if time.Since(l.lags.measuredAt) > lagsLast {
		ctx, cancel := context.WithTimeout(s.client.Context(), lagsLast)
		defer cancel()
		l.lags.readers, l.lags.err = lag.Measure(ctx, l.conn, s.client)
		l.lags.measuredAt = time.Now()
	}
	return l.lags.readers, l.lags.err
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
