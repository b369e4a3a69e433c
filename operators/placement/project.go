package placement

import (
	"cmp"
	"math"
	"slices"

	"gpucast/operators/placement/internal/ledger"
	"gpucast/schemas"
)

const (
	// projectedJobs is how many waiting jobs get an expected start: promptJobs at once, and the others at the next review.
	projectedJobs = 128
	promptJobs    = 32
	// projectionSteps bounds a projection's work, in jobs ended and in jobs held against a node.
	projectionSteps = 50_000
)

// A waiter is a job that was not placed, and what is expected of it.
type waiter struct {
	*job
	why delay
	// subject is true if it must have advice that stands by the end of the turn.
	subject bool
	// ready has the nodes that have room for their part of it. Once it has all, it has slots from startMs to endMs.
	ready          []string
	slots          []*schemas.Slot
	startMs, endMs int64
	// sure is false if startMs rests on a job of whose run time nothing is known.
	sure bool
}

// A projection plays the future on the ledger. Jobs end when they are expected to, and
// each node that they free goes to the first waiting job that it suits, however long that takes.
type projection struct {
	*operator
	trial *ledger.Trial
	fence bool
	atMs  int64
	sure  bool
	steps int
	queue []*waiter
	// started is in order of end.
	started []*waiter
	// stalled has the nodes that some job waits at.
	stalled []string
}

// reach returns how far down the queue a subject may be, and still get an expected start in this turn.
func reach(j *job) int {
	if j.Advice.GetExpectedStartMs() != 0 {
		return projectedJobs
	}
	return promptJobs
}

// project fills in when and where waiters in some pools are expected to start. With fence, it keeps that room for them.
func (o *operator) project(waiters []waiter, pools ledger.Pools, fence bool) {
	if len(waiters) == 0 {
		return
	}
	p := &projection{operator: o, trial: o.ledger.Try(), fence: fence, atMs: o.nowMs, sure: true}
	defer p.trial.Undo()
	for i := range waiters {
		w := &waiters[i]
		if w.why > behind || len(p.queue) == projectedJobs {
			continue
		}
		p.queue = append(p.queue, w)
		if w.need.Nodes > 1 || w.why == behind || fence {
			p.stalled = append(p.stalled, o.ledger.Fitting(&w.need, int(w.need.Nodes))...)
		}
	}
	p.offer(nil)
	o.ends.Ascend(func(j *job) bool {
		if o.ledger.PoolOfNode(j.Slots[0].Node).Meets(pools) {
			p.endStarted(j.EndMs)
			p.end(j, j.Slots, j.EndMs)
		}
		return p.goesOn()
	})
	p.endStarted(math.MaxInt64)
}

func (p *projection) goesOn() bool {
	return len(p.queue) > 0 && p.steps < projectionSteps && (p.sure || p.fence)
}

// endStarted ends the jobs that the projection itself has started, up to a time.
func (p *projection) endStarted(beforeMs int64) {
	for len(p.started) > 0 && p.started[0].endMs < beforeMs && p.goesOn() {
		w := p.started[0]
		p.started = p.started[1:]
		p.end(w.job, w.slots, w.endMs)
	}
}

func (p *projection) end(j *job, slots []*schemas.Slot, endMs int64) {
	if !p.goesOn() {
		return
	}
	_, known := p.config.runMs(j)
	p.atMs = endMs
	p.sure = p.sure && known
	p.steps++
	p.trial.Release(&j.need, slots)
	p.offer(slots)
}

// offer offers the freed nodes. The stalled ones are offered too at first, and whenever a job has left the queue.
func (p *projection) offer(freed []*schemas.Slot) {
	again := freed == nil
	for _, slot := range freed {
		p.stalled = append(p.stalled, slot.Node)
		again = p.offerNode(slot.Node) || again
	}
	for again && p.steps < projectionSteps {
		again = false
		slices.Sort(p.stalled)
		p.stalled = slices.Compact(p.stalled)
		for _, name := range p.stalled {
			again = p.offerNode(name) || again
		}
	}
}

// offerNode reports whether a job has started.
func (p *projection) offerNode(name string) bool {
	i := slices.IndexFunc(p.queue, func(w *waiter) bool { p.steps++; return p.ledger.Suits(&w.need, name) })
	if i < 0 || !p.ledger.Fits(&p.queue[i].need, name) {
		return false
	}
	w := p.queue[i]
	if at, found := slices.BinarySearch(w.ready, name); !found {
		w.ready = slices.Insert(w.ready, at, name)
	}
	if len(w.ready) < int(w.need.Nodes) {
		return false
	}
	for _, name := range w.ready {
		w.slots = append(w.slots, p.ledger.Guess(&w.need, name))
	}
	w.startMs, w.endMs, w.sure = p.atMs, p.config.expectedEndMs(w.job, p.atMs), p.sure
	p.trial.Take(&w.need, w.slots)
	if p.fence {
		p.trial.Fence(w.slots, p.atMs)
	}
	p.queue = slices.Delete(p.queue, i, i+1)
	p.started = insert(p.started, w, func(a, b *waiter) int { return cmp.Compare(a.endMs, b.endMs) })
	return true
}
