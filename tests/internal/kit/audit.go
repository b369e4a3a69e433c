package kit

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/app/pipeline"
	"gpucast/internal/app/server"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
	"gpucast/streams"
	"gpucast/streams/kafka"
)

// A Ledger is everything that a deployment's stages have committed.
type Ledger struct {
	Layout topics.Layout
	// Records has each topic's, by its full name.
	Records map[string][]*kgo.Record
}

// ReadLedger waits until the cluster stage has stored all of its state. The usage stage takes minutes to.
func ReadLedger(t testing.TB, b *kafkatest.Broker) Ledger {
	b.Settle("usage", "cluster")
	l := Ledger{b.Ensure(topics.Options{}), map[string][]*kgo.Record{}}
	for _, topic := range []string{topics.Samples, topics.Jobs, topics.Results, topics.UsageChangelog} {
		l.Records[b.Conn.Name(topic)] = b.Read(topic)
	}
	l.Records[b.Conn.Name(topics.ClusterChangelog)] = AwaitClusterState(t, b)
	return l
}

// AwaitClusterState returns the cluster stage's changelog once it has the changes of all the input so far.
func AwaitClusterState(t testing.TB, b *kafkatest.Broker) (changelog []*kgo.Record) {
	t.Helper()
	input := b.Read(topics.Jobs)
	kafkatest.Eventually(t, func() error {
		changelog = b.Read(topics.ClusterChangelog)
		offsets := stateOffsets(changelog)
		for _, r := range input {
			if r.Offset >= offsets[r.Partition] {
				return fmt.Errorf("cluster/%d has not stored its state", r.Partition)
			}
		}
		return nil
	})
	return changelog
}

// stateOffsets returns, by partition, the first input that a changelog's state lacks.
func stateOffsets(changelog []*kgo.Record) map[int32]int64 {
	offsets := map[int32]int64{}
	for _, r := range changelog {
		if offset, ok := kafka.StateOffset(r); ok {
			offsets[r.Partition] = offset
		}
	}
	return offsets
}

// Audit replays each task's committed input through the in-process host. The
// committed outputs and state must be what that gives, byte for byte and in order.
func (l Ledger) Audit() error {
	stages, wirings := pipeline.Stages(pipeline.Config{}), server.Wirings(l.Layout)
	// Outputs by task and by where they went, since only a partition has an order.
	got, want := map[string][][]byte{}, map[string][][]byte{}
	for _, topic := range []string{topics.Jobs, topics.Results} {
		for _, r := range l.Records[l.Layout[topic].Name] {
			if len(r.Headers) > 0 && r.Headers[0].Key == kafka.TaskHeader {
				route := fmt.Sprintf("%s to %s/%d", r.Headers[0].Value, r.Topic, r.Partition)
				got[route] = append(got[route], r.Value)
			}
		}
	}
	var errs []error
	for i, stage := range stages {
		for partition := range wirings[i].Input.Partitions {
			task := fmt.Sprintf("%s/%d", stage.Name, partition)
			var inputs []streams.Input
			for _, r := range l.Records[wirings[i].Input.Name] {
				if r.Partition == partition {
					inputs = append(inputs, kafka.InputOf(r))
				}
			}
			stateOffset := int64(math.MaxInt64)
			if stage.Name == "usage" {
				stateOffset = stateOffsets(l.Records[wirings[i].Changelog.Name])[partition]
			}
			outputs, state, err := replayTask(kafka.TaskStage(stage, wirings[i].Input, partition), inputs, stateOffset)
			check(err)
			for _, output := range outputs {
				r, topic := must(schemas.Decode(output)), l.Layout[topics.Results]
				if next := streams.Route(stages, i, r); next < len(stages) {
					topic = wirings[next].Input
				}
				route := fmt.Sprintf("%s to %s/%d", task, topic.Name, topic.Partition([]byte(r.Key())))
				want[route] = append(want[route], output)
			}
			errs = append(errs, l.auditState(task, wirings[i].Changelog.Name, partition, state))
		}
	}
	for _, route := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(got)), slices.Collect(maps.Keys(want)))))) {
		errs = append(errs, auditOutputs(route, got[route], want[route]))
	}
	return errors.Join(errs...)
}

func auditOutputs(route string, got, want [][]byte) error {
	for i := range min(len(got), len(want)) {
		if !bytes.Equal(got[i], want[i]) {
			gotRecord, _ := schemas.Decode(got[i])
			return fmt.Errorf("output %d from %s is\n%.500v\nand not\n%.500v", i, route, gotRecord, must(schemas.Decode(want[i])))
		}
	}
	if len(got) != len(want) {
		return fmt.Errorf("%d outputs from %s, and not %d", len(got), route, len(want))
	}
	return nil
}

func (l Ledger) auditState(task, changelog string, partition int32, want []streams.Change) error {
	got := map[string][]byte{}
	for _, r := range l.Records[changelog] {
		if r.Partition == partition && kafka.IsState(r) {
			got[string(r.Key)] = r.Value
			if r.Value == nil {
				delete(got, string(r.Key))
			}
		}
	}
	for _, change := range want {
		if !bytes.Equal(got[change.Key], change.Value) {
			return fmt.Errorf("the state of %s differs at %q", task, change.Key)
		}
	}
	if len(got) != len(want) {
		return fmt.Errorf("the state of %s has %d keys, and not %d", task, len(got), len(want))
	}
	return nil
}

// replayTask runs one task's whole input, as another host logged it, from no state.
// It returns the outputs that this input must have given there, and the state before stateOffset.
func replayTask(stage streams.Stage, inputs []streams.Input, stateOffset int64) ([][]byte, []streams.Change, error) {
	task := streams.NewTask(stage)
	var all [][]byte
	for i, in := range inputs {
		outputs, err := task.Process(in)
		if err == nil && in.Offset < stateOffset && (i+1 == len(inputs) || inputs[i+1].Offset >= stateOffset) {
			_, err = task.Prepare()
			task.Commit()
		}
		if err != nil {
			return nil, nil, err
		}
		all = append(all, outputs...)
	}
	return all, task.Snapshot(), nil
}
