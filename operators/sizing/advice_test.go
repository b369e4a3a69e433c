package sizing_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/testkit/streamtest"
	"gpucast/internal/units"
	"gpucast/operators/sizing"
	"gpucast/schemas"
)

const later = schemas.DayMs

// repeat sends n runs of a job, two minutes apart, with the peaks that a function gives.
func (b *bench) repeat(n int, job *schemas.Job, peak func(i int) int64) {
	for i := range n {
		b.ran(int64(b.jobs+1)*2*minute, peak(i), proto.CloneOf(job))
	}
}

func always(bytes int64) func(int) int64 { return func(int) int64 { return bytes } }

// ask asks about a job a day on. It changes no state.
func (b *bench) ask(job *schemas.Job) *schemas.Sizing {
	job = b.fill(proto.CloneOf(job))
	job.SubmitMs = at(later)
	b.Send(later, &schemas.Record{Body: &schemas.Record_Query{Query: &schemas.Query{Id: "q", Job: job}}})
	return streamtest.Last(b.Rig, (*schemas.Record).GetReply).Sizing
}

func asking(bytes int64, body string) *schemas.Job {
	return &schemas.Job{Name: "fit", MemRequestBytes: &bytes, Script: fmt.Sprintf("#SBATCH --mem=%dM\n%s\n", bytes/units.MiB, body)}
}

func isUnknown(e *schemas.Estimate, why string) bool {
	return e.Confidence == schemas.ConfidenceUnknown && e.RecommendedBytes == nil && e.BoundBytes == e.GetLimitBytes() && says(e, why)
}

func TestAnEditOfTheRequestKeepsTheHistory(t *testing.T) {
	b := newBench(t, sizing.Config{})
	b.repeat(5, asking(64*gib, train), always(6*gib))
	b.repeat(25, asking(28*gib, train), always(23*gib))
	got := b.ask(asking(64*gib, train)).Mem
	if got.GetRecommendedBytes() < 25*gib || got.GetRecommendedBytes() > 40*gib || got.Confidence != schemas.ConfidenceMeasured || !says(got, "30 runs of this script") {
		t.Errorf("got %v", got)
	}
}

func TestARareHighPeakIsRememberedAfterItHasLeftTheLatestRuns(t *testing.T) {
	b := newBench(t, sizing.Config{})
	b.repeat(40, asking(64*gib, train), func(i int) int64 { return []int64{20 * gib, gib}[min(i, 1)] })
	if got := b.ask(asking(64*gib, train)).Mem; got.EstimateBytes != gib || got.GetRecommendedBytes() < 22*gib {
		t.Errorf("got %v", got)
	}
}

func TestARequestIsRaisedBeforeACreepingPeakReachesIt(t *testing.T) {
	b := newBench(t, sizing.Config{})
	b.repeat(24, asking(9*gib, train), func(i int) int64 { return 6*gib + int64(i)*120*units.MiB })
	got := b.ask(asking(9*gib, train)).Mem
	if got.GetRecommendedBytes() < 10*gib || got.GetRecommendedBytes() > 13*gib || !says(got, "for their rise") {
		t.Errorf("got %v", got)
	}
}

func TestPeaksWithPageCacheNeverCallForARaise(t *testing.T) {
	b := newBench(t, sizing.Config{})
	job := asking(9*gib, train)
	job.PeakMem = &schemas.Peak{Bytes: 9 * gib, MayIncludeCache: true}
	b.repeat(5, job, always(0))
	if got := b.ask(asking(9*gib, train)).Mem; got.GetRecommendedBytes() != 9*gib {
		t.Errorf("got %v", got)
	}
}

