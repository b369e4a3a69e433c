package sizing

import (
	"math"

	"gpucast/operators/sizing/internal/gate"
	"gpucast/operators/sizing/internal/mixture"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// A prediction is the cascade's answer for one quantity.
type prediction struct {
	route string
	// recommended is 0 where the request is left alone.
	estimate, bound, recommended float64
	ladder                       *state.SizingLadder
	reasons                      []string
	cache, preallocated          bool
}

// size runs the cascade for each quantity. It changes no state.
func (o *operator) size(q *question) (sizing *schemas.Sizing, ladders []*state.SizingLadder) {
	sizing = &schemas.Sizing{JobId: q.job.JobId}
	for what := range quantities {
		if !what.appliesTo(q.job) {
			continue
		}
		p := o.predict(o.evidence(q, what))
		if p == nil {
			continue
		}
		if p.ladder != nil {
			ladders = append(ladders, p.ladder)
		}
		switch what {
		case mem:
			sizing.Mem = p.memory(q.job.MemRequestBytes)
		case vram:
			sizing.Vram = p.memory(q.job.GpuCapacityBytes)
			if p.recommended > 0 {
				sizing.SmallestGpu = o.smallestGPU(q.job, whole(p.recommended))
			}
		case runTime:
			sizing.RunTime = &schemas.RunTime{EstimateS: nearest(p.estimate), BoundS: whole(p.bound), Route: p.route, Reasons: p.reasons, RecommendedS: p.recommendation()}
		default:
			sizing.GpuBusy = new(min(1, max(0, p.estimate-idleOffset)))
		}
	}
	return sizing, ladders
}

// mostAmount keeps every figure within an int64.
const mostAmount = 1 << 60

func whole(amount float64) int64   { return int64(math.Ceil(min(amount, mostAmount))) }
func nearest(amount float64) int64 { return whole(max(1, math.Round(amount))) }

func (p *prediction) recommendation() *int64 {
	if p.recommended == 0 {
		return nil
	}
	return new(whole(p.recommended))
}

func (p *prediction) memory(limit *int64) *schemas.Estimate {
	return &schemas.Estimate{
		EstimateBytes: nearest(p.estimate), BoundBytes: whole(p.bound), RecommendedBytes: p.recommendation(), LimitBytes: limit,
		Route: p.route, Reasons: p.reasons, Preallocated: p.preallocated, MayIncludeCache: p.cache,
	}
}

// predict returns nil where there is nothing to say, not even the request.
func (o *operator) predict(e *evidence) *prediction {
	p := o.route(e)
	if e.what == busy {
		if p.ladder = nil; p.route == schemas.RouteRequest || p.route == schemas.RouteCluster {
			return nil
		}
		return p
	}
	if p.estimate = math.Round(p.estimate); p.ladder != nil {
		o.bound(e, p)
	} else {
		p.bound = e.limit
	}
	o.heedKills(e, p)
	if o.recommend(e, p); p.ladder != nil {
		p.ladder.Bound = p.bound
	}
	if p.bound == 0 || (p.route == schemas.RouteRequest && e.what == runTime) {
		return nil
	}
	p.addCaveats()
	return p
}

// A stranger's job is evidence when it has at least this likeness.
const leastLikeness = 0.4

// route chooses the evidence, and gives the estimate and the ladder that the bound is read from.
func (o *operator) route(e *evidence) *prediction {
	c, g := e.history(), e.model.Gate
	if o.Without == PartHistory {
		c = nil
	}
	if c != nil && (o.Without == PartEncoder || (o.Without != PartGate && gate.Trusts(g, c))) {
		_, highest := e.span(e.own[:c.Count])
		// The ladder is steeper for runs that disagree, and for few runs of a noisy kind. Calibration does the rest.
		slope := 0.01 + 0.5*c.Spread + math.Sqrt(0.03*min(e.noise, 0.3)/float64(c.Count))
		return &prediction{
			route: schemas.RouteHistory, estimate: math.Exp(gate.Estimate(g, c)), ladder: e.ladder(schemas.RouteHistory, mixture.Straight(math.Log(highest), slope)),
			reasons: []string{e.describeHistory()}, cache: e.cache, preallocated: e.label(e.own[0]).Preallocated,
		}
	}
	e.encoded = e.encoded || e.what <= vram
	var r *reading
	if o.Without == PartEncoder {
		if p := e.usersLast(); p != nil {
			return p
		}
	} else {
		r = o.encode(e)
	}
	if r == nil {
		return &prediction{route: schemas.RouteRequest, estimate: e.limit, reasons: []string{noEvidence}}
	}
	p := &prediction{route: schemas.RouteEncoder, estimate: math.Exp(r.median()), cache: e.cache, preallocated: e.label(r.best.run).Preallocated}
	switch {
	case c != nil:
		p.route, p.estimate, p.preallocated = schemas.RouteBlend, math.Exp(gate.Blend(g, c, r.answer())), e.label(e.own[0]).Preallocated
		p.reasons = []string{e.describeHistory(), "similar jobs were weighed in, which suggest " + e.what.spell(math.Exp(r.median()))}
	case !r.best.own && r.best.likeness < leastLikeness:
		// Unlike jobs give a better guess than the request does, but no grounds to cut it.
		if e.limit > 0 {
			p.estimate = min(p.estimate, e.limit)
		}
		p.route, p.preallocated, p.reasons = schemas.RouteCluster, false, []string{noEvidence, "the estimate is only a guess from unlike jobs"}
		return p
	default:
		if p.reasons = []string{e.describeMatch(r.best)}; r.byModel {
			p.route, p.reasons = schemas.RouteLanguageModel, append(p.reasons, "a language model's reading of the script was weighed in")
		}
	}
	if e.what != busy {
		p.ladder = e.ladder(schemas.RouteEncoder, r.Ladder(r.median()))
	}
	return p
}

func (e *evidence) ladder(scores string, rungs mixture.Ladder) *state.SizingLadder {
	return &state.SizingLadder{Quantity: int32(e.what), Scores: e.what.key() + "/" + scores, Rungs: rungs}
}

// usersLast stands in for the encoder when that is left out.
func (e *evidence) usersLast() *prediction {
	for i := len(e.recent) - 1; i >= max(0, len(e.recent)-latestRuns); i-- {
		if run := e.recent[i]; e.usable(run) {
			return &prediction{route: schemas.RouteCluster, estimate: e.label(run).Amount, reasons: []string{noEvidence}}
		}
	}
	return nil
}
