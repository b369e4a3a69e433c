// Package ledger keeps what is free on each node and GPU, and finds where a job wastes least.
package ledger

import (
	"slices"

	"gpucast/operators/placement/internal/waste"
	"gpucast/schemas"
)

// WholeGPU is one GPU in the thousandths that the ledger counts.
const WholeGPU = waste.WholeGPU

// unlimited stands for a capacity that the inventory leaves unknown.
const unlimited int64 = 1 << 62

// A Need is what a job takes on each of its nodes, and which nodes it may have.
type Need struct {
	// Partitions are separated by commas.
	Partitions         string
	Nodes, GPUs        int32
	CPUMilli, MemBytes int64
	WholeMem           bool
	// GPUMilli and VRAMBytes are of each GPU.
	GPUMilli  int32
	VRAMBytes int64
	Models    []string
	// A job whose share is only predicted never has a GPU in common with an urgent one.
	Shared, Urgent bool
}

// Covers reports whether other fits wherever n does.
func (n *Need) Covers(other *Need) bool {
	return n.Nodes >= other.Nodes && n.GPUs >= other.GPUs && n.GPUMilli >= other.GPUMilli &&
		n.CPUMilli >= other.CPUMilli && n.MemBytes >= other.MemBytes && n.VRAMBytes >= other.VRAMBytes &&
		n.WholeMem == other.WholeMem && n.Shared == other.Shared && n.Urgent == other.Urgent && n.Partitions == other.Partitions && slices.Equal(n.Models, other.Models)
}

// A Ledger is a cluster's nodes and what is taken on them. Its answers depend on
// the order in which nodes were added, but not on the order of anything else.
type Ledger struct {
	nodes  []*node
	byName map[string]*node
	// Of the nodes that are not spare: all, those with room on a GPU, and those with a free GPU.
	begun, open, whole bitset

	inventory
	mix   []Shape
	model *waste.Model
	// modelSize is the largest node that model was made for.
	modelSize waste.Size
	fenced    []*node
	// picked is scratch space for a choice of GPUs.
	picked []int32
}

type node struct {
	room
	index int
	spec  *schemas.Node
	kind  *kind
	// A spare node is whole and healthy, with nothing taken, so it is like the others of its kind.
	spare, silent bool
	bookings      int
	// fence is the room that is left to jobs that would still run at fenceMs.
	fence   *room
	fenceMs int64
}

// room is what is free on a node. It may be less than nothing, since the scheduler's word is final.
type room struct {
	cpuMilli, memBytes int64
	gpus               []gpu

	// These follow from the fields above and the mix.
	freeGPUs, mostMilli, sumMilli int32
	usable, stranded              float64
}

type gpu struct {
	card      *card
	milli     int32
	vramBytes int64
	// shared and urgent count its jobs of those kinds.
	shared, urgent int32
	// out is set for one that is faulty, or is only the parent of MIG slices.
	out bool
}

// free returns the thousandths that a new job could have.
func (g *gpu) free() int32 {
	if g.out {
		return 0
	}
	return max(0, g.milli)
}

// New returns a ledger with no nodes.
func New() *Ledger {
	return &Ledger{byName: map[string]*node{}, model: waste.New(nil, waste.Size{}), inventory: newInventory()}
}

// SetNode adds a node, or replaces one on which nothing is taken. It is healthy until SetHealth says otherwise.
func (l *Ledger) SetNode(spec *schemas.Node) {
	n := l.byName[spec.Name]
	if n == nil {
		n = &node{index: len(l.nodes)}
		l.nodes = append(l.nodes, n)
		l.byName[spec.Name] = n
		l.byPlace = nil
	} else {
		l.leaveKind(n)
	}
	*n = node{index: n.index, spec: spec}
	l.joinKind(n)
	n.room = n.kind.empty.clone()
	l.refresh(n)
}

// SetHealth says which of a node's GPUs are faulty, and whether its agent has fallen silent.
func (l *Ledger) SetHealth(name string, faulty func(gpu int) bool, silent bool) {
	n := l.byName[name]
	for i := range n.gpus {
		n.gpus[i].out = n.kind.empty.gpus[i].out || faulty(i)
	}
	n.silent = silent
	l.refresh(n)
}

// Take books need on each slot. It passes over nodes and GPUs that it does not know.
func (l *Ledger) Take(need *Need, slots ...*schemas.Slot) { l.book(need, slots, 1) }

// Release undoes a Take with the same arguments.
func (l *Ledger) Release(need *Need, slots ...*schemas.Slot) { l.book(need, slots, -1) }

func (l *Ledger) book(need *Need, slots []*schemas.Slot, sign int32) {
	for _, slot := range slots {
		n := l.byName[slot.Node]
		if n == nil {
			continue
		}
		n.bookings += int(sign)
		n.book(need, n.kind, slot.Gpus, sign)
		if n.fence != nil {
			n.fence.book(need, n.kind, slot.Gpus, sign)
		}
		l.refresh(n)
	}
}

func (r *room) book(need *Need, k *kind, gpus []int32, sign int32) {
	r.cpuMilli -= int64(sign) * need.CPUMilli
	r.memBytes -= int64(sign) * k.memNeeded(need)
	for _, i := range gpus {
		if int(i) >= len(r.gpus) {
			continue
		}
		g := &r.gpus[i]
		g.milli -= sign * need.GPUMilli
		g.vramBytes -= int64(sign) * need.VRAMBytes
		if need.Shared {
			g.shared += sign
		}
		if need.Urgent {
			g.urgent += sign
		}
	}
}

func (r *room) clone() room {
	c := *r
	c.gpus = slices.Clone(r.gpus)
	return c
}

func (r *room) sum(model *waste.Model) {
	r.freeGPUs = 0
	r.mostMilli = 0
	r.sumMilli = 0
	r.usable = 0
	for i := range r.gpus {
		free := r.gpus[i].free()
		if free == WholeGPU {
			r.freeGPUs++
		}
		r.mostMilli, r.sumMilli = max(r.mostMilli, free), r.sumMilli+free
		r.usable += float64(free)/WholeGPU - model.Gap(free)
	}
	r.stranded = model.Stranded(r.cpuMilli, r.memBytes, r.usable)
}

// refresh brings all that is derived from a node's room up to date.
func (l *Ledger) refresh(n *node) {
	n.sum(l.model)
	if n.fence != nil {
		n.fence.sum(l.model)
	}
	up := !n.spec.Unavailable
	n.kind.setSpare(n, up && !n.silent && n.bookings == 0 && n.fence == nil && n.freeGPUs == n.kind.gpus)
	l.begun.set(n.index, up && !n.spare)
	l.open.set(n.index, up && !n.spare && n.mostMilli > 0)
	l.whole.set(n.index, up && !n.spare && n.freeGPUs > 0)
}

// Held returns what is taken on a node.
func (l *Ledger) Held(name string) (cpuMilli, memBytes int64) {
	n := l.byName[name]
	return n.kind.empty.cpuMilli - n.cpuMilli, n.kind.empty.memBytes - n.memBytes
}

// GPUs returns how many GPUs the partitions' available nodes have, and how many of them are wholly free.
func (l *Ledger) GPUs(partitions string) (all, free int) {
	p := l.partition(partitions)
	for _, k := range p.kinds {
		free += len(k.spares) * int(k.gpus)
	}
	for i := range both(p.nodes, l.whole) {
		free += int(l.nodes[i].freeGPUs)
	}
	return p.gpus, free
}
