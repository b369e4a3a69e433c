package sizing_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"gpucast/internal/testkit/streamtest"
	"gpucast/internal/units"
	"gpucast/operators/jobs"
	"gpucast/operators/sizing"
	"gpucast/schemas"
)

const (
	gib     = units.GiB
	request = 64 * gib
	minute  = schemas.MinuteMs

	train = "python train.py --batch-size 64 --model resnet50 --precision bf16 --seed 1"
)

var at = streamtest.At

// A bench is restored from its state after every record.
type bench struct {
	*streamtest.Rig
	jobs int
}

func newBench(t *testing.T, config sizing.Config) *bench {
	return &bench{Rig: streamtest.New(t, jobs.New(), sizing.New(config))}
}

func (b *bench) fill(job *schemas.Job) *schemas.Job {
	b.jobs++
	job.JobId = fmt.Sprint(b.jobs)
	job.User = cmp.Or(job.User, "ann")
	job.MemRequestBytes = cmp.Or(job.MemRequestBytes, new(request))
	return job
}

// ran sends a job that took a minute.
func (b *bench) ran(endMs, peak int64, job *schemas.Job) {
	job.SubmitMs = at(endMs - minute)
	job.StartMs = at(endMs - minute)
	job.EndMs = at(endMs)
	job.State = cmp.Or(job.State, schemas.StateCompleted)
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

func says(e *schemas.Estimate, text string) bool {
	return strings.Contains(strings.Join(e.GetReasons(), "; "), text)
}

func TestOnlyJobsThatEndedStrictlyBeforeCount(t *testing.T) {
	b := newBench(t, sizing.Config{})
	b.ran(100, 2*gib, &schemas.Job{Script: train})
	for _, ms := range []int64{99, 100} {
		got := b.size(ms, &schemas.Job{Script: train})
		expect(t, got.Mem, "request", request, request)
		if got.Mem.RecommendedBytes != nil || got.RunTime != nil || got.GpuBusy != nil {
			t.Errorf("advice from nothing: %v", got)
		}
	}
	expect(t, b.size(101, &schemas.Job{Script: train}).Mem, "history", 2*gib, 8*gib)
}

func TestARepeatIsSizedFromItsFirstRun(t *testing.T) {
	for _, c := range []struct {
		config      sizing.Config
		bytes, time int64
	}{{sizing.Config{}, 32 * gib, 0}, {sizing.Config{Headroom: new(0.0), RecommendTime: new(true)}, 29 * gib, 1800}} {
		b := newBench(t, c.config)
		job := func() *schemas.Job {
			return &schemas.Job{Script: train, Gpus: new(int32(1)), TimeLimitS: new(int64(3600))}
		}
		first := job()
		first.PeakVram, first.GpuBusy = &schemas.Peak{Bytes: 10 * gib}, new(0.4)
		b.ran(10, 2*gib, first)
		got := b.size(50, job())
		expect(t, got.Vram, "history", 10*gib, 15*gib)
		if got.Mem.GetRecommendedBytes() != c.bytes || got.RunTime.EstimateS != 60 || got.RunTime.GetRecommendedS() != c.time || fmt.Sprintf("%.3f", got.GetGpuBusy()) != "0.400" {
			t.Errorf("got %v", got)
		}
	}
}

func TestTheRouteFollowsTheEvidence(t *testing.T) {
	b := newBench(t, sizing.Config{})
	b.ran(10, 2*gib, &schemas.Job{Script: train, Name: "secret-project"})
	edited := b.size(50, &schemas.Job{Script: strings.Replace(train, "64", "128", 1), Name: "secret-project"}).Mem
	if edited.Route != "encoder" || !says(edited, "closest to job 1, which peaked at 2 GiB, but batch size went from 64 to 128") {
		t.Errorf("an edited script: %v", edited)
	}
	borrowed := b.size(50, &schemas.Job{Script: strings.Replace(train, "64", "32", 1), User: "bob"}).Mem
	if borrowed.Route != "encoder" || borrowed.EstimateBytes > 3*gib || borrowed.Confidence != schemas.ConfidenceUnknown {
		t.Errorf("a newcomer's like script: %v", borrowed)
	}
	for _, private := range []string{"job 1", "ann", "secret", "64", "batch"} {
		if says(borrowed, private) {
			t.Errorf("a newcomer is told of %q: %v", private, borrowed)
		}
	}
	unlike := b.size(50, &schemas.Job{Script: "gmx mdrun -deffnm water", User: "bob"}).Mem
	if unlike.Route != "cluster" || unlike.BoundBytes != request || unlike.RecommendedBytes != nil {
		t.Errorf("a newcomer's unlike script: %v", unlike)
	}
}

func TestAScriptIsSizedByItsNameWhereHistoryHasNoScripts(t *testing.T) {
	b := newBench(t, sizing.Config{})
	b.ran(10, 2*gib, &schemas.Job{Name: "train"})
	b.ran(11, 30*gib, &schemas.Job{Name: "other"})
	got := b.size(50, &schemas.Job{Name: "train", Script: train}).Mem
	// A name is weak evidence, so an eighth of the request stays, and headroom on that.
	expect(t, got, "history", 2*gib, 3*gib)
	if !says(got, "with this job name") || got.GetRecommendedBytes() != 9*gib {
		t.Errorf("got %v", got)
	}
}

func TestARecommendationIsNeverUnderARecentPeak(t *testing.T) {
	b := newBench(t, sizing.Config{Headroom: new(0.0)})
	b.ran(9, 20*gib, &schemas.Job{Script: train, State: "CANCELLED"})
	for i := range int64(8) {
		b.ran(10+i, gib, &schemas.Job{Script: train})
	}
	if got := b.size(50, &schemas.Job{Script: train}).Mem; got.EstimateBytes != gib || got.GetRecommendedBytes() < 20*gib {
		t.Errorf("got %v", got)
	}
}

func TestCrashedUnmeasuredAndBarelySampledJobsAreNoLabels(t *testing.T) {
	b := newBench(t, sizing.Config{})
	for i, state := range []string{"FAILED", "CANCELLED", "TIMEOUT", "REQUEUED"} {
		b.ran(int64(10+i), gib, &schemas.Job{Script: train, State: state})
	}
	b.ran(20, 0, &schemas.Job{Script: train})
	b.ran(21, 0, &schemas.Job{Script: train, PeakMem: &schemas.Peak{Bytes: gib, Coverage: new(0.1)}})
	expect(t, b.size(50, &schemas.Job{Script: train}).Mem, "request", request, request)
}

func TestAfterAKillTheBoundIsAboveTheLimitThatWasHit(t *testing.T) {
	for _, killed := range []*schemas.Job{{Script: train, State: schemas.StateOutOfMemory}, {Script: train, StepOutOfMemory: true}} {
		b := newBench(t, sizing.Config{})
		b.ran(10, 2*gib, &schemas.Job{Script: train})
		b.ran(20, gib, killed)
		// Crashes do not push the kill out.
		for i := range int64(15) {
			b.ran(21+i, gib, &schemas.Job{Script: train, State: schemas.StateFailed})
		}
		for _, script := range []string{train, "#SBATCH --mem=80G\n" + train} {
			got := b.size(50, &schemas.Job{Script: script}).Mem
			if got.EstimateBytes <= request || got.BoundBytes != 96*gib || got.GetRecommendedBytes() < 96*gib || !says(got, "job 2 ran out of memory at 64 GiB") {
				t.Errorf("got %v", got)
			}
		}
		if got := b.size(50, &schemas.Job{Script: "gmx mdrun"}).Mem; got.BoundBytes > request {
			t.Errorf("other work is blamed: %v", got)
		}
	}
}

func TestAFailureNearFullVRAMIsALowerBound(t *testing.T) {
	for _, c := range []struct {
		peak  *schemas.Peak
		above bool
	}{{&schemas.Peak{Bytes: 39 * gib}, true}, {&schemas.Peak{Bytes: 20 * gib}, false}, {&schemas.Peak{Bytes: 39 * gib, Preallocated: true}, false}} {
		b := newBench(t, sizing.Config{})
		b.ran(10, 0, &schemas.Job{Script: train, State: schemas.StateFailed, GpuCapacityBytes: new(40 * gib), PeakVram: c.peak})
		if got := b.size(50, &schemas.Job{Script: train, GpuCapacityBytes: new(40 * gib)}).Vram; (got.BoundBytes > 40*gib) != c.above {
			t.Errorf("after %v: %v", c.peak, got)
		}
	}
}

func TestOnlyCloseWorkRaisesABoundOverTheRequest(t *testing.T) {
	b := newBench(t, sizing.Config{})
	b.ran(10, 60*gib, &schemas.Job{Script: train})
	expect(t, b.size(50, &schemas.Job{Script: train}).Mem, "history", 60*gib, request)
	if got := b.size(50, &schemas.Job{Script: train, MemRequestBytes: new(gib)}).Mem; got.EstimateBytes < 50*gib || got.GetRecommendedBytes() < 60*gib {
		t.Errorf("got %v", got)
	}
	if got := b.size(50, &schemas.Job{Script: "gmx mdrun", MemRequestBytes: new(gib)}).Mem; got.EstimateBytes != gib || got.BoundBytes != gib {
		t.Errorf("got %v", got)
	}
}

func TestPeaksWithPageCacheAreNotPooledWithOthers(t *testing.T) {
	b := newBench(t, sizing.Config{})
	b.ran(10, 0, &schemas.Job{Script: train, PeakMem: &schemas.Peak{Bytes: 40 * gib, MayIncludeCache: true}})
	if got := b.size(15, &schemas.Job{Script: train}).Mem; !got.MayIncludeCache || !says(got, "page cache") {
		t.Errorf("no word of page cache: %v", got)
	}
	b.ran(20, 2*gib, &schemas.Job{Script: train})
	expect(t, b.size(50, &schemas.Job{Script: train}).Mem, "history", 2*gib, 8*gib)
	if got := b.size(50, &schemas.Job{Script: train + "0"}).Mem; got.MayIncludeCache || got.EstimateBytes > 3*gib {
		t.Errorf("the encoder pooled them: %v", got)
	}
}

func TestVRAMIsSizedOnlyWhereThereMayBeAGPU(t *testing.T) {
	b := newBench(t, sizing.Config{})
	if got := b.size(5, &schemas.Job{Gpus: new(int32(1))}); got.Vram != nil {
		t.Errorf("VRAM from nothing: %v", got)
	}
	expect(t, b.size(5, &schemas.Job{GpuCapacityBytes: new(80 * gib)}).Vram, "request", 80*gib, 80*gib)
	b.ran(10, 0, &schemas.Job{Script: train, Gpus: new(int32(1)), PeakVram: &schemas.Peak{Bytes: 2 * gib}})
	if got := b.size(50, &schemas.Job{Script: train, Gpus: new(int32(0))}); got.Vram != nil {
		t.Errorf("VRAM without a GPU: %v", got)
	}
}

func TestTheSmallestGPUIsTheClusters(t *testing.T) {
	b := newBench(t, sizing.Config{})
	b.Node(&schemas.Node{Name: "n", Gpus: []*schemas.Gpu{
		{Uuid: "a", Model: "H100", CapacityBytes: new(80 * gib)}, {Uuid: "b", Model: "sliced", CapacityBytes: new(40 * gib), Sliced: true},
		{Uuid: "c", Model: "1g.10gb", CapacityBytes: new(10 * gib), ParentUuid: "b"}, {Uuid: "d", Model: "2g.20gb", CapacityBytes: new(20 * gib), ParentUuid: "b"},
	}})
	b.ran(10, 0, &schemas.Job{Script: train, PeakVram: &schemas.Peak{Bytes: 8 * gib}})
	for gpus, want := range map[int32]string{1: "2g.20gb", 2: "H100"} {
		if got := b.size(50, &schemas.Job{Script: train, Gpus: &gpus}).SmallestGpu; got.GetModel() != want {
			t.Errorf("for %d GPUs: %v", gpus, got)
		}
	}
}

func TestACorrectedLabelReplacesTheFirst(t *testing.T) {
	b := newBench(t, sizing.Config{})
	job := &schemas.Job{Script: train}
	b.ran(10, 9*gib, job)
	job.PeakMem = &schemas.Peak{Bytes: 2 * gib}
	b.Job(11, job)
	expect(t, b.size(50, &schemas.Job{Script: train}).Mem, "history", 2*gib, 8*gib)
}

func TestAQueryIsAnsweredUntilItsDeadline(t *testing.T) {
	b := newBench(t, sizing.Config{})
	b.ran(10, 2*gib, &schemas.Job{Script: train})
	b.Out = nil
	for _, clockMs := range []int64{60, 61} {
		b.Advance(clockMs)
		b.Send(50, &schemas.Record{Body: &schemas.Record_Query{Query: &schemas.Query{
			Id: "q", DeadlineMs: at(60), Job: &schemas.Job{JobId: "x", User: "ann", Script: train, SubmitMs: at(50)},
		}}})
	}
	if len(b.Out) != 1 {
		t.Fatalf("got %v", b.Out)
	}
	expect(t, b.Out[0].GetReply().Sizing.Mem, "history", 2*gib, 8*gib)
}

func TestAnEncodingRevisesTheJobsThatWaitForIt(t *testing.T) {
	b := newBench(t, sizing.Config{Encoder: true})
	answer := func(script string, memBytes *int64) {
		b.Send(60, &schemas.Record{Body: &schemas.Record_Encoding{Encoding: &schemas.Encoding{
			ScriptHash: schemas.HashScript(script), Model: "m", Vector: []float32{0.6, 0.8}, MemBytes: memBytes,
		}}})
	}
	b.ran(10, 2*gib, &schemas.Job{Script: train})
	answer(train, nil)
	b.Out = nil
	edited := train + " --compile"
	b.size(50, &schemas.Job{Script: train})
	first := b.size(50, &schemas.Job{Script: edited})
	b.size(51, &schemas.Job{Script: edited})
	if asked := streamtest.All(b.Rig, (*schemas.Record).GetEncodeRequest); len(asked) != 1 || asked[0].Script != edited || first.Mem.Route != "encoder" {
		t.Fatalf("asked %v, and answered %v", asked, first)
	}
	b.Out = nil
	answer(edited, new(8*gib))
	answer(edited, new(8*gib))
	answer("never asked", nil)
	revised := streamtest.All(b.Rig, (*schemas.Record).GetSizing)
	if len(revised) != 2 || revised[0].Id != first.Id || revised[0].Revision != 2 || revised[0].Mem.Route != "language_model" || revised[0].Mem.BoundBytes <= first.Mem.BoundBytes {
		t.Errorf("%v was revised to %v", first, revised)
	}
}
