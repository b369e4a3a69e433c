package simulate

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gpucast/schemas"
)

const (
	// interference is how much each further job on a GPU slows all of them, beyond what their busy shares do.
	interference = 0.1
	// deathShare is how far a job gets before it outgrows its room. Traces do not say when the peak comes.
	deathShare = 0.5
	// maxStallMs is for how long jobs may wait at an empty cluster before that is taken as a fault.
	maxStallMs = 400 * schemas.DayMs

	never = math.MaxInt64
)

// A death is what an attempt runs out of.
type death int

const (
	survives death = iota
	ofRAM
	// ofShare is of the VRAM that it has on a shared GPU.
	ofShare
)

// An attempt is one run of a task.
type attempt struct {
	*task
	rerun             bool
	models            []string
	queuedMs, startMs int64

	grant grant
	slots []slot
	death death
	// roomBytes is what it dies at.
	roomBytes int64
	// At sinceMs it had leftMs of work left, which takes slowdown times as long.
	sinceMs, endMs   int64
	leftMs, slowdown float64
	place            int
}

// request returns what the attempt asks for, with milli of each GPU.
func (a *attempt) request(milli int32) grant {
	return grant{memBytes: a.asked.GetMemRequestBytes(), wholeMem: a.asked.MemWholeNode, milli: milli}
}

// A scheduler hears of what happens, and calls [engine.start].
type scheduler interface {
	queued(a *attempt) error
	ended(a *attempt) error
	// schedule is called when all that happens at one time has, and returns when it must be called again at the latest.
	schedule() (nextMs int64, err error)
}

// An engine moves time on, and keeps the account.
type engine struct {
	*cluster
	tasks []*task
	busy  float64
	step  func()

	nowMs   int64
	running byEnd
	// tenants has the attempts on each GPU of each node.
	tenants [][][]*attempt
	account
}

func newEngine(tasks []*task, nodes []node, busy float64, step func()) *engine {
	e := &engine{cluster: newCluster(nodes), tasks: tasks, busy: busy, step: step, nowMs: tasks[0].arrivalMs}
	e.outcomes = make([]outcome, len(tasks))
	for _, n := range nodes {
		e.tenants = append(e.tenants, make([][]*attempt, len(n.Gpus)))
	}
	return e
}

func (e *engine) run(ctx context.Context, s scheduler) error {
	coming, activeMs := e.tasks, e.nowMs
	for ctx.Err() == nil {
		for len(e.running) > 0 && e.running[0].endMs <= e.nowMs {
			if err := e.end(heap.Pop(&e.running).(*attempt), s); err != nil {
				return err
			}
			activeMs = e.nowMs
		}
		for ; len(coming) > 0 && coming[0].arrivalMs <= e.nowMs; coming = coming[1:] {
			activeMs = e.nowMs
			a := e.attemptOf(coming[0])
			a.queuedMs = e.nowMs
			if err := s.queued(a); err != nil {
				return err
			}
		}
		nextMs, err := s.schedule()
		if err != nil || e.completed == len(e.tasks) {
			return err
		}
		if len(coming) > 0 {
			nextMs = min(nextMs, coming[0].arrivalMs)
		}
		if len(e.running) > 0 {
			nextMs = min(nextMs, e.running[0].endMs)
		} else if len(coming) == 0 && nextMs > activeMs+maxStallMs {
			return errors.New("jobs are left waiting at an empty cluster")
		}
		e.gpuMs += float64(e.gpusInUse) * float64(nextMs-e.nowMs)
		e.nowMs = nextMs
	}
	return ctx.Err()
}

// start fails if the attempt does not fit.
func (e *engine) start(a *attempt, g grant, slots []slot) error {
	a.grant, a.slots = g, slots
	a.startMs, a.sinceMs = e.nowMs, e.nowMs
	a.leftMs = float64(a.workMs)
	a.slowdown = 1
	for i, s := range slots {
		if !e.admits(a, s) || len(slots) != a.nodes || slices.ContainsFunc(slots[:i], func(other slot) bool { return other.node == s.node }) {
			return fmt.Errorf("job %s was sent to node %s, which has no room for it", a.asked.JobId, e.nodes[s.node].Name)
		}
	}
	a.death, a.roomBytes = e.fate(a)
	if a.death != survives {
		a.leftMs *= deathShare
	}
	e.outcomes[a.index].waitMs += e.nowMs - a.queuedMs
	e.book(e.free, a, g, slots, 1)
	heap.Push(&e.running, a)
	e.changeTenants(a, func(tenants []*attempt) []*attempt { return append(tenants, a) })
	e.scheduleEnd(a)
	return nil
}

