package heads

import (
	"math"

	"gpucast/schemas/state"
)

const (
	// fitMemory is the age, in steps, at which an example has 1/e of its weight. It grows
	// from firstMemory, since the first examples come from features that were themselves still young.
	fitMemory, firstMemory = 2000, 50
	// huberShare of the usual error is where the loss turns from squared to absolute.
	huberShare = 0.8
	// lowCost is the extra weight of a forecast that was too low. Robust losses discount bursts, and this gives some of that back.
	lowCost = 0.15
	// priorSteps is how many steps of evidence a prior is worth.
	priorSteps = 100
	// neighbourShare is how much a head counts the evidence of the heads on either side.
	neighbourShare = 0.3
)

const (
	// fitEvery is how many steps pass between two solutions of one head. The heads take turns.
	fitEvery = 6
	// mostFeatures is the number up to which a fit works on the stack.
	mostFeatures = 32
	triangle     = mostFeatures * (mostFeatures + 1) / 2
	// jitter keeps a Gram matrix positive definite through the rounding of its sums.
	jitter = 1e-4
)

// regress adds an example to a head's sums. Weighting by 1/|miss| beyond a threshold is Huber's loss.
func regress(head *state.PrismHead, x []float32, change float64) {
	miss := change - dot(head.Weights, x)
	size := max(math.Abs(miss), huberShare*head.Loss/head.Scored)
	if size == 0 {
		return
	}
	weight := 1 / size
	if miss > 0 {
		weight *= 1 + lowCost
	}
	keep := 1 - 1/min(fitMemory, firstMemory+1.5*head.Evidence)
	head.Noise, head.Evidence = keep*head.Noise+weight*size*size, keep*head.Evidence+1
	rest, fade := head.Gram, float32(keep)
	for i, xi := range x {
		wx, row := float32(weight*float64(xi)), rest[:i+1]
		for j, xj := range x[:i+1] {
			row[j] = fade*row[j] + wx*xj
		}
		rest = rest[i+1:]
		head.Moment[i] = fade*head.Moment[i] + wx*float32(change)
	}
}

// fit solves (G + λI) w = m + λ·prior for a head, where G and m are its sums and a share of its
// neighbours', each in units of its own noise, so that λ means the same for every series.
func (d *Design) fit(h *state.PrismHeads, i int) {
	if h.Observed > 1 && (h.Steps+int64(i))%fitEvery != 0 {
		return
	}
	head := h.Heads[i]
	gram, moment := append(make([]float64, 0, triangle), make([]float64, len(head.Gram))...), make([]float64, len(head.Moment))
	for _, other := range h.Heads[max(0, i-1):min(i+2, len(h.Heads))] {
		if other.Noise == 0 {
			continue
		}
		share := other.Evidence / other.Noise
		if other != head {
			share *= neighbourShare
		}
		for k, v := range other.Gram {
			gram[k] += share * float64(v)
		}
		for k, v := range other.Moment {
			moment[k] += share * float64(v)
		}
	}
	lead := float64(d.Leads[i])
	for k, prior := range d.Priors {
		diagonal := &gram[k*(k+3)/2]
		*diagonal += *diagonal*jitter + priorSteps
		moment[k] += priorSteps * prior.Weight * lead / (lead + prior.HalfLead)
	}
	d.solveFor(head.Weights, gram, moment, func(Prior) bool { return true })
	d.solveFor(head.NimbleWeights, gram, moment, func(p Prior) bool { return !p.Distant })
}

// solveFor sets the weights of the features that are used, unless they have no solution.
func (d *Design) solveFor(weights []float32, gram, moment []float64, used func(Prior) bool) {
	a := make([]float64, 0, triangle)
	b := make([]float64, 0, mostFeatures)
	features := make([]int, 0, mostFeatures)
	for i, prior := range d.Priors {
		if used(prior) {
			b, features = append(b, moment[i]), append(features, i)
			for _, j := range features {
				a = append(a, gram[i*(i+1)/2+j])
			}
		}
	}
	if solve(a, b) {
		for at, i := range features {
			weights[i] = float32(b[at])
		}
	}
}

// solve replaces b with the x of A x = b, by Cholesky's method. a holds A's lower
// triangle row by row, and is overwritten. It reports whether A was positive definite.
//
// gonum's kernels add in an order that depends on a slice's alignment, so a restored model would drift from a live one.
func solve(a, b []float64) bool {
	row := func(i int) []float64 { return a[i*(i+1)/2:][:i+1] }
	for i := range b {
		ri := row(i)
		for j := range i {
			rj := row(j)
			ri[j] = (ri[j] - dot(rj[:j], ri)) / rj[j]
		}
		pivot := ri[i] - dot(ri[:i], ri)
		if !(pivot > 0) || math.IsInf(pivot, 0) {
			return false
		}
		ri[i] = math.Sqrt(pivot)
		b[i] = (b[i] - dot(ri[:i], b)) / ri[i]
	}
	for i := len(b) - 1; i >= 0; i-- {
		ri := row(i)
		b[i] /= ri[i]
		for j, v := range ri[:i] {
			b[j] -= v * b[i]
		}
	}
	return true
}
