package pipeline

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"gpucast/internal/app/pipeline"
	"gpucast/schemas"
	"gpucast/tests/internal/kit"
)

func TestOverlapChangesNoResultOrCount(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	for seed := range uint64(3) {
		records := slices.Collect(kit.RandomCluster(seed, 400).Replay(0).Records())
		badJob := &schemas.Record{Cluster: records[0].Cluster, TimeMs: records[300].TimeMs, Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{}}}
		badSample := &schemas.Record{TimeMs: records[300].TimeMs, Body: &schemas.Record_Sample{Sample: &schemas.Sample{Node: "a"}}}
		records = slices.Insert(records, 300, badJob, badSample, &schemas.Record{})
		var got, want []*schemas.Record
		wantCounts := must(pipeline.Run(t.Context(), pipeline.Config{}, slices.Values(records), kit.AppendTo(&want)))
		counts := must(pipeline.Run(t.Context(), pipeline.Config{Overlap: true}, slices.Values(records), kit.AppendTo(&got)))
		kit.ExpectEveryKind(t, want)
		if d := kit.Difference(got, want); d != "" {
			t.Errorf("seed %d: %s", seed, d)
		}
		if !maps.Equal(counts, wantCounts) || counts["task.rejected"] != 3 {
			t.Errorf("seed %d: the counts are %v, and not %v with 3 rejected", seed, counts, wantCounts)
		}
	}
}

func TestOverlapEndsAtTheSinksFirstError(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	full, calls := errors.New("the disk is full"), 0
	_, err := pipeline.Run(t.Context(), pipeline.Config{Overlap: true}, kit.RandomCluster(1, 400).Replay(0).Records(), func(*schemas.Record) error {
		calls++
		if calls == 500 {
			return full
		}
		return nil
	})
	if !errors.Is(err, full) || calls != 500 {
		t.Errorf("got %v after %d calls", err, calls)
	}
}
