package encoder

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"gpucast/internal/health"
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/kafka/topics"
	"gpucast/schemas"
)

// Group is the workers' consumer group, less the prefix.
const Group = "encoder"

const watchEvery = 2 * time.Second

// RunKafka answers the requests in the results topic until ctx ends. It commits
// an offset only once the answers before it are in the jobs topic, and waits out outages.
func (w *Worker) RunKafka(ctx context.Context, conn kafkaconn.Config) error {
	watcher, err := conn.Franz(ctx, kgo.RequestRetries(1))
	if err != nil {
		return err
	}
	defer watcher.Close()
	// The consumer retries in silence, so another client tells whether a broker has the topic.
	broker, results := w.board.Add("kafka"), topics.Topic{Name: conn.Name(topics.Results)}
	look := func() error {
		ctx, cancel := context.WithTimeout(ctx, 2*kafkaconn.DialTimeout)
		defer cancel()
		_, _, err := results.Bounds(ctx, watcher, 0)
		return conn.Explain(err)
	}
	reading := w.board.Add("kafka, reading")
	group, running := errgroup.WithContext(ctx)
	if broker.Retry(running, look) == nil {
		group.Go(func() error { return w.follow(running, conn, reading) })
	}
	for health.Sleep(running, watchEvery) {
		_ = broker.Retry(running, look) // It fails only at the end.
	}
	return group.Wait()
}

// follow starts again whenever one of its two topics is made anew, since a client keeps to the old one.
func (w *Worker) follow(ctx context.Context, conn kafkaconn.Config, reading *health.Check) error {
	for {
		var results, jobs topics.Topic
		err := reading.Retry(ctx, func() (err error) {
			results, err = topics.Find(ctx, conn, topics.Results)
			if err == nil {
				jobs, err = topics.Find(ctx, conn, topics.Jobs)
			}
			return conn.Explain(err)
		})
		if err != nil {
			return nil //nolint:nilerr // Retry fails only when ctx has ended.
		}
		err = topics.While(ctx, conn, []topics.Topic{results, jobs}, func(ctx context.Context) error { return w.consume(ctx, conn, reading) })
		if !errors.Is(err, topics.ErrReplaced) {
			return err
		}
		w.board.Log.Warn("a topic has changed, so the worker starts again", "cause", err)
	}
}

func (w *Worker) consume(ctx context.Context, conn kafkaconn.Config, reading *health.Check) error {
	graceCtx, cancel := kafkaconn.WithGrace(ctx)
	defer cancel()
	client, err := conn.Franz(graceCtx, append(conn.Group(Group, conn.Name(topics.Results)),
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(time.Second), kgo.FetchMaxBytes(4<<20), kgo.FetchMaxWait(time.Second), kgo.ProducerLinger(0),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { reading.Set(nil) }))...)
	if err != nil {
		return err
	}
	defer client.Close()
	// A record that may be in flight does not heed its context.
	defer context.AfterFunc(graceCtx, client.Close)()

	writing := w.board.Add("kafka, writing")
	defer writing.Remove()
	publish := producer(client, conn, writing)
	for ctx.Err() == nil {
		records := w.poll(ctx, client, func(err error) { reading.Set(conn.Explain(err)) })
		if err := w.work(ctx, requestsIn(records), publish); err == nil {
			client.MarkCommitRecords(records...)
		} else if ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// poll waits for records, or until the endpoint is due for a probe.
func (w *Worker) poll(ctx context.Context, client *kgo.Client, report func(error)) []*kgo.Record {
	// However slowly a probe fails, there is time to read between two.
	ctx, cancel := context.WithTimeout(ctx, max(time.Until(w.probeAt), retryWait))
	defer cancel()
	fetches := client.PollFetches(ctx)
	if ctx.Err() == nil {
		report(fetches.Err())
	}
	return fetches.Records()
}

// requestsIn passes over a record that cannot be decoded: the sinks report those.
func requestsIn(records []*kgo.Record) []waiting {
	var batch []waiting
	for _, record := range records {
		if record.Attrs.IsControl() {
			continue
		}
		if r, err := schemas.Decode(record.Value); err == nil && r.GetEncodeRequest() != nil {
			batch = append(batch, waiting{r, record.Timestamp})
		}
	}
	return batch
}

// producer retries until its context ends. A repeated encoding is harmless.
func producer(client *kgo.Client, conn kafkaconn.Config, writing *health.Check) Publish {
	writing.Set(nil)
	return func(ctx context.Context, encodings []*schemas.Record) error {
		return writing.Retry(ctx, func() error {
			records := make([]*kgo.Record, len(encodings))
			for i, r := range encodings {
				data, err := schemas.Encode(r)
				if err != nil {
					return health.Permanent(err)
				}
				records[i] = &kgo.Record{Topic: conn.Name(topics.Jobs), Key: []byte(r.Key()), Value: data}
			}
			return conn.Explain(client.ProduceSync(ctx, records...).FirstErr())
		})
	}
}
