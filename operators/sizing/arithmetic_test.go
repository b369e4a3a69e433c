package sizing_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"gpucast/internal/testkit/streamtest"
	"gpucast/operators/sizing"
	"gpucast/schemas"
)

func finetune(model string, batch int) *schemas.Job {
	script := fmt.Sprintf("python sft.py --model Qwen/Qwen2.5-%s --bf16 --lora_r 8 --batch-size %d --max-length 512", model, batch)
	return &schemas.Job{Script: script, Gpus: new(int32(1)), GpuCapacityBytes: new(80 * gib)}
}

func withVRAM(job *schemas.Job, bytes int64) *schemas.Job {
	job.PeakVram = &schemas.Peak{Bytes: bytes}
	return job
}

func TestAFirstRunIsSizedFromItsModel(t *testing.T) {
	b := newBench(t, sizing.Config{})
	small := b.size(10, finetune("7B", 1))
	if v := small.Vram; v.Route != "arithmetic" || v.Confidence != "inferred" || !says(v, "weights 14.2 GiB") || !says(v, "assumed: ") ||
		v.BoundBytes < v.EstimateBytes*13/10 || v.GetRecommendedBytes() < v.BoundBytes || len(small.Remedies) > 0 {
		t.Errorf("got %v", small)
	}
	if small.Mem.Confidence != "unknown" || !says(small.Mem, "takes at least 15.2 GiB") {
		t.Errorf("its RAM has a floor, and no more is known: %v", small.Mem)
	}
	large := b.size(20, finetune("72B", 1))
	if large.Vram.EstimateBytes < 135*gib || !strings.Contains(fmt.Sprint(large.Remedies), "4-bit weights") || large.Mem.GetRecommendedBytes() < 136*gib {
		t.Errorf("got %v", large)
	}
}

func TestHistoryIsCarriedAcrossAnEditAndNeverFalls(t *testing.T) {
	b := newBench(t, sizing.Config{})
	// The larger batch happened to peak lower.
	b.ran(10, gib, withVRAM(finetune("0.5B", 2), 9*gib))
	b.ran(20, gib, withVRAM(finetune("0.5B", 4), 8*gib))
	b.ran(30, gib, withVRAM(finetune("1.5B", 16), 30*gib))
	if own := b.size(40, finetune("0.5B", 4)).Vram; own.Route != "history" || own.EstimateBytes != 8*gib {
		t.Errorf("its own run must come first: %v", own)
	}
	for _, edits := range [][]*schemas.Job{
		{finetune("0.5B", 3), finetune("0.5B", 5), finetune("0.5B", 64), finetune("0.5B", 512)},
		{finetune("0.5B", 8), finetune("1.5B", 8), finetune("7B", 8), finetune("72B", 8)},
	} {
		before := 9 * gib
		for _, job := range edits {
			got := b.size(50, job).Vram
			if got.EstimateBytes < before || !says(got, "ran this program and peaked at") {
				t.Errorf("%s, after %d: %v", job.Script, before, got)
			}
			before = got.EstimateBytes
		}
	}
}

func TestFinishedJobsCorrectTheArithmeticForOthers(t *testing.T) {
	b := newBench(t, sizing.Config{})
	as := func(user string) *schemas.Job {
		job := finetune("1.5B", 4)
		job.User = user
		return job
	}
	worked := b.size(0, as("new")).Vram.EstimateBytes
	for i := range 12 {
		job := as(fmt.Sprint("user", i))
		b.size(int64(i+1)*10*minute, as("other"))
		job.SubmitMs = at(int64(i+1) * 10 * minute)
		b.Job(int64(i+1)*10*minute, b.fill(job))
		job.StartMs, job.EndMs, job.State = job.SubmitMs, new(*job.SubmitMs+minute), schemas.StateCompleted
		b.Job(int64(i+1)*10*minute+minute, withVRAM(job, worked*14/10))
		b.Advance(int64(i+1)*10*minute + 3*minute)
	}
	got := b.size(200*minute, as("newer")).Vram
	if ratio := float64(got.EstimateBytes) / float64(worked); math.Abs(ratio-math.Pow(1.4, 12.0/16)) > 0.01 || strings.Contains(fmt.Sprint(got.Reasons), "job 1") {
		t.Errorf("corrected by %.2f: %v", ratio, got)
	}
}

func TestAServerIsToldItsLeastAndItsShare(t *testing.T) {
	b := newBench(t, sizing.Config{})
	serve := func(card int64) *schemas.Sizing {
		return b.size(10, &schemas.Job{Script: "vllm serve meta-llama/Llama-3.1-8B --max-model-len 8192", Gpus: new(int32(1)), GpuCapacityBytes: &card})
	}
	if v := serve(80 * gib).Vram; !v.Preallocated || v.EstimateBytes != 72*gib || !says(v, "18.2 GiB is the least") || !says(v, "--gpu-memory-utilization 0.24") {
		t.Errorf("got %v", v)
	}
	if tight := serve(16 * gib); tight.Vram.Preallocated || tight.Vram.EstimateBytes < 18*gib || len(tight.Remedies) == 0 {
		t.Errorf("got %v", tight)
	}
}

func TestAChangedConfigIsAChangedWorkload(t *testing.T) {
	const script = "python fit.py --config conf.yaml"
	b := newBench(t, sizing.Config{})
	ask := func(ms int64, user, rows, submittedAs string) *schemas.Sizing {
		job := &schemas.Job{
			JobId: "q", User: user, SubmitMs: at(ms), Script: script, MemRequestBytes: new(request),
			Config: &schemas.Config{Files: []string{"conf.yaml"}, Settings: map[string]string{"rows": rows, "folds": "5"}},
		}
		b.Send(ms, &schemas.Record{Body: &schemas.Record_Query{Query: &schemas.Query{Id: "q", Job: job, SubmittedAs: submittedAs}}})
		return streamtest.Last(b.Rig, (*schemas.Record).GetReply).Sizing
	}
	b.ran(1, 2*gib, &schemas.Job{Script: script})
	if unread := ask(5, "ann", "1000", "").Mem; unread.Confidence != "inferred" || !says(unread, "the file conf.yaml") {
		t.Errorf("runs whose config was not read must speak as they did: %v", unread)
	}
	for ms := int64(10); ms <= 30; ms += 10 {
		ask(ms, "ann", "1000", fmt.Sprint(b.jobs+1))
		b.ran(ms, 2*gib, &schemas.Job{Script: script})
	}
	if same := ask(40, "ann", "1000", "").Mem; same.Confidence != "measured" || same.GetRecommendedBytes() > 4*gib {
		t.Errorf("three runs of one config: %v", same)
	}
	if changed := ask(40, "ann", "100000", "").Mem; changed.Confidence != "unknown" || !says(changed, "rows 100000 is 100 times") {
		t.Errorf("a changed config: %v", changed)
	}

	// The scheduler may show the job before its config has come.
	early := b.size(50, &schemas.Job{Script: script})
	ask(51, "eve", "1000", early.JobId)
	if last := streamtest.Last(b.Rig, (*schemas.Record).GetSizing); last.Revision != 1 {
		t.Errorf("another user's config was joined: %v", last)
	}
	ask(52, "ann", "1000", early.JobId)
	if last := streamtest.Last(b.Rig, (*schemas.Record).GetSizing); early.Mem.Confidence == "measured" || last.Id != early.Id || last.Mem.Confidence != "measured" {
		t.Errorf("first %v, and then %v", early, last)
	}
}
