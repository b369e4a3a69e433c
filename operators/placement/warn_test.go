package placement_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
)

// use is a job's peaks on GPU 0 of node n.
func use(id string, memBytes, vramBytes int64) *schemas.JobUsage {
	return &schemas.JobUsage{JobId: id, Node: "n", PeakMemBytes: &memBytes, Gpus: []*schemas.GpuUsage{{Gpu: &schemas.Gpu{Uuid: "n0"}, PeakBytes: &vramBytes}}}
}

// window passes five minutes, in which GPU 0 of node n was as busy and as faulty as it says.
func (r *rig) window(busy float64, fault string, runs ...*schemas.JobUsage) {
	r.at(r.nowMs + schemas.NodeWindowMs)
	for _, run := range runs {
		run.FromMs, run.ToMs = streamtest.T0, streamtest.T0+r.nowMs
	}
	r.Send(r.nowMs, &schemas.Record{Body: &schemas.Record_NodeWindow{NodeWindow: &schemas.NodeWindow{
		Node: "n", FromMs: streamtest.T0 + r.nowMs - schemas.NodeWindowMs, Jobs: runs,
		Gpus: []*schemas.GpuUsage{{Gpu: &schemas.Gpu{Uuid: "n0"}, BusyMs: 1000 * busy, MeasuredMs: 1000, Fault: fault}},
	}}})
}

// expectOpen holds the texts of the open warnings against a part of each.
func (r *rig) expectOpen(want ...string) (open []*schemas.Warning) {
	r.t.Helper()
	for _, w := range streamtest.All(r.Rig, (*schemas.Record).GetWarning) {
		open = slices.DeleteFunc(open, func(old *schemas.Warning) bool { return old.Id == w.Id })
		if w.ClearedMs == nil {
			open = append(open, w)
		}
	}
	if !slices.EqualFunc(open, want, func(w *schemas.Warning, part string) bool { return strings.Contains(w.Text, part) }) {
		r.t.Fatalf("got %v, want %q", open, want)
	}
	return open
}

func TestSteadyGrowthIsWarnedOfBeforeItPassesTheBound(t *testing.T) {
	r := newRig(t, defaults, node("n", 1, "a100"))
	r.sizings["1"] = &schemas.Sizing{Mem: &schemas.Estimate{EstimateBytes: 450, BoundBytes: 700}}
	j := r.run(job("1", 1, 0), "n[0]")
	r.window(1, "", use("1", 10, 1))
	r.window(1, "", use("1", 400, 1))
	r.expectOpen() // One step is no trend.
	r.window(1, "", use("1", 500, 1))
	r.expectOpen("job 1 has used 500 B of RAM, and in about 10 min will pass its bound of 700 B")
	r.window(1, "", use("1", 800, 1))
	r.expectOpen("which is over its bound")
	r.end(j)
	r.expectOpen()
}

func TestGrowthWithinTheEstimateIsHeldAgainstTheRequest(t *testing.T) {
	r := newRig(t, defaults, node("n", 1, "a100"))
	r.sizings["1"] = &schemas.Sizing{Mem: &schemas.Estimate{EstimateBytes: 600, BoundBytes: 610}}
	j := job("1", 1, 0)
	j.MemRequestBytes = new(int64(800))
	r.run(j, "n[0]")
	for _, bytes := range []int64{200, 300, 400} {
		r.window(1, "", use("1", bytes, 1))
	}
	r.expectOpen()
	r.window(1, "", use("1", 600, 1))
	r.expectOpen("in about 10 min will pass its limit of 800 B")
}

func TestACollisionNamesTheJobToMoveAndWhere(t *testing.T) {
	r := newRig(t, sharing, node("n", 1, "a100"))
	r.sizings["old"], r.sizings["new"] = light(48_000, 0.3), light(48_000, 0.3)
	r.run(job("old", 1, 0), "n[0]")
	r.at(minute)
	r.run(job("new", 1, 0), "n[0]")
	r.Node(node("spare", 1, "a100"))
	r.window(1, "", use("old", 1, 48_000), use("new", 1, 40_000))
	r.expectOpen()
	r.window(1, "", use("old", 1, 48_000), use("new", 1, 48_000))
	if w := r.expectOpen("move job new to GPU 0 of spare")[0]; w.JobId != "new" || w.MoveTo.GetNode() != "spare" {
		t.Errorf("got %v", w)
	}
}

func TestVRAMTakenBeyondAShareIsPromisedToNoOther(t *testing.T) {
	r := newRig(t, sharing, node("n", 1, "a100"))
	r.sizings["1"], r.sizings["2"] = light(10_000, 0.3), light(10_000, 0.3)
	r.run(job("1", 1, 0), "n[0]")
	r.submit(job("2", 1, 0), "n[0]")
	r.window(1, "", use("1", 1, 90_000))
	r.expect("2", "wait")
	r.expectOpen("of VRAM, which is over its bound")
}

func TestAGPUThatIsHeldButIdleIsReported(t *testing.T) {
	r := newRig(t, defaults, node("n", 1, "a100"))
	r.run(job("1", 1, 0), "n[0]")
	for range 6 {
		r.expectOpen()
		r.window(0.01, "")
	}
	r.expectOpen("job 1 holds GPU 0 of n, with no work done there for 30 min")
	r.at(r.nowMs + minute)
	if g := streamtest.Last(r.Rig, (*schemas.Record).GetNodeState).Gpus[0]; !g.Idle || g.GetBusy() != 0.01 || len(g.Holders) != 1 || g.Holders[0].Reserved {
		t.Errorf("got %v", g)
	}
	r.window(0.5, "")
	r.expectOpen()
}

func TestFaultyGPUsAndSilentNodesAreAvoided(t *testing.T) {
	r := newRig(t, defaults, node("n", 2, "a100"), node("other", 4, "a100"))
	j := r.submit(job("1", 1, 0), "n[0]")
	r.window(0, "Xid 79")
	r.expectOpen("GPU 0 of n is left out of advice: Xid 79")
	r.expect("1", "n[1]")
	r.end(j)
	r.window(0, "")
	r.expectOpen()
	r.at(r.nowMs + 15*minute)
	r.expectOpen("node n has sent no samples for 15 min")
	r.submit(job("2", 4, 0), "other[0 1 2 3]")
	r.submit(job("3", 1, 0), "n[0]: stopped reporting")
}

func TestAJobIsBookedOnTheGPUThatItIsSeenOn(t *testing.T) {
	r := newRig(t, defaults, node("n", 2, "a100"))
	for i := range 2 {
		r.run(job(fmt.Sprint(i), 1, 0), fmt.Sprintf("n[%d]", i))
	}
	r.window(1, "", use("1", 1, 1))
	r.end(&schemas.Job{JobId: "0", SubmitMs: streamtest.At(0)})
	r.submit(job("2", 1, 0), "n[1]")
}
