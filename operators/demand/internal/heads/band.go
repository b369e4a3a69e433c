package heads

import (
	"math"

	"gpucast/schemas/state"
)

// A band's edges lie some number of spreads from its middle. The spread follows the
// size of recent errors. Each edge moves out when it is passed and in when it is not
// (online conformal tracking), so in the long run it is passed as often as it should be.

const (
	// errorMemory is the age, in steps, at which an error has 1/e of its weight in the spread.
	errorMemory = 200
	// edgeStep is the share by which the p10 or p90 edge moves out when it is passed.
	edgeStep = 0.015
	// unrestPower is how strongly the spread follows the ratio of the last hours' motion to the last week's.
	unrestPower = 0.5
	// guessSteps is how many errors the first guess at a spread is worth. That falls to none over guessFor errors.
	guessSteps, guessFor = 2, 72
	// surprise is the least spread, as a share of the last hours' motion.
	surprise = 0.5
)

const (
	// edgeCount is the number of edges on each side.
	edgeCount = 3
	// An edge stays within these many spreads, so that it comes back soon after a long calm or storm.
	nearestEdge, farthestEdge = 0.02, 50
)

// tails has the share of steps that should lie beyond each edge of a side.
var tails = [edgeCount]float64{0.3, 0.1, 0.01}

// firstEdges returns the lower edges, then the upper, of errors with tails heavier than normal.
func firstEdges() []float64 { return []float64{0.55, 1.6, 4.5, 0.55, 1.6, 5.5} }

// track learns from the miss of a forecast that had this spread.
func track(head *state.PrismHead, miss, spread float64) {
	keep := 1 - 1.0/errorMemory
	head.Loss, head.Scored = keep*head.Loss+math.Abs(miss), keep*head.Scored+1
	// An exact hit, as in an idle partition, says nothing about how wide misses are.
	if miss == 0 {
		return
	}
	for i, edge := range head.Edges {
		tail, beyond := tails[i%edgeCount], miss
		if i < edgeCount {
			beyond = -miss
		}
		step := -tail
		if beyond > edge*spread {
			step++
		}
		head.Edges[i] = min(max(nearestEdge, edge*math.Exp(edgeStep*step*math.Sqrt(0.1/tail))), farthestEdge)
	}
}

// spreadsOf returns each head's spread. A young head leans on the one before, and the first on half of the level.
func spreadsOf(h *state.PrismHeads, last float64) []float64 {
	spreads := make([]float64, len(h.Heads))
	usual := last / 2
	unrest := 1.0
	if h.SlowMotion > 0 {
		unrest = math.Pow(0.1+0.9*h.QuickMotion/h.SlowMotion, unrestPower)
	}
	for i, head := range h.Heads {
		guess := guessSteps * max(0, 1-head.Scored/guessFor)
		usual = (head.Loss + guess*usual) / (head.Scored + guess)
		// After a quiet spell past errors are tiny, and say nothing about a sudden change.
		spreads[i] = max(usual*unrest, surprise*h.QuickMotion)
	}
	return spreads
}

// A Band is a step's distribution, as the percentiles 1, 10, 30, 50, 70, 90 and 99.
type Band [2*edgeCount + 1]float64

// The places of the percentiles that are published.
const (
	P10 = 1
	P50 = edgeCount
	P90 = 5
	P99 = 6
)

// above has the chance of a value above each of a band's percentiles.
var above = Band{0.99, 0.9, 0.7, 0.5, 0.3, 0.1, 0.01}

func newBand(middle, spread float64, before, after []float64, share float64) Band {
	b := Band{P50: middle}
	for i := range edgeCount {
		b[P50-1-i] = max(0, min(b[P50-i], middle-spread*lerp(before[i], after[i], share)))
		b[P50+1+i] = max(b[P50+i], middle+spread*lerp(before[edgeCount+i], after[edgeCount+i], share))
	}
	return b
}

// ChanceAbove returns the chance of a value above limit. It is linear between
// percentiles up to the 90th, and falls exponentially from there through the 99th.
func (b *Band) ChanceAbove(limit float64) float64 {
	switch {
	case limit < b[0]:
		return lerp(1, above[0], limit/b[0])
	case limit >= b[P90] && b[P99] == b[P90]:
		return 0
	case limit >= b[P90]:
		return above[P90] * math.Exp(-math.Ln10*(limit-b[P90])/(b[P99]-b[P90]))
	}
	i := 0
	for b[i+1] <= limit {
		i++
	}
	return lerp(above[i], above[i+1], (limit-b[i])/(b[i+1]-b[i]))
}
