package sizing

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gpucast/internal/cards"
	"gpucast/internal/transformer"
	"gpucast/operators/sizing/internal/history"
	"gpucast/operators/sizing/internal/mixture"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// This file sizes a transformer job that has not run before, from the arithmetic of its model.

const (
	// firstRunMargin is the factor between estimate and bound where nothing was assumed and the program has never run.
	firstRunMargin = 1.3
	// anchoredMargin is that factor right beside a measured run.
	anchoredMargin = 1.08
	// arithmeticCoverage is the share of jobs that those margins are meant to cover.
	arithmeticCoverage = 0.95
	// usualNodeGPUs is how many GPUs a remedy may call for where the cluster is unknown.
	usualNodeGPUs = 8
)

func (o *operator) planOf(w *history.Workload, gpus, nodes int32) *transformer.Plan {
	if o.Without == PartArithmetic || o.Without == PartEncoder {
		return nil
	}
	return w.Plan(o.Shapes, gpus, nodes)
}

// byArithmetic predicts VRAM from the job's plan. It returns nil if there is none, or if the job's own runs say more.
func (o *operator) byArithmetic(e *evidence) *prediction {
	if e.what != vram || e.plan == nil {
		return nil
	}
	worked := e.plan.Estimate()
	if e.hasOwnRuns(worked) {
		return nil
	}
	p := &prediction{route: schemas.RouteArithmetic, confidence: schemas.ConfidenceInferred, reasons: []string{e.plan.String()}}
	if e.plan.IsServer() {
		o.sizeServer(e, worked, p)
	} else {
		o.sizeRun(e, worked, p)
	}
	if len(worked.Assumed) > 0 {
		p.reasons = append(p.reasons, "assumed: "+strings.Join(worked.Assumed, "; "))
	}
	return p
}

// hasOwnRuns reports whether the workload has been measured in this shape. Runs with a config that was not read
// do not count if the one that was read cannot be theirs.
func (e *evidence) hasOwnRuns(worked transformer.Estimate) bool {
	mayBeOtherWork := e.byName || e.configHash != e.workload.Row.ConfigHash
	return slices.ContainsFunc(e.past, func(run *history.Run) bool {
		label := e.label(run)
		isTooSmall := mayBeOtherWork && firstRunMargin*label.Amount < worked.Least
		return label.Kind == state.SizingLabel_KIND_MEASURED && e.hasShapeOf(run) && !isTooSmall
	})
}

// sizeRun sizes a job that takes what it needs.
func (o *operator) sizeRun(e *evidence, worked transformer.Estimate, p *prediction) {
	correction := o.correction(e.question)
	p.estimate = worked.Bytes * correction
	p.reasons = append(p.reasons, worked.Sum()+": "+vram.spell(worked.Bytes)+" in all")
	margin := firstRunMargin * worked.Most / worked.Bytes
	least := worked.Least / firstRunMargin
	all := o.anchorsOf(e)
	if len(all) > 0 {
		var nearest anchor
		p.estimate, nearest = all.at(worked.Bytes, correction)
		// A measured run settles what was assumed, and the closer it is the more it says of the rest.
		apart := min(1, math.Abs(math.Log(worked.Bytes/nearest.worked)))
		margin = anchoredMargin + apart*(firstRunMargin-anchoredMargin)
		least = p.estimate / firstRunMargin
		p.reasons = append(p.reasons, fmt.Sprintf("job %s ran this program and peaked at %s, where this sum is %s, so the figure follows such runs",
			nearest.run.JobID, vram.spell(e.label(nearest.run).Amount), vram.spell(nearest.worked)))
	} else if math.Abs(math.Log(correction)) > notable {
		p.reasons = append(p.reasons, fmt.Sprintf("such jobs here have used %.0f%% of their sums, so the figure is corrected by that", 100*correction))
	}
	p.least = min(least, p.estimate)
	o.boundByMargin(e, p, margin, len(all) > 0)
	e.heedKill(o.findKin(e), p)
	p.recommended = vram.policy().roundUp(min(mostAmount, p.bound*(1+*e.Headroom)+vram.policy().extra))
	if most := o.cluster.most(e.job, vram); most > 0 && p.recommended > most {
		p.recommended = most * one(p.bound <= most)
	}
	if room := cmp.Or(o.cardOf(e), largestCommonCard); min(p.bound, firstRunMargin*p.estimate) > room {
		p.remedies = o.remedies(e, p.estimate/worked.Bytes, room)
	}
}

// cardOf returns the memory of the GPU that the job will get, or 0 if that is unknown.
func (o *operator) cardOf(e *evidence) float64 {
	return cmp.Or(e.asked, o.cluster.cardFor(e.job), float64(cards.Capacity(e.job.GpuModelsWanted...)))
}

