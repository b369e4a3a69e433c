package sizing

import (
	"cmp"
	"math"

	"gpucast/internal/conformal"
	"gpucast/operators/sizing/internal/mixture"
	"gpucast/schemas/state"
)

const (
	// caution scales the shortfall that a bound is calibrated to, since jobs come in bursts and are not exchangeable.
	caution = 0.9
	// cheapShare is the share of the limit up to which a loose bound is raised further.
	cheapShare = 0.05
)

const (
	// youngMargin is the least factor between estimate and bound until there are enough errors to calibrate it.
	youngMargin = 1.5
	// leastMargin covers the jitter of a measurement.
	leastMargin = 1.01
	// leastTallied is how many bounds must have been checked before a coverage is claimed.
	leastTallied = 50
)

// calibrated returns the value that covers a share of labels, going by where earlier labels fell among their own quantiles.
// With too few of those it returns false, and the uncalibrated quantile or the worst seen, whichever is higher.
func (o *operator) calibrated(e *evidence, quantiles *state.SizingLadder, coverage float64) (float64, bool) {
	scores := o.models.scores.Get(quantiles.Scores)
	logOdds, ok := conformal.Quantile(scores, coverage, e.asOfMs)
	if !ok {
		logOdds = mixture.LogOdds(coverage)
		for i, value := range scores.GetValues() {
			if scores.TimesMs[i] < e.asOfMs {
				logOdds = max(logOdds, value)
			}
		}
	}
	return min(mostAmount, math.Exp(mixture.Quantiles(quantiles.Rungs).At(logOdds))), ok
}

// shortfall returns the share of jobs that should exceed their bound.
func (c Config) shortfall() float64 { return caution * (1 - c.Coverage) }

// adaptCoverage is adaptive conformal inference: each miss tightens the target shortfall, and each hit loosens it a little.
func (o *operator) adaptCoverage(model *state.SizingModel, fellShort bool) {
	const rise, least, most = 0.003, -1.5, 1
	model.Leeway = min(most, max(least, model.Leeway+rise*(1-one(fellShort)/o.shortfall())))
}

// bound sets the bound from the cascade's quantiles.
func (o *operator) bound(e *evidence, p *prediction) {
	bound, ok := o.calibrated(e, p.quantiles, max(0.5, 1-math.Exp(e.model.Leeway)*e.shortfall()))
	p.bound = max(bound, leastMargin*p.estimate)
	// A loose bound that is a sliver of the limit is raised further: that costs little, and a shortfall costs a second run.
	if looseness := p.bound / p.estimate / youngMargin; ok && looseness > 1 {
		p.bound = max(p.bound, min(cheapShare*e.limit, p.bound*looseness*looseness))
	}
	_, highest := e.span(e.own)
	if !ok {
		p.bound = max(p.bound, youngMargin*max(p.estimate, highest))
	}
	// Most jobs fit their request. Only a close match that has outgrown it says otherwise.
	if e.asked > 0 && p.bound > e.asked && highest <= e.asked && !(p.estimate > e.asked && len(e.relatives) > 0) {
		p.bound = e.asked
		p.estimate = min(p.estimate, e.asked)
	}
	p.quantiles.Bound = p.bound
}

// tally counts whether a bound held. Old bounds fade, so that the count is of about the last scoresKept.
func tally(model *state.SizingModel, quantiles *state.SizingLadder, amount float64) {
	if quantiles.Confidence == "" {
		return
	}
	if model.Tallies == nil {
		model.Tallies = map[string]*state.SizingTally{}
	}
	t := cmp.Or(model.Tallies[quantiles.Confidence], &state.SizingTally{})
	kept := min(1, (scoresKept-1)/max(1, t.Bounds))
	t.Bounds = kept*t.Bounds + 1
	t.Held = kept*t.Held + one(amount <= quantiles.Given)
	model.Tallies[quantiles.Confidence] = t
}
