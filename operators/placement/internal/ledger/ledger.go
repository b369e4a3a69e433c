// Package ledger keeps what is free on each node and GPU, and finds the best fit.
package ledger

import (
	"cmp"
	"slices"
	"strings"

	"gpucast/schemas"
)

// wholeGPU is one GPU in the thousandths that the ledger counts.
const wholeGPU = 1000

// A Ledger is a cluster's nodes, in name order, and what is taken on them. A
// capacity that the inventory leaves unknown limits nothing.
type Ledger struct {
	nodes  []*node
	byName map[string]*node
	// The largest node's CPUs and GPUs, which put the two on one scale.
	mostCPUMilli, mostGPUMilli float64
}

type node struct {
	*schemas.Node
	usage
}

// usage is what is taken on a node. It may exceed capacity, since the scheduler's word is final.
type usage struct {
	cpuMilli, memBytes int64
	gpus               []gpuUsage
}

type gpuUsage struct {
	milli     int32
	vramBytes int64
}

// New returns a ledger with nothing taken. The nodes must be in name order.
func New(nodes []*schemas.Node) *Ledger {
	l := &Ledger{byName: map[string]*node{}, mostCPUMilli: 1, mostGPUMilli: 1}
	for _, spec := range nodes {
		n := &node{spec, usage{gpus: make([]gpuUsage, len(spec.Gpus))}}
		l.nodes, l.byName[spec.Name] = append(l.nodes, n), n
		l.mostCPUMilli = max(l.mostCPUMilli, float64(n.cpuCapacityMilli()))
		l.mostGPUMilli = max(l.mostGPUMilli, float64(wholeGPU*len(spec.Gpus)))
	}
	return l
}

// Take books need on each slot.
func (l *Ledger) Take(need *schemas.Need, slots []*schemas.Slot) { l.book(need, slots, 1) }

// Release undoes a Take with the same arguments.
func (l *Ledger) Release(need *schemas.Need, slots []*schemas.Slot) { l.book(need, slots, -1) }

func (l *Ledger) book(need *schemas.Need, slots []*schemas.Slot, sign int32) {
	for _, slot := range slots {
		n := l.byName[slot.Node]
		if n == nil {
			continue
		}
		n.cpuMilli += int64(sign) * need.GetCpuMilli()
		n.memBytes += int64(sign) * n.memNeeded(need)
		for _, i := range slot.Gpus {
			if int(i) < len(n.gpus) {
				n.gpus[i].milli += sign * need.GpuMilli
				n.gpus[i].vramBytes += int64(sign) * need.GetVramBytes()
			}
		}
	}
}

// BestFit returns the nodes of the partition that need would leave the least free
// on, with the fullest GPUs that suit it; or nil unless all of its nodes fit. What
// is left is free CPUs plus free GPUs, each as a share of the largest node's.
// Ties go to the first name.
func (l *Ledger) BestFit(need *schemas.Need, partition string) []*schemas.Slot {
	type candidate struct {
		node *node
		left float64
	}
	best := make([]candidate, 0, need.Nodes+1)
	for _, n := range l.nodes {
		if n.Unavailable || n.obstacle(need, partition, n.usage) != None {
			continue
		}
		freeGPUMilli := 0
		for _, g := range n.gpus {
			freeGPUMilli += int(max(0, wholeGPU-g.milli))
		}
		left := float64(max(0, n.cpuCapacityMilli()-n.cpuMilli))/l.mostCPUMilli + float64(freeGPUMilli)/l.mostGPUMilli
		at := len(best)
		for at > 0 && best[at-1].left > left {
			at--
		}
		if at < int(need.Nodes) {
			best = slices.Insert(best, at, candidate{n, left})
			best = best[:min(len(best), int(need.Nodes))]
		}
	}
	if len(best) < int(need.Nodes) {
		return nil
	}
	slots := make([]*schemas.Slot, len(best))
	for i, c := range best {
		slots[i] = c.node.slot(need)
	}
	return slots
}

