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
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/kafka/lag"
	"gpucast/internal/kafka/topics"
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
	// reader is kept from one Run to the next, so that no result is given twice.
	reader *reader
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

// Run gives add every result that has not been erased, in each cluster's order, until ctx ends. Replies and erasures may overtake
// the rest. If there are many earlier results, it calls giveWay before it reads them. It may be called again with a new layout.
func (l *Link) Run(ctx context.Context, layout topics.Layout, add func(*schemas.Record), giveWay func()) error {
	results := layout[topics.Results]
	if l.reader == nil || l.reader.topicID != results.ID {
		l.reader = &reader{topicID: results.ID, add: add, next: map[int32]int64{}}
	}
	// A question that is sent twice is answered twice, which does no harm.
	client, err := l.conn.Franz(ctx, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.DisableIdempotentWrite(),
		kgo.ConsumeTopics(results.Name), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.FetchMaxBytes(8<<20), kgo.FetchMaxPartitionBytes(4<<20))
	if err != nil {
		return err
	}
	defer client.Close()

	// 1. Listen at the topic's end, so that questions can be answered from now on.
	unread, ends := l.backlog(ctx, client, results.Name), map[int32]kgo.Offset{}
	var earlier int64
	for partition, span := range unread {
		earlier += span.Until - span.From
		ends[partition] = kgo.NewOffset().At(span.Until)
		if span.From >= span.Until {
			delete(unread, partition)
		}
	}
	var urgent sync.WaitGroup
	defer urgent.Wait()
	urgentCtx, caughtUp := context.WithCancel(ctx)
	defer caughtUp()
	if len(unread) > 0 {
		atEnd, err := l.conn.Franz(urgentCtx, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{results.Name: ends}), kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()))
		if err != nil {
			return err
		}
		urgent.Go(func() { l.reader.takeUrgent(urgentCtx, atEnd) })
	}
	l.sender.Store(&sender{client, layout[topics.Jobs]})
	defer l.sender.Store(nil)
	if earlier > manyResults {
		giveWay()
	}

	// 2. Find the erasures before any result is shown.
	for ctx.Err() == nil {
		erased, err := feed.FindErasures(ctx, l.conn, results.Name, unread)
		if err == nil {
			l.reader.open(erased)
			break
		}
		if health.Sleep(ctx, time.Second) {
			l.check.Set(l.conn.Explain(err))
		}
	}

	// 3. Read from the start, and go on as results come.
	l.follow(ctx, client, unread, caughtUp)
	return nil
}

// follow reads until ctx ends. It calls caughtUp, and passes the check, once it is past the unread spans.
func (l *Link) follow(ctx context.Context, client *kgo.Client, unread map[int32]lag.Span, caughtUp func()) {
	var err error
	for ctx.Err() == nil {
		if len(unread) == 0 && err == nil {
			l.check.Set(nil)
			caughtUp()
		}
		pollCtx, cancel := context.WithTimeout(ctx, 5*time.Second)
		fetches := client.PollFetches(pollCtx)
		err = fetches.Err()
		if pollCtx.Err() != nil {
			err = nil
		} else if err != nil {
			l.check.Set(l.conn.Explain(err))
		}
		cancel()
		for record := range fetches.RecordsAll() {
			l.reader.take(record)
			if record.Offset+1 >= unread[record.Partition].Until {
				delete(unread, record.Partition)
			}
		}
	}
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
