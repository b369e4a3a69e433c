package usage

import (
	"sync" //nolint:depguard // Only for a pool of memory, which changes no result.

	"gpucast/schemas"
)

// drafts has room for messages that are encoded at once. They would otherwise be most of the stage's garbage.
type drafts struct {
	gpus []gpuDraft
	list []*schemas.GpuUsage
}

type gpuDraft struct {
	usage                    schemas.GpuUsage
	gpu                      schemas.Gpu
	peakBytes, capacityBytes int64
}

var spareDrafts = sync.Pool{New: func() any { return new(drafts) }}

func newDrafts() *drafts { return spareDrafts.Get().(*drafts) }

// discard ends the life of every message that d has given.
func (d *drafts) discard() {
	d.gpus, d.list = d.gpus[:0], d.list[:0]
	spareDrafts.Put(d)
}

func (d *drafts) gpu(of *device) *gpuDraft {
	d.gpus = append(d.gpus, gpuDraft{})
	draft, k := &d.gpus[len(d.gpus)-1], of.kind.Value()
	g := &draft.gpu
	g.Uuid = of.uuid
	g.Model = k.model
	g.ParentUuid = k.parent
	g.Sliced = k.sliced
	draft.capacityBytes = k.capacityBytes
	if k.capacityBytes != 0 {
		g.CapacityBytes = &draft.capacityBytes
	}
	return draft
}

func (d *drafts) tallies(list tallies) []*schemas.GpuUsage {
	first := len(d.list)
	for _, t := range list {
		draft := d.gpu(t.device)
		u := &draft.usage
		u.Gpu = &draft.gpu
		u.BusyMs = t.busyMs
		u.MeasuredMs = t.measuredMs
		u.EnergyJ = t.energyJ
		u.PoweredMs = t.poweredMs
		draft.peakBytes = t.peakBytes
		if t.peakBytes != missing {
			u.PeakBytes = &draft.peakBytes
		}
		if t.marks != nil {
			u.Preallocated, u.Fault = t.marks.preallocated, t.marks.fault
		}
		d.list = append(d.list, u)
	}
	return d.list[first:len(d.list):len(d.list)]
}

func (d *drafts) run(r *run, node string) *schemas.JobUsage {
	return &schemas.JobUsage{
		JobId: r.jobID, Node: node, FromMs: r.fromMs, ToMs: r.toMs, CoveredMs: r.coveredMs, PeakMemBytes: optional(r.peakMemBytes), Gpus: d.tallies(r.gpus),
		CpuTimeMs: r.cpuTimeMs, CpuMeasuredMs: r.cpuMeasuredMs,
	}
}
