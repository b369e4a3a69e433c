package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/health"
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/streams"
)

const (
	// Each task holds two fetches at a time, unpacked, so this is much of a process's memory.
	fetchBytes = 128 << 10
	// An open transaction hides later records from every reader, so an abandoned one must end soon.
	transactionTimeout = 6 * time.Second
	// After a large transaction has failed, the next may take a second longer for each this many bytes.
	slowBytesPerSecond = 1 << 20
)

// A worker runs one task.
type worker struct {
	host      *Host
	stage     int
	partition int32
	wiring    Wiring
	// name is such as "usage/3".
	name string
	log  *slog.Logger

	// task is nil until it has been restored. It matches the changelog up to changelogOffset.
	task            *streams.Task
	changelogOffset int64
	// position is the first input record whose outputs are not committed, and stateOffset the first whose changes are not.
	position    atomic.Int64
	stateOffset int64
	// Before carefulUntil, every transaction has the state.
	carefulUntil int64
	// counted holds the task's counts that the metrics have.
	counted map[string]int64
	// failedBytes is the size of the last transaction that took input, if it failed.
	failedBytes int
	// started ends the worker's part in [Host.Starting].
	started func()
}

func newWorker(h *Host, stage int, partition int32) *worker {
	name := fmt.Sprintf("%s/%d", h.Stages[stage].Name, partition)
	return &worker{host: h, stage: stage, partition: partition, wiring: h.Wirings[stage], name: name, log: h.Board.Log.With("task", name), started: h.start()}
}

func (w *worker) stageName() string { return w.host.Stages[w.stage].Name }

func (w *worker) labels() []string { return []string{w.stageName(), strconv.Itoa(int(w.partition))} }

// run works until ctx ends. confirm says whether the task is still this process's.
func (w *worker) run(ctx context.Context, confirm func() error) error {
	check := w.host.Board.Add("task " + w.name)
	defer check.Remove()
	defer w.started()
	defer w.host.metrics.forget(w.labels())
	defer w.log.Info("task given up")
	return check.Retry(ctx, func() error {
		err := confirm()
		if err == nil {
			err = w.session(ctx, check)
		}
		if health.IsPermanent(err) {
			return err
		}
		return w.host.Conn.Explain(err)
	})
}

func transactionalID(conn kafkaconn.Config, stage string, partition int32) string {
	return conn.Name(stage + "." + strconv.Itoa(int(partition)))
}

func (w *worker) timeout() time.Duration {
	return min(transactionTimeout+time.Duration(w.failedBytes/slowBytesPerSecond)*time.Second, 10*time.Minute)
}

// session takes the task over and works until something fails. A client is never
// used after an error, since it might quietly take back an id that it has lost.
func (w *worker) session(ctx context.Context, check *health.Check) error {
	graceCtx, cancel := kafkaconn.WithGrace(ctx)
	defer cancel()
	options := []kgo.Opt{
		kgo.TransactionalID(transactionalID(w.host.Conn, w.stageName(), w.partition)), kgo.TransactionTimeout(w.timeout()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ConcurrentTransactionsBackoff(5 * time.Millisecond),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()), kgo.FetchMaxPartitionBytes(fetchBytes), kgo.FetchMaxWait(time.Second), kafkaconn.Recycling(),
	}
	if w.wiring.Linger > 0 {
		options = append(options, kgo.FetchMinBytes(fetchBytes/2), kgo.FetchMaxWait(w.wiring.Linger/2))
	}
	client, err := w.host.Conn.Franz(graceCtx, options...)
	if err != nil {
		return health.Permanent(err)
	}
	defer client.Close()
	s := &session{worker: w, client: client, writeCtx: graceCtx, limit: w.timeout()}
	if err := s.restore(ctx); err != nil {
		return err
	}
	s.planState()
	check.Set(nil)
	err = s.work(ctx)
	switch {
	case err != nil && s.valuesDropped:
		s.task = nil
	case err != nil:
		s.task.Rollback()
	}
	return err
}

func (s *session) work(ctx context.Context) error {
	for ctx.Err() == nil {
		if s.next >= s.startEnd {
			s.started()
		}
		fetched, end, err := s.fetch(ctx)
		if err != nil {
			// The input may be gone, and then no later session could make up the state that is waiting.
			return errors.Join(err, s.flush(true))
		}
		if len(fetched) == 0 && ctx.Err() == nil {
			err = s.flush(s.stateIsDue())
		}
		for batch := fetched; err == nil && len(batch) > 0 && ctx.Err() == nil; {
			s.observeLag(batch, end)
			batch, err = s.takeSome(batch)
		}
		if err != nil {
			return err
		}
		for _, r := range fetched {
			r.Recycle()
		}
		s.observeLag(nil, end)
	}
	// The next owner may be another build, which should not have to work out this one's state.
	return s.flush(true)
}

// A session is a worker for as long as one client holds the transactional id.
type session struct {
	*worker
	client *kgo.Client
	// writeCtx outlasts the order to stop, so that a transaction in hand can end.
	writeCtx context.Context
	// limit is the transaction timeout.
	limit time.Duration
	// next is the first input record that the task's memory lacks.
	next int64
	// startEnd is where the input ended when the session began.
	startEnd int64
	// The state is next stored at stateDue, or after stateRecords.
	stateDue     time.Time
	stateRecords int64
	// valuesDropped is true once the task has given up what a rollback needs.
	valuesDropped bool
	// waiting is the work that is not yet committed. Its outputs wait no longer than lingerUntil.
	waiting     work
	lingerUntil time.Time
}

// fetch waits for input, and returns it with the offset at which the partition's committed records end.
// It returns none when ctx ends, or when outputs or state are due.
func (s *session) fetch(ctx context.Context) (batch []*kgo.Record, end int64, err error) {
	if s.stateOffset < s.next {
		due := s.stateDue
		if len(s.waiting.outputs) > 0 && s.lingerUntil.Before(due) {
			due = s.lingerUntil
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, due)
		defer cancel()
	}
	fetches := s.client.PollFetches(ctx)
	for _, failure := range fetches.Errors() {
		if failure.Topic != "" || ctx.Err() == nil {
			return nil, 0, failure.Err
		}
	}
	for _, fetch := range fetches {
		for _, topic := range fetch.Topics {
			if err := s.wiring.Input.VerifyID(topic.TopicID); err != nil {
				return nil, 0, err
			}
		}
	}
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		batch, end = append(batch, p.Records...), max(end, p.LastStableOffset)
	})
	return batch, end, nil
}

func (s *session) observeLag(waiting []*kgo.Record, end int64) {
	var age time.Duration
	if len(waiting) > 0 {
		age = time.Since(waiting[0].Timestamp)
	}
	s.host.metrics.lagRecords.WithLabelValues(s.labels()...).Set(float64(max(0, end-s.position.Load())))
	s.host.metrics.lagSeconds.WithLabelValues(s.labels()...).Set(max(0, age.Seconds()))
}
