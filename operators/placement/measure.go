package placement

import (
	"cmp"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/fingerprint"
	"gpucast/operators/placement/internal/ledger"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

const (
	// A node is silent when it has missed this many windows, at the pace at which they last came.
	missedWindows = 3
	maxSilenceMs  = schemas.HourMs
	// A GPU does no work while it is less busy than this.
	idleBusy = 0.05
	// maxRuns bounds the jobs that are watched on one node.
	maxRuns = 512
	// A node is described again when a GPU's use has crossed into another of this many parts.
	shownParts = 10
)

// addWindow takes in what a node has measured.
func (o *operator) addWindow(toMs int64, window *schemas.NodeWindow) {
	name := window.Node
	node, watch := o.nodes.Get(name).GetNode(), cmp.Or(o.watches.Get(name), &state.PlacementWatch{})
	if node == nil || o.env.Superseded() || toMs <= watch.MeasuredMs {
		return
	}
	o.env.SetTimer(silenceTimer+name, o.nowMs+min(missedWindows*max(schemas.NodeWindowMs, toMs-watch.MeasuredMs), maxSilenceMs))
	index := func(gpu *schemas.Gpu) int { return indexOf(gpu, node, window) }
	gpus, healthChanged, useChanged := measureGPUs(node, watch, window, index)
	healthChanged = healthChanged || watch.Silent
	runs, moved := o.measureRuns(watch, window, index)
	watch.MeasuredMs = toMs
	watch.Silent = false
	watch.Gpus = gpus
	watch.Runs = runs
	o.watches.Put(name, watch)
	if healthChanged || moved {
		o.settle(name, func() { o.setHealth(name) })
		o.freed = true
	}
	o.bookOverruns(name, watch)
	o.warn(name, watch, o.troubles(node, watch))
	// All nodes' windows close together. With timers, the next move of the clock would describe them all while submissions wait.
	if due := watch.DueMs <= o.nowMs+describeMs; (healthChanged || useChanged || due) && o.describes(name) {
		o.describe(name)
	}
}

// indexOf returns a measured GPU's index, or -1. An inventory that names no cards is taken to list them in the node's order.
func indexOf(gpu *schemas.Gpu, node *schemas.Node, window *schemas.NodeWindow) int {
	if len(node.Gpus) > 0 && len(node.Gpus) == len(window.Gpus) && node.Gpus[0].Uuid == "" {
		return slices.IndexFunc(window.Gpus, func(g *schemas.GpuUsage) bool { return g.Gpu.GetUuid() == gpu.GetUuid() })
	}
	return slices.IndexFunc(node.Gpus, func(g *schemas.Gpu) bool { return g.Uuid == gpu.GetUuid() })
}

// measureGPUs keeps the fault of a GPU that the window leaves out.
func measureGPUs(node *schemas.Node, watch *state.PlacementWatch, window *schemas.NodeWindow, index func(*schemas.Gpu) int,
) (gpus []*state.PlacementGpu, healthChanged, useChanged bool) {
	gpus = make([]*state.PlacementGpu, len(node.Gpus))
	for i := range gpus {
		gpus[i] = &state.PlacementGpu{Fault: gpuOf(watch, i).GetFault()}
	}
	for _, used := range window.Gpus {
		i := index(used.Gpu)
		if i < 0 {
			continue
		}
		old, g := gpuOf(watch, i), gpus[i]
		g.Fault, g.UsedBytes = clip(used.Fault), used.PeakBytes
		if used.MeasuredMs > 0 {
			g.Busy = new(min(1, used.BusyMs/float64(used.MeasuredMs)))
		}
		if g.Busy != nil && *g.Busy < idleBusy {
			g.IdleSinceMs = new(cmp.Or(old.GetIdleSinceMs(), window.FromMs))
		}
		partBytes := max(1, cmp.Or(node.Gpus[i].GetCapacityBytes(), used.Gpu.GetCapacityBytes())/shownParts)
		healthChanged = healthChanged || g.Fault != old.GetFault()
		useChanged = useChanged || old == nil || g.GetUsedBytes()/partBytes != old.GetUsedBytes()/partBytes ||
			math.Round(shownParts*g.GetBusy()) != math.Round(shownParts*old.GetBusy())
	}
	return gpus, healthChanged, useChanged
}

// clip bounds a text that is stored for each GPU.
func clip(text string) string {
	const maxRunes = 64
	if runes := []rune(text); len(runes) > maxRunes {
		return string(runes[:maxRunes])
	}
	return text
}

// measureRuns also reports whether a job was seen on a GPU that it is not booked on.
func (o *operator) measureRuns(watch *state.PlacementWatch, window *schemas.NodeWindow, index func(*schemas.Gpu) int) (runs []*state.PlacementRun, moved bool) {
	for _, h := range o.holders[window.Node] {
		usage := usageOf(h.job, window)
		if usage == nil || h.Stage != running || len(runs) == maxRuns {
			continue
		}
		old := runOf(watch, h.job)
		run := &state.PlacementRun{Attempt: fingerprint.Text(h.Id), ToMs: usage.ToMs}
		var vramBytes *int64
		for _, g := range usage.Gpus {
			if i := int32(index(g.Gpu)); i >= 0 && len(run.Gpus) < int(h.need.GPUs) && !slices.Contains(run.Gpus, i) {
				run.Gpus, moved = append(run.Gpus, i), moved || !slices.Contains(h.slot.Gpus, i)
			}
			vramBytes = schemas.Higher(vramBytes, g.PeakBytes)
			run.Preallocated = run.Preallocated || g.Preallocated
		}
		run.Mem, run.Vram = trend(old.GetMem(), usage.PeakMemBytes, usage.ToMs-old.GetToMs()), trend(old.GetVram(), vramBytes, usage.ToMs-old.GetToMs())
		runs = append(runs, run)
	}
	return runs, moved
}

// usageOf returns a job's usage of a node, or nil. Of several pods there, it has the highest peak of RAM and all their GPUs.
func usageOf(j *job, window *schemas.NodeWindow) (usage *schemas.JobUsage) {
	for _, u := range window.Jobs {
		switch {
		case u.ToMs <= j.StartMs || (u.JobId != j.Job.SchedulerID() && !slices.Contains(j.Job.PodIds, u.JobId)):
		case usage == nil:
			usage = u
		case j.Job.Pods != nil:
			usage = &schemas.JobUsage{
				ToMs: max(usage.ToMs, u.ToMs), PeakMemBytes: schemas.Higher(usage.PeakMemBytes, u.PeakMemBytes), Gpus: slices.Concat(usage.Gpus, u.Gpus),
			}
		}
	}
	return usage
}

func runOf(watch *state.PlacementWatch, j *job) *state.PlacementRun {
	if len(watch.GetRuns()) == 0 {
		return nil
	}
	attempt := fingerprint.Text(j.Id)
	for _, run := range watch.Runs {
		if run.Attempt == attempt {
			return run
		}
	}
	return nil
}

func trend(old *state.PlacementTrend, bytes *int64, elapsedMs int64) *state.PlacementTrend {
	switch {
	case bytes == nil || (old != nil && elapsedMs <= 0):
		return old
	case old == nil:
		return &state.PlacementTrend{Bytes: *bytes}
	}
	return &state.PlacementTrend{Bytes: *bytes, BytesPerMs: float64(*bytes-old.Bytes) / float64(elapsedMs), EarlierBytesPerMs: old.BytesPerMs}
}

// bookOverruns books the VRAM that jobs on part of a GPU have taken beyond their room, so that it is promised to no other.
func (o *operator) bookOverruns(name string, watch *state.PlacementWatch) {
	for _, h := range slices.Clone(o.holders[name]) {
		if h.need.GPUs == 0 || h.need.GPUMilli == ledger.WholeGPU {
			continue
		}
		if usedBytes := runOf(watch, h.job).GetVram().GetBytes(); usedBytes > h.need.VRAMBytes {
			o.change(h.job, func() {
				h.Need = proto.CloneOf(h.Need)
				h.Need.VramBytes = &usedBytes
			})
			o.settle(name, func() {})
		}
	}
}

func (o *operator) fallSilent(name string) {
	watch := o.watches.Get(name)
	watch.Silent, watch.Runs = true, nil
	for i, g := range watch.Gpus {
		watch.Gpus[i] = &state.PlacementGpu{Fault: g.Fault}
	}
	o.watches.Put(name, watch)
	o.setHealth(name)
	o.touchNode(name)
	o.warn(name, watch, o.troubles(o.nodes.Get(name).Node, watch))
}

// forgetMeasures drops what an import has measured, once it is over, since that says nothing of the present.
func (o *operator) forgetMeasures() {
	if o.env.Superseded() {
		return
	}
	for name, watch := range o.watches.Scan("") {
		o.env.CancelTimer(silenceTimer + name)
		o.warn(name, watch, nil)
		o.watches.Put(name, &state.PlacementWatch{Revision: watch.Revision, DueMs: watch.DueMs})
		o.setHealth(name)
	}
}
