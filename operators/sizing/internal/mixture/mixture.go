// Package mixture is a mixture density network over a quantity's logarithm. Each component is centred near one
// neighbour's label. A small network reads the component's inputs and gives it a weight, a width and a shift. It is
// fitted by maximum likelihood, and starts from weights that make it a nearest-neighbour rule.
//
// Each component is a Student's t with two degrees of freedom: density (2 + t²)^−3/2, distribution ½ + t / 2√(2 + t²).
package mixture

import (
	"math"

	"gpucast/operators/sizing/internal/adagrad"
	"gpucast/operators/sizing/internal/features"
	"gpucast/schemas/state"
)

// The inputs about a component. Each is of the order of 1.
const (
	Bias          = iota
	LogWidth      // the logarithm of the error that its changes and the job's noise suggest
	Own           // it is the same user's
	SameWorkload  // and of the same script
	SameName      // it has the same name
	SameRequest   // and the same request
	Recency       // how many of the user's runs have ended since
	Age           // how long ago it ended
	Sibling       // how close together the two were submitted
	Similarity    // the share of features that the two have in common
	Moved         // the size of the shift that the changes gave it
	ShiftVariance // the uncertainty of that shift
	Rank          // its place by width
	Offset        // its distance from the components' centre, with its sign
	Apart         // and without
	Support       // the weight of the components that agree with it
	Spread        // the components' spread
	Share         // its ratio to the job's limit
	Noise         // the job's noise
	Nearest       // the least width of any component
	Distance      // between a language model's readings of the two
	Read          // there are such readings
	Length        // how long it took
	Unusual       // how far it is above the cluster's typical value
	Typical       // it is that value (1), or the typical share of the limit (−1)
	Head          // it is a language model's own component
	Inputs
)

const (
	// hidden is a multiple of 3, since the units are worked out in threes.
	hidden = 12
	// The outputs, each a linear function of the inputs and the hidden units.
	score, width, shift = 0, 1, 2
	outputs             = 3
	perOutput           = Inputs + hidden
	firstHidden         = outputs * perOutput
	size                = firstHidden + hidden*Inputs

	leastLogWidth, mostLogWidth = -5.5, 1.0
)

const (
	// rate is the step size.
	rate = 0.035
	// shiftRate slows the fitting of shifts, which could otherwise spoil exact matches.
	shiftRate = 0.04
)

// A Component is one value that the quantity's logarithm may be near.
type Component struct {
	Log    float64
	Inputs [Inputs]float64

	units                 [hidden]float64
	weight, centre, width float64
	// pinned is how far the logarithm of the width was clipped, with its sign.
	pinned float64
}

// Weight returns the component's share of the distribution, after [Weigh].
func (g *Component) Weight() float64 { return g.weight }

// New returns the weights of a network that has seen nothing.
func New() *state.SizingWeights {
	w := make([]float64, size)
	scores, widths := w[score*perOutput:], w[width*perOutput:]
	scores[LogWidth] = -2
	scores[Own] = 0.5
	scores[Recency] = -1.5
	scores[Rank] = -0.5
	scores[Support] = 0.5
	scores[SameRequest], scores[Similarity] = 0.5, 0.3
	widths[LogWidth], widths[Bias] = 1, -0.3
	for i := firstHidden; i < size; i++ {
		w[i] = 0.8 * (float64(features.Join(features.Join(uint32(i), 1), 2))/math.MaxUint32 - 0.5)
	}
	return adagrad.New(w)
}

// A Mixture is components with their weights.
type Mixture []Component

func softsign(sum float64) float64 { return sum / (1 + math.Abs(sum)) }

// Weigh makes a distribution of at least one component.
func Weigh(w *state.SizingWeights, components []Component) Mixture {
	best := math.Inf(-1)
	for i := range components {
		g := &components[i]
		for h := 0; h < hidden; h += 3 {
			a, b, c := adagrad.Dot3(w.Values[firstHidden+h*Inputs:], Inputs, g.Inputs[:])
			g.units[h] = softsign(a)
			g.units[h+1] = softsign(b)
			g.units[h+2] = softsign(c)
		}
		a, b, c := adagrad.Dot3(w.Values, perOutput, g.Inputs[:])
		x, y, z := adagrad.Dot3(w.Values[Inputs:], perOutput, g.units[:])
		out := [outputs]float64{a + x, b + y, c + z}
		logWidth := min(mostLogWidth, max(leastLogWidth, out[width]))
		g.weight = out[score]
		g.width = math.Exp(logWidth)
		g.pinned = out[width] - logWidth
		g.centre, best = g.Log+g.width*adagrad.Clip(out[shift], 3), max(best, g.weight)
	}
	total := 0.0
	for i := range components {
		components[i].weight = math.Exp(components[i].weight - best)
		total += components[i].weight
	}
	for i := range components {
		components[i].weight /= total
	}
	return components
}

// Quantile returns the value under which the share p of the distribution lies.
func (m Mixture) Quantile(p float64) float64 {
	t := (2*p - 1) / math.Sqrt(2*p*(1-p))
	low, high := math.Inf(1), math.Inf(-1)
	for i := range m {
		at := m[i].centre + t*m[i].width
		low, high = min(low, at), max(high, at)
	}
	for high-low > 0.001+0.1*(p-0.5)*(p-0.5) {
		middle, below := (low+high)/2, 0.5
		for i := range m {
			g := &m[i]
			d := middle - g.centre
			below += g.weight * d / (2 * math.Sqrt(2*g.width*g.width+d*d))
		}
		if below < p {
			low = middle
		} else {
			high = middle
		}
	}
	return (low + high) / 2
}

// Learn fits the weights that made m to the value that came.
func (m Mixture) Learn(w *state.SizingWeights, value float64) {
	density := func(g *Component) (t, d float64) {
		t = (value - g.centre) / g.width
		return t, g.weight / (g.width * (2 + t*t) * math.Sqrt(2+t*t))
	}
	total := 0.0
	for i := range m {
		_, d := density(&m[i])
		total += d
	}
	var direction [size]float64
	for i := range m {
		g := &m[i]
		t, d := density(g)
		credit := d / total
		if credit+g.weight < 0.003 {
			continue
		}
		out := [outputs]float64{score: credit - g.weight, width: credit * (3*t*t/(2+t*t) - 1), shift: credit * 3 * t / (2 + t*t) * shiftRate}
		if out[width]*g.pinned > 0 {
			out[width] = 0
		}
		var back [hidden]float64
		for o, gradient := range out {
			adagrad.AddScaled(direction[o*perOutput:], g.Inputs[:], gradient)
			adagrad.AddScaled(direction[o*perOutput+Inputs:], g.units[:], gradient)
			adagrad.AddScaled(back[:], w.Values[o*perOutput+Inputs:][:hidden], gradient)
		}
		for h, unit := range g.units {
			slope := 1 - math.Abs(unit)
			adagrad.AddScaled(direction[firstHidden+h*Inputs:], g.Inputs[:], back[h]*slope*slope)
		}
	}
	adagrad.Step(w, direction[:], rate)
}
