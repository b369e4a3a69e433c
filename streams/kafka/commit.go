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
	maxOutputBytes = 512 << 10
	maxWorkTime    = 250 * time.Millisecond
	partBytes      = 128 << 10
)

// work is what some input records gave.
type work struct {
	// taken counts the records, markers included, and inputs those that were new.
	taken, inputs int
	outputs       [][]byte
	outputBytes   int
	// changes is all that has changed since the state was last stored, if withState is true.
	changes   []streams.Change
	withState bool
}

// stateIsDue reports whether the next transaction must have the state.
func (s *session) stateIsDue() bool {
	return s.next < s.carefulUntil || (s.wiring.StateRecords > 0 && s.next-s.stateOffset >= s.stateRecords) || !time.Now().Before(s.stateDue)
}

// planState sets when the state is next stored. Each task waits a little less than the one before, so that they do not all store theirs together.
func (s *session) planState() {
	share := 1 - 0.25*float64(s.partition)/float64(s.wiring.Input.Partitions)
	s.stateDue = time.Now().Add(time.Duration(share * float64(s.wiring.StateEvery)))
	s.stateRecords = int64(share * float64(s.wiring.StateRecords))
}

// takeSome processes the start of a batch, commits if it is time to, and returns the rest.
// A transaction opens only when the work is done, so it is short. After an error the session must end.
func (s *session) takeSome(batch []*kgo.Record) ([]*kgo.Record, error) {
	// Markers alone need no transaction: reading them again would change nothing.
	if batch[0].Attrs.IsControl() {
		if s.stateOffset == s.next {
			s.stateOffset = batch[0].Offset + 1
		}
		return batch[1:], s.add(work{}, batch[0].Offset+1)
	}
	done, err := s.processSafely(batch)
	if err != nil {
		return nil, err
	}
	return batch[done.taken:], s.add(done, batch[done.taken-1].Offset+1)
}

// add joins the work on the input before next to what is waiting, and commits that unless it may linger.
func (s *session) add(done work, next int64) error {
	w := &s.waiting
	if len(w.outputs) == 0 {
		s.lingerUntil = time.Now().Add(s.wiring.Linger)
	}
	s.next = next
	w.inputs += done.inputs
	w.outputs = append(w.outputs, done.outputs...)
	w.outputBytes += done.outputBytes
	w.changes, w.withState = done.changes, done.withState
	if !w.withState && len(w.outputs) > 0 && w.outputBytes < maxOutputBytes && time.Now().Before(s.lingerUntil) {
		return nil
	}
	return s.commit()
}

// flush commits what is waiting, and the state too if withState is true.
func (s *session) flush(withState bool) error {
	done, err := s.process(nil, withState && s.stateOffset < s.next)
	if err != nil {
		s.carefulUntil = s.next
		return err
	}
	s.waiting.changes, s.waiting.withState = done.changes, done.withState
	return s.commit()
}

// commit makes the waiting work final. With nothing to store, it needs no transaction.
func (s *session) commit() error {
	m := s.host.metrics
	stage := s.stageName()
	done := s.waiting
	position := &state.Position{TopicId: s.wiring.Input.ID[:], Offset: max(s.next, s.position.Load()), StateOffset: s.stateOffset}
	if done.withState {
		position.StateOffset = s.next
	}
	if done.withState || len(done.outputs) > 0 {
		records, err := s.recordsOf(done, position)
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
	s.task.CommitOutputs()
	if done.withState {
		s.valuesDropped = (s.next >= s.carefulUntil && s.task.DropValues()) || s.valuesDropped
		s.task.Commit()
		s.stateOffset = s.next
		s.planState()
	}
	s.waiting = work{}
	s.position.Store(position.Offset)
	m.inputs.WithLabelValues(stage).Add(float64(done.inputs))
	counts := s.task.Counts()
	for reason, n := range counts {
		m.dropped.WithLabelValues(stage, reason).Add(float64(n - s.counted[reason]))
	}
	s.counted = counts
	return nil
}

// processSafely finds a record that makes the task fail by halving the batch, and
// rejects it. Otherwise every owner of the task would fail on it in turn.
func (s *session) processSafely(batch []*kgo.Record) (work, error) {
	for {
		done, fault := s.process(batch, s.stateIsDue())
		if fault == nil {
			return done, nil
		}
		// The search needs a stored state to return to after each try.
		s.carefulUntil = max(s.carefulUntil, batch[done.taken-1].Offset+1)
		if s.stateOffset < s.next || s.valuesDropped {
			return done, fault
		}
		s.task.Rollback()
		if done.taken > 1 {
			batch = batch[:done.taken/2]
			continue
		}
		s.log.Error("a record made the stage fail, and was rejected; this is a fault of gpucast", "offset", batch[0].Offset, "error", fault)
		output, err := s.task.Reject(InputOf(batch[0]), fault)
		return work{taken: 1, inputs: 1, outputs: [][]byte{output}, withState: true}, err
	}
}

func (s *session) process(batch []*kgo.Record, withState bool) (done work, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("stage %s: panic: %v\n%s", s.stageName(), cause, debug.Stack())
		}
	}()
	began, position := time.Now(), s.position.Load()
	for _, r := range batch {
		done.taken++
		if r.Attrs.IsControl() {
			continue
		}
		in := InputOf(r)
		in.Again = r.Offset < position
		if !in.Again {
			done.inputs++
		}
		outputs, err := s.task.Process(in)
		if err != nil {
			return done, err
		}
		for _, output := range outputs {
			done.outputs, done.outputBytes = append(done.outputs, output), done.outputBytes+len(output)
		}
		// Reading the clock costs a good part of what a sample does.
		if len(outputs) > 0 && (done.outputBytes >= maxOutputBytes || time.Since(began) >= maxWorkTime) {
			break
		}
	}
	done.withState = withState
	if withState {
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
		r, err := schemas.Outline(output)
		if err != nil {
			return nil, err
		}
		topic, key := s.host.Results, []byte(r.Key())
		if stage := streams.Route(s.host.Stages, s.stage, r); stage < len(s.host.Stages) {
			topic = s.host.Wirings[stage].Input
		}
		output, err = raiseRevision(output, s.wiring.Changelog.RevisionBase)
		if err != nil {
			return nil, err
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
	if err := s.produce(ctx, records); err != nil {
		_ = s.client.EndTransaction(ctx, kgo.TryAbort) // If this fails too, the next session's fence aborts it.
		return cmp.Or(ctx.Err(), err)
	}
	if err := s.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

// produce sends the records of a stage that may linger in parts, since the client keeps buffers as large as its largest request.
func (s *session) produce(ctx context.Context, records []*kgo.Record) error {
	first, size := 0, 0
	for i, r := range records {
		size += len(r.Key) + len(r.Value)
		if i == len(records)-1 || (s.wiring.Linger > 0 && size >= partBytes) {
			if err := s.client.ProduceSync(ctx, records[first:i+1]...).FirstErr(); err != nil {
				return err
			}
			first, size = i+1, 0
		}
	}
	return nil
}
