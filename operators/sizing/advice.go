package sizing

import (
	"fmt"
	"math"
	"slices"

	"gpucast/internal/units"
	"gpucast/operators/sizing/internal/history"
	"gpucast/operators/sizing/internal/knobs"
	"gpucast/schemas"
)

// This file is the step from evidence to advice. It first finds a target, which depends on the job's kin and not on its
// own request. Only then does it compare the two. So a request that follows the advice gets the same advice again.

const (
	// editCoverage is the quantile of the cascade that an edited script's target must reach.
	editCoverage = 0.99
	// otherWork is the further margin on runs that may be of quite other work.
	otherWork = 1.35
	// fewRuns is the number under which runs of one name may all be of its small cases.
	fewRuns = 8
	// aboutRight is how far a request may be from its target, as a factor, and be left as it is.
	aboutRight = 1.1
	// timesBound is the most that a recommendation may be of its own bound.
	timesBound = 4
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

// advise sets the recommendation, for kin that can speak for the job.
func (o *operator) advise(e *evidence, k *kin, p *prediction) {
	// The cascade's reasons tell of the workload's latest runs, which may be all that there are.
	isTold := k.isOwn(e.question) && k.Runs == len(e.own) && len(p.reasons) > 0 && k.Growth() == 1
	if k.Runs > 0 && !isTold {
		p.reasons = append(p.reasons, k.describe(e))
	}
	target := o.noteTarget(e, k, p)
	if target == 0 {
		return
	}
	isCut := e.asked == 0 || target < e.asked
	most := o.cluster.most(e.job, e.what)
	switch {
	case most > 0 && e.asked > most && k.tie < history.SameFamily:
		p.recommended = target // It cannot run as it is.
	case isCut && !o.mayCut(e, k, p, target):
	case e.asked == 0 || target*aboutRight < e.asked:
		p.recommended = o.apartFromOthers(e, k, target)
		if p.whyKept != "" {
			p.reasons = append(p.reasons, p.whyKept)
		}
	case target > e.asked && e.mustRaise(k, p, target):
		p.recommended = target
	case target <= aboutRight*e.asked && (most == 0 || e.asked <= most) && !e.what.policy().bigCutsOnly:
		p.recommended = e.asked
	}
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

// mayCut reports whether a request may be lowered to the target. If it is worth saying why not, it adds that to the reasons.
func (o *operator) mayCut(e *evidence, k *kin, p *prediction, target float64) bool {
	if e.traits.Opaque && k.Runs < measuredIfHidden {
		return false
	}
	if !e.what.policy().bigCutsOnly {
		return true
	}
	isBig := p.confidence == schemas.ConfidenceMeasured && target <= e.asked/2
	if e.what == runTime {
		hasItsCPUs := e.job.Cpus == nil || *e.job.Cpus >= k.fewestCPUs || e.hasCPUsToSpare()
		wanted := e.RecommendTime == nil && isBig || e.RecommendTime != nil && *e.RecommendTime && k.tie < history.SameFamily
		return hasItsCPUs && wanted
	}
	if !isBig {
		return false
	}
	job, row := e.job, e.workload.Row
	switch {
	case job.GetNodes() > 1 || job.GetTasks() > 1 || job.Exclusive || k.ofOneTask:
		p.reasons = append(p.reasons, "its CPUs are left alone, since it has several tasks or whole nodes")
	case e.traits.CountsCPUs || knobs.SetsThreads(row.KnobNames, row.KnobValues, target):
		p.reasons = append(p.reasons, "its CPUs are left alone, since the script sets a number of threads or workers to match them")
	default:
		return true
	}
	return false
}

// hasCPUsToSpare reports whether the job has more CPUs than its earlier runs kept busy, so that it will be no slower than they were.
func (q *question) hasCPUsToSpare() bool {
	busiest := 0.0
	for _, run := range q.past {
		busiest = max(busiest, run.Labels[cpus].Amount)
	}
	return busiest > 0 && q.job.GetCpus() >= busiest*cpus.policy().factor
}

// mustRaise reports whether a request under its target is too tight.
func (e *evidence) mustRaise(k *kin, p *prediction, target float64) bool {
	if e.asked < e.least(k, p) {
		return e.what.isMemory() || k.isOwn(e.question)
	}
	// Other jobs cannot show that a request which has been enough so far is a gamble.
	return e.what.isMemory() && !k.cache && k.tie <= history.SameName && target > aboutRight*e.asked
}

// undoCut advises a job that has outgrown its relatives to go back to its owner's request, if it asks for less than that.
// It reports whether it does.
func (e *evidence) undoCut(k *kin, p *prediction, why string) bool {
	if e.what != mem || e.asked == 0 || e.asked >= k.limit {
		return false
	}
	p.confidence, p.quantiles = schemas.ConfidenceInferred, nil
	p.bound, p.recommended = k.limit, k.limit
	p.reasons = []string{why, "until then, the " + e.what.spell(k.limit) + " that such work has asked for before is safer"}
	p.agree()
	return true
}

// foreseeMisfit keeps the cascade's estimate for a job that has outgrown its relatives, if that is more than the job may use.
// It is too loose to size the job by, but worth a warning. It reports whether it does.
func (e *evidence) foreseeMisfit(p *prediction, why string) bool {
	if !e.what.isMemory() || e.asked == 0 || p.quantiles == nil || p.estimate <= e.asked {
		return false
	}
	p.confidence, p.quantiles = schemas.ConfidenceInferred, nil
	p.bound = youngMargin * p.estimate
	p.reasons = append(p.reasons, why)
	return true
}

// apartFromOthers moves a target off any amount of RAM that the user's other jobs ask for.
// With that request the job would have those for its kin, and be told something else.
func (o *operator) apartFromOthers(e *evidence, k *kin, target float64) float64 {
	if k.tie < history.SameFamily || e.what != mem {
		return target
	}
	for len(o.tied(e.question, history.SameRequest, e.workload.KeysOf(e.job.Name, target))) > 0 {
		target += e.what.policy().step
	}
	if target*aboutRight >= e.asked {
		return 0
	}
	return target
}

// heedKill keeps the prediction above a limit that the job's kin have hit.
func (e *evidence) heedKill(k *kin, p *prediction) {
	if k.killed == nil {
		return
	}
	hit := e.label(k.killed).Amount
	p.bound = max(p.bound, e.what.afterKill()*hit)
	if k.tie == history.SameScript || k.Runs == 0 {
		p.estimate = max(p.estimate, leastMargin*hit+1)
	}
	p.reasons = append(p.reasons, fmt.Sprintf("job %s %s %s, so the bound is above that", k.killed.JobID, e.what.about().Killed, e.what.spell(hit)))
}

// agree keeps the figures in order: the estimate, the bound, and the recommendation at most a few times that.
func (p *prediction) agree() {
	if p.recommended == 0 {
		return
	}
	// A recommendation far above the bound allows for other work than the cascade expects, so the bound must too.
	p.bound = min(p.recommended, max(p.bound, p.recommended/timesBound))
	p.estimate = min(p.estimate, p.bound)
}
