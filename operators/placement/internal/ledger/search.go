package ledger

import (
	"cmp"
	"math"
	"slices"

	"gpucast/schemas"
)

// MaxCandidates is how many nodes a search ranks.
const MaxCandidates = 8

// What each thing adds to a node's cost, which is in GPUs of expected waste.
const (
	strandedCost = 0.15
	priceCost    = 0.1
	// emptinessCost breaks near ties toward the fuller node, which keeps others whole for large jobs.
	emptinessCost = 0.03
	cpuRoomCost   = 0.001
	// These outweigh any waste.
	distanceCost = 4
	crowdingCost = 2
	silenceCost  = 100
)

// A Query asks where a job should run.
type Query struct {
	*Need
	// EndMs is the time by which the job will have ended, which decides whether fences hold for it.
	EndMs int64
	// Spread gives a job that could share a GPU one of its own, if there is one. Otherwise it joins others.
	Spread bool
	// BestFit goes by what is left free, in place of the expected waste.
	BestFit bool
	// Brief leaves out the candidates.
	Brief bool
}

// A Choice is the answer to a query.
type Choice struct {
	// Slots is nil unless all of the job's nodes fit.
	Slots      []*schemas.Slot
	Candidates []*schemas.Candidate
	// Joins is true if another job is on one of the GPUs.
	Joins bool
	// Linked is true if there are several GPUs on each node, all joined by NVLink.
	Linked bool
	// Silent is true if one of the nodes has stopped reporting.
	Silent bool
}

type option struct {
	*node
	cost float64
}

func (a option) before(b option) bool {
	return a.cost < b.cost || (a.cost == b.cost && a.index < b.index)
}

// Search returns the nodes and GPUs that cost least. Ties go to the node that was added first.
func (l *Ledger) Search(q Query) Choice {
	l.prepare()
	var options []option
	if q.Nodes > 1 {
		options = l.together(&q)
	} else {
		options = l.cheapest(&q)
	}
	var choice Choice
	for i, o := range options {
		l.cost(o.node, &q, math.Inf(1))
		gpus, score := slices.Sorted(slices.Values(l.picked)), 1.0
		if i < int(q.Nodes) {
			choice.add(o.node, gpus)
		} else {
			score = max(0.01, 0.9/(1+10*(o.cost-options[0].cost)))
		}
		if i < MaxCandidates && !q.Brief {
			choice.Candidates = append(choice.Candidates, &schemas.Candidate{Node: o.spec.Name, Gpus: gpus, Score: score})
		}
	}
	return choice
}

func (c *Choice) add(n *node, gpus []int32) {
	c.Linked = len(gpus) > 1 && n.kind.wiring.gpus > 0 && (c.Linked || c.Slots == nil)
	for i, g := range gpus {
		c.Joins = c.Joins || n.gpus[g].milli < WholeGPU
		if c.Linked {
			least, _ := n.kind.wiring.toAll(g, gpus[:i])
			c.Linked = least >= nvlinked
		}
	}
	c.Slots, c.Silent = append(c.Slots, &schemas.Slot{Node: n.spec.Name, Gpus: gpus}), c.Silent || n.silent
}

// withRoom returns the nodes other than spares that may have room for need.
func (l *Ledger) withRoom(need *Need) bitset {
	switch {
	case need.GPUs == 0:
		return l.begun
	case need.GPUMilli < WholeGPU:
		return l.open
	}
	return l.whole
}

func (l *Ledger) cheapest(q *Query) []option {
	var best []option
	worst, most := math.Inf(1), MaxCandidates
	if q.Brief {
		most = 1
	}
	keep := func(o option) bool {
		at := len(best)
		for at > 0 && o.before(best[at-1]) {
			at--
		}
		if at == most {
			return false
		}
		if best == nil {
			best = make([]option, 0, most)
		}
		best = slices.Insert(best[:min(len(best), most-1)], at, o)
		if len(best) == most {
			worst = best[most-1].cost
		}
		return true
	}
	p := l.partition(q.Partitions)
	for i := range both(p.nodes, l.withRoom(q.Need)) {
		if cost, ok := l.cost(l.nodes[i], q, worst); ok {
			keep(option{l.nodes[i], cost})
		}
	}
	for _, k := range p.kinds {
		if len(k.spares) == 0 {
			continue
		}
		cost, ok := l.cost(l.nodes[k.spares[0]], q, worst)
		for i := 0; ok && i < len(k.spares); i++ {
			ok = keep(option{l.nodes[k.spares[i]], cost})
		}
	}
	return best
}

