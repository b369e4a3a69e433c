package pipeline

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"gpucast/internal/app/pipeline"
	"gpucast/schemas"
	"gpucast/streams"
	"gpucast/streams/local"
	"gpucast/tests/internal/kit"
)

func TestTwoRunsGiveIdenticalBytes(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	first := kit.Run(t, kit.RandomCluster(1, 500))
	kit.ExpectEveryKind(t, first)
	if d := kit.Difference(kit.Run(t, kit.RandomCluster(1, 500)), first); d != "" {
		t.Error(d)
	}
	if kit.Difference(kit.Run(t, kit.RandomCluster(2, 500)), first) == "" {
		t.Error("another input gave the same results")
	}
}

func TestASnapshotAndRestoreAfterEveryRecordChangesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	stages := pipeline.Stages(kit.AsRun())
	var results [2][]*schemas.Record
	var states [2]map[string][]streams.Change
	for i, restoring := range []bool{false, true} {
		sink := kit.AppendTo(&results[i])
		host := local.New(stages, sink)
		for r := range kit.RandomCluster(3, 150).Replay(0).Records() {
			if err := host.Publish(r); err != nil {
				t.Fatal(err)
			}
			if restoring {
				host = must(local.Restore(stages, sink, kit.Snapshot(t, host)))
			}
		}
		states[i] = kit.Snapshot(t, host)
	}
	kit.ExpectEveryKind(t, results[0])
	if d := kit.Difference(results[1], results[0]); d != "" {
		t.Error(d)
	}
	if !reflect.DeepEqual(states[0], states[1]) {
		t.Error("the final states differ")
	}
}

func TestAbortedBatchesLeaveNoTrace(t *testing.T) {
	in := kit.RandomCluster(4, 200)
	in.Samples = nil
	records := slices.Collect(in.Replay(0).Records())
	random := rand.New(rand.NewPCG(4, 4))
	task := streams.NewTask(pipeline.Stages(kit.AsRun())[1])
	var committed []*schemas.Record
	for len(records) > 0 {
		n := 1 + random.IntN(min(30, len(records)))
		var outputs []*schemas.Record
		for _, r := range records[:n] {
			for _, output := range must(task.Process(streams.Input{Value: must(schemas.Encode(r))})) {
				outputs = append(outputs, must(schemas.Decode(output)))
			}
		}
		must(task.Prepare())
		if random.IntN(2) == 0 {
			task.Rollback()
			continue
		}
		task.Commit()
		committed, records = append(committed, outputs...), records[n:]
	}
	if d := kit.Difference(committed, kit.Run(t, in)); d != "" {
		t.Error(d)
	}
}

// The rows of a file hold each job's future. This changes everything that happens
// from some time on, in the rows themselves, and compares the results up to that time.
func TestNoResultChangesWhenLaterInputDoes(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	for seed := range uint64(8) {
		original, changed := kit.RandomCluster(seed, 200), kit.RandomCluster(seed, 200)
		cutMs := *changed.Jobs[120].SubmitMs
		for _, job := range changed.Jobs {
			for _, ms := range []**int64{&job.EligibleMs, &job.StartMs, &job.EndMs} {
				if *ms != nil && **ms > cutMs {
					*ms = new(**ms + 70*kit.Minute)
				}
			}
			if *job.SubmitMs > cutMs {
				job.SubmitMs, job.Gpus, job.User = new(*job.SubmitMs+70*kit.Minute), new(int32(3)), "dee"
			}
			if job.GetStartMs() > cutMs {
				job.NodeList, job.GpuModel = []string{"b"}, "other"
			}
			// Even a job that ends at that very moment is too late for a submission then.
			if *job.EndMs >= cutMs {
				job.State, job.PeakMem, job.PeakVram = "COMPLETED", &schemas.Peak{Bytes: 7}, nil
			}
		}
		changed.Samples = slices.DeleteFunc(changed.Samples, func(r *schemas.Record) bool { return r.TimeMs > cutMs })

		known := func(results []*schemas.Record) []*schemas.Record {
			return slices.DeleteFunc(slices.Clone(results), func(r *schemas.Record) bool {
				return r.TimeMs > cutMs || (r.TimeMs == cutMs && r.GetAttempt() != nil)
			})
		}
		before, after := kit.Run(t, original), kit.Run(t, changed)
		kit.ExpectEveryKind(t, known(before))
		if d := kit.Difference(known(after), known(before)); d != "" {
			t.Errorf("seed %d: %s", seed, d)
		}
		if kit.Difference(after, before) == "" {
			t.Errorf("seed %d: the change changed nothing", seed)
		}
	}
}
