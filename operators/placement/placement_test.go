package placement_test

import (
	"fmt"
	"strings"
	"testing"

	"gpucast/internal/streamtest"
	"gpucast/operators/jobs"
	"gpucast/operators/placement"
	"gpucast/operators/sizing"
	"gpucast/schemas"
)

var at = streamtest.At

func node(name string, gpus int, model string) *schemas.Node {
	n := &schemas.Node{Name: name, Partitions: []string{"p"}, Cpus: new(32.0), MemBytes: new(int64(1000))}
	for range gpus {
		n.Gpus = append(n.Gpus, &schemas.Gpu{Model: model, CapacityBytes: new(int64(80))})
	}
	return n
}

func newRig(t *testing.T, nodes ...*schemas.Node) *streamtest.Rig {
	rig := streamtest.New(t, jobs.New(), sizing.New(sizing.Config{}), placement.New(placement.Config{}))
	for _, n := range nodes {
		rig.Node(n)
	}
	return rig
}

func job(id string, gpus int32) *schemas.Job {
	return &schemas.Job{JobId: id, Partition: "p", Gpus: &gpus, SubmitMs: at(10)}
}

// expect submits a job. Its slots, or else its verdict and reason, must start with want.
func expect(t *testing.T, rig *streamtest.Rig, job *schemas.Job, want string) {
	t.Helper()
	rig.Out = nil
	rig.Job(*job.SubmitMs-streamtest.T0, job)
	got := "no advice"
	if p := streamtest.Last(rig, (*schemas.Record).GetPlacement); p != nil {
		got = ""
		for _, slot := range p.Slots {
			got += fmt.Sprint(slot.Node, slot.Gpus)
		}
		got += p.Verdict.Word() + ": " + p.Reasons[0]
	}
	if !strings.HasPrefix(got, want) {
		t.Errorf("job %s: got %q, want %q", job.JobId, got, want)
	}
}

func TestJobsGoWhereTheyFitTightestAndReserveIt(t *testing.T) {
	rig := newRig(t, node("big", 8, "h100"), node("small", 2, "a100"))
	expect(t, rig, job("1", 1), "small[0]placed")
	expect(t, rig, job("2", 2), "big[0 1]placed")
	expect(t, rig, job("3", 1), "small[1]placed")
	expect(t, rig, job("4", 7), "wait")
}

func TestAdviceExpiresUnlessTheJobStarts(t *testing.T) {
	rig := newRig(t, node("n", 2, "a100"))
	started := job("1", 1)
	expect(t, rig, started, "n[0]")
	expect(t, rig, job("2", 1), "n[1]")
	started.StartMs = at(20)
	rig.Job(20, started)
	expect(t, rig, job("3", 1), "wait")
	rig.Out = nil
	rig.Advance(10 * schemas.MinuteMs)
	if all := streamtest.All(rig, (*schemas.Record).GetPlacement); len(all) != 2 || all[0].JobId != "3" || len(all[0].Slots) != 1 || len(all[1].Slots) != 0 {
		t.Errorf("got %v", all)
	}
}

func TestTheSchedulerIsBelieved(t *testing.T) {
	rig := newRig(t, node("a", 1, "a100"), node("b", 1, "a100"))
	elsewhere := job("1", 1)
	expect(t, rig, elsewhere, "a[0]")
	elsewhere.StartMs, elsewhere.NodeList = at(20), []string{"b"}
	rig.Job(20, elsewhere)
	expect(t, rig, job("2", 1), "a[0]")
	expect(t, rig, job("3", 1), "wait")
}

func TestAJobThatCanNeverFitIsToldWhy(t *testing.T) {
	down := node("down", 4, "v100")
	down.Unavailable = true
	rig := newRig(t, node("a", 4, "A100"), node("b", 4, "A100"), down)
	n := 0
	for want, change := range map[string]func(*schemas.Job){
		"never_fits: the inventory has no node in partition q":                  func(j *schemas.Job) { j.Partition = "q" },
		"never_fits: no node that suits it otherwise has 64 CPUs":               func(j *schemas.Job) { j.Cpus = new(64.0) },
		"never_fits: no node that suits it otherwise has 2 KiB of RAM":          func(j *schemas.Job) { j.MemRequestBytes = new(int64(2048)) },
		"never_fits: no node that suits it otherwise has 5 GPUs":                func(j *schemas.Job) { j.Gpus = new(int32(5)) },
		"never_fits: no node that suits it otherwise has enough GPUs of model ": func(j *schemas.Job) { j.GpuModelsWanted = []string{"h100"} },
		"never_fits: fewer than 4 nodes":                                        func(j *schemas.Job) { j.Nodes = new(int32(4)) },
		"wait":                                                                  func(j *schemas.Job) { j.GpuModelsWanted = []string{"v100"} },
	} {
		n++
		j := job(fmt.Sprint(n), 1)
		change(j)
		expect(t, rig, j, want)
	}
	both := job("both", 6)
	both.Nodes, both.GpuModelsWanted = new(int32(2)), []string{"a100"}
	expect(t, rig, both, "a[0 1 2]b[0 1 2]placed")
}

func TestPredictedSizesDecideWhatFits(t *testing.T) {
	large := node("large", 2, "h200")
	large.Gpus[1].CapacityBytes = new(int64(140))
	rig := newRig(t, node("small", 1, "a100"), large)
	rig.Job(5, &schemas.Job{
		JobId: "past", Script: "a", StartMs: at(0), EndMs: at(5), PeakMem: &schemas.Peak{Bytes: 100}, PeakVram: &schemas.Peak{Bytes: 90},
	})
	greedy := job("1", 1)
	greedy.Script, greedy.MemRequestBytes = "a", new(int64(5000))
	expect(t, rig, greedy, "large[1]placed")
}

func TestAWholeNodeRequestTakesAllItsMemory(t *testing.T) {
	rig := newRig(t, node("n", 2, "a100"))
	whole, small := job("1", 1), job("2", 1)
	whole.MemWholeNode, small.MemRequestBytes = true, new(int64(1))
	expect(t, rig, whole, "n[0]")
	expect(t, rig, small, "wait")
}

func TestAHeldJobIsAdvisedWhenItIsReleased(t *testing.T) {
	rig := newRig(t)
	held := job("1", 1)
	held.Held = new(true)
	expect(t, rig, held, "no advice")
	held.Held = new(false)
	expect(t, rig, held, "no_inventory")
}
