package simulate

import (
	"cmp"
	"slices"

	"gpucast/schemas"
)

// queueDepth is how many waiting jobs a baseline looks at. It is twice Slurm's default for backfill.
const queueDepth = 1000

// A baseline goes through the queue in order of arrival, and gives jobs what they ask for.
//
//   - FCFS gives whole GPUs on the first nodes with room, and starts nothing behind a job of the same partition that does not fit.
//   - Backfill also starts a later job if, going by time limits, it will not delay that one (EASY).
//   - BestFit starts any job that fits, on the fullest nodes.
type baseline struct {
	*engine
	policy string
	queue  []*attempt
}

// A reservation is for the first job of a partition that does not fit.
type reservation struct {
	head *attempt
	atMs int64
	// left is what will be free once it has started. It is worked out when first needed.
	left view
}

func (b *baseline) queued(a *attempt) error {
	b.queue = append(b.queue, a)
	return nil
}

func (b *baseline) ended(*attempt) error { return nil }

func (b *baseline) schedule() (int64, error) {
	var reservations []*reservation
	depth := min(len(b.queue), queueDepth)
	var left []*attempt
	for _, a := range b.queue[:depth] {
		behind := slices.ContainsFunc(reservations, func(r *reservation) bool { return r.head.asked.Partition == a.asked.Partition })
		g := a.request(a.milli)
		if b.policy == FCFS {
			g.milli = wholeGPU
		}
		var slots []slot
		if !behind || b.policy != FCFS {
			slots = b.find(a, g, b.policy == BestFit)
		}
		if slots != nil && b.policy == Backfill {
			slots = b.backfill(a, g, reservations)
		}
		if slots == nil {
			left = append(left, a)
			if !behind {
				reservations = append(reservations, &reservation{head: a})
			}
		} else if err := b.start(a, g, slots); err != nil {
			return never, err
		}
	}
	b.queue = b.queue[depth-len(left):]
	copy(b.queue, left)
	if len(left) < depth && len(left) < len(b.queue) {
		return b.nowMs, nil // More of the queue has come into view.
	}
	return never, nil
}

// limitEndMs returns when an attempt must end, if it starts at startMs.
func (b *baseline) limitEndMs(a *attempt, startMs int64) int64 {
	if a.asked.GetTimeLimitS() == 0 {
		return never
	}
	return max(b.nowMs, startMs+*a.asked.TimeLimitS*schemas.SecondMs)
}

// backfill returns slots that leave room for each reservation that the attempt may outlast.
func (b *baseline) backfill(a *attempt, g grant, reservations []*reservation) []slot {
	var later []view
	for _, r := range reservations {
		if r.left == nil {
			b.reserve(r)
		}
		if endMs := b.limitEndMs(a, b.nowMs); endMs > r.atMs || endMs == never {
			later = append(later, r.left)
		}
	}
	slots := b.find(a, g, false, later...)
	for _, v := range later {
		b.book(v, a, g, slots, 1)
	}
	return slots
}

// reserve ends the running jobs at their limits until the head fits.
func (b *baseline) reserve(r *reservation) {
	r.left, r.atMs = b.free.clone(), b.nowMs
	g, ready := r.head.request(r.head.milli), map[int]bool{}
	look := func(node int) {
		if _, fits := b.suiting(nil, r.head, g, node, r.left); fits {
			ready[node] = true
		}
	}
	for node := range b.nodes {
		look(node)
	}
	for _, a := range slices.SortedFunc(slices.Values(b.running), func(x, y *attempt) int {
		return cmp.Or(cmp.Compare(b.limitEndMs(x, x.startMs), b.limitEndMs(y, y.startMs)), cmp.Compare(x.startMs, y.startMs), cmp.Compare(x.index, y.index))
	}) {
		if len(ready) >= r.head.nodes {
			break
		}
		r.atMs = b.limitEndMs(a, a.startMs)
		b.book(r.left, a, a.grant, a.slots, -1)
		for _, s := range a.slots {
			look(s.node)
		}
	}
	b.book(r.left, r.head, g, b.findIn([]view{r.left}, r.head, g, false), 1)
}
