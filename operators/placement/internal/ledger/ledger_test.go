package ledger

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gpucast/schemas"
)

func oneOf[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

func randomNeed(r *rand.Rand) *Need {
	need := &Need{
		Partitions: oneOf(r, "", "p", "q"), Nodes: 1, GPUs: oneOf[int32](r, 0, 1, 1, 1, 2, 4), CPUMilli: r.Int64N(8000), MemBytes: r.Int64N(300),
		Models: oneOf(r, nil, nil, []string{"A"}),
	}
	if need.GPUs > 0 {
		need.GPUMilli, need.VRAMBytes = oneOf[int32](r, 200, 450, WholeGPU), r.Int64N(60)
	}
	return need
}

// The search skips nodes by its indexes and by bounds on cost. Trying every node must give the same.
func TestSearchAgreesWithTryingEveryNode(t *testing.T) {
	for seed := range uint64(20) {
		r, l := rand.New(rand.NewPCG(seed, 0)), New()
		for i := range 70 {
			gpu := &schemas.Gpu{Model: oneOf(r, "a", "b"), CapacityBytes: new(oneOf[int64](r, 40, 80))}
			l.SetNode(&schemas.Node{
				Name: fmt.Sprint("n", i), Partitions: []string{oneOf(r, "p", "q")}, Cpus: new(16.0), MemBytes: new(int64(1000)),
				Gpus: slices.Repeat([]*schemas.Gpu{gpu}, oneOf(r, 0, 2, 4)), Unavailable: r.IntN(10) == 0,
			})
		}
		l.SetMix([]Shape{{Need{GPUs: 1, GPUMilli: 450, CPUMilli: 4000}, 3}, {Need{GPUs: 2, GPUMilli: WholeGPU, Models: []string{"a"}}, 1}})
		var undo []func()
		for step := range 400 {
			q := Query{Need: randomNeed(r), BestFit: seed%4 == 0}
			choice := l.Search(q)
			var all []option
			for _, n := range l.nodes {
				if l.Suits(q.Need, n.spec.Name) && l.Fits(q.Need, n.spec.Name) {
					cost, ok := l.cost(n, &q, math.Inf(1))
					all = append(all, option{n, cost})
					if !ok {
						t.Fatalf("seed %d, step %d: %s fits, but has no cost", seed, step, n.spec.Name)
					}
				}
			}
			slices.SortStableFunc(all, func(a, b option) int { return cmp.Compare(a.cost, b.cost) })
			if !slices.EqualFunc(choice.Candidates, all[:min(len(all), MaxCandidates)], func(c *schemas.Candidate, o option) bool { return c.Node == o.spec.Name }) {
				t.Fatalf("seed %d, step %d: %+v got %v", seed, step, q.Need, choice.Candidates)
			}
			l.Take(q.Need, choice.Slots...)
			undo = append(undo, func() { l.Release(q.Need, choice.Slots...) })
			if r.IntN(4) == 0 {
				i := r.IntN(len(undo))
				undo[i]()
				undo = slices.Delete(undo, i, i+1)
			}
		}
		for _, release := range undo {
			release()
		}
		if all, free := l.GPUs(""); all != free || all == 0 {
			t.Errorf("seed %d: %d of %d GPUs are free again", seed, free, all)
		}
	}
}
