package ledger

import (
	"cmp"
	"slices"

	"gpucast/schemas"
)

// An Obstacle is why a node does not fit. They are checked in this order.
type Obstacle int

// The obstacles.
const (
	Partition Obstacle = iota
	CPUs
	Memory
	GPUCount
	GPUModel
	VRAM
	NodeCount
	None
)

// EverFits returns None if need would fit with every node empty and well.
// Otherwise it returns what stopped the node that came nearest.
func (l *Ledger) EverFits(need *Need) Obstacle {
	nearest, fitting := Partition, 0
	for _, k := range l.partition(need.Partitions).kinds {
		obstacle := k.empty.obstacle(need, k)
		if obstacle == None {
			fitting += k.members
			if fitting >= int(need.Nodes) {
				return None
			}
			obstacle = NodeCount
		}
		nearest = max(nearest, obstacle)
	}
	return nearest
}

func (r *room) hosts(need *Need, k *kind) Obstacle {
	switch {
	case need.CPUMilli > r.cpuMilli:
		return CPUs
	case k.memNeeded(need) > r.memBytes:
		return Memory
	}
	return None
}

func (r *room) obstacle(need *Need, k *kind) Obstacle {
	if obstacle := r.hosts(need, k); obstacle != None {
		return obstacle
	}
	switch {
	case k.gpus < need.GPUs:
		return GPUCount
	case need.GPUs > 0:
	case len(need.Models) == 0 || slices.ContainsFunc(r.gpus, func(g gpu) bool { return g.card.accepted(need) }):
		return None
	default:
		return GPUModel
	}
	nearest, fitting := GPUCount, int32(0)
	for i := range r.gpus {
		if obstacle := r.gpus[i].obstacle(need); obstacle != None {
			nearest = max(nearest, obstacle)
			continue
		}
		fitting++
		if fitting == need.GPUs {
			return None
		}
	}
	return nearest
}

func (g *gpu) obstacle(need *Need) Obstacle {
	switch {
	case g.out || need.GPUMilli > g.milli || (need.Shared && g.urgent > 0) || (need.Urgent && g.shared > 0):
		return GPUCount
	case !g.card.accepted(need):
		return GPUModel
	case need.VRAMBytes > g.vramBytes:
		return VRAM
	}
	return None
}

// Suits reports whether a node would take its part of need once it was empty.
func (l *Ledger) Suits(need *Need, name string) bool {
	n := l.byName[name]
	if n == nil || n.spec.Unavailable || !l.partition(need.Partitions).nodes.has(n.index) || n.kind.empty.obstacle(need, n.kind) != None {
		return false
	}
	healthy := int32(0)
	for i := range n.gpus {
		if !n.gpus[i].out {
			healthy++
		}
	}
	return healthy >= need.GPUs
}

// Fits reports whether a node that suits need has room for it now.
func (l *Ledger) Fits(need *Need, name string) bool {
	n := l.byName[name]
	return n.obstacle(need, n.kind) == None
}

// Admits reports whether need fits the very GPUs of a slot that it does not hold at present.
func (l *Ledger) Admits(need *Need, slot *schemas.Slot) bool {
	return l.Suits(need, slot.Node) && l.Fits(need, slot.Node) && l.GPUsAdmit(need, slot)
}

// GPUsAdmit is like Admits, but asks nothing of the node besides its GPUs.
func (l *Ledger) GPUsAdmit(need *Need, slot *schemas.Slot) bool {
	n := l.byName[slot.Node]
	return n != nil && len(slot.Gpus) == int(need.GPUs) &&
		!slices.ContainsFunc(slot.Gpus, func(i int32) bool { return int(i) >= len(n.gpus) || n.gpus[i].obstacle(need) != None })
}

// Guess returns a slot on a node that the scheduler chose, fit or not. It does not
// say which GPUs, so they are the fullest of those that suit, then the emptiest of the rest.
func (l *Ledger) Guess(need *Need, name string) *schemas.Slot {
	n := l.byName[name]
	if n == nil || need.GPUs == 0 {
		return &schemas.Slot{Node: name}
	}
	order := make([]int32, 0, len(n.gpus))
	for i := range n.gpus {
		if !n.kind.empty.gpus[i].out {
			order = append(order, int32(i))
		}
	}
	rank := func(i int32) int32 {
		if n.gpus[i].obstacle(need) == None {
			return n.gpus[i].milli - WholeGPU
		}
		return 1 + WholeGPU - n.gpus[i].milli
	}
	slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(rank(a), rank(b)) })
	chosen := order[:min(len(order), int(need.GPUs))]
	slices.Sort(chosen)
	return &schemas.Slot{Node: name, Gpus: chosen}
}