// Follow returns slots on the nodes that the scheduler chose, fit or not. It does
// not say which GPUs, so they are guessed. Unknown nodes are left out.
func (l *Ledger) Follow(need *schemas.Need, names []string) []*schemas.Slot {
	var slots []*schemas.Slot
	for _, name := range names {
		if n := l.byName[name]; n != nil {
			slots = append(slots, n.slot(need))
		}
	}
	return slots
}

// slot picks GPUs: the fullest of those that suit, then the emptiest of the rest.
func (n *node) slot(need *schemas.Need) *schemas.Slot {
	order := make([]int32, len(n.gpus))
	for i := range order {
		order[i] = int32(i)
	}
	rank := func(i int32) int32 {
		if gpuObstacle(need, n.Gpus[i], n.gpus[i]) == None {
			return -n.gpus[i].milli
		}
		return 1 + n.gpus[i].milli
	}
	slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(rank(a), rank(b)) })
	chosen := order[:min(len(order), int(need.GetGpus()))]
	slices.Sort(chosen)
	return &schemas.Slot{Node: n.Name, Gpus: chosen}
}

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

// EverFits returns None if need would fit the empty partition. Otherwise it
// returns what stopped the node that came nearest.
func (l *Ledger) EverFits(need *schemas.Need, partition string) Obstacle {
	nearest, fitting := Partition, int32(0)
	empty := usage{gpus: make([]gpuUsage, schemas.MaxNodeGPUs)}
	for _, n := range l.nodes {
		obstacle := n.obstacle(need, partition, empty)
		if obstacle == None {
			if fitting++; fitting >= need.Nodes {
				return None
			}
			obstacle = NodeCount
		}
		nearest = max(nearest, obstacle)
	}
	return nearest
}

func (n *node) obstacle(need *schemas.Need, partition string, used usage) Obstacle {
	switch {
	case len(n.Partitions) > 0 && partition != schemas.DefaultName && !slices.Contains(n.Partitions, partition):
		return Partition
	case n.Cpus != nil && used.cpuMilli+need.GetCpuMilli() > n.cpuCapacityMilli():
		return CPUs
	case n.MemBytes != nil && used.memBytes+n.memNeeded(need) > *n.MemBytes:
		return Memory
	case len(n.Gpus) < int(need.GetGpus()):
		return GPUCount
	case need.GetGpus() == 0:
		if len(need.GpuModels) > 0 && !slices.ContainsFunc(n.Gpus, func(g *schemas.Gpu) bool { return accepts(need, g) }) {
			return GPUModel
		}
		return None
	}
	nearest, fitting := GPUCount, int32(0)
	for i, gpu := range n.Gpus {
		if obstacle := gpuObstacle(need, gpu, used.gpus[i]); obstacle != None {
			nearest = max(nearest, obstacle)
		} else if fitting++; fitting == *need.Gpus {
			return None
		}
	}
	return nearest
}

func gpuObstacle(need *schemas.Need, gpu *schemas.Gpu, used gpuUsage) Obstacle {
	switch {
	case used.milli+need.GpuMilli > wholeGPU:
		return GPUCount
	case !accepts(need, gpu):
		return GPUModel
	case gpu.CapacityBytes != nil && used.vramBytes+need.GetVramBytes() > *gpu.CapacityBytes:
		return VRAM
	}
	return None
}

func accepts(need *schemas.Need, gpu *schemas.Gpu) bool {
	return len(need.GpuModels) == 0 || slices.ContainsFunc(need.GpuModels, func(model string) bool { return strings.EqualFold(model, gpu.Model) })
}

func (n *node) cpuCapacityMilli() int64 { return int64(1000*n.GetCpus() + 0.5) }

func (n *node) memNeeded(need *schemas.Need) int64 {
	if need.MemWholeNode {
		return n.GetMemBytes()
	}
	return need.GetMemBytes()
}
