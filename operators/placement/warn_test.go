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

func TestPassingAPredictionThatNothingRestsOnIsNoTrouble(t *testing.T) {
	r := newRig(t, defaults, node("n", 1, "a100"))
	r.sizings["1"] = &schemas.Sizing{Mem: &schemas.Estimate{EstimateBytes: 45, BoundBytes: 70}}
	j := job("1", 1, 0)
	j.MemRequestBytes = new(int64(1000))
	r.run(j, "n[0]")
	for _, bytes := range []int64{10, 40, 60, 90, 120} {
		r.window(1, "", use("1", bytes, 1))
		r.expectOpen()
	}
}

func TestGrowthTowardsTheRequestEscalatesWithCurrentFigures(t *testing.T) {
	r := newRig(t, defaults, node("n", 1, "a100"))
	j := job("1", 1, 0)
	j.MemRequestBytes = new(int64(1000))
	r.run(j, "n[0]")
	r.at(schemas.HourMs)
	r.window(1, "", use("1", 10, 1))
	r.window(1, "", use("1", 720, 1))
	r.expectOpen() // One step is no trend.
	r.window(1, "", use("1", 760, 1))
	first := r.expectOpen("job 1 has used 760 B of RAM, and in about 31 min will pass its request of 1,000 B")[0]
	r.window(1, "", use("1", 880, 1))
	second := r.expectOpen("has used 880 B")[0]
	if first.Severity != schemas.Severity_SEVERITY_WARNING || second.Severity != schemas.Severity_SEVERITY_URGENT || first.Id != second.Id {
		t.Errorf("got %v, then %v", first, second)
	}
	r.window(1, "", use("1", 880, 1))
	r.expectOpen()
	r.window(1, "", use("1", 950, 1))
	r.expectOpen("which is 95% of its request")
	r.end(j)
	r.expectOpen()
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
	r.expectOpen("that was set aside for it on a shared GPU")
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
	r.expectOpen("node n has stopped sending samples")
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
