package placement

import (
	"slices"

	"gpucast/operators/placement/internal/ledger"
	"gpucast/schemas/state"
)

const (
	// A plan looks at the first queueDepth jobs of each queue, and at planDepth in all.
	queueDepth = 256
	planDepth  = 1024
	// maxMisfits is how many needs that did not fit a plan remembers, to pass over larger ones.
	maxMisfits = 16

	// reviewKey is the row of the due table with the time from which all expected starts may be reviewed again.
	reviewKey = "review"
)

// A delay is why a job is not advised to start.
type delay int

const (
	noRoom delay = iota
	behind
	deferred
	roomKept
)

// A pass goes through the waiting jobs once, in order, and places each that may start.
type pass struct {
	*operator
	// heads has the first job of each queue that did not fit. Fences protect the first fencedHeads of them.
	heads       []*job
	fencedHeads int
	misfits     []*ledger.Need
}

func (o *operator) plan() {
	o.extendOverdue()
	p := &pass{operator: o}
	lineup, front := o.lineup()
	// left has the jobs that go on waiting. The first unadvised of them take in all at the front that need advice.
	left, unadvised, inFront := lineup[:0], 0, 0
	for i, w := range lineup {
		var placed bool
		if w.why, placed = p.try(w.job); placed {
			continue
		}
		if left = append(left, w); i < front {
			inFront = len(left)
			if !o.waitStands(w.job) {
				unadvised = len(left)
			}
		}
	}
	o.ledger.Unfence()
	// Looking ahead costs more than placing, so all expected starts are reviewed only now and then.
	if inFront > 0 && o.nowMs >= o.due.Get(reviewKey).GetMs() {
		o.due.Put(reviewKey, &state.Instant{Ms: o.nowMs + revisionMs})
		unadvised = inFront
	}
	o.project(left[:unadvised], false)
	for i := range left {
		if i < unadvised || left[i].subject {
			o.adviseWait(&left[i])
		}
	}
}

// lineup returns the jobs to look at, in order: those at the front of the queues, which it counts, and then the other subjects.
func (o *operator) lineup() (lineup []waiter, front int) {
	lineup = o.scratch[:0]
	for _, queue := range o.queues {
		for _, j := range queue[:min(len(queue), queueDepth)] {
			lineup = append(lineup, waiter{job: j})
		}
	}
	order := func(a, b waiter) int { return byRank(a.job, b.job) }
	if len(o.queues) > 1 {
		slices.SortFunc(lineup, order)
	}
	front = min(len(lineup), planDepth)
	lineup = lineup[:front]
	slices.SortFunc(o.subjects, byRank)
	for _, j := range slices.Compact(o.subjects) {
		if i, found := slices.BinarySearchFunc(lineup[:front], waiter{job: j}, order); found {
			lineup[i].subject = true
		} else if j.Stage == waiting {
			lineup = append(lineup, waiter{job: j, subject: true})
		}
	}
	if i := slices.IndexFunc(lineup[:front], func(w waiter) bool { return w.job == o.lapsed }); i >= 0 {
		lapsed := lineup[i]
		copy(lineup[i:front], lineup[i+1:front])
		lineup[front-1] = lapsed
	}
	o.scratch = lineup
	return lineup, front
}

func (o *operator) query(j *job) ledger.Query {
	return ledger.Query{
		Need: &j.need, EndMs: o.config.latestEndMs(j, o.nowMs), Spread: j.need.Shared && o.burst(j) == 0, BestFit: !o.config.uses(Packing),
	}
}

// try places a job, or says why not.
func (p *pass) try(j *job) (why delay, placed bool) {
	if j.NotBeforeMs > p.nowMs {
		return deferred, false
	}
	head := slices.IndexFunc(p.heads, func(h *job) bool { return h.need.Partitions == j.need.Partitions })
	if head >= 0 && !p.config.uses(Backfill) {
		return behind, false
	}
	choice, why := p.search(j)
	if choice.Slots == nil {
		if head < 0 {
			p.heads = append(p.heads, j)
		}
		return why, false
	}
	if !choice.Joins && p.keepsRoomFrom(j) {
		return roomKept, false
	}
	var passed *job
	if head >= 0 {
		passed = p.heads[head]
	}
	p.advisePlace(j, choice, passed)
	return why, true
}

// search finds room that no job ahead is expected to need while this one runs.
func (p *pass) search(j *job) (ledger.Choice, delay) {
	if slices.ContainsFunc(p.misfits, j.need.Covers) {
		return ledger.Choice{}, noRoom
	}
	query := p.query(j)
	choice := p.ledger.Search(query)
	// Most often nothing fits behind a job that does not, so fences are put up only once something does.
	if choice.Slots != nil && p.fencedHeads < len(p.heads) {
		for ; p.fencedHeads < len(p.heads); p.fencedHeads++ {
			p.project([]waiter{{job: p.heads[p.fencedHeads]}}, true)
		}
		choice = p.ledger.Search(query)
	}
	switch {
	case choice.Slots != nil:
	case p.fencedHeads > 0 && len(p.ledger.Fitting(query.Need, int(query.Nodes))) == int(query.Nodes):
		return choice, behind
	case len(p.misfits) < maxMisfits:
		p.misfits = append(p.misfits, query.Need)
	}
	return choice, noRoom
}
