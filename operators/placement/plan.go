package placement

import (
	"maps"
	"slices"

	"gpucast/operators/placement/internal/ledger"
)

const (
	// A plan looks at the first queueDepth jobs of each queue, and at planDepth in all.
	queueDepth = 256
	planDepth  = 1024
	// maxMisfits is how many needs that did not fit a plan remembers, to pass over larger ones.
	maxMisfits = 32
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
	pools ledger.Pools
	// heads has the first job of each queue that did not fit. Fences protect the first fencedHeads of them.
	heads       []*job
	fencedHeads int
	misfits     []*ledger.Need
}

// A group is the queues that compete with each other, and where.
type group struct {
	queues []string
	pools  ledger.Pools
}

// plan goes through the queues that the turn bears on.
func (o *operator) plan() {
	o.extendOverdue()
	slices.SortFunc(o.subjects, byRank)
	o.subjects = slices.Compact(o.subjects)
	names := slices.Collect(maps.Keys(o.queues))
	if !o.review {
		g := group{pools: o.changed}
		o.gather(&g, names)
		o.planGroup(g, o.subjects)
		// Looking ahead costs more than placing, so the other jobs' expected starts are checked only now and then.
		if len(o.queues) > 0 {
			o.within(reviewTimer, revisionMs)
		}
		return
	}
	for slices.Sort(names); len(names) > 0; {
		g := group{queues: []string{names[0]}}
		g.pools.Add(o.ledger.PoolsOf(names[0]))
		names = o.gather(&g, names[1:])
		o.planGroup(g, slices.DeleteFunc(slices.Clone(o.subjects), func(j *job) bool { return !slices.Contains(g.queues, j.need.Partitions) }))
	}
}

// gather moves the queues that compete with a group into it, and returns the others.
func (o *operator) gather(g *group, names []string) []string {
	for before := -1; len(names) != before; {
		before = len(names)
		names = slices.DeleteFunc(names, func(name string) bool {
			pools := o.ledger.PoolsOf(name)
			if !pools.Meets(g.pools) {
				return false
			}
			g.queues = append(g.queues, name)
			g.pools.Add(pools)
			return true
		})
	}
	return names
}

func (o *operator) planGroup(g group, subjects []*job) {
	p := &pass{operator: o, pools: g.pools}
	lineup, front := o.lineup(g.queues, subjects)
	// left has the jobs that go on waiting. The first unadvised of them take in all at the front that need advice.
	left, unadvised := lineup[:0], 0
	for i, w := range lineup {
		var placed bool
		w.why, placed = p.try(w.job)
		if placed {
			continue
		}
		left = append(left, w)
		if i < front && (o.review || (w.subject && !o.waitStands(w.job) && len(left) <= reach(w.job))) {
			unadvised = len(left)
		}
	}
	o.ledger.Unfence()
	o.project(left[:unadvised], g.pools, false)
	for i := range left {
		if i < unadvised || left[i].subject {
			o.adviseWait(&left[i])
		}
	}
}

// lineup returns the jobs to look at, in order: those at the front of the queues, which it counts, and then the other subjects.
func (o *operator) lineup(queues []string, subjects []*job) (lineup []waiter, front int) {
	lineup = o.scratch[:0]
	for _, name := range queues {
		if q := o.queues[name]; q != nil {
			lineup = q.lineUp(lineup, o.depth(q, subjects))
		}
	}
	order := func(a, b waiter) int { return byRank(a.job, b.job) }
	if len(queues) > 1 {
		slices.SortFunc(lineup, order)
	}
	front = min(len(lineup), planDepth)
	lineup = lineup[:front]
	for _, j := range subjects {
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

// depth returns how much of a queue to look at. Unless room has been freed, the others
// matter only to a subject: those ahead of it if it gets an expected start, and else the first.
func (o *operator) depth(q *queue, subjects []*job) int {
	if o.freed || o.review {
		return queueDepth
	}
	needed := 1
	for _, j := range subjects {
		if ahead := q.ahead(j); ahead < reach(j) {
			needed = max(needed, ahead+1)
		}
	}
	return needed
}

func (o *operator) query(j *job) ledger.Query {
	return ledger.Query{
		Need: &j.need, EndMs: o.config.latestEndMs(j, o.nowMs), Spread: j.need.Shared && o.burst(j) == 0, BestFit: !o.config.uses(Packing),
		Brief: o.config.Brief,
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
	// Ends are too uncertain to say which shared GPU will be free first, so all are left to drain.
	if head >= 0 && p.heads[head].need.Urgent && j.need.Shared && choice.Joins {
		return behind, false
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
			p.project([]waiter{{job: p.heads[p.fencedHeads]}}, p.pools, true)
		}
		choice = p.ledger.Search(query)
	}
	switch {
	case choice.Slots != nil:
	case p.fencedHeads > 0 && len(p.ledger.Fitting(query.Need, int(query.Nodes))) == int(query.Nodes):
		return choice, behind
	case len(p.misfits) < maxMisfits:
		p.misfits = append(slices.DeleteFunc(p.misfits, func(larger *ledger.Need) bool { return larger.Covers(query.Need) }), query.Need)
	}
	return choice, noRoom
}
