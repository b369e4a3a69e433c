//go:build linux

package pipeline

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gpucast/agents/publish"
	"gpucast/internal/app/pilot"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
	"gpucast/tests/internal/kit"
)

// fillDisk lets no file of this process grow past a size, until the function that it returns is called.
func fillDisk(t *testing.T, bytes uint64) (free func()) {
	var before syscall.Rlimit
	check(syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: bytes, Max: before.Max}))
	free = func() { check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before)) }
	t.Cleanup(free)
	return free
}

func openPilot(dir string, stages []streams.Stage, results *[]*schemas.Record) (*pilot.Pilot, error) {
	return pilot.Open(pilot.Config{Dir: dir, Stages: stages, Result: func(r *schemas.Record) {
		if r.GetAttempt() != nil || r.GetSizing() != nil {
			*results = append(*results, r)
		}
	}})
}

func TestAFullDiskLosesAndRepeatsNothingOfAPilots(t *testing.T) {
	batches := slices.Collect(slices.Chunk(slices.Collect(kit.RandomCluster(31, 150).Replay(0).Records()), 40))
	stages, dir := pipeline.Stages(pipeline.Config{}), t.TempDir()
	var want, got []*schemas.Record
	roomy, cramped := must(openPilot(t.TempDir(), stages, &want)), must(openPilot(dir, stages, &got))
	for _, batch := range batches {
		check(roomy.Store(batch, nil))
	}
	check(roomy.Close())

	check(cramped.Store(batches[0], nil))
	free := fillDisk(t, uint64(must(os.Stat(filepath.Join(dir, "gpucast.db"))).Size()))
	failed := 1 + slices.IndexFunc(batches[1:], func(batch []*schemas.Record) bool { return cramped.Store(batch, nil) != nil })
	free()
	if failed == 0 || cramped.Store(batches[failed], nil) == nil {
		t.Fatal("it went on although its memory was ahead of its store")
	}
	check(cramped.Close())
	got = nil
	cramped = must(openPilot(dir, stages, &got))
	for _, batch := range batches[failed:] {
		check(cramped.Store(batch, nil))
	}
	check(cramped.Close())
	if d := kit.Difference(got, want); d != "" {
		t.Error(d)
	}
}

func TestAFullDiskCostsASpoolOnlyWhatItCounts(t *testing.T) {
	b, _ := kafkatest.Fake(t)
	b.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 1})
	publisher := kit.NewPublisher(t, b, "")
	defer publisher.Close()
	spool := must(publish.OpenSpool(t.TempDir(), 1<<30, publisher))
	var want []string
	add := func(i int) {
		node := &schemas.Node{Name: fmt.Sprint(i), Partitions: []string{strings.Repeat("p", 10_000)}}
		if spool.Add([]*schemas.Record{{Cluster: "c", TimeMs: streamtest.T0, Body: &schemas.Record_Node{Node: node}}}) == nil {
			want = append(want, fmt.Sprint(i, " ", len(want)+1))
		}
	}
	const events = 60
	free := fillDisk(t, 256<<10)
	for i := range events {
		add(i)
	}
	free()
	add(events)
	finished := make(chan struct{})
	close(finished)
	check(spool.Drain(t.Context(), finished, false))
	check(spool.Close())
	var got []string
	for _, record := range b.Read(topics.Jobs) {
		r := must(schemas.Decode(record.Value))
		got = append(got, fmt.Sprint(r.GetNode().Name, " ", r.Sender.Sequence))
	}
	if dropped := int(spool.Dropped.Load()); !slices.Equal(got, want) || dropped == 0 || len(got)+dropped != events+1 {
		t.Errorf("got %q, want %q; %d were counted as dropped", got, want, dropped)
	}
}

func TestAPilotLeavesANewerBuildsStateAsItWas(t *testing.T) {
	// A newer build may have raised a table's version, or have a table of its own.
	withTable := func(name string, version uint32) []streams.Stage {
		stages := pipeline.Stages(pipeline.Config{})
		stages[1].Operators = append(stages[1].Operators, streams.Spec{Name: "extra", Build: func(env *streams.Env) streams.Operator {
			return marker{streams.OpenTable[*state.Instant](env, name, version)}
		}})
		return stages
	}
	dir := t.TempDir()
	var results []*schemas.Record
	newer := must(openPilot(dir, withTable("marks", 2), &results))
	check(newer.Store([]*schemas.Record{kit.Heartbeat(streamtest.T0)}, nil))
	check(newer.Close())
	before := must(os.ReadFile(filepath.Join(dir, "gpucast.db")))
	for _, older := range [][]streams.Stage{withTable("marks", 1), pipeline.Stages(pipeline.Config{})} {
		if _, err := openPilot(dir, older, &results); err == nil || !strings.Contains(err.Error(), "a newer gpucast") {
			t.Errorf("got %v", err)
		}
	}
	if !bytes.Equal(must(os.ReadFile(filepath.Join(dir, "gpucast.db"))), before) {
		t.Error("the store was changed")
	}
}

type marker struct {
	marks *streams.Table[*state.Instant]
}

func (m marker) Step(r *schemas.Record) { m.marks.Put("", &state.Instant{Ms: r.TimeMs}) }
func (marker) Wake(string, int64)       {}
