// Package heads turns features into forecasts with bands. Each feature is a change
// from the last value that some rule predicts, so weights of zero give the last value.
//
// A few leads have a head of their own: two robust recursive ridge regressions, their
// mix with simple experts, and tracked quantiles. The leads between them interpolate.
package heads

import (
	"math"
	"slices"

	"gpucast/schemas/state"
)

// The memories, in steps, of the two means of how much a series moves.
const quickMemory, slowMemory = 12, 168

// A Design says what a set of heads is made of.
type Design struct {
	// Leads are the steps ahead that have a head. They rise from 1.
	Leads []int
	// Priors has, by feature, the weight that it has without evidence.
	Priors []Prior
	// Experts are in the mix beside the regressions and the last value.
	Experts []Expert
}

// A Prior is a weight that is half reached at a lead of HalfLead steps.
type Prior struct {
	Weight, HalfLead float64
	// Distant is set if the feature rests on a level of days ago or more, and so misleads after a shift.
	// A head's second regression, the nimble one, does without those.
	Distant bool
}

// An Expert predicts the sum of some features.
type Expert struct {
	Features []int
	// Say is its share of the mix, where the last value's is 1, if both have done equally well.
	Say float64
	// Optional is set if it has no opinion while its features are all zero.
	Optional bool
}

// The places in a forecast that is not yet due. Its features follow.
const (
	madeAt = iota // 1 if a forecast was made.
	lastAt
	fittedAt
	nimbleAt
	mixedAt
	spreadAt
	scaleAt
	featuresAt
)

// New returns heads that have seen nothing, enough of them to reach horizon.
func (d *Design) New(horizon int) *state.PrismHeads {
	h, n := &state.PrismHeads{}, len(d.Priors)
	for _, lead := range d.Leads {
		h.Heads = append(h.Heads, &state.PrismHead{
			Gram: make([]float32, n*(n+1)/2), Moment: make([]float32, n), Weights: make([]float32, n), NimbleWeights: make([]float32, n),
			Pending: make([]float32, lead*(featuresAt+n)), Losses: make([]float64, ownExperts+len(d.Experts)), Edges: firstEdges(),
		})
		if lead >= horizon {
			break
		}
	}
	return h
}

// slot returns the place of the forecast that a head makes at this step, which is also that of the one now due.
func (d *Design) slot(h *state.PrismHeads, i int) []float32 {
	size := featuresAt + len(d.Priors)
	return h.Heads[i].Pending[int(h.Steps%int64(d.Leads[i]))*size:][:size]
}

// Skip passes a step that was not observed.
func (d *Design) Skip(h *state.PrismHeads) {
	h.Steps++
	for i := range h.Heads {
		clear(d.slot(h, i))
	}
}

// Observe learns from the next step's value, which followed previous.
func (d *Design) Observe(h *state.PrismHeads, previous, value float32) {
	h.Steps++
	h.Observed++
	motion := math.Abs(float64(value - previous))
	h.QuickMotion += (motion - h.QuickMotion) / min(float64(h.Observed), quickMemory)
	h.SlowMotion += (motion - h.SlowMotion) / min(float64(h.Observed), slowMemory)
	for i, head := range h.Heads {
		if due := d.slot(h, i); due[madeAt] != 0 {
			change := float64(value - due[lastAt])
			track(head, change-float64(due[mixedAt]), float64(due[spreadAt]))
			// A series that has not moved gave no grounds for a forecast, and teaches nothing.
			if due[scaleAt] > leastScale*max(value, due[lastAt]) {
				d.charge(head, due, change)
				regress(head, due[featuresAt:], change)
			}
			clear(due)
		}
	}
	for i := range h.Heads {
		d.fit(h, i)
	}
}

// leastScale is the share of its level that a series must have been moving by.
const leastScale = 1e-5

// An Origin is where a forecast starts from.
type Origin struct {
	Last float64
	// Ceiling bounds the forecast's middle.
	Ceiling float64
	// Stale is how many steps ago the last observed one was.
	Stale int
}

// A Step is the forecast of one step.
type Step struct {
	Band Band
	// Terms has what each feature adds to the last value, before the middle is kept in range.
	Terms []float64
}

// Forecast returns a step for each row of features, the first being for lead 1.
// Unless the origin is stale, the heads remember it, to learn from when it is due.
func (d *Design) Forecast(h *state.PrismHeads, from Origin, features [][]float64) []Step {
	leads, n := d.Leads[:len(h.Heads)], len(d.Priors)
	weights, spreads := make([][]float64, len(leads)), spreadsOf(h, from.Last)
	for i, head := range h.Heads {
		weights[i] = d.mix(head, leads[i], features[min(leads[i], len(features))-1])
	}
	steps, terms := make([]Step, len(features)), make([]float64, len(features)*n)
	for at, x := range features {
		place := Place(leads, at+1)
		step := &steps[at]
		middle := from.Last
		step.Terms = terms[at*n:][:n]
		before, after := weights[place.before], weights[place.after]
		for k, v := range x {
			step.Terms[k] = v * lerp(before[k], after[k], place.share)
			middle += step.Terms[k]
		}
		middle = min(max(0, middle), from.Ceiling)
		wide := Place(leads, at+1+from.Stale)
		step.Band = newBand(middle, wide.Of(spreads), h.Heads[wide.before].Edges, h.Heads[wide.after].Edges, wide.share)
		if from.Stale == 0 && leads[place.after] == at+1 {
			made := d.slot(h, place.after)
			made[madeAt] = 1
			made[lastAt] = float32(from.Last)
			made[mixedAt] = float32(middle - from.Last)
			made[fittedAt] = float32(max(-from.Last, dot(h.Heads[place.after].Weights, x)))
			made[nimbleAt] = float32(max(-from.Last, dot(h.Heads[place.after].NimbleWeights, x)))
			made[spreadAt], made[scaleAt] = float32(spreads[place.after]), float32(h.QuickMotion+h.SlowMotion)
			for k, v := range x {
				made[featuresAt+k] = float32(v)
			}
		}
	}
	return steps
}

// Between is where a lead lies among those that have a head.
type Between struct {
	before, after int
	share         float64
}

// Place finds lead among leads. One beyond the last is placed at the last.
func Place(leads []int, lead int) Between {
	after, exact := slices.BinarySearch(leads, lead)
	if exact || after == len(leads) {
		after = min(after, len(leads)-1)
		return Between{after, after, 0}
	}
	return Between{after - 1, after, float64(lead-leads[after-1]) / float64(leads[after]-leads[after-1])}
}

// Of interpolates a list that has a value for each head.
func (b Between) Of(values []float64) float64 {
	return lerp(values[b.before], values[b.after], b.share)
}

func lerp(a, b, share float64) float64 { return a + (b-a)*share }

func dot[A, B float32 | float64](a []A, b []B) float64 {
	var sum float64
	b = b[:len(a)]
	for i, v := range a {
		sum += float64(v) * float64(b[i])
	}
	return sum
}