func (e *engine) admits(a *attempt, s slot) bool {
	suiting, fits := e.suiting(nil, a, a.grant, s.node, e.free)
	for _, i := range s.gpus {
		fits = fits && slices.Contains(suiting, i)
		if !fits {
			break
		}
		vramBytes := a.grant.vramBytes
		for _, other := range e.tenants[s.node][i] {
			vramBytes += other.grant.vramBytes
		}
		fits = vramBytes <= capacity(e.nodes[s.node].Gpus[i].CapacityBytes)
	}
	return fits && len(slices.Compact(slices.Sorted(slices.Values(s.gpus)))) == a.gpus
}

// fate says whether an attempt outgrows its room. It is known to have run with the RAM that it asked for.
func (e *engine) fate(a *attempt) (death, int64) {
	g := a.grant
	peakMem := a.ended.PeakMem.GetBytes()
	peakVram := a.ended.PeakVram.GetBytes()
	switch {
	case a.rerun:
		return survives, 0
	case g.vramBytes > 0 && peakVram > g.vramBytes:
		return ofShare, g.vramBytes
	case g.memBytes > 0 && peakMem > g.memBytes && g.memBytes < capacity(a.asked.MemRequestBytes):
		return ofRAM, g.memBytes
	}
	return survives, 0
}

func (e *engine) end(a *attempt, s scheduler) error {
	e.book(e.free, a, a.grant, a.slots, -1)
	e.changeTenants(a, func(tenants []*attempt) []*attempt {
		return slices.DeleteFunc(tenants, func(other *attempt) bool { return other == a })
	})
	if err := s.ended(a); err != nil {
		return err
	}
	e.outcomes[a.index].endMs = e.nowMs
	if a.death == survives {
		e.completed++
		e.step()
		return nil
	}
	e.outcomes[a.index].death = a.death
	return s.queued(&attempt{task: a.task, rerun: true, models: a.models, queuedMs: e.nowMs})
}

// changeTenants changes the list of each of an attempt's GPUs, and the speed of those on it.
func (e *engine) changeTenants(a *attempt, change func([]*attempt) []*attempt) {
	for _, s := range a.slots {
		for _, i := range s.gpus {
			tenants := &e.tenants[s.node][i]
			e.gpusInUse -= min(1, len(*tenants))
			*tenants = change(*tenants)
			e.gpusInUse += min(1, len(*tenants))
			for _, t := range *tenants {
				e.outcomes[t.index].shared = e.outcomes[t.index].shared || len(*tenants) > 1
				if t != a {
					e.scheduleEnd(t)
				}
			}
		}
	}
}

// busyShare is how busy a task keeps a GPU that it has to itself.
func (e *engine) busyShare(t *task) float64 {
	if t.ended.GpuBusy != nil {
		return *t.ended.GpuBusy
	}
	return e.busy
}

// scheduleEnd works out when an attempt ends, at the speed of its slowest GPU.
func (e *engine) scheduleEnd(a *attempt) {
	a.leftMs = max(0, a.leftMs-float64(e.nowMs-a.sinceMs)/a.slowdown)
	a.sinceMs = e.nowMs
	a.slowdown = 0
	for _, s := range a.slots {
		alone := slowdownOn(a.task, e.nodes[s.node].speed, e.busyShare(a.task))
		a.slowdown = max(a.slowdown, alone)
		for _, i := range s.gpus {
			tenants, load := e.tenants[s.node][i], 0.0
			for _, t := range tenants {
				load += min(e.busyShare(t.task), float64(t.milli)/wholeGPU)
			}
			a.slowdown = max(a.slowdown, alone*max(1, load)*(1+interference*float64(len(tenants)-1)))
		}
	}
	a.endMs = e.nowMs + int64(math.Round(a.leftMs*a.slowdown))
	heap.Fix(&e.running, a.place)
}

// byEnd is a heap of the running attempts.
type byEnd []*attempt

func (h byEnd) Len() int { return len(h) }

func (h byEnd) Less(i, j int) bool {
	return h[i].endMs < h[j].endMs || (h[i].endMs == h[j].endMs && h[i].index < h[j].index)
}

func (h byEnd) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i, j
}

func (h *byEnd) Push(item any) {
	a := item.(*attempt)
	a.place, *h = len(*h), append(*h, a)
}

func (h *byEnd) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