// cost returns what it would cost to put q on a node, and leaves the GPUs in l.picked.
// It returns false if q does not fit, or costs more than limit.
func (l *Ledger) cost(n *node, q *Query, limit float64) (float64, bool) {
	r := &n.room
	if n.fence != nil && q.EndMs > n.fenceMs {
		r = n.fence
	}
	if q.GPUMilli > r.mostMilli || r.hosts(q.Need, n.kind) != None || (q.GPUs == 0 && r.obstacle(q.Need, n.kind) != None) {
		return 0, false
	}
	l.pick(r, q)
	if len(l.picked) < int(q.GPUs) {
		return 0, false
	}
	cost := 0.0
	if n.silent {
		cost = silenceCost
	}
	if q.GPUs > 1 {
		cost += distanceCost * n.kind.wiring.gather(l.picked, int(q.GPUs))
		l.picked = l.picked[:q.GPUs]
	}
	gpuShare, cpuShare := float64(r.sumMilli)/float64(WholeGPU*max(1, l.modelSize.GPUs)), 0.0
	if n.spec.Cpus != nil {
		cpuShare = float64(r.cpuMilli) / float64(max(1, l.modelSize.CPUMilli))
	}
	usable := r.usable
	for _, i := range l.picked {
		g := &r.gpus[i]
		cost += l.gpuCost(g, q)
		usable -= float64(q.GPUMilli)/WholeGPU + l.model.Gap(g.milli-q.GPUMilli) - l.model.Gap(g.milli)
	}
	if q.BestFit {
		cost += gpuShare + cpuShare
		return cost, cost <= limit
	}
	cost += emptinessCost*gpuShare - strandedCost*r.stranded
	if r.sumMilli == 0 {
		cost += cpuRoomCost * cpuShare
	}
	if cost > limit {
		return 0, false
	}
	cost += strandedCost * l.model.Stranded(r.cpuMilli-q.CPUMilli, r.memBytes-n.kind.memNeeded(q.Need), usable)
	return cost, cost <= limit
}

// pick leaves in l.picked the GPUs that suit q, cheapest first; or only the cheapest if q needs one.
func (l *Ledger) pick(r *room, q *Query) {
	l.picked = l.picked[:0]
	if q.GPUs == 0 {
		return
	}
	var last *gpu
	least := math.Inf(1)
	for i := range r.gpus {
		g := &r.gpus[i]
		switch {
		case g.milli < q.GPUMilli || (q.GPUs == 1 && last != nil && g.milli == last.milli && g.card == last.card) || g.obstacle(q.Need) != None:
		case q.GPUs > 1:
			l.picked = append(l.picked, int32(i))
		default:
			last = g
			if cost := l.gpuCost(g, q) + g.tightness(); cost < least {
				least, l.picked = cost, append(l.picked[:0], int32(i))
			}
		}
	}
	if len(l.picked) > int(q.GPUs) {
		slices.SortStableFunc(l.picked, func(a, b int32) int {
			return cmp.Compare(l.gpuCost(&r.gpus[a], q)+r.gpus[a].tightness(), l.gpuCost(&r.gpus[b], q)+r.gpus[b].tightness())
		})
	}
}

// tightness breaks ties between one node's GPUs toward the fuller.
func (g *gpu) tightness() float64 { return 1e-9 * float64(g.milli) }

// gpuCost returns what it costs to put q on one GPU, apart from the rest of its node.
func (l *Ledger) gpuCost(g *gpu, q *Query) (cost float64) {
	if q.Shared && q.Spread == (g.milli < WholeGPU) {
		cost = crowdingCost
	}
	if q.BestFit {
		return cost
	}
	return cost + l.model.Gap(g.milli-q.GPUMilli) - l.model.Gap(g.milli) + priceCost*g.card.price*float64(q.GPUMilli)/WholeGPU
}
