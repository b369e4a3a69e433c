package pipeline

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"gpucast/internal/app/pipeline"
	"gpucast/schemas"
	"gpucast/streams/local"
	"gpucast/tests/internal/kit"
)

// A replay shares its records with the operators, so this also fails if one changes what it has emitted.
func TestOverlapAndReplayGiveWhatAHostThatEncodesDoes(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	for seed := range uint64(3) {
		records := slices.Collect(kit.RandomCluster(seed, 400).Replay(0).Records())
		badJob := &schemas.Record{Cluster: records[0].Cluster, TimeMs: records[300].TimeMs, Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{}}}
		badSample := &schemas.Record{TimeMs: records[300].TimeMs, Body: &schemas.Record_Sample{Sample: &schemas.Sample{Node: "a"}}}
		records = slices.Insert(records, 300, badJob, badSample, &schemas.Record{})
		var want []*schemas.Record
		host := local.New(pipeline.Stages(kit.AsRun()), kit.AppendTo(&want))
		for _, r := range records {
			check(host.Publish(r))
		}
		wantState := kit.Snapshot(t, host)
		kit.ExpectEveryKind(t, want)
		var state pipeline.State
		for _, config := range []pipeline.Config{{Overlap: true}, {Learned: func(s pipeline.State) { state = s }}} {
			var got []*schemas.Record
			counts := must(pipeline.Run(t.Context(), config, slices.Values(records), kit.AppendTo(&got)))
			if d := kit.Difference(got, want); d != "" {
				t.Errorf("seed %d, overlap %t: %s", seed, config.Overlap, d)
			}
			if !maps.Equal(counts, host.Counts()) || counts["task.rejected"] != 3 {
				t.Errorf("seed %d, overlap %t: the counts are %v, and not %v with 3 rejected", seed, config.Overlap, counts, host.Counts())
			}
		}
		if !reflect.DeepEqual(state, wantState) {
			t.Errorf("seed %d: a replay leaves another state", seed)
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
