package tests

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"gpucast/internal/app/pipeline"
	"gpucast/schemas"
	"gpucast/streams"
	"gpucast/streams/local"
)

// difference describes the first result whose bytes differ, or returns "".
func difference(got, want []*schemas.Record) string {
	for i := range min(len(got), len(want)) {
		if !bytes.Equal(must(schemas.Encode(got[i])), must(schemas.Encode(want[i]))) {
			return fmt.Sprintf("result %d is\n%v\nand not\n%v", i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		return fmt.Sprintf("%d results, and not %d", len(got), len(want))
	}
	return ""
}

// expectEveryKind keeps a comparison from passing on too little.
func expectEveryKind(t *testing.T, results []*schemas.Record) {
	t.Helper()
	kinds := map[string]bool{}
	for _, r := range results {
		kinds["forecast of busy GPUs"] = kinds["forecast of busy GPUs"] || r.GetForecast().GetSeries().GetMetric() == schemas.Metric_METRIC_BUSY_GPUS
		kinds["sizing from history"] = kinds["sizing from history"] || r.GetSizing().GetVram().GetRoute() == schemas.RouteHistory
		kinds["label from samples"] = kinds["label from samples"] || r.GetAttempt().GetJob().GetPeakMem().GetSource() == schemas.SourceSamples
		kinds["placement"] = kinds["placement"] || len(r.GetPlacement().GetSlots()) > 0
	}
	for kind, seen := range kinds {
		if !seen {
			t.Errorf("there is no %s", kind)
		}
	}
}

// asRun has stages give what [pipeline.Run] does.
func asRun() (config pipeline.Config) {
	config.Demand.HourlyOnly = true
	return config
}

func TestTwoRunsGiveIdenticalBytes(t *testing.T) {
	first := run(t, randomCluster(1, 500))
	expectEveryKind(t, first)
	if d := difference(run(t, randomCluster(1, 500)), first); d != "" {
		t.Error(d)
	}
	if difference(run(t, randomCluster(2, 500)), first) == "" {
		t.Error("another input gave the same results")
	}
}

func TestASnapshotAndRestoreAfterEveryRecordChangesNothing(t *testing.T) {
	stages := pipeline.Stages(asRun())
	var results [2][]*schemas.Record
	var states [2]map[string][]streams.Change
	for i, restoring := range []bool{false, true} {
		sink := appendTo(&results[i])
		host := local.New(stages, sink)
		for r := range randomCluster(3, 150).Replay(0).Records() {
			if err := host.Publish(r); err != nil {
				t.Fatal(err)
			}
			if restoring {
				host = must(local.Restore(stages, sink, snapshot(t, host)))
			}
		}
		states[i] = snapshot(t, host)
	}
	expectEveryKind(t, results[0])
	if d := difference(results[1], results[0]); d != "" {
		t.Error(d)
	}
	if !reflect.DeepEqual(states[0], states[1]) {
		t.Error("the final states differ")
	}
}

func snapshot(t *testing.T, host *local.Host) map[string][]streams.Change {
	t.Helper()
	if err := host.Commit(); err != nil {
		t.Fatal(err)
	}
	return host.Snapshot()
}

func TestAbortedBatchesLeaveNoTrace(t *testing.T) {
	in := randomCluster(4, 200)
	in.Samples = nil
	records := slices.Collect(in.Replay(0).Records())
	random := rand.New(rand.NewPCG(4, 4))
	task := streams.NewTask(pipeline.Stages(asRun())[1])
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
	if d := difference(committed, run(t, in)); d != "" {
		t.Error(d)
	}
}

// The rows of a file hold each job's future. This changes everything that happens
// from some time on, in the rows themselves, and compares the results up to that time.
func TestNoResultChangesWhenLaterInputDoes(t *testing.T) {
	for seed := range uint64(8) {
		original, changed := randomCluster(seed, 200), randomCluster(seed, 200)
		cutMs := *changed.Jobs[120].SubmitMs
		for _, job := range changed.Jobs {
			for _, ms := range []**int64{&job.EligibleMs, &job.StartMs, &job.EndMs} {
				if *ms != nil && **ms > cutMs {
					*ms = new(**ms + 70*minute)
				}
			}
			if *job.SubmitMs > cutMs {
				job.SubmitMs, job.Gpus, job.User = new(*job.SubmitMs+70*minute), new(int32(3)), "dee"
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
		before, after := run(t, original), run(t, changed)
		expectEveryKind(t, known(before))
		if d := difference(known(after), known(before)); d != "" {
			t.Errorf("seed %d: %s", seed, d)
		}
		if difference(after, before) == "" {
			t.Errorf("seed %d: the change changed nothing", seed)
		}
	}
}
