package placement

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

const (
	// A node is described describeMs after it first changes, and again after redescribeMs, since topics forget.
	describeMs   = 5 * schemas.SecondMs
	redescribeMs = schemas.DayMs
	// maxHolders bounds those that are listed for one GPU.
	maxHolders = 32
)

func (o *operator) addNode(later *schemas.Node) {
	if o.env.Superseded() {
		return
	}
	known := o.nodes.Get(later.Name)
	if known == nil && o.nodes.Len() >= maxNodes {
		o.env.Count("over_node_limit", 1)
		return
	}
	node := &state.PlacementNode{Node: schemas.MergeNode(known.GetNode(), later), Index: int32(o.nodes.Len())}
	if known != nil {
		node.Index = known.Index
	}
	if proto.Equal(node, known) {
		// An import's inventory is described once a live source repeats it.
		if o.watches.Get(later.Name).GetDueMs() == 0 {
			o.touchNode(later.Name)
		}
		return
	}
	o.nodes.Put(later.Name, node)
	if !slices.EqualFunc(known.GetNode().GetGpus(), node.Node.Gpus, func(a, b *schemas.Gpu) bool { return a.Uuid == b.Uuid }) {
		o.forgetGPUs(later.Name)
	}
	o.settle(later.Name, func() {
		o.ledger.SetNode(node.Node)
		o.setHealth(later.Name)
	})
	o.touchNode(later.Name)
	if len(o.queues)+len(o.unfit) > 0 {
		o.soon(inventoryTimer)
	}
}

// forgetGPUs drops what was measured by index, when the indices have changed their meaning.
func (o *operator) forgetGPUs(name string) {
	if watch := o.watches.Get(name); watch != nil {
		watch.Gpus, watch.Runs = nil, nil
		o.watches.Put(name, watch)
	}
}

func (o *operator) setHealth(name string) {
	watch := o.watches.Get(name)
	o.ledger.SetHealth(name, func(i int) bool { return gpuOf(watch, i).GetFault() != "" }, watch.GetSilent())
}

// gpuOf returns nil for a GPU that has not been measured.
func gpuOf(watch *state.PlacementWatch, i int) *state.PlacementGpu {
	if i >= len(watch.GetGpus()) {
		return nil
	}
	return watch.Gpus[i]
}

func (o *operator) describes(name string) bool {
	return !o.config.Brief && o.env.Input().History == nil && o.nodes.Has(name)
}

// touchNode has a node described soon.
func (o *operator) touchNode(name string) {
	if !o.describes(name) {
		return
	}
	if watch := cmp.Or(o.watches.Get(name), &state.PlacementWatch{}); watch.DueMs == 0 || watch.DueMs > o.nowMs+describeMs {
		o.describeAt(name, watch, o.nowMs+describeMs)
	}
}

func (o *operator) describeAt(name string, watch *state.PlacementWatch, atMs int64) {
	watch.DueMs = atMs
	o.watches.Put(name, watch)
	o.env.SetTimer(stateTimer+name, atMs)
}

// describe emits a node's state.
func (o *operator) describe(name string) {
	node, watch := o.nodes.Get(name).Node, o.watches.Get(name)
	watch.Revision++
	// A clock that leaps ahead by months must not describe every day on the way.
	o.describeAt(name, watch, max(o.nowMs, o.env.Input().GetCompleteThroughMs())+redescribeMs)
	cpuMilli, memBytes := o.ledger.Held(name)
	out := &schemas.NodeState{
		Id: name, Revision: watch.Revision, Partitions: node.Partitions, Cpus: node.Cpus, MemBytes: node.MemBytes,
		HeldCpus: float64(cpuMilli) / 1000, HeldMemBytes: memBytes, Unavailable: node.Unavailable, Silent: watch.Silent,
	}
	if watch.MeasuredMs != 0 {
		out.MeasuredMs = new(watch.MeasuredMs)
	}
	for i, gpu := range node.Gpus {
		g := &schemas.GpuState{Uuid: gpu.Uuid, Model: gpu.Model, CapacityBytes: gpu.CapacityBytes}
		if measured := gpuOf(watch, i); measured != nil {
			g.Fault = measured.Fault
			g.UsedBytes = measured.UsedBytes
			g.Busy = measured.Busy
		}
		g.Idle = slices.ContainsFunc(watch.Warnings, func(w *schemas.Warning) bool {
			return w.Trouble == schemas.Trouble_TROUBLE_IDLE_GPU && slices.Contains(w.Gpus, int32(i))
		})
		out.Gpus = append(out.Gpus, g)
	}
	for _, h := range o.holders[name] {
		for _, i := range h.slot.Gpus {
			if int(i) < len(out.Gpus) && len(out.Gpus[i].Holders) < maxHolders {
				out.Gpus[i].Holders = append(out.Gpus[i].Holders, &schemas.Holder{
					AttemptId: h.Id, JobId: h.Job.JobId, Reserved: h.Stage == reserved, GpuMilli: h.Need.GpuMilli, VramBytes: h.Need.VramBytes,
				})
			}
		}
	}
	o.emit(&schemas.Record{Body: &schemas.Record_NodeState{NodeState: out}})
}