func TestHiddenWorkTakesManyRunsToBeMeasured(t *testing.T) {
	for body, hidden := range map[string]string{
		"python train.py --config conf.yaml":                  "the file conf.yaml",
		"srun python -u -m submitit.core._submit /tmp/logs/x": "submitit's pickle",
		`python train.py "$@"`:                                "the arguments given to sbatch",
	} {
		b := newBench(t, sizing.Config{})
		b.repeat(7, asking(64*gib, body), always(gib))
		if got := b.ask(asking(64*gib, body)).Mem; got.Confidence != schemas.ConfidenceInferred || got.RecommendedBytes != nil || !says(got, hidden) {
			t.Errorf("after 7 runs: %v", got)
		}
		b.repeat(13, asking(64*gib, body), always(gib))
		if got := b.ask(asking(64*gib, body)).Mem; got.Confidence != schemas.ConfidenceMeasured || got.GetRecommendedBytes() != 9*gib {
			t.Errorf("after 20 runs: %v", got)
		}
	}
}

func TestOtherWorkUnderOneScriptOrNameIsToldApart(t *testing.T) {
	b := newBench(t, sizing.Config{})
	for i := range int64(8) {
		job := asking(4*gib, train)
		job.SubmitMs, job.StartMs, job.EndMs = at(i), at(i), at(minute+i)
		job.JobId, job.User, job.State, job.Nodes = fmt.Sprint("7_", i+1), "ann", schemas.StateCompleted, new(int32(1))
		job.PeakMem = &schemas.Peak{Bytes: gib}
		b.Job(minute+i, job)
	}
	for why, change := range map[string]func(*schemas.Job){
		"only tasks 1 to 8":      func(j *schemas.Job) { j.ArrayRange = "40" },
		"many times the 4 GiB":   func(j *schemas.Job) { j.MemRequestBytes = new(200 * gib) },
		"no earlier run like":    func(j *schemas.Job) { j.WorkloadKey = "large" },
		"part of the heterogene": func(j *schemas.Job) { j.Part = new(int32(1)) },
		"another number of node": func(j *schemas.Job) { j.Nodes = new(int32(2)) },
	} {
		job := asking(4*gib, train)
		change(job)
		if got := b.ask(job).Mem; !isUnknown(got, why) {
			t.Errorf("want %q, got %v", why, got)
		}
	}
	job := asking(4*gib, train)
	job.ArrayRange = "2-5"
	if got := b.ask(job).Mem; got.Confidence != schemas.ConfidenceMeasured || got.GetRecommendedBytes() > 2*gib {
		t.Errorf("tasks that have run: %v", got)
	}
}

func TestAWorkflowsStepIsOneWorkloadWhateverItsNamesAndScripts(t *testing.T) {
	b := newBench(t, sizing.Config{})
	task := func(rule string, n int) *schemas.Job {
		return &schemas.Job{Name: fmt.Sprint("uuid", n/4), WorkloadKey: "snakemake:" + rule, Script: fmt.Sprint("snakemake --target ", n)}
	}
	for i := range 10 {
		b.repeat(1, task("trim", i), always(gib))
		b.repeat(1, task("align", i), always(30*gib))
	}
	trim, align := b.ask(task("trim", 99)).Mem, b.ask(task("align", 99)).Mem
	if trim.Confidence != schemas.ConfidenceMeasured || trim.GetRecommendedBytes() != 9*gib || align.GetRecommendedBytes() < 33*gib {
		t.Errorf("got %v and %v", trim, align)
	}
}

func TestOneTasksPeakIsNoGroundsForACut(t *testing.T) {
	b := newBench(t, sizing.Config{})
	b.repeat(10, &schemas.Job{Name: "fit", PeakMem: &schemas.Peak{Bytes: gib, OfOneTask: true}}, always(0))
	if got := b.ask(&schemas.Job{Name: "fit"}).Mem; !isUnknown(got, "NTasks") {
		t.Errorf("got %v", got)
	}
}

