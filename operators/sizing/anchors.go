package sizing

import (
	"cmp"
	"math"
	"slices"

	"gpucast/operators/sizing/internal/history"
	"gpucast/schemas/state"
)

// An anchor is a measured run of the job's program with other sizes: what the arithmetic gives for it, and what it used.
type anchor struct {
	run *history.Run
	// used is at least that of every anchor that is smaller by the arithmetic.
	worked, used float64
}

// anchors are in rising order of both figures. They carry a program's history across an edit of its model, batch or length.
type anchors []anchor

// anchorsOf returns the anchors among the user's latest runs.
func (o *operator) anchorsOf(e *evidence) (all anchors) {
	for _, run := range e.recent[max(0, len(e.recent)-kinLookedAt):] {
		label, plan := e.label(run), o.planOf(run.Workload, run.GPUs, run.Nodes)
		if label.Kind == state.SizingLabel_KIND_MEASURED && !label.Preallocated && plan != nil && plan.IsLike(e.plan) {
			all = append(all, anchor{run, plan.Bytes(), label.Amount})
		}
	}
	// Of equals the largest comes first, so that it is the one that is found.
	slices.SortStableFunc(all, func(a, b anchor) int { return cmp.Or(cmp.Compare(a.worked, b.worked), cmp.Compare(b.used, a.used)) })
	for i := 1; i < len(all); i++ {
		all[i].used = max(all[i].used, all[i-1].used)
	}
	return all
}

// reach is how far from an anchor, in logarithms, its own gap to the arithmetic has given way to the usual one by about two thirds.
const reach = 1.5

// at returns the peak for what the arithmetic gives, and the nearest anchor. There must be one.
// It never falls as the figure rises, so a larger job never gets a smaller estimate.
func (all anchors) at(worked, correction float64) (peak float64, nearest anchor) {
	above, _ := slices.BinarySearchFunc(all, worked, func(a anchor, worked float64) int { return cmp.Compare(a.worked, worked) })
	if above == 0 || above == len(all) {
		nearest = all[min(above, len(all)-1)]
		own := math.Exp(-math.Abs(math.Log(worked/nearest.worked)) / reach)
		// The gap is capped to what the slope of the arithmetic can outweigh.
		gap := math.Log(nearest.used / nearest.worked)
		usual := gap + max(-reach, min(reach, math.Log(correction)-gap))
		return worked * math.Exp(own*gap+(1-own)*usual), nearest
	}
	low, high := all[above-1], all[above]
	part := (worked - low.worked) / (high.worked - low.worked)
	nearest = high
	if part < 0.5 {
		nearest = low
	}
	return low.used + part*(high.used-low.used), nearest
}
