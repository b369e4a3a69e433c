package ledger

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// together returns the nodes for a job that needs several: of one GPU model if it can
// be, and near each other in the order of their names, which is how racks are filled.
func (l *Ledger) together(q *Query) []option {
	const mixedCost, spreadCost = 50, 1
	p, count := l.partition(q.Partitions), int(q.Nodes)
	if len(l.Fitting(q.Need, count)) < count {
		return nil
	}
	var fitting []option
	// places has their places in the order; sums and changes are running totals of cost and of changes of model.
	var places, changes []int
	sums := []float64{0}
	for place, n := range l.inPlaceOrder() {
		if n.spec.Unavailable || !p.nodes.has(n.index) {
			continue
		}
		if cost, ok := l.cost(n, q, math.Inf(1)); ok {
			changed := 0
			if last := len(fitting) - 1; last >= 0 {
				changed = changes[last]
				if q.GPUs > 0 && fitting[last].model() != n.model() {
					changed++
				}
			}
			fitting = append(fitting, option{n, cost})
			places = append(places, place)
			changes = append(changes, changed)
			sums = append(sums, sums[len(sums)-1]+cost)
		}
	}
	var best []option
	least := math.Inf(1)
	for first, last := 0, count-1; last < len(fitting); first, last = first+1, last+1 {
		span := places[last] - places[first] + 1
		cost := (sums[last+1]-sums[first])/float64(count) + spreadCost*(1-float64(count)/float64(span)) + mixedCost*float64(changes[last]-changes[first])
		// The margin keeps the totals' rounding from breaking ties.
		if cost < least-1e-9 {
			best, least = fitting[first:last+1], cost
		}
	}
	return best
}

// Fitting returns up to limit nodes that have room for their part of need now, fences aside.
func (l *Ledger) Fitting(need *Need, limit int) []string {
	var found []int
	p := l.partition(need.Partitions)
	for i := range both(p.nodes, l.withRoom(need)) {
		if n := l.nodes[i]; len(found) < limit && n.obstacle(need, n.kind) == None {
			found = append(found, i)
		}
	}
	for _, k := range p.kinds {
		if len(k.spares) > 0 && k.empty.obstacle(need, k) == None {
			found = append(found, k.spares[:min(limit, len(k.spares))]...)
		}
	}
	slices.Sort(found)
	names := make([]string, min(limit, len(found)))
	for i := range names {
		names[i] = l.nodes[found[i]].spec.Name
	}
	return names
}

func (n *node) model() string {
	if len(n.gpus) == 0 {
		return ""
	}
	return n.gpus[0].card.model
}

func (l *Ledger) inPlaceOrder() []*node {
	if l.byPlace == nil {
		stem := func(n *node) string { return strings.TrimRight(n.spec.Name, "0123456789") }
		l.byPlace = slices.SortedFunc(slices.Values(l.nodes), func(a, b *node) int {
			return cmp.Or(strings.Compare(a.model(), b.model()), strings.Compare(stem(a), stem(b)),
				cmp.Compare(len(a.spec.Name), len(b.spec.Name)), strings.Compare(a.spec.Name, b.spec.Name))
		})
	}
	return l.byPlace
}
