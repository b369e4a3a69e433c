package jobs_test

import (
	"fmt"
	"testing"

	"gpucast/internal/testkit/streamtest"
	"gpucast/operators/jobs"
	"gpucast/schemas"
	"gpucast/streams"
	"gpucast/streams/local"
)

func TestTheArchiveDropsRepeatsAndRefusesWhatItCanNoLongerTell(t *testing.T) {
	attempts := 0
	stage := streams.Stage{Name: "test", Operators: []streams.Spec{jobs.New()}, Key: func(*schemas.Record) (string, bool) { return "c", true }}
	host := local.New([]streams.Stage{stage}, func(r *schemas.Record) error {
		if r.GetAttempt() == nil {
			return fmt.Errorf("got %v", r)
		}
		attempts++
		return nil
	})
	// counts sends a job of some hour, and reports whether it was taken as new.
	counts := func(id int, hour int64, imported bool) bool {
		ms, before := streamtest.At(hour*schemas.HourMs), attempts
		event := &schemas.JobEvent{Job: &schemas.Job{JobId: fmt.Sprint(id), SubmitMs: ms, EndMs: ms}}
		r := &schemas.Record{Cluster: "c", TimeMs: *ms, CompleteThroughMs: ms, Body: &schemas.Record_JobEvent{JobEvent: event}}
		if imported {
			r.History = &schemas.History{FromMs: *ms, UntilMs: *ms}
		}
		if err := host.Publish(r); err != nil {
			t.Fatal(err)
		}
		return attempts > before
	}
	const crowd, hours = 300, 52 * 7 * 24
	for id := range crowd {
		counts(id, 0, false)
	}
	counts(0, 200, false)
	for id := range crowd + 1 {
		if counts(id, 0, true) != (id == crowd) {
			t.Fatalf("job %d of an hour with several pages was misjudged", id)
		}
	}
	for hour := range int64(hours) {
		counts(1, 200+hour, false)
	}
	if counts(1, 300, true) || counts(2, 300, true) || counts(1, 4000, true) || !counts(2, 4000, true) || !counts(3, 300, false) {
		t.Error("after a year, a job was misjudged")
	}
	if !counts(1, -9000, true) {
		t.Error("a job from before anything that was forgotten was refused")
	}
	counts(1, 400+hours, false)
	counts(1, 600+hours, false)
	if counts(1, -9000, true) || !counts(2, -9000, true) {
		t.Error("an old job that was imported two weeks ago was forgotten")
	}
}
