// Package waits learns how long jobs wait, from the queue as it stood when each became eligible. It needs no inventory.
// It must follow the jobs operator, and come before sizing and placement, which pass its answers on.
package waits

import (
	"cmp"
	"math"

	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

const (
	// Past these bounds the earliest jobs, and the longest unused groups, are forgotten.
	maxJobs   = 2_000_000
	maxGroups = 100_000
	// freshMs is how soon after it became eligible a job must be seen, for the queue to be as it met it.
	freshMs = 2 * schemas.MinuteMs
	// An answer is revised when its median has passed. That is at least this far ahead, and a quarter of the time waited.
	leastRevisionMs = schemas.MinuteMs
)

// New returns the operator.
func New() streams.Spec {
	return streams.Spec{Name: "waits", Build: func(env *streams.Env) streams.Operator {
		o := &operator{
			env: env, jobs: streams.OpenTable[*state.WaitsJob](env, "jobs", 1), groups: streams.OpenTable[*state.WaitsGroup](env, "groups", 1),
			inventory: openInventory(env), learner: openLearner(env),
		}
		o.loadQueue()
		return o
	}}
}

type operator struct {
	env *streams.Env
	// jobs is keyed by attempt, and groups as [entry.keys] are.
	jobs      *streams.Table[*state.WaitsJob]
	groups    *streams.Table[*state.WaitsGroup]
	inventory *inventory
	learner   *learner
	// queue follows from jobs.
	queue *queue
	nowMs int64
}

func (o *operator) Step(r *schemas.Record) {
	// History that comes behind a live clock says nothing of today's queue.
	if r.Repeat || o.env.Superseded() {
		return
	}
	o.nowMs = max(r.TimeMs, o.env.ClockMs())
	switch body := r.Body.(type) {
	case *schemas.Record_Attempt:
		o.follow(body.Attempt)
	case *schemas.Record_Node:
		o.inventory.add(body.Node)
	case *schemas.Record_Query:
		o.emit(&schemas.Wait{Id: body.Query.Id, Choices: o.choices(body.Query.Job)})
	case *schemas.Record_Erase:
		o.erase(body.Erase.User)
	}
}

// follow does as the scheduler says.
func (o *operator) follow(a *schemas.Attempt) {
	known := o.queue.entries[a.Id]
	isNew := a.PreviousPhase < schemas.Phase_PHASE_PENDING
	if known == nil && !isNew && a.Phase >= schemas.Phase_PHASE_ENDED {
		return
	}
	e := newEntry(a.Id, rowOf(a, o.nowMs))
	if known != nil {
		e.carryOn(known)
		o.remove(known)
	}
	switch {
	case a.Phase == schemas.Phase_PHASE_PENDING:
		o.wait(e, known)
		return
	case known != nil && known.StartMs == 0:
		o.leaveQueue(e, a.Job)
	case known == nil && isNew && e.StartMs != 0 && o.nowMs-e.EligibleMs <= freshMs:
		// It started between two polls. Leaving such jobs out would make every wait seem long.
		o.learner.remember(e, o.inputs(e), e.EligibleMs, o.nowMs, 0)
		o.leaveQueue(e, a.Job)
	}
	switch {
	case a.Phase == schemas.Phase_PHASE_RUNNING:
		o.put(e)
		o.notePeaks(e)
		o.setTimer(e, schemas.MaxTimeMs)
	case e.StartMs != 0:
		o.noteEnd(e, a.Job.GetEndMs())
		fallthrough
	default:
		o.env.CancelTimer(a.Id)
	}
}

// wait puts a job in the queue, and answers for it unless nothing has changed that bears on its wait.
func (o *operator) wait(e, before *entry) {
	if before != nil && before.StartMs == 0 && !e.differsFrom(before, o.nowMs) {
		e.PlannedMs = before.PlannedMs
		o.put(e)
		return
	}
	isFirst := before == nil
	if isFirst {
		e.Turn = o.groups.Get(e.keys[ofLike]).GetStarts() + o.queue.tally(e.keys[ofLike]).waiting
	}
	o.emit(o.answer(e, isFirst))
	if isFirst {
		o.noteArrival(e)
	}
}

// answer says when a job that is not in the queue should start, learns, and puts the job in.
func (o *operator) answer(e *entry, isFirst bool) *schemas.Wait {
	inputs := o.inputs(e)
	o.learner.remember(e, inputs, o.nowMs, o.nowMs, o.queue.tally(e.keys[ofLike]).waiting)
	choice := o.choiceFor(e, inputs)
	leastMs := max(leastRevisionMs, (o.nowMs-e.EligibleMs)/4)
	if isFirst {
		e.FirstLateMs = o.nowMs + choice.P90S*schemas.SecondMs
	} else {
		choice.P50S = max(choice.P50S, leastMs/schemas.SecondMs)
		choice.P90S = max(choice.P90S, choice.P50S)
	}
	o.put(e)
	o.setTimer(e, o.nowMs+max(leastMs, choice.P50S*schemas.SecondMs))
	return &schemas.Wait{Id: e.id, Choices: []*schemas.WaitChoice{choice}}
}

func (o *operator) emit(wait *schemas.Wait) {
	o.env.Emit(&schemas.Record{Cluster: o.env.Key(), TimeMs: o.nowMs, Body: &schemas.Record_Wait{Wait: wait}})
}

// setTimer wakes a job at a time, or sooner if its source loses sight of it.
func (o *operator) setTimer(e *entry, atMs int64) {
	atMs = min(atMs, cmp.Or(e.KnownUntilMs, schemas.MaxTimeMs))
	if atMs == schemas.MaxTimeMs {
		o.env.CancelTimer(e.id)
		return
	}
	o.env.SetTimer(e.id, atMs)
}

// Wake revises the answer for a job whose median has passed, or forgets one that is no longer watched.
func (o *operator) Wake(id string, _ int64) {
	o.nowMs = o.env.ClockMs()
	e := o.queue.entries[id]
	if e == nil {
		return
	}
	o.remove(e)
	switch {
	case e.KnownUntilMs != 0 && e.KnownUntilMs <= o.nowMs:
		o.learner.close(e, e.KnownUntilMs, false)
	case e.StartMs == 0:
		wait := o.answer(e, false)
		wait.Overdue = true
		o.emit(wait)
	default:
		o.put(e)
	}
}

func (o *operator) leaveQueue(e *entry, job *schemas.Job) {
	if e.StartMs == 0 {
		o.learner.close(e, cmp.Or(job.GetEndMs(), o.nowMs), false)
		return
	}
	o.learner.close(e, e.StartMs, true)
	o.noteStart(e, job.Account)
}

func (o *operator) put(e *entry) {
	o.queue.add(e)
	o.jobs.Put(e.id, e.WaitsJob)
	if o.jobs.Len() <= maxJobs {
		return
	}
	o.env.Count("evicted_waits", len(o.jobs.Trim(maxJobs, (*state.WaitsJob).GetEligibleMs)))
	o.loadQueue()
}

func (o *operator) loadQueue() {
	o.queue = newQueue()
	for id, job := range o.jobs.Scan("") {
		o.queue.add(newEntry(id, job))
	}
}

func (o *operator) remove(e *entry) {
	o.queue.remove(e)
	o.jobs.Delete(e.id)
}

// erase forgets a user's groups. Their jobs still take up the cluster, so those stay, as nobody's.
func (o *operator) erase(user string) {
	for key := range o.groups.Scan(userPrefix(user)) {
		o.groups.Delete(key)
	}
	for id, job := range o.jobs.Scan("") {
		if job.User == user {
			o.queue.remove(o.queue.entries[id])
			job.User = ""
			o.put(newEntry(id, job))
		}
	}
}

// doublings is the scale on which waits are learned: 0 for none, 1 for a minute, and about 10 for a day.
func doublings(ms int64) float64 { return math.Log2(1 + float64(max(0, ms))/float64(schemas.MinuteMs)) }

// secondsOf is the inverse of doublings, up to about a year.
func secondsOf(doublings float64) int64 {
	return int64(math.Ceil(60 * (math.Exp2(min(doublings, 19)) - 1)))
}