// boundByMargin sets the bound, and calibrates it once enough like it have been checked. That never narrows
// a first run's: a sweep of one user's can be a site's whole record, and says nothing of the next program.
func (o *operator) boundByMargin(e *evidence, p *prediction, margin float64, isAnchored bool) {
	slope := math.Log(margin) / mixture.LogOdds(arithmeticCoverage)
	p.quantiles = e.quantiles(schemas.RouteArithmetic, mixture.Straight(math.Log(p.estimate), slope))
	least := p.estimate * math.Exp(slope*mixture.LogOdds(e.Coverage))
	if isAnchored {
		p.quantiles.Scores += "/anchored"
		least = p.estimate
	}
	bound, _ := o.calibrated(e, p.quantiles, 1-e.shortfall())
	p.bound = max(bound, least, leastMargin*p.estimate)
	p.quantiles.Bound, p.quantiles.Given, p.quantiles.Confidence = p.bound, p.bound, p.confidence
}

// largestCommonCard is the room that remedies aim at where no card is known: an 80 GB card's.
const largestCommonCard = 79 << 30

// remedies returns changes that would bring the job safely within the room. gap is how far its estimate is from its sum.
func (o *operator) remedies(e *evidence, gap, room float64) []string {
	most := 0.0
	for _, offer := range o.cluster.offersTo(e.job) {
		most = max(most, offer.allGPUs)
	}
	most = cmp.Or(most, max(usualNodeGPUs, 4*float64(e.job.GetGpus())))
	margin := firstRunMargin
	if e.plan.IsServer() {
		margin = serverMargin
	}
	return e.plan.Remedies(max(1, gap)*margin, room, most)
}

// serverMargin is the factor on what a server needs. It works out its own cache from what is left, so less can go wrong.
const serverMargin = 1.05

// sizeServer sizes a job that takes a share of its card whatever it needs.
func (o *operator) sizeServer(e *evidence, worked transformer.Estimate, p *prediction) {
	need, share := worked.Most*serverMargin, e.plan.Share()
	card := o.cardOf(e)
	p.reasons = append(p.reasons, fmt.Sprintf("%s: %s is the least that works, for one request at a time", worked.Sum(), vram.spell(worked.Bytes)))
	p.least = worked.Least / serverMargin
	p.estimate, p.bound = worked.Bytes, need
	p.recommended = vram.policy().roundUp(min(mostAmount, need/share))
	if most := o.cluster.most(e.job, vram); most > 0 && p.recommended > most {
		p.recommended = most * one(worked.Bytes <= share*most)
	}
	switch enough := math.Ceil(100*need/card) / 100; {
	case card == 0:
		p.preallocated = true
		p.reasons = append(p.reasons, fmt.Sprintf("it takes %.0f%% of whatever card it gets; to take only what it needs, set %s to %s over the card's memory",
			100*share, e.plan.ShareFlag(), vram.spell(need)))
	case need <= share*card:
		p.estimate, p.bound, p.preallocated = share*card, min(card, share*card+float64(serverSlackBytes)), true
		p.reasons = append(p.reasons, fmt.Sprintf("it takes %.0f%% of the card, and serves more requests at once with the rest; %s %.2f would take only what it needs",
			100*share, e.plan.ShareFlag(), enough))
	default:
		// It fails for want of room within its share, though the card may have enough.
		p.estimate, p.bound = worked.Bytes/share, need/share
		p.reasons = append(p.reasons, fmt.Sprintf("it may use only %.0f%% of a card, so it needs one of %s", 100*share, vram.spell(p.estimate)))
		if enough <= mostShare {
			p.remedies = []string{fmt.Sprintf("%s %.2f", e.plan.ShareFlag(), enough)}
		}
	}
	if room := share * cmp.Or(card, largestCommonCard); need > room {
		p.remedies = append(p.remedies, o.remedies(e, 1, room)...)
	}
}

const (
	// serverSlackBytes is what a server holds outside its share.
	serverSlackBytes = 1 << 30
	// mostShare is the highest share of a card that a server starts with reliably.
	mostShare = 0.95
)

// heedLoading keeps the advice on RAM above what loading the job's model takes. It is a floor, and so never a reason for a cut.
func (o *operator) heedLoading(e *evidence, p *prediction) *prediction {
	if e.what != mem || e.plan == nil || len(e.past) > 0 || e.plan.HostBytes() == 0 {
		return p
	}
	floor := e.plan.HostBytes()
	reason := "loading and holding its model takes at least " + mem.spell(floor)
	enough := mem.policy().roundUp(min(mostAmount, floor*firstRunMargin*(1+*e.Headroom)))
	if most := o.cluster.most(e.job, mem); most > 0 && enough > most {
		enough = most * one(floor <= most)
	}
	switch {
	case p == nil:
		return nil
	case p.confidence != schemas.ConfidenceUnknown && p.bound >= floor:
		return p
	case e.asked > 0 && floor > e.asked:
		return &prediction{
			route: schemas.RouteArithmetic, confidence: schemas.ConfidenceInferred, reasons: []string{reason},
			estimate: floor, bound: lesser(floor*firstRunMargin, enough), recommended: enough,
		}
	case p.confidence != schemas.ConfidenceUnknown:
		p.estimate, p.bound, p.quantiles = floor, lesser(floor*firstRunMargin, e.asked), nil
		if p.recommended > 0 {
			p.recommended = max(p.recommended, lesser(enough, e.asked))
		}
	}
	p.reasons = append(p.reasons, reason)
	return p
}
