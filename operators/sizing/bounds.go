package sizing

import (
	"fmt"
	"math"
	"slices"

	"gpucast/internal/conformal"
	"gpucast/internal/units"
	"gpucast/operators/sizing/internal/history"
	"gpucast/operators/sizing/internal/mixture"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

const (
	// recommendedCoverage is what a recommendation is calibrated to, before headroom.
	recommendedCoverage = 0.997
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
	// related is the similarity from which a user's script counts as an edit of another.
	related = 0.8
	// Only a script's own runs can justify the last part of a cut, which frees little and can kill a whole array.
	// A recommendation keeps these shares of the request when it rests on a job name, or on other scripts.
	keptByName, keptByEdit = 0.125, 0.05
)

// calibrated returns the value that covers a share of labels, going by where earlier labels fell among their own quantiles.
// With too few of those it returns false, and the uncalibrated quantile or the worst seen, whichever is higher.
func (o *operator) calibrated(e *evidence, quantiles *state.SizingLadder, coverage float64) (float64, bool) {
	scores := o.models.scores.Get(quantiles.Scores)
	logOdds, ok := conformal.Quantile(scores, coverage, e.submitMs)
	if !ok {
		logOdds = mixture.LogOdds(coverage)
		for i, value := range scores.GetValues() {
			if scores.TimesMs[i] < e.submitMs {
				logOdds = max(logOdds, value)
			}
		}
	}
	return min(mostAmount, math.Exp(mixture.Quantiles(quantiles.Rungs).At(logOdds))), ok
}

// shortfall returns the share of jobs that should exceed their bound.
func (o *operator) shortfall() float64 { return caution * (1 - o.Coverage) }

// adaptCoverage is adaptive conformal inference: each miss tightens the target shortfall, and each hit loosens it a little.
func (o *operator) adaptCoverage(model *state.SizingModel, fellShort bool) {
	const rise, least, most = 0.003, -1.5, 1
	model.Leeway = min(most, max(least, model.Leeway+rise*(1-one(fellShort)/o.shortfall())))
}

// bound sets the bound, and the recommendation before its floors and headroom.
func (o *operator) bound(e *evidence, p *prediction) {
	bound, ok := o.calibrated(e, p.quantiles, max(0.5, 1-math.Exp(e.model.Leeway)*o.shortfall()))
	p.bound = max(bound, leastMargin*p.estimate)
	// A loose bound that is a sliver of the limit is raised further: that costs little, and a shortfall costs a second run.
	if looseness := p.bound / p.estimate / youngMargin; ok && looseness > 1 {
		p.bound = max(p.bound, min(cheapShare*e.limit, p.bound*looseness*looseness))
	}
	_, highest := e.span(e.own)
	why := "the bound is calibrated to hold for " + units.Number(100*o.Coverage) + "% of such jobs"
	if !ok {
		p.bound, why = max(p.bound, youngMargin*max(p.estimate, highest)), "too few jobs have ended to calibrate the bound, so it is a wide one"
	}
	if e.what != runTime || o.RecommendTime {
		p.recommended, _ = o.calibrated(e, p.quantiles, recommendedCoverage)
	}
	switch {
	case p.recommended == 0:
	case e.byName || (len(e.own) == 0 && e.matches[0].run.Workload.Row.ScriptHash == ""):
		p.recommended = max(p.recommended, keptByName*e.limit)
	case len(e.own) == 0:
		p.recommended = max(p.recommended, keptByEdit*e.limit)
	}
	// Most jobs fit their request. Only a close match that has outgrown it says otherwise.
	if e.limit > 0 && p.bound > e.limit && highest <= e.limit && !(p.estimate > e.limit && e.close()) {
		p.bound, why = e.limit, "the evidence is too loose to promise less than the "+e.what.spell(e.limit)+" that the job may use"
		p.estimate = min(p.estimate, e.limit)
	}
	p.reasons = append(p.reasons, why)
}

// close reports whether the encoder found an edit of the same script.
func (e *evidence) close() bool {
	return e.workload.Row.ScriptHash != "" && len(e.matches) > 0 && e.matches[0].similarity >= related
}

// heedKills keeps the bound above any limit that the workload has hit. A resubmission
// is often edited, if only in its #SBATCH lines, so the kills of the user's related scripts count too.
func (o *operator) heedKills(e *evidence, p *prediction) {
	var worst *history.Run
	same := false
	consider := func(run *history.Run, unchanged bool) {
		if worst == nil || e.label(run).Amount > e.label(worst).Amount {
			worst, same = run, unchanged
		}
	}
	killed := func(run *history.Run) bool { return e.label(run).Kind == state.SizingLabel_KIND_KILLED }
	anonymous := e.workload.Row.ScriptHash == "" && e.workload.Row.Name == ""
	for _, run := range e.past {
		if killed(run) && !anonymous {
			consider(run, true)
		}
	}
	for _, run := range slices.Backward(e.recent[max(0, len(e.recent)-5*latestRuns):]) {
		if len(e.own) > 0 && run.EndMs <= e.own[0].EndMs {
			break
		}
		if killed(run) {
			if n := o.neighbour(e.question, run, nil); n.similarity >= related {
				consider(run, n.similarity == 1)
			}
		}
	}
	if worst == nil {
		return
	}
	hit := e.label(worst).Amount
	if p.route == schemas.RouteRequest || p.route == schemas.RouteCluster {
		p.route, p.reasons = schemas.RouteHistory, nil
		p.estimate = min(p.estimate, hit)
	}
	p.bound = max(p.bound, e.what.afterKill()*hit)
	if same {
		p.estimate = max(p.estimate, leastMargin*hit+1)
	} else if p.estimate == 0 {
		p.estimate = hit
	}
	p.recommended = max(p.recommended, p.bound)
	p.reasons = append(p.reasons, fmt.Sprintf("job %s %s %s, so the bound is above that", worst.JobID,
		e.what.about().Killed, e.what.spell(hit)))
}

// recommend finishes the recommendation: never under the bound or the workload's recent peaks, plus headroom, rounded up.
func (o *operator) recommend(e *evidence, p *prediction) {
	if p.recommended == 0 || (e.what == runTime && !o.RecommendTime) {
		p.recommended = 0
		return
	}
	floor := p.bound
	for _, run := range e.past {
		if label := e.label(run); !label.MayIncludeCache || e.cache {
			floor = max(floor, label.Amount)
		}
	}
	if e.limit > 0 && p.bound > e.limit {
		// The job needs more than it has. The far tail says little of how much.
		p.recommended = min(p.recommended, 2*floor)
	}
	p.recommended = roundUp(e.what, max(p.recommended, floor)*(1+*o.Headroom))
	if e.limit > 0 && p.bound <= e.limit && p.recommended > e.limit {
		p.recommended = 0
	}
}

// roundUp rounds to a figure that a person would write, adding at most an eighth to all but the smallest.
func roundUp(what quantity, amount float64) float64 {
	step := max(float64(64*units.MiB), math.Exp2(math.Floor(math.Log2(amount))-3))
	if what == runTime {
		step = 5 * 60
	}
	return math.Ceil(amount/step) * step
}
