package sizing_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"gpucast/internal/streamtest"
	"gpucast/operators/jobs"
	"gpucast/operators/sizing"
	"gpucast/schemas"
)

const request int64 = 10_000

var at = streamtest.At

type bench struct {
	*streamtest.Rig
	jobs int
}

func newBench(t *testing.T) *bench {
	return &bench{Rig: streamtest.New(t, jobs.New(), sizing.New(sizing.Config{}))}
}

func (b *bench) fill(job *schemas.Job) *schemas.Job {
	b.jobs++
	job.JobId, job.User, job.MemRequestBytes = fmt.Sprint(b.jobs), cmp.Or(job.User, "ann"), cmp.Or(job.MemRequestBytes, new(request))
	return job
}

// ran sends a job that took a millisecond.
func (b *bench) ran(endMs, peak int64, job *schemas.Job) {
	job.SubmitMs, job.StartMs, job.EndMs, job.State = at(endMs-1), at(endMs-1), at(endMs), cmp.Or(job.State, schemas.StateCompleted)
	if job.PeakMem == nil && peak > 0 {
		job.PeakMem = &schemas.Peak{Bytes: peak}
	}
	b.Job(endMs, b.fill(job))
}

func (b *bench) size(ms int64, job *schemas.Job) *schemas.Sizing {
	job.SubmitMs = at(ms)
	b.Job(ms, b.fill(job))
	return streamtest.Last(b.Rig, (*schemas.Record).GetSizing)
}

func expect(t *testing.T, got *schemas.Estimate, route string, estimate, bound int64) {
	t.Helper()
	if got.GetRoute() != route || got.EstimateBytes != estimate || got.BoundBytes != bound || len(got.Reasons) == 0 {
		t.Errorf("got %v, want route %s, estimate %d, bound %d", got, route, estimate, bound)
	}
}

func TestOnlyJobsThatEndedStrictlyBeforeCount(t *testing.T) {
	b := newBench(t)
	b.ran(100, 200, &schemas.Job{Script: "a"})
	expect(t, b.size(99, &schemas.Job{Script: "a"}).Mem, "request", request, request)
	expect(t, b.size(100, &schemas.Job{Script: "a"}).Mem, "request", request, request)
	expect(t, b.size(101, &schemas.Job{Script: "a"}).Mem, "script", 200, 300)
}

func TestTheClosestHistoryIsUsed(t *testing.T) {
	b := newBench(t)
	for i, peak := range []int64{900, 100, 400, 200} {
		b.ran(int64(10+i), peak, &schemas.Job{Script: "a", Name: "x"})
	}
	expect(t, b.size(50, &schemas.Job{Script: "a\r\n", Name: "y"}).Mem, "script", 200, 1350)
	expect(t, b.size(50, &schemas.Job{Script: "a", User: "bob"}).Mem, "peer", 200, 1350)
	expect(t, b.size(50, &schemas.Job{Name: "x"}).Mem, "name", 200, 1350)
	expect(t, b.size(50, &schemas.Job{Script: "edited", Name: "x"}).Mem, "name", 200, request)
	expect(t, b.size(50, &schemas.Job{Name: "y"}).Mem, "user", 200, request)
	expect(t, b.size(50, &schemas.Job{Name: "x", User: "bob"}).Mem, "cluster", 282, request)
}

func TestCrashedUnmeasuredAndBarelySampledJobsAreNoLabels(t *testing.T) {
	b := newBench(t)
	for i, state := range []string{"FAILED", "CANCELLED", "TIMEOUT", "REQUEUED"} {
		b.ran(int64(10+i), 5, &schemas.Job{Script: "a", State: state})
	}
	b.ran(20, 0, &schemas.Job{Script: "a"})
	b.ran(21, 0, &schemas.Job{Script: "a", PeakMem: &schemas.Peak{Bytes: 5, Coverage: new(0.1)}})
	expect(t, b.size(50, &schemas.Job{Script: "a"}).Mem, "request", request, request)
}

func TestAfterAKillTheBoundIsAboveTheLimitThatWasHit(t *testing.T) {
	for _, killed := range []*schemas.Job{{Script: "a", State: schemas.StateOutOfMemory}, {Script: "a", StepOutOfMemory: true}} {
		b := newBench(t)
		b.ran(10, 200, &schemas.Job{Script: "a"})
		b.ran(20, 50, killed)
		expect(t, b.size(50, &schemas.Job{Script: "a"}).Mem, "script", request, 15_000)
		expect(t, b.size(50, &schemas.Job{Script: "other"}).Mem, "user", 200, request)
	}
}

