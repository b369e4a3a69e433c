package sizing

import (
	"math"
	"slices"

	"gpucast/internal/units"
	"gpucast/operators/sizing/internal/history"
	"gpucast/schemas"
)

// A target is what work like the job's should ask for. It depends on the job's kin and not on its own request,
// so a request that follows the advice gets the same advice again.

const (
	// editCoverage is the quantile of the cascade that an edited script's target must reach.
	editCoverage = 0.99
	// otherWork is the further margin on runs that may be of quite other work.
	otherWork = 1.35
	// fewRuns is the number under which runs of one name may all be of its small cases.
	fewRuns = 8
)

// A policy is what sets one quantity's advice apart from the others'.
type policy struct {
	// factor and extra are a margin on every target. The extra amount keeps very small jobs safe.
	factor, extra float64
	// step is what a target is rounded up to, at the least.
	step float64
	// bigCutsOnly keeps to cuts that are measured and at least halve the request, where a smaller one gains too little for its risk.
	bigCutsOnly bool
}

func (q quantity) policy() policy {
	switch q {
	case runTime:
		// A slow file system or a busy node can double a run time.
		return policy{factor: 2, extra: 10 * 60, step: 5 * 60, bigCutsOnly: true}
	case cpus:
		// The label is a mean over the run, so its busy phases used more.
		return policy{factor: 1.25, step: 1, bigCutsOnly: true}
	default:
		return policy{factor: 1, extra: float64(256 * units.MiB), step: float64(64 * units.MiB)}
	}
}

// roundUp rounds to a figure that a person would write, adding at most a sixteenth to all but the smallest.
func (p policy) roundUp(amount float64) float64 {
	step := p.step * max(1, math.Exp2(math.Floor(math.Log2(amount/p.step))-4))
	return math.Ceil(amount/step) * step
}

// target returns what work like the job's should ask for, or 0 if it should keep whatever it asks for.
func (o *operator) target(e *evidence, k *kin, p *prediction) float64 {
	policy, headroom := e.what.policy(), 1+*e.Headroom
	least := e.least(k, p)
	target := o.need(e, k, p)*policy.factor*headroom + policy.extra
	if kept := e.keptShare(k) * k.limit * headroom; kept > target {
		target = kept
		p.whyKept = "a cut keeps part of the " + e.what.spell(k.limit) + " that was asked for before, in case this run is unlike those"
	}
	target = o.limitExposure(e, k, p, target)
	target = policy.roundUp(min(mostAmount, max(target, least)))

	// A margin is no reason to ask for more than the user ever has. Only a want of headroom is.
	if k.limit > 0 && target > k.limit {
		target = k.limit
		if least > k.limit {
			target = policy.roundUp(min(mostAmount, least*aboutRight))
		}
	}
	if most := o.cluster.most(e.job, e.what); most > 0 && target > most {
		if most < max(k.Next(), p.expected) || (k.killed != nil && most <= e.label(k.killed).Amount) {
			return 0 // Nothing here would do, and the misfits say so.
		}
		target = most
	}
	return target
}

// need returns the amount that the job should very seldom exceed, before headroom.
func (o *operator) need(e *evidence, k *kin, p *prediction) float64 {
	need := k.Need()
	switch {
	case k.tie == history.SameScript:
		need = max(need, k.Scatter())
	case k.tie == editedScript && p.quantiles != nil:
		// The cascade knows what such edits have done before. An edit is never trusted to need less than its original.
		far, _ := o.calibrated(e, p.quantiles, editCoverage)
		need = max(need, far, k.Highest*e.growth(), o.originalsNeed(e))
	case k.tie == history.SameRequest:
		need *= otherWork
	}
	if k.tie > history.SameScript && k.Runs < fewRuns && e.what == mem {
		keys := e.workload.KeysOf(e.job.Name, k.memLimit)
		if others := e.gather(history.SameRequest, o.tied(e.question, history.SameRequest, keys)); others.Runs > 0 {
			need = max(need, others.Highest*aboutRight)
		}
	}
	return need
}

// originalsNeed returns the most that any of an edited script's relatives would need if it were run again as it is.
func (o *operator) originalsNeed(e *evidence) (need float64) {
	var seen []uint64
	for _, run := range e.relatives {
		if slices.Contains(seen, run.Keys[history.SameScript]) {
			continue
		}
		seen = append(seen, run.Keys[history.SameScript])
		if own := e.gather(editedScript, o.tied(e.question, history.SameScript, run.Keys)); own.Runs > 0 {
			need = max(need, own.Need(), own.Scatter())
		}
	}
	return need
}

// least returns the request under which the job has no headroom left, or 0 if its kin cannot tell.
func (e *evidence) least(k *kin, p *prediction) float64 {
	least := 0.0
	// A peak with page cache fills any limit, and CPUs that are all busy kill nothing.
	if !k.cache && e.what != cpus && k.tie < history.SameFamily {
		least = k.Next() * (1 + *e.Headroom)
	}
	if least > 0 && k.tie == editedScript {
		least = max(least, p.expected*(1+*e.Headroom))
	}
	if k.killed != nil {
		least = max(least, e.what.afterKill()*e.label(k.killed).Amount)
	}
	return least
}

// keptShare returns the share of its kin's request that a job keeps, however little they used.
// The last part of a cut frees little, and it is what kills a job that turns out to be other work.
func (e *evidence) keptShare(k *kin) float64 {
	switch {
	case e.what == cpus || (e.what == vram && k.tie == history.SameScript):
		return 0
	case e.what == vram:
		return 1.0 / 20
	case k.tie == history.SameScript && k.Runs < measuredByScript && e.model.Tallies[schemas.ConfidenceInferred].GetBounds() < leastTallied:
		// Neither the script nor the cluster has yet shown how much reruns vary.
		return 0.45
	case e.what == runTime && k.tie != history.SameScript:
		// Run time grows with the input far more surely than memory does.
		return 0.4
	case k.tie == history.SameRequest:
		return 0.3
	case e.traits.Hidden != "" && k.Runs < measuredIfHidden:
		return 1.0 / 4
	case e.traits.Hidden == "" && k.tie <= history.SameScript && e.what == mem:
		return 1.0 / 20
	}
	return 1.0 / 8
}
