package ledger

import (
	"slices"

	"gpucast/schemas"
)

// A Trial tries out the future on a ledger. It must be undone before the ledger is searched again.
type Trial struct {
	ledger  *Ledger
	changes []change
	fences  []fence
}

type change struct {
	need  *Need
	slots []*schemas.Slot
	sign  int32
}

type fence struct {
	node *node
	left room
	atMs int64
}

// Try begins a trial.
func (l *Ledger) Try() *Trial { return &Trial{ledger: l} }

// Take books need until the trial is undone.
func (t *Trial) Take(need *Need, slots []*schemas.Slot) { t.book(change{need, slots, 1}) }

// Release frees need until the trial is undone.
func (t *Trial) Release(need *Need, slots []*schemas.Slot) { t.book(change{need, slots, -1}) }

func (t *Trial) book(c change) {
	t.ledger.book(c.need, c.slots, c.sign)
	t.changes = append(t.changes, c)
}

// Fence says that the slots' nodes must be as they are now at the time atMs. Once the
// trial is undone, a job that would still run then gets only what is free at both times.
func (t *Trial) Fence(slots []*schemas.Slot, atMs int64) {
	for _, slot := range slots {
		n := t.ledger.byName[slot.Node]
		t.fences = append(t.fences, fence{n, n.clone(), atMs})
	}
}

// Undo ends the trial, and puts up its fences.
func (t *Trial) Undo() {
	l := t.ledger
	for _, c := range slices.Backward(t.changes) {
		l.book(c.need, c.slots, -c.sign)
	}
	for _, f := range t.fences {
		n := f.node
		if n.fence == nil {
			n.fence, n.fenceMs, l.fenced = new(n.clone()), f.atMs, append(l.fenced, n)
		}
		n.fence.narrow(&f.left)
		n.fenceMs = min(n.fenceMs, f.atMs)
		l.refresh(n)
	}
}

// narrow keeps only what is also free in other.
func (r *room) narrow(other *room) {
	r.cpuMilli, r.memBytes = min(r.cpuMilli, other.cpuMilli), min(r.memBytes, other.memBytes)
	for i, o := range other.gpus {
		g := &r.gpus[i]
		g.milli, g.vramBytes, g.shared, g.urgent = min(g.milli, o.milli), min(g.vramBytes, o.vramBytes), max(g.shared, o.shared), max(g.urgent, o.urgent)
	}
}

// Unfence takes all fences down.
func (l *Ledger) Unfence() {
	for _, n := range l.fenced {
		n.fence = nil
		l.refresh(n)
	}
	l.fenced = l.fenced[:0]
}
