package placement_test

import (
	"testing"

	"gpucast/schemas"
)

func TestPodsShareANodeOnlyIfTheyMust(t *testing.T) {
	for pods, want := range map[int32]string{2: "a[0 1]b[0 1]", 4: "a[0 1 2 3]b[0 1 2 3]", 5: "never_fits"} {
		r := newRig(t, defaults, node("a", 4, "x"), node("b", 4, "x"))
		j := job("gang", 2*pods, 1)
		j.Pods, j.Nodes, j.MemRequestBytes = &pods, &pods, new(int64(300))
		r.submit(j, want)
		if got := r.last("gang").Need.GetMemBytes(); pods == 4 && got != 600 {
			t.Errorf("two pods need %d bytes of a node", got)
		}
	}
}

func TestPodsThatShareANodeAreEachRecommendedTheirOwnRAM(t *testing.T) {
	r := newRig(t, defaults, node("a", 4, "x"))
	r.sizings["gang"] = &schemas.Sizing{Mem: &schemas.Estimate{BoundBytes: 90, RecommendedBytes: new(int64(100))}}
	j := job("gang", 4, 1)
	j.Pods, j.Nodes, j.MemRequestBytes = new(int32(2)), new(int32(2)), new(int64(300))
	r.submit(j, "a[0 1 2 3]")
	if p := r.last("gang"); p.Need.GetMemBytes() != 200 || p.Mem.GetRecommendedBytes() != 100 {
		t.Errorf("got %v", p)
	}
}

func TestAPodIsFittedByItsRequestAndNotItsLimit(t *testing.T) {
	r := newRig(t, defaults, node("a", 2, "x"))
	for i, id := range []string{"first", "second"} {
		j := job(id, 1, 1)
		j.MemRequestBytes, j.MemReservedBytes = new(int64(900)), new(int64(400))
		r.run(j, []string{"a[0]", "a[1]"}[i])
	}
}
