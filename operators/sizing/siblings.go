package sizing

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"gpucast/internal/units"
	"gpucast/operators/sizing/internal/history"
	"gpucast/operators/sizing/internal/margin"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// Siblings are a user's unfinished jobs of one family, such as the tasks of an array. If a cut is wrong for one, it is wrong for
// all that start before the first kill is known. So only a window of them gets the full cut, and it grows as they end.

const (
	// firstWindow is how many unfinished siblings may be ahead of a job with a full cut, before any has ended.
	firstWindow = 2
	// mildWindows is how many windows further back a job still gets a mild cut.
	mildWindows = 8
	// mildMargin and mildShare make a cut mild: the further margin on its target, and the share of the request that it keeps.
	mildMargin, mildShare = 1.5, 0.5
	// mildShareOfOtherWork is the share where the evidence has only a request in common with the job.
	mildShareOfOtherWork = 0.75
	// burstMs is how long before a job others may have been submitted, and count as of the same batch.
	burstMs = schemas.HourMs
	// revisedAtOnce bounds the waiting siblings that are looked at when one ends. Those further back get their turn as the queue moves.
	revisedAtOnce = 64
	// markedRise is the factor by which a label must exceed its family's highest to have every waiting sibling revised.
	markedRise = 1.1
)

// window returns how many unfinished siblings may be ahead of a job that gets a full cut.
func (k *kin) window() int { return firstWindow + 2*k.ofBatch + min(k.Runs, margin.Recent)/2 }

// limitExposure raises the target of a job that has too many unfinished siblings ahead of it.
func (o *operator) limitExposure(e *evidence, k *kin, p *prediction, target float64) float64 {
	window := k.window()
	// Siblings often have a script or a name each. Those that have ended still show whether the batch behaves as before.
	for tie := max(k.tie+1, history.SameName); tie <= history.SameFamily && e.ahead >= window; tie++ {
		keys := e.workload.KeysOf(e.job.Name, k.memLimit)
		window = max(window, e.gather(tie, o.tied(e.question, tie, keys)).window())
	}
	if e.what == mem || e.window == 0 {
		e.runs, e.window = k.Runs, window
	}
	// A question about an array is about all of its tasks.
	exposed := e.ahead
	if e.array.ID == "" {
		exposed += max(0, e.array.Tasks-1)
	}
	if exposed < window || target >= k.limit || e.what == cpus {
		return target
	}
	p.confidence = schemas.ConfidenceInferred
	p.reasons = append(p.reasons, "too few have ended to cut all of "+units.Count(exposed+1, "such job")+" in full; the advice is revised as they end")
	if exposed >= mildWindows*window {
		return k.limit * aboutRight
	}
	if k.tie == history.SameRequest {
		return max(mildMargin*target, mildShareOfOtherWork*k.limit)
	}
	return max(mildMargin*target, mildShare*k.limit)
}

func (q *question) familyKey() string { return strconv.FormatUint(q.family, 36) + "/" }

// unfinished returns how many of a family's jobs are waiting or running.
func (o *operator) unfinished(key string) int {
	family := o.families.Get(key)
	return int(family.GetWaiting() + family.GetRunning())
}

// join adds an attempt that has just been sized to its family. It must not be in one.
func (o *operator) join(a *schemas.Attempt, open *state.SizingOpen, q *question) {
	open.Family = q.familyKey()
	family := cmp.Or(o.families.Get(open.Family), &state.SizingFamily{})
	if a.Phase >= schemas.Phase_PHASE_RUNNING {
		family.Running++
	} else {
		family.Waiting++
		// The key sorts the waiting jobs by submission, and then by id as a number.
		open.Sibling = fmt.Sprintf("%s%015d%04d%s", open.Family, open.SubmitMs, len(a.Id), a.Id)
		o.putSibling(a.Id, open, q, family)
	}
	o.families.Put(open.Family, family)
}

func (o *operator) putSibling(id string, open *state.SizingOpen, q *question, family *state.SizingFamily) {
	o.siblings.Put(open.Sibling, &state.SizingSibling{
		Attempt: id, Job: q.job, Ended: family.Ended, Runs: int32(q.runs), Window: int32(q.window), Ahead: int32(q.ahead),
		Targets: q.targets[:], Measured: q.measured,
	})
}

// start notes that an attempt no longer waits, so that its advice is no longer revised.
func (o *operator) start(id string, open *state.SizingOpen) {
	family := o.families.Get(open.Family)
	family.Waiting--
	family.Running++
	o.families.Put(open.Family, family)
	o.siblings.Delete(open.Sibling)
	open.Sibling = ""
	o.open.Put(id, open)
}

