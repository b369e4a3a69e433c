package fleet_test

import (
	"iter"
	"maps"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"gpucast/agents/fleet"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
)

const t0, day = streamtest.T0, schemas.DayMs

var small = fleet.Config{Cluster: "c", Seed: 1, Nodes: 5, GPUsPerNode: 3, Partitions: 2, IntervalMs: schemas.MinuteMs, JobMs: 20 * schemas.MinuteMs}

// ended returns the jobs that end from some time on.
func ended(records iter.Seq[*schemas.Record], fromMs int64) map[string]*schemas.Job {
	jobs := map[string]*schemas.Job{}
	for r := range records {
		if job := r.GetJobEvent().GetJob(); job.GetEndMs() >= fromMs {
			jobs[job.JobId] = job
		}
	}
	return jobs
}

func TestTheSeedAloneDecidesTheCluster(t *testing.T) {
	same := func(a, b *schemas.Job) bool { return proto.Equal(a, b) }
	early, late := ended(small.History(t0, t0+3*day), t0+day+7), ended(small.History(t0+day+7, t0+3*day), t0+day+7)
	if len(early) < 200 || !maps.EqualFunc(early, late, same) {
		t.Errorf("an earlier start gave %d jobs, and a later one %d", len(early), len(late))
	}
	other := small
	other.Seed++
	if maps.EqualFunc(early, ended(other.History(t0, t0+3*day), t0+day+7), same) {
		t.Error("another seed gave the same jobs")
	}
}

func TestLiveRecordsAreValidInOrderAndAgreeWithHistory(t *testing.T) {
	records := slices.Collect(small.Live(t0, t0+day))
	peaks, samples := map[string]int64{}, 0
	for i, r := range records {
		if err := r.Validate(); err != nil || (i > 0 && r.TimeMs < records[i-1].TimeMs) {
			t.Fatalf("record %d: %v: %v", i, r, err)
		}
		if r.GetSample() != nil {
			samples++
		}
		for _, job := range r.GetSample().GetJobs() {
			if job.Ended {
				peaks[job.JobId] = *job.MemBytes
			}
		}
	}
	history := ended(small.History(t0, t0+day-schemas.MinuteMs), t0)
	for id, job := range history {
		if peaks[id] != job.PeakMem.Bytes || job.PeakMem.Bytes > *job.MemRequestBytes {
			t.Fatalf("samples peak at %d for %v", peaks[id], job)
		}
	}
	if len(history) < 100 || samples != small.Nodes*24*60 {
		t.Errorf("%d jobs and %d samples", len(history), samples)
	}
}
