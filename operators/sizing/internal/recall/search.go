package recall

import (
	"math"
	"slices"

	"gpucast/operators/sizing/internal/traits"
)

// perToken bounds the works that one token brings in: the newest.
const perToken = 192

// A tally holds one search's scores, by place. None is negative, so a negative zero marks a place that has none.
type tally struct {
	scores []float64
	// order lists the places as they were first credited.
	order []place
}

func (t *tally) reset(places int) {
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
func (t *tally) credit(list []place, score float64) {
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

// Search returns up to n works that share the most with a job, the best first. A rare trait counts
// for more, times its weight, which must be positive. Where too few share anything, the newest make up the number.
func (x *Index) Search(job *Work, request []traits.Trait, beforeMs int64, n int, weight func(*traits.Trait) float64) []*Work {
	x.tally.reset(len(x.entries))
	all := x.listed(everyToken, beforeMs)
	tokens(job, request, func(token uint32, t *traits.Trait) {
		list := x.listed(token, beforeMs)
		if len(list) == 0 {
			return
		}
		score := math.Log(float64(len(all)+1) / float64(len(list)))
		if t != nil {
			score *= weight(t)
		}
		x.tally.credit(list[max(0, len(list)-perToken):], score)
	})
	x.tally.credit(all[max(0, len(all)-n):], 0)
	return x.best(n)
}

// best returns the n works with the highest scores. Of two that tie, the newer is better.
func (x *Index) best(n int) []*Work {
	scores := x.tally.scores
	better := func(a, b place) bool {
		return scores[a] > scores[b] || (scores[a] == scores[b] && x.entries[a].firstEndMs > x.entries[b].firstEndMs)
	}
	best := make([]place, 0, n)
	least := math.Inf(-1)
	for _, p := range x.tally.order {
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
		if best[at] = p; len(best) == n {
			least = scores[best[n-1]]
		}
	}
	works := make([]*Work, len(best))
	for i, p := range best {
		works[i] = x.entries[p].work
	}
	return works
}
