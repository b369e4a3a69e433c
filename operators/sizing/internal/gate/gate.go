// Package gate decides whether a job's own history can be trusted, and if not, how far to move from it toward the encoder.
//
// The gate and the blend are logistic functions, fitted as labels come. At the end of each block of
// attempts their weights are frozen. The next block, less the attempts submitted before the freeze,
// selects the threshold and the history expert that go into use with those weights.
package gate

import (
	"math"
	"slices"

	"gpucast/operators/sizing/internal/adagrad"
	"gpucast/schemas/state"
)

const (
	gateInputs  = 10
	blendInputs = gateInputs + 2

	// blockSize is how many attempts select at a time, and carried how much of their losses count in the next block.
	blockSize, carried = 48, 0.8
	// History is reliable when it is within this share of the limit, and no worse than the encoder by more than tie, in logarithms.
	within, tie = 0.10, 0.02
	// encoderCost is the error that a call of the encoder must save to be worth it.
	encoderCost = 0.002

	// The thresholds run evenly from 0, which always trusts history, to 1, which never does.
	thresholds = 11
)

// New returns a gate that has seen nothing. It trusts a history whose runs agree.
func New() *state.SizingGate {
	w := make([]float64, gateInputs+blendInputs)
	w[0] = -1.5
	w[3] = -1.5
	w[5] = -2
	w[gateInputs] = 1
	return &state.SizingGate{
		Fitting: adagrad.New(w), Candidate: slices.Clone(w), Serving: slices.Clone(w), Threshold: thresholds / 2, Expert: medianOf3,
		ThresholdLosses: make([]float64, thresholds), ExpertLosses: make([]float64, experts),
	}
}

// A Case is a submission that has a history.
type Case struct {
	History
	// Limit is what the job may use, or 0. RequestChange is the size of the logarithm of its ratio to the last run's.
	Limit, RequestChange float64
	// Noise is how much runs of such jobs differ.
	Noise float64
	// Drift is how far the logarithm of the user's last run of anything is from that of the last run of this.
	Drift float64
	// Exact is set for the history of a script, as against a job name. Confined keeps the blend in the trust region.
	Exact, Confined bool
}

// An Answer is the encoder's: a logarithm, and how uncertain it is.
type Answer struct{ Log, Width float64 }

func (c *Case) inputs(expert int32, a Answer) [blendInputs]float64 {
	single, exact := 0.0, 0.0
	if c.Count == 1 {
		single = 1
	}
	if c.Exact {
		exact = 1
	}
	disagreement := slices.Max(c.Experts[:]) - slices.Min(c.Experts[:])
	return [blendInputs]float64{
		1, single, math.Log1p(c.AgeHours) / 4, math.Log(0.02+c.Spread) / 2, math.Log(0.02+disagreement) / 2,
		min(2, c.RequestChange), math.Log(c.Noise) / 2, exact, float64(c.Count) / Window, min(2, c.Drift) * (1 - exact),
		math.Log(0.02+math.Abs(a.Log-c.Experts[expert])) / 2, math.Log(0.02+a.Width) / 2,
	}
}

func logistic(w, x []float64) float64 { return 1 / (1 + math.Exp(-adagrad.Dot(w, x))) }

func passes(trust float64, threshold int) bool {
	return threshold < thresholds-1 && trust >= float64(threshold)/(thresholds-1)
}

// Estimate returns the logarithm that the selected expert gives.
func Estimate(g *state.SizingGate, c *Case) float64 { return c.Experts[g.Expert] }

// Trusts reports whether history may bypass the encoder.
func Trusts(g *state.SizingGate, c *Case) bool {
	x := c.inputs(g.Expert, Answer{})
	return passes(logistic(g.Serving, x[:gateInputs]), int(g.Threshold))
}

// Blend returns a logarithm between history's and the encoder's.
func Blend(g *state.SizingGate, c *Case, a Answer) float64 {
	x := c.inputs(g.Expert, a)
	return c.blend(g.Expert, a, logistic(g.Serving[gateInputs:], x[:]))
}

// blend keeps within the trust region: history ± min(0.10, 0.025 + 2 × MAD), as shares of the limit.
func (c *Case) blend(expert int32, a Answer, weight float64) float64 {
	history := c.Experts[expert]
	blended := history + weight*(a.Log-history)
	if !c.Confined || c.Limit == 0 {
		return blended
	}
	centre, radius := math.Exp(history), min(0.10*c.Limit, 0.025*c.Limit+2*c.MAD)
	return math.Log(min(centre+radius, max(centre-radius, math.Exp(blended))))
}

// Learn takes the logarithm that came, for an attempt that was submitted and ended at these times.
func Learn(g *state.SizingGate, c *Case, a Answer, value float64, submitMs, endMs int64) {
	x, history := c.inputs(g.Expert, a), c.Experts[g.Expert]
	if submitMs > g.FrozenMs {
		try(g, c, a, x[:], value)
	}
	reliable := 0.0
	if math.Abs(history-value) <= math.Abs(a.Log-value)+tie && (c.Limit == 0 || math.Abs(math.Exp(history)-math.Exp(value)) <= within*c.Limit) {
		reliable = 1
	}
	var direction [gateInputs + blendInputs]float64
	adagrad.AddScaled(direction[:], x[:gateInputs], reliable-logistic(g.Fitting.Values, x[:gateInputs]))
	weight, gap := logistic(g.Fitting.Values[gateInputs:], x[:]), a.Log-history
	adagrad.AddScaled(direction[gateInputs:], x[:], 4*weight*(1-weight)*adagrad.Clip(gap, 2)*adagrad.Clip((value-history-weight*gap)/tie, 1))
	adagrad.Step(g.Fitting, direction[:], 0.3)
	if g.Trials >= blockSize {
		promote(g, endMs)
	}
}

// try scores the frozen weights on an attempt that they have not seen.
func try(g *state.SizingGate, c *Case, a Answer, x []float64, value float64) {
	g.Trials++
	for e, log := range c.Experts {
		g.ExpertLosses[e] += c.loss(log, value)
	}
	trust, bypassed := logistic(g.Candidate, x[:gateInputs]), c.loss(c.Experts[g.Expert], value)
	blended := c.loss(c.blend(g.Expert, a, logistic(g.Candidate[gateInputs:], x)), value) + encoderCost
	for t := range thresholds {
		if passes(trust, t) {
			g.ThresholdLosses[t] += bypassed
		} else {
			g.ThresholdLosses[t] += blended
		}
	}
}

// loss adds the error in logarithms to the error as a share of the limit, weighted so that both count.
func (c *Case) loss(log, value float64) float64 {
	loss := math.Abs(log - value)
	if c.Limit > 0 {
		loss += 10 * math.Abs(min(1, math.Exp(log)/c.Limit)-min(1, math.Exp(value)/c.Limit))
	}
	return loss
}

func promote(g *state.SizingGate, nowMs int64) {
	best := func(losses []float64) int32 {
		i := slices.Index(losses, slices.Min(losses))
		for j := range losses {
			losses[j] *= carried
		}
		return int32(i)
	}
	g.Threshold, g.Expert = best(g.ThresholdLosses), best(g.ExpertLosses)
	g.Serving = g.Candidate
	g.Candidate = slices.Clone(g.Fitting.Values)
	g.FrozenMs = nowMs
	g.Trials = 0
}