func TestOnlyTheSameWorkRaisesABoundOverTheRequest(t *testing.T) {
	b := newBench(t)
	b.ran(10, 8000, &schemas.Job{Script: "a"})
	expect(t, b.size(50, &schemas.Job{Script: "a"}).Mem, "script", 8000, request)
	expect(t, b.size(50, &schemas.Job{Script: "a", MemRequestBytes: new(int64(1000))}).Mem, "script", 8000, 12_000)
	expect(t, b.size(50, &schemas.Job{Script: "b", MemRequestBytes: new(int64(1000))}).Mem, "user", 1000, 1000)
}

func TestPeaksWithPageCacheAreNotPooledWithOthers(t *testing.T) {
	b := newBench(t)
	b.ran(10, 0, &schemas.Job{Script: "a", PeakMem: &schemas.Peak{Bytes: 6000, MayIncludeCache: true}})
	if got := b.size(15, &schemas.Job{Script: "a"}).Mem; !strings.Contains(strings.Join(got.Reasons, " "), "page cache") {
		t.Errorf("no word of page cache: %v", got)
	}
	b.ran(20, 200, &schemas.Job{Script: "a"})
	expect(t, b.size(50, &schemas.Job{Script: "a"}).Mem, "script", 200, 300)
}

func TestTheBoundIsCalibratedOnEarlierErrors(t *testing.T) {
	b := newBench(t)
	// Nineteen scripts each run twice, and need twice as much the second time.
	for i := range int64(19) {
		b.ran(10*i+10, 100, &schemas.Job{Script: fmt.Sprint(i)})
		b.ran(10*i+15, 200, &schemas.Job{Script: fmt.Sprint(i)})
	}
	expect(t, b.size(195, &schemas.Job{Script: "0"}).Mem, "script", 141, 300)
	expect(t, b.size(196, &schemas.Job{Script: "0"}).Mem, "script", 141, 400)
}

func TestVRAMIsSizedOnlyWhereThereMayBeAGPU(t *testing.T) {
	b := newBench(t)
	if got := b.size(5, &schemas.Job{Gpus: new(int32(1))}); got.Vram != nil {
		t.Errorf("VRAM from nothing: %v", got)
	}
	expect(t, b.size(5, &schemas.Job{GpuCapacityBytes: new(int64(80))}).Vram, "request", 80, 80)
	b.ran(10, 0, &schemas.Job{Script: "a", Gpus: new(int32(1)), PeakVram: &schemas.Peak{Bytes: 20}})
	expect(t, b.size(50, &schemas.Job{Script: "a", Gpus: new(int32(1))}).Vram, "script", 20, 30)
	if got := b.size(50, &schemas.Job{Script: "a", Gpus: new(int32(0))}); got.Vram != nil {
		t.Errorf("VRAM without a GPU: %v", got)
	}
}

func TestACorrectedLabelReplacesTheFirst(t *testing.T) {
	b := newBench(t)
	job := &schemas.Job{Script: "a"}
	b.ran(10, 900, job)
	job.PeakMem = &schemas.Peak{Bytes: 200}
	b.Job(11, job)
	expect(t, b.size(50, &schemas.Job{Script: "a"}).Mem, "script", 200, 300)
}

func TestAQueryIsAnsweredUntilItsDeadlineAndLeavesNoTrace(t *testing.T) {
	b := newBench(t)
	b.ran(10, 200, &schemas.Job{Script: "a"})
	b.Out = nil
	for _, clockMs := range []int64{60, 61} {
		b.Advance(clockMs)
		b.Send(50, &schemas.Record{Body: &schemas.Record_Query{Query: &schemas.Query{
			Id: "q", DeadlineMs: at(60), Job: &schemas.Job{JobId: "x", User: "ann", Script: "a", SubmitMs: at(50)},
		}}})
	}
	if len(b.Out) != 1 {
		t.Fatalf("got %v", b.Out)
	}
	expect(t, b.Out[0].GetReply().Sizing.Mem, "script", 200, 300)
}
