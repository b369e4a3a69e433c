package sizing

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpucast/operators/sizing/internal/history"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// This file keeps track of each family's unfinished jobs, and revises the advice on those that wait as others end.

const (
	// revisedAtOnce bounds the waiting siblings that are looked at when one ends. Those further back get their turn as the queue moves.
	revisedAtOnce = 64
	// markedRise is the factor by which a label must exceed its family's highest to have every waiting sibling revised.
	markedRise = 1.1
)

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
		Targets: slices.Clone(q.targets[:]), Measured: q.measured,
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
	o.open.PutUnpacked(id, open)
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
	// A scan would list every waiting job of the family, to look at only the first few.
	next, found := o.siblings.First(key)
	for ; found && strings.HasPrefix(next, key) && ahead-int(family.Running) < revisedAtOnce; next, found = o.siblings.First(next + "\x00") {
		sibling := o.siblings.Get(next)
		if isStale(sibling, family, ahead) {
			open := o.open.Get(sibling.Attempt)
			open.AsOfMs, open.Ahead = max(atMs, o.env.ClockMs()), int32(ahead)
			q := o.questionOn(open, sibling.Job, o.workloads.peek(sibling.Job, source{}))
			if o.hasNewTargets(q, sibling) {
				// The bounds of its submission are the ones that calibrate later submissions', so those are kept.
				o.publish(sibling.Attempt, open, q)
			}
			o.open.PutUnpacked(sibling.Attempt, open)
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
