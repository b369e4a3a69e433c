package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	"gpucast/internal/health"
	"gpucast/internal/kafka/topics"
	"gpucast/schemas/state"
	"gpucast/streams"
)

// The changelog's keys that are not state. A state key always holds a NUL.
const (
	// positionKey is in every transaction that takes input.
	positionKey = "position"
	// fenceKey is a session's first transaction. Everything before it is decided.
	fenceKey = "fence"
)

// changelogFetchBytes is large, since each fetch waits its turn behind all else that a starting process does.
const changelogFetchBytes = 2 << 20

// IsState reports whether a changelog record holds a task's state, and not the host's own notes.
func IsState(r *kgo.Record) bool {
	return !r.Attrs.IsControl() && string(r.Key) != positionKey && string(r.Key) != fenceKey
}

// StateOffset returns, for a changelog record that is a position, the first input record that the state lacks.
func StateOffset(r *kgo.Record) (offset int64, ok bool) {
	var position state.Position
	ok = !r.Attrs.IsControl() && string(r.Key) == positionKey && proto.Unmarshal(r.Value, &position) == nil
	return position.StateOffset, ok
}

// restore fences every earlier session of the task, brings its state up to what
// they committed, and starts reading the input where they stopped.
func (s *session) restore(ctx context.Context) error {
	began := time.Now()
	if err := s.verifyTopics(ctx); err != nil {
		return err
	}
	fence := s.changelogRecord(fenceKey, []byte(s.name))
	if err := s.transact([]*kgo.Record{fence}); err != nil {
		return err
	}
	// The client keeps to the changelog that it wrote the fence to, which may be newer than the first look.
	if err := s.verifyTopics(ctx); err != nil {
		return err
	}
	if fence.Offset < 0 {
		return errors.New("the broker did not say where it stored a record")
	}
	// Memory that was rolled back is still right, unless something was committed since.
	if s.task != nil && fence.Offset >= s.changelogOffset {
		if newer, err := s.readChangelog(ctx, kgo.NewOffset().At(s.changelogOffset), fence.Offset); err == nil && len(newer) == 0 {
			return s.seek(ctx, fence.Offset)
		}
	}
	s.task = nil
	rows, err := s.readChangelog(ctx, kgo.NewOffset().AtStart(), fence.Offset)
	if err != nil {
		return err
	}
	if err := s.load(rows); err != nil {
		return health.Permanent(fmt.Errorf("partition %d of %s: %w", s.partition, s.wiring.Changelog.Name, err))
	}
	s.host.metrics.restores.WithLabelValues(s.stageName()).Observe(time.Since(began).Seconds())
	s.log.Info("task restored", "offset", s.position.Load(), "keys", len(rows), "took", time.Since(began).Round(time.Millisecond))
	return s.seek(ctx, fence.Offset)
}

// verifyTopics fails if the input or the changelog has been replaced. A new client would go by their
// names, and so read the new input from a position in the old one, or take an empty changelog for the state.
func (s *session) verifyTopics(ctx context.Context) error {
	if err := s.wiring.Input.Verify(ctx, s.client); err != nil {
		return err
	}
	return s.wiring.Changelog.Verify(ctx, s.client)
}

// readChangelog returns each key's last committed value before the fence. Any change of state comes with a position.
func (s *session) readChangelog(ctx context.Context, from kgo.Offset, fence int64) (map[string][]byte, error) {
	topic := s.wiring.Changelog.Name
	s.client.UpdateFetchMaxBytes(changelogFetchBytes, changelogFetchBytes)
	defer s.client.UpdateFetchMaxBytes(changelogFetchBytes, fetchBytes)
	s.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {s.partition: from}})
	defer s.client.RemoveConsumePartitions(map[string][]int32{topic: {s.partition}})
	rows := map[string][]byte{}
	for {
		fetches := s.client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		for r := range fetches.RecordsAll() {
			if r.Offset >= fence {
				return rows, nil
			}
			applyChange(rows, r)
			r.Recycle()
		}
	}
}

// applyChange brings the rows of the state, and the position among them, up to date with a changelog record.
func applyChange(rows map[string][]byte, r *kgo.Record) {
	if r.Value == nil {
		delete(rows, string(r.Key))
	} else if IsState(r) || string(r.Key) == positionKey {
		rows[string(r.Key)] = bytes.Clone(r.Value) // Its batch's memory is used again.
	}
}

func (s *session) load(rows map[string][]byte) error {
	var position state.Position
	if err := proto.Unmarshal(rows[positionKey], &position); err != nil {
		return fmt.Errorf("the position is damaged: %w", err)
	}
	if position.Offset > 0 && !bytes.Equal(position.TopicId, s.wiring.Input.ID[:]) {
		s.log.Warn("the input topic has been made anew, so it is read from its start")
		position.Offset, position.StateOffset = 0, 0
	}
	delete(rows, positionKey)
	changes := make([]streams.Change, 0, len(rows))
	for key, value := range rows {
		changes = append(changes, streams.Change{Key: key, Value: value})
	}
	task, err := streams.RestoreTask(TaskStage(s.host.Stages[s.stage], s.wiring.Input, s.partition), changes)
	s.task = task
	s.counted = nil
	s.stateOffset = position.StateOffset
	s.position.Store(position.Offset)
	return err
}

// TaskStage returns a stage as one partition of its input runs it.
func TaskStage(stage streams.Stage, input topics.Topic, partition int32) streams.Stage {
	stage.Owns = func(key string) bool { return input.Partition([]byte(key)) == partition }
	return stage
}

// seek starts reading the input where the stored state ends, or as near to it as the topic still reaches.
func (s *session) seek(ctx context.Context, fence int64) error {
	s.changelogOffset = fence + 1
	start, end, err := s.wiring.Input.Bounds(ctx, s.client, s.partition)
	if err != nil {
		return err
	}
	switch position := s.position.Load(); {
	case s.stateOffset < start && position > 0:
		s.log.Error("Kafka deleted input before it was read; its retention is shorter than this task was stopped", "offsets", start-s.stateOffset)
		s.host.metrics.dropped.WithLabelValues(s.stageName(), "host.expired_input").Add(float64(start - s.stateOffset))
	case position > end:
		s.log.Error("Kafka has lost input that was already processed", "offsets", position-end)
	}
	s.position.Store(min(max(s.position.Load(), start), end))
	s.stateOffset = min(max(s.stateOffset, start), end)
	s.next, s.carefulUntil = s.stateOffset, min(s.carefulUntil, end)
	s.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{s.wiring.Input.Name: {s.partition: kgo.NewOffset().At(s.next)}})
	s.observeLag(nil, end)
	s.startEnd = end
	return nil
}
