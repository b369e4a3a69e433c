package ledger

import "slices"

// Pools is a set of pools. A pool is the nodes of partitions that overlap, so jobs in
// different pools never compete. A set holds until the inventory changes.
type Pools struct{ ids bitset }

// Meets reports whether the sets have a pool in common.
func (p Pools) Meets(other Pools) bool {
	for range both(p.ids, other.ids) {
		return true
	}
	return false
}

// Add adds the pools of other to a set that was made by Add alone.
func (p *Pools) Add(other Pools) {
	for id := range both(other.ids, other.ids) {
		p.ids.set(id, true)
	}
}

// PoolsOf returns the pools in which a job of those partitions may run.
func (l *Ledger) PoolsOf(partitions string) Pools { return l.partition(partitions).pools }

// PoolOfNode returns no pool for a node that is unknown.
func (l *Ledger) PoolOfNode(name string) Pools {
	n := l.byName[name]
	if n == nil {
		return Pools{}
	}
	l.findPools()
	return n.kind.pool
}

// findPools joins the kinds that have a partition in common.
func (v *inventory) findPools() {
	if v.pooled {
		return
	}
	v.pooled = true
	parents, firstWith := make([]int, len(v.kinds)), map[string]int{}
	root := func(i int) int {
		for parents[i] != i {
			parents[i], i = parents[parents[i]], parents[i]
		}
		return i
	}
	// A kind that names no partition is in all of them.
	one := slices.ContainsFunc(v.kinds, func(k *kind) bool { return len(k.partitions) == 0 })
	for i := 0; i < len(v.kinds) && !one; i++ {
		parents[i] = i
		for _, name := range v.kinds[i].partitions {
			if first, seen := firstWith[name]; seen {
				parents[root(i)] = root(first)
			} else {
				firstWith[name] = i
			}
		}
	}
	ids := map[int]int{}
	for i, k := range v.kinds {
		id, seen := ids[root(i)]
		if !seen {
			id = len(ids)
			ids[root(i)] = id
		}
		k.pool = Pools{}
		k.pool.ids.set(id, true)
	}
}
