package placement

import (
	"slices"

	"gpucast/operators/placement/internal/ledger"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

const (
	// adviceMs is how long advice to start holds. It doubles each time that it lapses, maxDoublings times.
	adviceMs     = 10 * schemas.MinuteMs
	maxDoublings = 3
	// renewMs is how long before its expiry advice is replaced. Adapters go by the wall clock, which event time trails.
	renewMs = 2 * schemas.MinuteMs
	// Other advice holds for as long as the job has waited, within these limits.
	minWaitAdviceMs = schemas.HourMs
	maxWaitAdviceMs = schemas.DayMs
	// An expected start is revised when it has moved by this much and by a quarter of the wait, and at most this often.
	revisionMs = 10 * schemas.MinuteMs
	// adviceBytes is the room that a stored job keeps for its advice.
	adviceBytes = 32 << 10
)

// advisePlace reserves a choice. passed is the job ahead that does not fit, if there is one.
func (o *operator) advisePlace(j *job, choice ledger.Choice, passed *job) {
	o.change(j, func() {
		j.Stage, j.Slots, j.StartMs, j.EndMs = reserved, choice.Slots, o.nowMs, o.config.expectedEndMs(j, o.nowMs)
	})
	o.advise(j, choice.Slots, &schemas.Placement{
		Verdict: schemas.Verdict_VERDICT_PLACED, Candidates: choice.Candidates, Reasons: o.placeReasons(j, choice, passed),
		ExpectedStartMs: new(o.nowMs), ExpiresMs: new(o.nowMs + adviceMs<<min(j.Lapses, maxDoublings)),
	})
}

// waitStands reports whether a job has advice to wait that need not be renewed yet.
func (o *operator) waitStands(j *job) bool {
	return j.Advice.GetVerdict() == schemas.Verdict_VERDICT_WAIT && o.nowMs < j.Advice.GetExpiresMs()-renewMs
}

// adviseWait says nothing if the advice that stands is near enough.
func (o *operator) adviseWait(w *waiter) {
	var startMs *int64
	switch {
	case w.why == deferred:
		startMs = new(w.NotBeforeMs)
	case w.why == roomKept:
		startMs = new(w.QueuedMs + maxKeepMs)
	case w.sure:
		startMs = new(w.startMs)
	}
	if o.waitStands(w.job) && !o.moved(w.job, startMs) {
		if w.subject {
			o.setJobTimer(w.job) // It may have been its timer that made it a subject.
		}
		return
	}
	rank := o.queues[w.need.Partitions].ahead(w.job) + 1
	o.advise(w.job, nil, &schemas.Placement{
		Verdict: schemas.Verdict_VERDICT_WAIT, Reasons: o.waitReasons(w), QueueRank: new(int32(rank)),
		Candidates: o.waitCandidates(w), ExpectedStartMs: startMs, ExpiresMs: o.waitExpiry(w.job),
	})
}

// waitCandidates returns where a job is expected to start, and then where there is room now, for a scheduler that will not wait.
func (o *operator) waitCandidates(w *waiter) (candidates []*schemas.Candidate) {
	if o.config.Brief {
		return nil
	}
	scale := 1.0
	if w.sure {
		for _, slot := range w.slots[:min(len(w.slots), ledger.MaxCandidates)] {
			candidates, scale = append(candidates, &schemas.Candidate{Node: slot.Node, Gpus: slot.Gpus, Score: 1}), 0.9
		}
	}
	if w.why == noRoom {
		return candidates
	}
	for _, c := range o.ledger.Search(o.query(w.job)).Candidates {
		if len(candidates) < ledger.MaxCandidates && !slices.ContainsFunc(candidates, func(known *schemas.Candidate) bool { return known.Node == c.Node }) {
			c.Score *= scale
			candidates = append(candidates, c)
		}
	}
	return candidates
}

// moved reports whether an expected start has changed enough to be told. One that is no longer known is left to expire.
func (o *operator) moved(j *job, newMs *int64) bool {
	oldMs := j.Advice.ExpectedStartMs
	switch {
	case j.hasLearnedWait():
		return false
	case oldMs != nil && *oldMs < o.nowMs:
		return true
	case oldMs == nil || newMs == nil:
		return newMs != nil
	}
	return o.nowMs >= j.AdvisedMs+revisionMs && max(*oldMs-*newMs, *newMs-*oldMs) > max(revisionMs, (*newMs-o.nowMs)/4)
}

func (o *operator) waitExpiry(j *job) *int64 {
	return new(o.nowMs + min(max(o.nowMs-j.QueuedMs, minWaitAdviceMs), maxWaitAdviceMs))
}

func (o *operator) adviseUnfit(j *job) {
	advice := &schemas.Placement{Verdict: schemas.Verdict_VERDICT_NEVER_FITS, Reasons: withCaveats(j, j.Lack), ExpiresMs: o.waitExpiry(j)}
	if j.Lack == "" {
		advice.Verdict, advice.Reasons = schemas.Verdict_VERDICT_NO_INVENTORY, withCaveats(j, "no node inventory was given")
	}
	o.advise(j, nil, advice)
}

// advise makes advice the job's next revision.
func (o *operator) advise(j *job, slots []*schemas.Slot, advice *schemas.Placement) {
	o.expect(j, advice)
	advice.Mem, advice.Vram = o.config.memRequest(j), o.config.vramRequest(j)
	j.Advice, j.AdvisedMs = advice, o.nowMs
	o.setJobTimer(j)
	o.publish(j, slots, schemas.Outcome_OUTCOME_UNSPECIFIED)
}

// setJobTimer wakes a pending job to renew its advice, or sooner when something else about it will change.
func (o *operator) setJobTimer(j *job) {
	atMs := j.Advice.GetExpiresMs() - renewMs
	if j.KnownUntilMs != nil {
		atMs = min(atMs, *j.KnownUntilMs)
	}
	if j.Stage == waiting && j.NotBeforeMs > o.nowMs {
		atMs = min(atMs, j.NotBeforeMs)
	}
	if j.Stage == waiting && j.QueuedMs+maxKeepMs > o.nowMs && o.mix.urgentShare > 0 {
		atMs = min(atMs, j.QueuedMs+maxKeepMs)
	}
	o.env.SetTimer(jobTimer+j.Id, atMs)
}

// conclude tells what came of the advice that stands, given a job that is no longer pending.
func (o *operator) conclude(j *job, now *schemas.Job) {
	if j.Advice == nil {
		return
	}
	outcome := schemas.Outcome_OUTCOME_OVERRULED
	switch verdict := j.Advice.Verdict; {
	case now.StartMs == nil:
		outcome = schemas.Outcome_OUTCOME_WITHDRAWN
	case verdict == schemas.Verdict_VERDICT_NO_INVENTORY || (verdict == schemas.Verdict_VERDICT_PLACED && len(now.NodeList) == 0):
		outcome = schemas.Outcome_OUTCOME_STARTED
	case verdict == schemas.Verdict_VERDICT_PLACED && sameNodes(j.Slots, slices.Compact(slices.Sorted(slices.Values(now.NodeList)))):
		outcome = schemas.Outcome_OUTCOME_FOLLOWED
	}
	j.Advice.ExpiresMs = new(min(o.nowMs, j.Advice.GetExpiresMs()))
	o.publish(j, j.Slots, outcome)
	if now.EndMs == nil {
		o.keepResults(j, func(kept *state.PlacementResults) {
			kept.Placement, kept.PlacementMs = placementOf(j, j.Slots, outcome), o.nowMs
		})
	}
}

func (o *operator) publish(j *job, slots []*schemas.Slot, outcome schemas.Outcome) {
	if j.Revision == 0 && j.Advice.StartByMs != nil {
		j.FirstStartMs, j.FirstStartByMs = j.Advice.ExpectedStartMs, j.Advice.StartByMs
	}
	j.Revision++
	o.stored.Put(j.Id, j.PlacementJob)
	o.emit(&schemas.Record{Body: &schemas.Record_Placement{Placement: placementOf(j, slots, outcome)}})
}

// placementOf returns a job's latest advice in full.
func placementOf(j *job, slots []*schemas.Slot, outcome schemas.Outcome) *schemas.Placement {
	a := j.Advice
	return &schemas.Placement{
		Id: j.Id, Revision: j.Revision, JobId: j.Job.JobId, SchedulerId: j.Job.SchedulerID(), PodIds: j.Job.PodIds, Account: j.Job.Account,
		Partition: j.Job.HomePartition(), SubmitMs: j.SubmitMs, Need: j.Need, Slots: copiesOf(slots), Outcome: outcome,
		Verdict: a.Verdict, Reasons: a.Reasons, Candidates: a.Candidates, Mem: a.Mem, Vram: a.Vram,
		ExpiresMs: a.ExpiresMs, ExpectedStartMs: a.ExpectedStartMs, StartByMs: a.StartByMs, QueueRank: a.QueueRank,
		FirstStartMs: j.FirstStartMs, FirstStartByMs: j.FirstStartByMs,
	}
}

// copiesOf is for emitting a job's slots, whose GPUs may be guessed again afterwards.
func copiesOf(slots []*schemas.Slot) (copies []*schemas.Slot) {
	for _, slot := range slots {
		copies = append(copies, &schemas.Slot{Node: slot.Node, Gpus: slot.Gpus})
	}
	return copies
}