func TestALargerEditNeverGetsLessAndOneFarBeyondGetsItsOwnersRequest(t *testing.T) {
	b := newBench(t, sizing.Config{})
	batch := func(size string) string { return strings.Replace(train, "64", size, 1) }
	b.repeat(6, asking(64*gib, train), always(4*gib))
	same, doubled := b.ask(asking(64*gib, train)).Mem, b.ask(asking(64*gib, batch("128"))).Mem
	if doubled.GetRecommendedBytes() < max(8*gib, same.GetRecommendedBytes()) || doubled.Confidence != schemas.ConfidenceInferred {
		t.Errorf("%v became %v", same, doubled)
	}
	// Runs of other relatives do not narrow the margin on the original.
	b.repeat(12, asking(64*gib, batch("32")), always(2*gib))
	if got := b.ask(asking(64*gib, strings.Replace(train, "--seed 1", "--seed 2", 1))).Mem; got.GetRecommendedBytes() < same.GetRecommendedBytes() {
		t.Errorf("%v became %v", same, got)
	}
	if got := b.ask(asking(64*gib, batch("1024"))).Mem; !isUnknown(got, "batch size 1024 is 16 times the most") {
		t.Errorf("far beyond: %v", got)
	}
	if got := b.ask(asking(same.GetRecommendedBytes(), batch("1024"))).Mem; got.GetRecommendedBytes() != 64*gib {
		t.Errorf("far beyond, with a pasted cut: %v", got)
	}
}

func TestOnlyAFewSiblingsAreCutUntilSomeHaveEnded(t *testing.T) {
	for _, atSubmitOnly := range []bool{false, true} {
		b := newBench(t, sizing.Config{AtSubmitOnly: atSubmitOnly})
		b.repeat(4, &schemas.Job{Name: "task"}, always(gib))
		var tasks []*schemas.Job
		for range 60 {
			tasks = append(tasks, &schemas.Job{Name: "task"})
			b.size(later, tasks[len(tasks)-1])
		}
		// count returns how many of the tasks have a full cut as their latest advice, and the advice on the last that has one.
		count := func() (full int, bytes int64) {
			latest := map[string]int64{}
			for _, s := range streamtest.All(b.Rig, (*schemas.Record).GetSizing) {
				latest[s.JobId] = s.Mem.GetRecommendedBytes()
			}
			for _, task := range tasks {
				if latest[task.JobId] < request/2 {
					full, bytes = full+1, latest[task.JobId]
				}
			}
			return full, bytes
		}
		if full, _ := count(); full != 4 {
			t.Fatalf("%d are cut in full at submission", full)
		}
		for i, task := range tasks[:6] {
			endMs := later + int64(i+1)*minute
			task.StartMs, task.EndMs, task.State = at(later), at(endMs), schemas.StateCompleted
			task.PeakMem = &schemas.Peak{Bytes: []int64{gib, 10 * gib}[i/5]}
			b.Job(endMs, task)
			b.Advance(endMs + 1)
		}
		full, bytes := count()
		if atSubmitOnly && full != 4 || !atSubmitOnly && (full < 20 || full > 30 || bytes < 11*gib) {
			t.Errorf("at submit only: %v; %d are cut in full, to %s", atSubmitOnly, full, units.Bytes(bytes))
		}
	}
}

func TestTimeAndCPUsAreCutOnlyWhereMeasuredAndFarTooMuch(t *testing.T) {
	job := func(script string, tasks int32, limitS int64) *schemas.Job {
		return &schemas.Job{Script: script, Nodes: new(int32(1)), Tasks: &tasks, Cpus: new(16.0), CpuTimeS: new(90.0), TimeLimitS: &limitS}
	}
	for name, c := range map[string]struct {
		job        *schemas.Job
		runs       int
		config     sizing.Config
		cpus       int32
		timeLimitS int64
	}{
		"measured":         {job: job(train, 1, 86400), runs: 9, cpus: 3, timeLimitS: 12000},
		"inferred":         {job: job(train, 1, 86400), runs: 2},
		"a fair limit":     {job: job(train, 1, 1200), runs: 9, cpus: 3},
		"time turned off":  {job: job(train, 1, 86400), runs: 9, config: sizing.Config{RecommendTime: new(false)}, cpus: 3},
		"ranks":            {job: job(train, 16, 1200), runs: 9},
		"a set of workers": {job: job(train+" --num-workers 16", 1, 1200), runs: 9},
		"as many as given": {job: job(train+" -j $SLURM_CPUS_PER_TASK", 1, 1200), runs: 9},
	} {
		b := newBench(t, c.config)
		b.repeat(c.runs, c.job, always(gib))
		got := b.ask(c.job)
		if got.Cpus.GetRecommended() != c.cpus || got.RunTime.GetRecommendedS() != c.timeLimitS || fmt.Sprintf("%.2f", got.Cpus.Estimate) != "1.50" {
			t.Errorf("%s: got %v and %v", name, got.Cpus, got.RunTime)
		}
	}
}

