package placement_test

import (
	"fmt"
	"testing"

	"gpucast/internal/testkit/streamtest"
	"gpucast/operators/placement"
	"gpucast/schemas"
)

var (
	defaults = placement.Config{}
	sharing  = placement.Config{SharePartitions: []string{"p"}}
)

func TestJobsKeepLargeNodesWholeAndReserveTheirRoom(t *testing.T) {
	r := newRig(t, defaults, node("big", 8, "h100"), node("small", 2, "a100"))
	r.submit(job("1", 1, 0), "small[0]")
	if c := r.last("1").Candidates; len(c) != 2 || c[0].Score != 1 || c[1].Node != "big" || c[1].Score <= 0 || c[1].Score >= 1 {
		t.Errorf("the candidates are %v", c)
	}
	r.submit(job("2", 2, 0), "big[0 1]")
	r.submit(job("3", 1, 0), "small[1]")
	r.submit(job("4", 7, 0), "wait: too little is free")
}

func TestAShareGoesWhereTheMixCanUseWhatItLeaves(t *testing.T) {
	for want, config := range map[string]placement.Config{"n[1]": defaults, "n[0]": {Without: []placement.Part{placement.Packing}}} {
		r := newRig(t, config, node("n", 2, "a100"))
		share := func(id string, share float64) *schemas.Job {
			j := job(id, 1, 0)
			j.GpuShare = &share
			return j
		}
		for i := range 7 {
			r.end(r.submit(share(fmt.Sprint("past", i), 0.4), "n[0]"))
		}
		r.submit(share("a", 0.6), "n[0]")
		// The tightest fit would spoil a gap that the usual job fills.
		r.submit(share("b", 0.2), want)
	}
}

func TestAdviceIsRenewedBeforeItExpiresAndOthersGetTheirTurn(t *testing.T) {
	r := newRig(t, defaults, node("n", 2, "a100"))
	started := r.run(job("1", 1, 0), "n[0]")
	r.submit(job("2", 1, 0), "n[1]")
	r.submit(job("3", 1, 0), "wait")
	r.at(8*minute - 1)
	r.expect("2", "n[1]")
	r.at(8 * minute)
	r.expect("3", "n[1]")
	r.expect("2", "wait: did not start it on earlier advice")
	r.end(started)
	r.expect("2", "n[0]")
}

func TestTheSchedulerIsBelieved(t *testing.T) {
	r := newRig(t, defaults, node("a", 1, "a100"), node("b", 1, "a100"))
	first, second := r.submit(job("1", 1, 0), "a[0]"), r.submit(job("2", 1, 0), "b[0]")
	r.start(first, "b")
	r.expect("2", "a[0]")
	r.start(second, "a")
	r.end(r.submit(job("3", 1, 0), "wait"))
	for id, want := range map[string]string{"1": "overruled", "2": "followed", "3": "withdrawn"} {
		if p := r.last(id); p.Outcome.Word() != want || p.GetExpiresMs() > streamtest.T0 {
			t.Errorf("job %s: got %v, want %s", id, p, want)
		}
	}
}

func TestAJobThatCanNeverFitIsToldWhy(t *testing.T) {
	down := node("down", 4, "v100")
	down.Unavailable = true
	r := newRig(t, defaults, node("a", 4, "A100"), node("b", 4, "A100"), down)
	for i, c := range []struct {
		want   string
		change func(*schemas.Job)
	}{
		{"never_fits: the inventory has no node in partition q", func(j *schemas.Job) { j.Partition = "q" }},
		{"never_fits: has 64 CPUs", func(j *schemas.Job) { j.Cpus = new(64.0) }},
		{"never_fits: has 2 KiB of RAM", func(j *schemas.Job) { j.MemRequestBytes = new(int64(2048)) }},
		{"never_fits: has 5 GPUs", func(j *schemas.Job) { j.Gpus = new(int32(5)) }},
		{"never_fits: has enough GPUs of model h100", func(j *schemas.Job) { j.GpuModelsWanted = []string{"h100"} }},
		{"never_fits: fewer than 4 nodes", func(j *schemas.Job) { j.Nodes = new(int32(4)) }},
		{"wait", func(j *schemas.Job) { j.GpuModelsWanted = []string{"v100"} }},
	} {
		j := job(fmt.Sprint(i), 1, 0)
		c.change(j)
		r.submit(j, c.want)
	}
	r.Node(node("new", 1, "h100"))
	r.at(minute)
	r.expect("4", "new[0]")
}

func TestAJobOnSeveralNodesGetsAlikeNeighboursOrNothing(t *testing.T) {
	r := newRig(t, defaults, node("n1", 2, "a100"), node("n2", 2, "h100"), node("n9", 2, "a100"), node("n10", 2, "a100"))
	wide := func(id string, nodes int32) *schemas.Job {
		j := job(id, 2*nodes, 1)
		j.Nodes = &nodes
		return j
	}
	r.run(wide("1", 2), "n1[0 1]n9[0 1]")
	r.submit(wide("2", 3), "wait 1h")
	r.submit(job("3", 2, 1), "n2[0 1]")
}

