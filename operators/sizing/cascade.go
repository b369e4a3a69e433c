package sizing

import (
	"math"

	"gpucast/operators/sizing/internal/gate"
	"gpucast/operators/sizing/internal/history"
	"gpucast/operators/sizing/internal/mixture"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// A prediction is the cascade's answer for one quantity.
type prediction struct {
	route, confidence string
	// recommended is 0 where the request is left alone.
	estimate, bound, recommended float64
	// whyKept is a reason to give with a cut that could have been deeper.
	whyKept string
	// expected is the cascade's estimate, before it is held within the request.
	expected            float64
	quantiles           *state.SizingLadder
	reasons             []string
	cache, preallocated bool
	// least is what the job needs however its open settings turn out, and remedies would make it fit. Only the arithmetic gives them.
	least    float64
	remedies []string
}

// size runs the cascade for each quantity. It changes no state.
func (o *operator) size(q *question) (sizing *schemas.Sizing, allQuantiles []*state.SizingLadder) {
	sizing = &schemas.Sizing{JobId: q.job.JobId, ConfigHash: q.configHash}
	for what := range quantities {
		if !what.about().AppliesTo(q.job) {
			continue
		}
		e := o.evidence(q, what)
		p := o.heedLoading(e, o.predict(e))
		if p == nil {
			continue
		}
		sizing.Remedies = append(sizing.Remedies, p.remedies...)
		if what == vram {
			q.leastVRAM = p.least
		}
		if p.quantiles != nil {
			allQuantiles = append(allQuantiles, p.quantiles)
		}
		what.about().SetEstimate(sizing, p.rounded(what, q.job))
	}
	if need := sizing.Vram.GetRecommendedBytes(); need > 0 {
		sizing.SmallestGpu = o.cluster.smallestGPU(q.job, need)
	}
	sizing.Misfits = o.cluster.misfits(q, sizing)
	return sizing, allQuantiles
}

// mostAmount keeps every figure within an int64.
const mostAmount = 1 << 60

func whole(amount float64) float64 { return math.Ceil(min(amount, mostAmount)) }

// rounded returns the prediction as a sizing states it.
func (p *prediction) rounded(what quantity, job *schemas.Job) *schemas.Prediction {
	if !what.about().Bounded {
		return &schemas.Prediction{Estimate: min(what.about().Limit(job), max(0, p.estimate-what.offset()))}
	}
	rounded := &schemas.Prediction{
		Estimate: p.estimate, Bound: p.bound, Recommended: whole(p.recommended), Limit: what.limit(job),
		Route: p.route, Confidence: p.confidence, Reasons: p.reasons, Preallocated: p.preallocated, MayIncludeCache: p.cache,
	}
	if what.about().Unit.Whole() {
		rounded.Estimate, rounded.Bound = whole(max(1, p.estimate)), whole(p.bound)
	}
	return rounded
}

// predict returns nil where there is nothing to say, not even the request.
func (o *operator) predict(e *evidence) *prediction {
	if p := o.byArithmetic(e); p != nil {
		return p
	}
	p := o.route(e)
	if !e.what.about().Bounded {
		p.quantiles = nil
		if p.route == schemas.RouteRequest || p.route == schemas.RouteCluster {
			return nil
		}
		return p
	}
	if e.what.about().Unit.Whole() {
		p.estimate = math.Round(p.estimate)
	}
	k := o.findKin(e)
	apart := e.apart(k)
	if apart == "" && k.tie == editedScript {
		apart = o.beyond(e)
		if apart != "" && (e.undoCut(k, p, apart) || e.foreseeMisfit(p, apart)) {
			return p
		}
	}
	if apart != "" {
		return o.withoutAdvice(e, p, apart)
	}
	p.confidence = e.confidenceOf(k)
	if p.quantiles != nil {
		p.expected = p.estimate
		o.calibrate(e, p)
	} else {
		// The cascade found nothing that it could use, so the kin are all that there is.
		if p.route == schemas.RouteRequest || k.tie < history.SameFamily {
			p.estimate = k.Usual()
		}
		p.route, p.bound = schemas.RouteHistory, max(p.estimate, lesser(k.Need(), e.asked))
	}
	e.heedKill(k, p)
	o.advise(e, k, p)
	p.agree()
	p.addCaveats(e, k)
	if p.quantiles != nil {
		p.quantiles.Given, p.quantiles.Confidence = p.bound, p.confidence
	}
	return p
}

// calibrate sets the bound. Each confidence has scores of its own. Inferred bounds go on with those that release 0.1 stored.
func (o *operator) calibrate(e *evidence, p *prediction) {
	if p.confidence != schemas.ConfidenceInferred {
		p.quantiles.Scores += "/" + p.confidence
	}
	o.bound(e, p)
}

// withoutAdvice finishes a prediction whose evidence is not safe to act on. Its estimate is only a guess, and its bound is the request.
func (o *operator) withoutAdvice(e *evidence, p *prediction, why string) *prediction {
	p.confidence, p.reasons = schemas.ConfidenceUnknown, []string{why}
	p.cache, p.preallocated = false, false
	switch {
	case e.what == runTime && p.quantiles != nil:
		// Expected waits need a run time for every job, and nothing is killed by it.
		o.calibrate(e, p)
	case e.asked == 0 || (p.route == schemas.RouteRequest && !e.what.isMemory()):
		return nil
	default:
		p.estimate, p.bound, p.quantiles = min(p.estimate, e.asked), e.asked, nil
	}
	return p
}

// leastSimilarity is how similar another user's job must be to count as evidence.
const leastSimilarity = 0.4

// route chooses the evidence. It gives the estimate, and the quantiles that the bound is read from.
func (o *operator) route(e *evidence) *prediction {
	c, g := e.history(), e.model.Gate
	if o.Without == PartHistory {
		c = nil
	}
	if c != nil && (o.Without == PartEncoder || (o.Without != PartGate && gate.Trusts(g, c))) {
		_, highest := e.span(e.own[:c.Count])
		// The quantiles lie further apart if the runs disagree, or are few and noisy. Calibration corrects the scale.
		slope := 0.01 + 0.5*c.Spread + math.Sqrt(0.03*min(e.noise, 0.3)/float64(c.Count))
		return &prediction{
			route: schemas.RouteHistory, estimate: math.Exp(gate.Estimate(g, c)), quantiles: e.quantiles(schemas.RouteHistory, mixture.Straight(math.Log(highest), slope)),
			reasons: []string{e.describeHistory()}, cache: e.cache, preallocated: e.label(e.own[0]).Preallocated,
		}
	}
	e.encoded = e.encoded || e.what.isMemory()
	var r *encoded
	if o.Without == PartEncoder {
		if p := e.usersLast(); p != nil {
			return p
		}
	} else {
		r = o.encode(e)
	}
	if r == nil {
		return &prediction{route: schemas.RouteRequest, estimate: e.asked}
	}
	p := &prediction{route: schemas.RouteEncoder, estimate: math.Exp(r.median()), cache: e.cache, preallocated: e.label(r.best.run).Preallocated}
	switch {
	case c != nil:
		p.route = schemas.RouteBlend
		p.estimate = math.Exp(gate.Blend(g, c, r.answer()))
		p.preallocated = e.label(e.own[0]).Preallocated
		p.reasons = []string{e.describeHistory(), "similar jobs were weighed in, which suggest " + e.what.spell(math.Exp(r.median()))}
	case !r.best.own && r.best.similarity < leastSimilarity:
		// Unlike jobs give a better component than the request does, but no grounds to cut it.
		if e.limit > 0 {
			p.estimate = min(p.estimate, e.limit)
		}
		p.route = schemas.RouteCluster
		p.preallocated = false
		return p
	default:
		p.reasons = []string{e.describeMatch(r.best)}
		if r.byModel {
			p.route, p.reasons = schemas.RouteLanguageModel, append(p.reasons, "a language model's reading of the script was weighed in")
		}
	}
	if e.what.about().Bounded {
		p.quantiles = e.quantiles(schemas.RouteEncoder, r.Quantiles(r.median()))
	}
	return p
}

func (e *evidence) quantiles(scores string, levels mixture.Quantiles) *state.SizingLadder {
	return &state.SizingLadder{Quantity: int32(e.what), Scores: e.what.about().StateKey + "/" + scores, Rungs: levels}
}

// usersLast stands in for the encoder when that is left out.
func (e *evidence) usersLast() *prediction {
	for i := len(e.recent) - 1; i >= max(0, len(e.recent)-latestRuns); i-- {
		if run := e.recent[i]; e.usable(run) {
			return &prediction{route: schemas.RouteCluster, estimate: e.label(run).Amount}
		}
	}
	return nil
}