func TestAJobThatCannotRunIsToldSo(t *testing.T) {
	b := newBench(t, sizing.Config{})
	b.Node(&schemas.Node{Name: "n", Partitions: []string{"short", "long"}, Cpus: new(64.0), MemBytes: new(100 * gib), Gpus: []*schemas.Gpu{{Model: "a100"}, {Model: "a100"}}})
	b.Node(&schemas.Node{Name: "n", FromNode: true, Gpus: []*schemas.Gpu{{Uuid: "a", Model: "NVIDIA A100", CapacityBytes: new(80 * gib)}}})
	b.Send(0, &schemas.Record{Body: &schemas.Record_Partition{Partition: &schemas.Partition{Name: "short", IsDefault: true, MaxTimeS: new(int64(3600))}}})
	b.repeat(1, &schemas.Job{Name: "huge", MemRequestBytes: new(100 * gib), State: schemas.StateOutOfMemory}, always(100*gib))
	b.repeat(1, &schemas.Job{Name: "small", PeakVram: &schemas.Peak{Bytes: gib}}, always(gib))
	one, days := new(int32(1)), new(int64(9*86400))
	for want, job := range map[string]*schemas.Job{
		"it asks for 9 days, and partition short allows 60 min":     {TimeLimitS: days},
		"it asks for 16 GPUs on a node, and partition short offers": {Nodes: one, Gpus: new(int32(16))},
		"it asks for 400 CPUs, and partition short has 64 CPUs":     {Nodes: one, Tasks: new(int32(400)), Cpus: new(400.0)},
		"it asks for 200 GiB of RAM on a node":                      {MemRequestBytes: new(200 * gib)},
		"its RAM should come to about 101 GiB":                      {Name: "huge", MemRequestBytes: new(100 * gib)},
		"GiB of VRAM on each GPU, and the largest known GPU":        {Gpus: one, Script: "python sft.py --model Qwen/Qwen2.5-72B --precision fp32"},
		"": {Partition: "short,long", TimeLimitS: days, Gpus: one, Script: "python sft.py --model Qwen/Qwen2.5-72B --load-in-4bit"},
	} {
		got := b.ask(job)
		found := slices.ContainsFunc(got.Misfits, func(misfit string) bool { return strings.Contains(misfit, want) })
		if found != (want != "") || got.Mem.GetRecommendedBytes() > 100*gib {
			t.Errorf("want %q, got %v", want, got)
		}
	}
	if got := b.ask(&schemas.Job{Name: "small", Gpus: one}).SmallestGpu; got.GetRequestName() != "a100" || got.CapacityBytes != 80*gib {
		t.Errorf("the scheduler's name is not joined with the agent's size: %v", got)
	}
}

func TestACoverageIsClaimedOnlyOnceItHasBeenMeasured(t *testing.T) {
	b := newBench(t, sizing.Config{})
	b.repeat(20, asking(64*gib, train), always(gib))
	if got := b.ask(asking(64*gib, train)).Mem; says(got, "%") {
		t.Errorf("got %v", got)
	}
	b.repeat(50, asking(64*gib, train), always(gib))
	if got := b.ask(asking(64*gib, train)).Mem; !says(got, "measured bounds have held for 100% of about the last 6") {
		t.Errorf("got %v", got)
	}
}
