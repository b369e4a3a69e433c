package jobs_test

import (
	"testing"

	"gpucast/internal/testkit/streamtest"
	"gpucast/operators/jobs"
	"gpucast/schemas"
)

func TestAnErasedUsersAttemptsDoNotComeBack(t *testing.T) {
	r := streamtest.New(t, jobs.New())
	job := func(id, user string, endMs *int64) *schemas.Job {
		return &schemas.Job{JobId: id, User: user, Name: "secret", Script: "train", SubmitMs: streamtest.At(0), StartMs: streamtest.At(0), EndMs: endMs}
	}
	r.Job(5, job("done", "ann", streamtest.At(5)))
	r.Job(5, job("running", "ann", nil))
	r.Job(5, job("other", "bob", nil))
	r.Out = nil
	r.Send(6, &schemas.Record{Body: &schemas.Record_Erase{Erase: &schemas.Erase{User: "ann"}}})
	if len(r.Out) != 1 || r.Out[0].GetErase().GetUser() != "ann" {
		t.Fatalf("the erasure was not passed on: %v", r.Out)
	}
	for _, again := range [][2]string{{"done", "ann"}, {"running", "ann"}, {"other", "bob"}} {
		r.Job(9, job(again[0], again[1], streamtest.At(9)))
	}
	got := streamtest.All(r, (*schemas.Record).GetAttempt)
	if len(got) != 2 || got[0].Job.JobId != "running" || got[0].Job.User+got[0].Job.Name+got[0].Job.ScriptHash != "" || got[1].Job.User != "bob" {
		t.Errorf("got %v", got)
	}
}
