package simulate

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"gpucast/schemas"
)

// unlimited stands for a capacity that is not known.
const unlimited int64 = 1 << 62

// A cluster is the nodes and what is free on them. It shares no code with the
// placement operator's books, so that it can check the advice.
type cluster struct {
	nodes []node
	free  view
	gpus  int
	kinds []kind
}

// A view is what is free on each node, now or at some later time.
type view []room

type room struct {
	cpuMilli, memBytes int64
	milli              []int32
}

// A grant is what an attempt gets on each of its nodes.
type grant struct {
	memBytes int64
	wholeMem bool
	milli    int32
	// vramBytes is 0 unless it asked for a whole GPU and is held to this much of one.
	vramBytes int64
}

type slot struct {
	node int
	gpus []int32
}

func capacity(bytes *int64) int64 { return *cmp.Or(bytes, new(unlimited)) }

func newCluster(nodes []node) *cluster {
	c := &cluster{}
	c.nodes, c.kinds = tellKindsApart(nodes)
	for _, n := range c.nodes {
		r := room{cpuMilli: unlimited, memBytes: capacity(n.MemBytes), milli: make([]int32, len(n.Gpus))}
		if n.Cpus != nil {
			r.cpuMilli = int64(math.Round(1000 * *n.Cpus))
		}
		for i, g := range n.Gpus {
			if g.Sliced {
				continue
			}
			r.milli[i], c.gpus = wholeGPU, c.gpus+1
		}
		c.free = append(c.free, r)
	}
	return c
}

func (v view) clone() view {
	v = slices.Clone(v)
	for i := range v {
		v[i].milli = slices.Clone(v[i].milli)
	}
	return v
}

func (c *cluster) memNeeded(g grant, node int) int64 {
	if g.wholeMem {
		return c.nodes[node].GetMemBytes()
	}
	return g.memBytes
}

// book takes an attempt's grant on slots from a view, or with a sign of -1 gives it back.
func (c *cluster) book(v view, a *attempt, g grant, slots []slot, sign int64) {
	for _, s := range slots {
		r := &v[s.node]
		r.cpuMilli, r.memBytes = r.cpuMilli-sign*a.cpuMilli, r.memBytes-sign*c.memNeeded(g, s.node)
		for _, i := range s.gpus {
			r.milli[i] -= int32(sign) * g.milli
		}
	}
}

func serves(n *schemas.Node, partitions string) bool {
	for name := range strings.SplitSeq(partitions, ",") {
		if len(n.Partitions) == 0 || name == "" || name == schemas.DefaultName || slices.Contains(n.Partitions, name) {
			return true
		}
	}
	return false
}

func accepts(models []string, g *schemas.Gpu) bool {
	return len(models) == 0 || slices.ContainsFunc(models, func(model string) bool { return strings.EqualFold(model, g.Model) })
}

// suiting appends to gpus those of a node on which a grant fits in every view, and reports whether the whole of it does.
func (c *cluster) suiting(gpus []int32, a *attempt, g grant, node int, views ...view) ([]int32, bool) {
	n := c.nodes[node]
	for _, v := range views {
		if a.cpuMilli > v[node].cpuMilli || c.memNeeded(g, node) > v[node].memBytes {
			return gpus, false
		}
	}
	accepted := len(a.models) == 0
	for i, gpu := range n.Gpus {
		if !slices.ContainsFunc(views, func(v view) bool { return a.gpus > 0 && v[node].milli[i] < g.milli }) && accepts(a.models, gpu) {
			gpus, accepted = append(gpus, int32(i)), true
		}
	}
	return gpus, accepted && len(gpus) >= a.gpus && serves(n.Node, a.asked.Partition)
}

// find returns the first nodes, or the tightest, on which a grant fits both now and in the later views; or nil.
func (c *cluster) find(a *attempt, g grant, tightest bool, later ...view) []slot {
	return c.findIn(append([]view{c.free}, later...), a, g, tightest)
}

func (c *cluster) findIn(views []view, a *attempt, g grant, tightest bool) (slots []slot) {
	var gpus []int32
	for node := 0; node < len(c.nodes) && (tightest || len(slots) < a.nodes); node++ {
		var fits bool
		gpus, fits = c.suiting(gpus[:0], a, g, node, views...)
		if fits {
			milli := views[0][node].milli
			slices.SortStableFunc(gpus, func(i, j int32) int { return cmp.Compare(milli[i], milli[j]) })
			slots = append(slots, slot{node, slices.Clone(gpus[:a.gpus])})
		}
	}
	if len(slots) < a.nodes {
		return nil
	}
	if tightest {
		slices.SortStableFunc(slots, func(s, t slot) int { return views[0][s.node].compare(views[0][t.node]) })
	}
	return slots[:a.nodes]
}

// compare orders rooms by free GPUs, then CPUs.
func (r room) compare(other room) int {
	sum := func(r room) (milli int32) {
		for _, m := range r.milli {
			milli += m
		}
		return milli
	}
	return cmp.Or(cmp.Compare(sum(r), sum(other)), cmp.Compare(r.cpuMilli, other.cpuMilli))
}
