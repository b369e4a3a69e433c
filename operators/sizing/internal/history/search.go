package history

import (
	"math"
	"slices"

	"gpucast/operators/sizing/internal/features"
)

// perToken bounds the workloads that one token brings in: the newest.
const perToken = 192

// An accumulator holds one search's scores, by place. No score is negative, so negative zero can mark a place that has none yet.
type accumulator struct {
	scores []float64
	// order lists the places as they were first credited.
	order []place
}

func (t *accumulator) reset(places int) {
	none := math.Copysign(0, -1)
	for _, p := range t.order {
		t.scores[p] = none
	}
	t.order = t.order[:0]
	for len(t.scores) < places {
		t.scores = append(t.scores, none)
	}
}

// credit adds to the score of each place, the last first.
func (t *accumulator) credit(list []place, score float64) {
	scores, n := t.scores, len(t.order)
	order := slices.Grow(t.order, len(list))[:n+len(list)]
	for i := len(list) - 1; i >= 0; i-- {
		// Whether a place is new cannot be predicted, so its sign bit is added, without a branch.
		p := list[i]
		before := scores[p]
		order[n], scores[p] = p, before+score
		n += int(math.Float64bits(before) >> 63)
	}
	t.order = order[:n]
}

func (x *Index) listed(token uint32, beforeMs int64) []place {
	list := x.postings[token]
	return list[:searchFromEnd(len(list), func(i int) bool { return x.entries[list[i]].firstEndMs >= beforeMs })]
}

// Search returns the n workloads that share the most features with a job, the best first. A feature counts by its inverse
// document frequency times its weight, which must be positive. Where too few share any, the newest make up the number.
func (x *Index) Search(job *Workload, request []features.Feature, beforeMs int64, n int, weight func(*features.Feature) float64) []*Workload {
	x.accumulator.reset(len(x.entries))
	all := x.listed(everyToken, beforeMs)
	tokens(job, request, func(token uint32, t *features.Feature) {
		list := x.listed(token, beforeMs)
		if len(list) == 0 {
			return
		}
		score := math.Log(float64(len(all)+1) / float64(len(list)))
		if t != nil {
			score *= weight(t)
		}
		x.accumulator.credit(list[max(0, len(list)-perToken):], score)
	})
	x.accumulator.credit(all[max(0, len(all)-n):], 0)
	return x.best(n)
}

// best returns the n workloads with the highest scores. Of two that tie, the newer is better.
func (x *Index) best(n int) []*Workload {
	scores := x.accumulator.scores
	better := func(a, b place) bool {
		return scores[a] > scores[b] || (scores[a] == scores[b] && x.entries[a].firstEndMs > x.entries[b].firstEndMs)
	}
	best := make([]place, 0, n)
	least := math.Inf(-1)
	for _, p := range x.accumulator.order {
		switch {
		case scores[p] < least:
			continue
		case len(best) < n:
			best = append(best, p)
		case !better(p, best[n-1]):
			continue
		}
		at := len(best) - 1
		for ; at > 0 && better(p, best[at-1]); at-- {
			best[at] = best[at-1]
		}
		best[at] = p
		if len(best) == n {
			least = scores[best[n-1]]
		}
	}
	workloads := make([]*Workload, len(best))
	for i, p := range best {
		workloads[i] = x.entries[p].workload
	}
	return workloads
}
