package kafka

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

const (
	// A transaction takes no more input once its outputs are this large, or have taken this long.
	maxOutputBytes = 4 << 20
	maxWorkTime    = 250 * time.Millisecond
	// maxStateLag bounds the input that a restore must read again.
	maxStateLag = 100_000
)

// work is what some input records gave.
type work struct {
	// taken counts the records, markers included.
	taken   int
	outputs [][]byte
	// changes is all that has changed since the state was last stored, if withState is true.
	changes   []streams.Change
	withState bool
}

// stateIsDue reports whether the next transaction must have the state.
func (s *session) stateIsDue() bool {
	return s.next < s.carefulUntil || s.next-s.stateOffset >= maxStateLag || time.Since(s.stateStored) >= s.wiring.StateEvery
}

// commitSome processes the start of a batch in one transaction, and returns the
// rest. The transaction opens only when the work is done, so it is short. After
// an error the session must end.
func (s *session) commitSome(batch []*kgo.Record) ([]*kgo.Record, error) {
	// Markers alone need no transaction: reading them again would change nothing.
	for len(batch) > 0 && batch[0].Attrs.IsControl() {
		if s.stateOffset == s.next {
			s.stateOffset = batch[0].Offset + 1
		}
		s.reach(batch[0].Offset + 1)
		batch = batch[1:]
	}
	if len(batch) == 0 {
		return nil, nil
	}
	done, err := s.processSafely(batch)
	if err != nil {
		return nil, err
	}
	inputs := 0
	for _, r := range batch[:done.taken] {
		if !r.Attrs.IsControl() && r.Offset >= s.position.Load() {
			inputs++
		}
	}
	if err := s.commit(done, batch[done.taken-1].Offset+1); err != nil {
		return nil, err
	}
	s.host.metrics.inputs.WithLabelValues(s.stageName()).Add(float64(inputs))
	return batch[done.taken:], nil
}

// commitState stores the state, if it is behind the outputs.
func (s *session) commitState() error {
	if s.stateOffset == s.next {
		return nil
	}
	done, err := s.process(nil, true)
	if err != nil {
		s.carefulUntil = s.next
		return err
	}
	return s.commit(done, s.next)
}

// commit makes the work on the input before next final. With nothing to store, it needs no transaction.
func (s *session) commit(done work, next int64) error {
	m, stage := s.host.metrics, s.stageName()
	stateOffset := s.stateOffset
	if done.withState {
		stateOffset = next
	}
	if done.withState || len(done.outputs) > 0 {
		records, err := s.recordsOf(done, &state.Position{TopicId: s.wiring.Input.ID[:], Offset: max(next, s.position.Load()), StateOffset: stateOffset})
		if err == nil {
			err = s.transact(records)
		}
		s.failedBytes = 0
		if err != nil {
			for _, r := range records {
				s.failedBytes += len(r.Value)
			}
			m.transactions.WithLabelValues(stage, "failed").Inc()
			return err
		}
		s.changelogOffset = records[len(records)-1].Offset + 1
		m.transactions.WithLabelValues(stage, "committed").Inc()
		m.outputs.WithLabelValues(stage).Add(float64(len(done.outputs)))
	}
	if s.task.CommitOutputs(); done.withState {
		s.task.Commit()
		s.stateOffset, s.stateStored = next, time.Now()
	}
	s.reach(next)
	counts := s.task.Counts()
	for reason, n := range counts {
		m.dropped.WithLabelValues(stage, reason).Add(float64(n - s.counted[reason]))
	}
	s.counted = counts
	return nil
}

func (s *session) reach(next int64) {
	s.next = next
	s.position.Store(max(next, s.position.Load()))
}

// processSafely finds a record that makes the task fail by halving the batch, and
// rejects it. Otherwise every owner of the task would fail on it in turn.
func (s *session) processSafely(batch []*kgo.Record) (work, error) {
	for {
		done, fault := s.process(batch, s.stateIsDue())
		if fault == nil {
			return done, nil
		}
		s.task.Rollback()
		// The search needs a stored state to return to after each try.
		if s.carefulUntil = max(s.carefulUntil, batch[done.taken-1].Offset+1); s.stateOffset < s.next {
			return done, fault
		}
		if done.taken > 1 {
			batch = batch[:done.taken/2]
			continue
		}
		s.log.Error("a record made the stage fail, and was rejected; this is a fault of gpucast", "offset", batch[0].Offset, "error", fault)
		output, err := s.task.Reject(InputOf(batch[0]), fault)
		return work{taken: 1, outputs: [][]byte{output}, withState: true}, err
	}
}

func (s *session) process(batch []*kgo.Record, withState bool) (done work, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("stage %s: panic: %v\n%s", s.stageName(), cause, debug.Stack())
		}
	}()
	began, size, position := time.Now(), 0, s.position.Load()
	for _, r := range batch {
		if done.taken++; r.Attrs.IsControl() {
			continue
		}
		in := InputOf(r)
		in.Again = r.Offset < position
		outputs, err := s.task.Process(in)
		if err != nil {
			return done, err
		}
		for _, output := range outputs {
			done.outputs, size = append(done.outputs, output), size+len(output)
		}
		if size >= maxOutputBytes || time.Since(began) >= maxWorkTime {
			break
		}
	}
	if done.withState = withState; withState {
		done.changes, err = s.task.Prepare()
	}
	return done, err
}

// InputOf returns a Kafka record as a task takes it.
func InputOf(r *kgo.Record) streams.Input {
	return streams.Input{Value: r.Value, AppendMs: max(0, r.Timestamp.UnixMilli()), Partition: r.Partition, Offset: r.Offset}
}

// recordsOf returns the outputs, the changes and last the position.
func (s *session) recordsOf(done work, position *state.Position) ([]*kgo.Record, error) {
	records := make([]*kgo.Record, 0, len(done.outputs)+len(done.changes)+1)
	headers := []kgo.RecordHeader{{Key: TaskHeader, Value: []byte(s.name)}}
	for _, output := range done.outputs {
		r, err := schemas.Decode(output)
		if err != nil {
			return nil, err
		}
		topic, key := s.host.Results, []byte(r.Key())
		if stage := streams.Route(s.host.Stages, s.stage, r); stage < len(s.host.Stages) {
			topic = s.host.Wirings[stage].Input
		}
		records = append(records, &kgo.Record{Topic: topic.Name, Partition: topic.Partition(key), Key: key, Value: output, Headers: headers})
	}
	for _, change := range done.changes {
		records = append(records, s.changelogRecord(change.Key, change.Value))
	}
	data, err := proto.Marshal(position)
	return append(records, s.changelogRecord(positionKey, data)), err
}

func (s *session) changelogRecord(key string, value []byte) *kgo.Record {
	return &kgo.Record{Topic: s.wiring.Changelog.Name, Partition: s.partition, Key: []byte(key), Value: value}
}

// transact commits records, and sets their offsets. After an error it is unknown
// whether they were committed; the next restore finds out.
func (s *session) transact(records []*kgo.Record) error {
	ctx, cancel := context.WithTimeout(s.writeCtx, 2*s.limit)
	defer cancel()
	// A record that may be in flight does not heed its context.
	defer context.AfterFunc(ctx, s.client.Close)()
	if err := s.client.BeginTransaction(); err != nil {
		return err
	}
	if err := s.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		_ = s.client.EndTransaction(ctx, kgo.TryAbort) // If this fails too, the next session's fence aborts it.
		return cmp.Or(ctx.Err(), err)
	}
	if err := s.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}
