package tests

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/app/pipeline"
	"gpucast/internal/app/server"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
	"gpucast/streams"
	"gpucast/streams/kafka"
	"gpucast/streams/local"
)

// A ledger is everything that a deployment's stages have committed.
type ledger struct {
	layout topics.Layout
	// records has each topic's, by its full name.
	records map[string][]*kgo.Record
}

// readLedger waits until the cluster stage has stored all of its state. The usage stage takes minutes to.
func readLedger(t testing.TB, b *kafkatest.Broker) ledger {
	b.Settle("usage", "cluster")
	l := ledger{b.Ensure(topics.Options{}), map[string][]*kgo.Record{}}
	for _, topic := range []string{topics.Samples, topics.Jobs, topics.Results, topics.UsageChangelog} {
		l.records[b.Conn.Name(topic)] = b.Read(topic)
	}
	l.records[b.Conn.Name(topics.ClusterChangelog)] = awaitClusterState(t, b)
	return l
}

// awaitClusterState returns the cluster stage's changelog once it has the changes of all the input so far.
func awaitClusterState(t testing.TB, b *kafkatest.Broker) (changelog []*kgo.Record) {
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

// audit replays each task's committed input through the in-process host. The
// committed outputs and state must be what that gives, byte for byte and in order.
func (l ledger) audit() error {
	stages, wirings := pipeline.Stages(pipeline.Config{}), server.Wirings(l.layout)
	// Outputs by task and by where they went, since only a partition has an order.
	got, want := map[string][][]byte{}, map[string][][]byte{}
	for _, topic := range []string{topics.Jobs, topics.Results} {
		for _, r := range l.records[l.layout[topic].Name] {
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
			for _, r := range l.records[wirings[i].Input.Name] {
				if r.Partition == partition {
					inputs = append(inputs, kafka.InputOf(r))
				}
			}
			stateOffset := int64(math.MaxInt64)
			if stage.Name == "usage" {
				stateOffset = stateOffsets(l.records[wirings[i].Changelog.Name])[partition]
			}
			outputs, state, err := local.Replay(kafka.TaskStage(stage, wirings[i].Input, partition), inputs, stateOffset)
			check(err)
			for _, output := range outputs {
				r, topic := must(schemas.Decode(output)), l.layout[topics.Results]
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

func (l ledger) auditState(task, changelog string, partition int32, want []streams.Change) error {
	got := map[string][]byte{}
	for _, r := range l.records[changelog] {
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

func TestTheAuditCatchesEveryKindOfDamage(t *testing.T) {
	b, _ := kafkatest.Fake(t)
	b.Ensure(topics.Options{SamplePartitions: 2, JobPartitions: 1})
	serve(t, b, "stages")
	send(t, b, slices.Collect(randomCluster(11, 60).Replay(0).Records())...)
	sound := readLedger(t, b)
	if err := sound.audit(); err != nil {
		t.Fatal(err)
	}
	type records = []*kgo.Record
	for name, c := range map[string]struct {
		topic  string
		damage func(records) records
		want   string
	}{
		"a lost output":     {topics.Results, func(r records) records { return r[:len(r)-1] }, "outputs from cluster/0"},
		"a repeated output": {topics.Results, func(r records) records { return slices.Insert(r, 9, r[9]) }, "output 10 from cluster/0"},
		"a changed order":   {topics.Results, func(r records) records { return append(r[1:], r[0]) }, "output 0 from cluster/0"},
		"a skipped input":   {topics.Samples, func(r records) records { return r[len(r)/2:] }, "from usage/"},
		"lost state":        {topics.ClusterChangelog, func(records) records { return nil }, "the state of cluster/0"},
	} {
		damaged := ledger{sound.layout, maps.Clone(sound.records)}
		damaged.records[b.Conn.Name(c.topic)] = c.damage(slices.Clone(sound.records[b.Conn.Name(c.topic)]))
		if err := damaged.audit(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
