package pipeline

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"gpucast/internal/app/pipeline"
	"gpucast/schemas"
	"gpucast/streams"
	"gpucast/streams/local"
	"gpucast/tests/internal/kit"
)

// A midway is a small cluster's run, stopped half way.
type midway struct {
	state map[string][]streams.Change
	// next has a record of each kind that a stage took after that.
	next []*schemas.Record
	// lab has the events of a second cluster, which fill the tables that the first leaves empty.
	lab []*schemas.Record
}

var halfWay = sync.OnceValue(func() (m midway) {
	records := slices.Collect(kit.RandomCluster(5, 40).Replay(0).Records())
	host := local.New(pipeline.Stages(pipeline.Config{}), func(*schemas.Record) error { return nil })
	before, after := labEvents(records[len(records)/2].TimeMs)
	for _, r := range before {
		check(host.Publish(r))
	}
	erasure := &schemas.Record{Cluster: after[0].Cluster, TimeMs: after[0].TimeMs, Body: &schemas.Record_Erase{Erase: &schemas.Erase{User: "dee"}}}
	m.lab = append(slices.Concat(before, after), erasure)
	seen := map[string]bool{}
	note := func(r *schemas.Record) {
		if kind := fmt.Sprintf("%T %t %t", r.Body, r.ForNode(), r.GetJobEvent().GetJob().GetEndMs() != 0); !seen[kind] {
			seen[kind], m.next = true, append(m.next, proto.CloneOf(r))
		}
	}
	for i, r := range records {
		if i == len(records)/2 {
			check(host.Commit())
			m.state, host.Passed = host.Snapshot(), note
		}
		if i >= len(records)/2 || r.GetNode() != nil {
			note(r)
		}
		check(host.Publish(r))
	}
	return m
})

// stageOf returns the stage that takes a record, or the last.
func stageOf(r *schemas.Record) streams.Stage {
	stages := pipeline.Stages(pipeline.Config{})
	return stages[min(streams.Route(stages, -1, r), len(stages)-1)]
}

// expectHarmless gives a stage one record. It must be rejected and change nothing, or else leave state that can be restored.
func expectHarmless(t *testing.T, data []byte, appendMs int64) (rejected bool) {
	t.Helper()
	r, err := schemas.Decode(data)
	if err != nil {
		r = &schemas.Record{}
	}
	stage := stageOf(r)
	task := must(streams.RestoreTask(stage, halfWay().state[stage.Name]))
	outputs, err := task.Process(streams.Input{Value: data, AppendMs: appendMs})
	if err != nil {
		t.Fatal(err)
	}
	changes := must(task.Prepare())
	task.Commit()
	rejected = len(outputs) == 1 && must(schemas.Decode(outputs[0])).GetRejected() != nil
	if rejected && len(changes) > 0 {
		t.Fatalf("a rejected record changed %q", changes[0].Key)
	}
	if restored := must(streams.RestoreTask(stage, task.Snapshot())); !reflect.DeepEqual(restored.Snapshot(), task.Snapshot()) {
		t.Fatal("the state does not restore")
	}
	return rejected
}

func FuzzStages(f *testing.F) {
	for _, r := range slices.Concat(halfWay().next, halfWay().lab) {
		f.Add(must(schemas.Encode(r)))
	}
	nowMs := halfWay().next[len(halfWay().next)-1].TimeMs + schemas.DayMs
	f.Fuzz(func(t *testing.T, data []byte) { expectHarmless(t, data, nowMs) })
}

// FuzzRestore replaces one stored value. The state must be refused or restored, without a panic or a hang.
func FuzzRestore(f *testing.F) {
	stages, seen := pipeline.Stages(pipeline.Config{}), map[string]bool{}
	for i, stage := range stages {
		for row, change := range halfWay().state[stage.Name] {
			if table := strings.Split(change.Key, "\x00")[1]; !seen[stage.Name+table] {
				seen[stage.Name+table] = true
				f.Add(uint(i), uint(row), change.Value[:min(len(change.Value), 4096)])
				f.Add(uint(i), uint(row), []byte{8, 1})
			}
		}
	}
	f.Fuzz(func(t *testing.T, i, row uint, value []byte) {
		stage := stages[i%uint(len(stages))]
		changes := slices.Clone(halfWay().state[stage.Name])
		changes[row%uint(len(changes))].Value = slices.Concat([]byte{}, value)
		if task, err := streams.RestoreTask(stage, changes); (task == nil) == (err == nil) {
			t.Fatalf("got %v and %v", task, err)
		}
	})
}

// eachNumber calls visit for every number that is set in m, at any depth.
func eachNumber(m protoreflect.Message, visit func(protoreflect.Message, protoreflect.FieldDescriptor)) {
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.IsList() && field.Message() != nil:
			eachNumber(value.List().Get(0).Message(), visit)
		case field.IsList():
		case field.Message() != nil:
			eachNumber(value.Message(), visit)
		case field.Kind() == protoreflect.DoubleKind, field.Kind() == protoreflect.Int64Kind:
			visit(m, field)
		}
		return true
	})
}

func TestImpossibleNumbersAndFarFutureClocksAreRejected(t *testing.T) {
	tried := 0
	for _, original := range halfWay().next {
		r := proto.CloneOf(original)
		eachNumber(r.ProtoReflect(), func(m protoreflect.Message, field protoreflect.FieldDescriptor) {
			bad := []any{int64(-1), int64(math.MaxInt64)}
			switch {
			case field.Kind() == protoreflect.DoubleKind:
				bad = []any{math.NaN(), math.Inf(1), math.Inf(-1), -1.0}
			case field.Name() == "priority":
				return
			case m == r.ProtoReflect() && r.GetJobEvent() == nil && r.GetNode() == nil:
				// What a source says only once is dated back instead, so that it is not lost.
				bad = append(bad, original.TimeMs+schemas.DayMs)
			}
			good := m.Get(field)
			for _, value := range bad {
				m.Set(field, protoreflect.ValueOf(value))
				if !expectHarmless(t, must(schemas.Encode(r)), original.TimeMs) {
					t.Errorf("%s was taken with the value %v", field.FullName(), value)
				}
				tried++
			}
			m.Set(field, good)
		})
	}
	if tried < 100 {
		t.Errorf("only %d values were tried", tried)
	}
}