// leave takes an attempt out of its family, if it is in one.
func (o *operator) leave(open *state.SizingOpen) {
	family := o.families.Get(open.GetFamily())
	if family == nil {
		return
	}
	if open.Sibling == "" {
		family.Running--
	} else {
		family.Waiting--
		o.siblings.Delete(open.Sibling)
	}
	o.families.Put(open.Family, family)
	if family.Waiting+family.Running == 0 {
		o.families.Delete(open.Family)
	}
	open.Family, open.Sibling = "", ""
}

// noteEnd has a family's waiting jobs looked at just after one of them has ended. Several that end together cause one look.
func (o *operator) noteEnd(key string, run *state.SizingRun) {
	family := o.families.Get(key)
	// A crash widens no window.
	if family == nil || history.ClassOf(run) == state.SizingLabel_KIND_PARTIAL {
		return
	}
	family.Ended++
	family.Highest = append(family.Highest, make([]float64, len(run.Labels)-len(family.Highest))...)
	for i, label := range run.Labels {
		if quantity(i).about().Killed != "" && label.Amount > markedRise*family.Highest[i] {
			family.Highest[i], family.RoseAt = label.Amount, family.Ended
		}
	}
	o.families.Put(key, family)
	if family.Waiting > 0 && !o.AtSubmitOnly {
		o.env.SetTimer(key, run.Job.GetEndMs()+1)
	}
}

// Wake revises those of a family's waiting jobs whose advice has probably changed.
func (o *operator) Wake(key string, atMs int64) {
	family := o.families.Get(key)
	ahead := int(family.GetRunning())
	for _, sibling := range o.siblings.Scan(key) {
		if ahead-int(family.Running) == revisedAtOnce {
			break
		}
		if isStale(sibling, family, ahead) {
			open := o.open.Get(sibling.Attempt)
			open.AsOfMs, open.Ahead = max(atMs, o.env.ClockMs()), int32(ahead)
			q := o.questionOn(open, sibling.Job, o.workloads.peek(sibling.Job, ""))
			if o.hasNewTargets(q, sibling) {
				// The bounds of its submission are the ones that calibrate later submissions', so those are kept.
				o.publish(sibling.Attempt, open, q)
			}
			o.open.Put(sibling.Attempt, open)
			o.putSibling(sibling.Attempt, open, q, family)
		}
		ahead++
	}
}

// hasNewTargets reports whether a sibling's advice would change. It leaves out the cascade, which is most of the cost of a sizing.
func (o *operator) hasNewTargets(q *question, sibling *state.SizingSibling) bool {
	for what := range quantities {
		if !what.about().Bounded || !what.about().AppliesTo(q.job) {
			continue
		}
		e := o.evidence(q, what)
		k := o.findKin(e)
		if e.apart(k) != "" {
			continue
		}
		if k.tie == editedScript {
			return true // Its target depends on the cascade.
		}
		o.noteTarget(e, k, &prediction{confidence: e.confidenceOf(k)})
	}
	return !slices.Equal(q.targets[:], sibling.Targets) || q.measured != sibling.Measured
}

// noteTarget returns the target, and notes it in the question.
func (o *operator) noteTarget(e *evidence, k *kin, p *prediction) float64 {
	target := o.target(e, k, p)
	isMeasured := p.confidence == schemas.ConfidenceMeasured
	if e.what == mem {
		e.measured = isMeasured
	}
	// A change in a target that would not be advised is no cause for a revision.
	e.targets[e.what] = 0
	if e.what.isMemory() || isMeasured || e.RecommendTime != nil || target > e.asked {
		e.targets[e.what] = target
	}
	return target
}

// isStale reports whether enough has happened since a sibling was sized: a higher peak, far more runs, or a move into a window.
func isStale(s *state.SizingSibling, family *state.SizingFamily, ahead int) bool {
	ended := int(family.Ended - s.Ended)
	if ended == 0 {
		return false
	}
	hasMoreEvidence := s.Ended < family.RoseAt || ended >= int(max(s.Runs/2, s.Ended))
	if s.Window == 0 {
		return hasMoreEvidence // It had no advice, and so no place in a window.
	}
	before := zone(int(s.Ahead), int(s.Window))
	now := zone(ahead, int(s.Window)+2*ended)
	return now < before || (hasMoreEvidence && now != uncut)
}

// uncut is the zone behind the full and the mild cuts.
const uncut = 2

func zone(ahead, window int) int {
	at, _ := slices.BinarySearch([]int{window, mildWindows * window}, ahead+1)
	return at
}
