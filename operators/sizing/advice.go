package sizing

import (
	"fmt"

	"gpucast/internal/knobs"
	"gpucast/operators/sizing/internal/history"
	"gpucast/schemas"
)

// This file compares a job's request with its target, and says what to ask for.

const (
	// aboutRight is how far a request may be from its target, as a factor, and be left as it is.
	aboutRight = 1.1
	// timesBound is the most that a recommendation may be of its own bound.
	timesBound = 4
)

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
		if p.recommended > 0 && p.whyKept != "" {
			p.reasons = append(p.reasons, p.whyKept)
		}
	case target > e.asked && e.mustRaise(k, p, target):
		p.recommended = target
	case target <= aboutRight*e.asked && (most == 0 || e.asked <= most) && !e.what.policy().bigCutsOnly:
		p.recommended = e.asked
	}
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
