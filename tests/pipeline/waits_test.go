package pipeline

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"gpucast/agents/files"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
	"gpucast/tests/internal/kit"
)

// twoQueues returns an export with no inventory. Jobs wait about 3 hours in the partition "slow", and 2 minutes in "quick".
func twoQueues(jobs int) *files.Input {
	random, in := rand.New(rand.NewPCG(3, 4)), &files.Input{}
	for i := range jobs {
		partition, waitMs := "quick", 2*schemas.MinuteMs
		if random.IntN(2) == 0 {
			partition, waitMs = "slow", 3*schemas.HourMs
		}
		submitMs := int64(i) * 10 * schemas.MinuteMs
		startMs := submitMs + waitMs*int64(70+random.IntN(60))/100
		in.Jobs = append(in.Jobs, &schemas.Job{
			JobId: fmt.Sprint(i), User: fmt.Sprint("u", random.IntN(5)), Partition: partition, Gpus: new(int32(1)), TimeLimitS: new(int64(7200)),
			SubmitMs: streamtest.At(submitMs), StartMs: streamtest.At(startMs), EndMs: streamtest.At(startMs + schemas.HourMs), State: schemas.StateCompleted,
		})
	}
	return in
}

func waitsOf(t *testing.T, in *files.Input) (waits []*schemas.Record) {
	t.Helper()
	_, err := pipeline.Run(t.Context(), pipeline.Config{WaitsOnly: true}, in.Replay(0).Records(), func(r *schemas.Record) error {
		if r.GetWait() != nil {
			waits = append(waits, proto.CloneOf(r))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return waits
}

func TestWaitsAreLearnedFromAnExportAlone(t *testing.T) {
	waits := waitsOf(t, twoQueues(500))
	if first := waits[0].GetWait().Choices[0]; !first.Guess {
		t.Errorf("with no history, the answer is %v", first)
	}
	for _, r := range waits[len(waits)-60:] {
		own := r.GetWait().Choices[0]
		wantS := map[string]int64{"quick": 120, "slow": 3 * 3600}[own.Partition]
		if !r.GetWait().Overdue && (own.Guess || own.P50S < wantS/2 || own.P50S > 2*wantS || own.P90S < own.P50S) {
			t.Errorf("got %v, want about %d s", own, wantS)
		}
	}
}

func TestNothingLaterMovesAnEarlierWait(t *testing.T) {
	cutMs := *streamtest.At(30 * schemas.HourMs)
	changed := twoQueues(300)
	for _, job := range changed.Jobs {
		if *job.StartMs > cutMs {
			job.StartMs = new(*job.StartMs + 5*schemas.HourMs)
		}
		if *job.EndMs > cutMs {
			job.EndMs, job.State = new(*job.EndMs+9*schemas.HourMs), "FAILED"
		}
	}
	isLater := func(r *schemas.Record) bool { return r.TimeMs > cutMs }
	all, others := waitsOf(t, twoQueues(300)), waitsOf(t, changed)
	if kit.Difference(others, all) == "" {
		t.Fatal("the change had no effect at all")
	}
	earlier := slices.DeleteFunc(all, isLater)
	if diff := kit.Difference(slices.DeleteFunc(others, isLater), earlier); diff != "" || len(earlier) < 150 {
		t.Errorf("of %d answers: %s", len(earlier), diff)
	}
}

func TestAStartIsNeverExpectedInThePastAndIsRevisedWhileAJobWaits(t *testing.T) {
	in := twoQueues(300)
	stuck := in.Jobs[200]
	stuck.StartMs, stuck.EndMs = new(*stuck.SubmitMs+12*schemas.HourMs), new(*stuck.SubmitMs+13*schemas.HourMs)
	var standing *schemas.Placement
	revisions := 0
	for _, r := range kit.Run(t, in) {
		p := r.GetPlacement()
		if p.GetJobId() == stuck.JobId {
			standing = p
			revisions++
		}
		if p.GetOutcome() == schemas.Outcome_OUTCOME_UNSPECIFIED && p.GetExpectedStartMs() != 0 && (*p.ExpectedStartMs < r.TimeMs || p.GetStartByMs() < *p.ExpectedStartMs) {
			t.Fatalf("at %d: %v", r.TimeMs, p)
		}
		if r.GetAttempt() != nil && standing.GetExpectedStartMs() != 0 && r.TimeMs < *stuck.StartMs && *standing.ExpectedStartMs < r.TimeMs-schemas.MinuteMs {
			t.Fatalf("at %d, the answer is still %v", r.TimeMs, standing)
		}
	}
	if revisions < 3 {
		t.Errorf("a job that waited 12 hours got %d answers", revisions)
	}
}