func TestAJobOnSeveralGPUsGetsLinkedOnes(t *testing.T) {
	n := node("n", 4, "a100")
	for i, g := range n.Gpus {
		g.Wiring = &schemas.Wiring{PciAddress: fmt.Sprint(i), NvlinkPeers: []string{fmt.Sprint((i + 2) % 4)}}
	}
	newRig(t, defaults, node("plain", 4, "a100"), n).submit(job("1", 2, 0), "n[0 2]: joined by NVLink")
}

func TestPredictedSizesDecideWhatFits(t *testing.T) {
	large := node("large", 2, "h200")
	large.Gpus[1].CapacityBytes = new(int64(140_000))
	r := newRig(t, defaults, node("small", 1, "a100"), large)
	greedy := job("1", 1, 0)
	greedy.MemRequestBytes = new(int64(5000))
	r.sizings["1"] = &schemas.Sizing{Mem: &schemas.Estimate{BoundBytes: 100, RecommendedBytes: new(int64(200))}, Vram: &schemas.Estimate{BoundBytes: 120_000}}
	r.submit(greedy, "large[1]")
	if mem := r.last("1").Mem; mem.GetLimitBytes() != 5000 || mem.GetRecommendedBytes() != 200 {
		t.Errorf("got %v", mem)
	}
	// The scheduler will run it whatever is predicted.
	r.sizings["2"] = &schemas.Sizing{Mem: &schemas.Estimate{BoundBytes: 2048}}
	r.submit(job("2", 1, 0), "small[0]: it may run out of memory")
}

func TestAPredictionThatTooFewNodesCouldMeetGivesWayToTheRequest(t *testing.T) {
	large := node("b", 1, "a100")
	large.MemBytes = new(int64(4000))
	r := newRig(t, defaults, node("a", 1, "a100"), large)
	wide := job("1", 2, 0)
	wide.Nodes, r.sizings["1"] = new(int32(2)), &schemas.Sizing{Mem: &schemas.Estimate{BoundBytes: 2000}}
	r.submit(wide, "a[0]b[0]: it may run out of memory")
}

func TestAWholeNodeRequestTakesAllItsMemory(t *testing.T) {
	r := newRig(t, defaults, node("n", 2, "a100"))
	whole, small := job("1", 1, 0), job("2", 1, 0)
	whole.MemWholeNode, small.MemRequestBytes = true, new(int64(1))
	r.submit(whole, "n[0]")
	r.submit(small, "wait")
}

func TestAHeldJobIsAdvisedWhenItIsReleased(t *testing.T) {
	r := newRig(t, defaults)
	held := job("1", 1, 0)
	held.Held = new(true)
	r.submit(held, "no advice")
	held.Held = new(false)
	r.submit(held, "no_inventory")
}

func TestAnOldLogGivesNoAdviceOnJobsThatHaveLeftTheQueue(t *testing.T) {
	r := newRig(t, defaults, node("n", 2, "a100"))
	r.Advance(10 * hour)
	gone := r.submit(job("gone", 1, 0), "no advice")
	r.submit(job("still", 1, 0), "no advice")
	r.end(gone)
	r.at(10*hour + minute)
	r.expect("gone", "no advice")
	r.expect("still", "n[0]")
}

func TestGPUsAreSharedOnlyWhereItIsAllowedAndSafe(t *testing.T) {
	urgent, again := job("2", 1, 0), job("2", 1, 0)
	urgent.LatencySensitive, again.Attempt = true, 1
	preallocated := light(10_000, 0.3)
	preallocated.Vram.Preallocated = true
	for name, c := range map[string]struct {
		config placement.Config
		job    *schemas.Job
		sizing *schemas.Sizing
		want   string
	}{
		"allowed":           {sharing, job("2", 1, 0), light(10_000, 0.6), "n[0]: it can share a GPU"},
		"not allowed":       {defaults, job("2", 1, 0), light(10_000, 0.3), "wait"},
		"allowed elsewhere": {placement.Config{SharePartitions: []string{"q"}}, job("2", 1, 0), light(10_000, 0.3), "wait"},
		"too busy":          {sharing, job("2", 1, 0), light(10_000, 0.7), "wait"},
		"too large":         {sharing, job("2", 1, 0), light(60_000, 0.3), "wait"},
		"unknown":           {sharing, job("2", 1, 0), nil, "wait"},
		"preallocating":     {sharing, job("2", 1, 0), preallocated, "wait"},
		"latency-sensitive": {sharing, urgent, light(10_000, 0.3), "wait"},
		"run again":         {sharing, again, light(10_000, 0.3), "wait"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.config, node("n", 1, "a100"))
			r.sizings["1"], r.sizings["2"] = light(10_000, 0.6), c.sizing
			r.run(job("1", 1, 0), "n[0]")
			r.submit(c.job, c.want)
		})
	}
}

func TestJobsShareOnlyOnceNoGPUIsFree(t *testing.T) {
	r := newRig(t, sharing, node("n", 2, "a100"))
	for i, want := range []string{"n[0]", "n[1]", "n[0]"} {
		r.sizings[fmt.Sprint(i)] = light(10_000, 0.3)
		r.run(job(fmt.Sprint(i), 1, 0), want)
	}
}
