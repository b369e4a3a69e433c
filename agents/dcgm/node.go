package dcgm

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strings"

	"gpucast/internal/pods"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// A node turns one exporter's pages into samples.
type node struct {
	Config
	// host is the target's, for an exporter that names none.
	host   string
	lastMs int64
	// starts has the time at which each job that is on a GPU was first seen.
	starts map[string]int64
	// xids has each device's last Xid. The exporter repeats it until there is another.
	xids map[string]int64
	// holds has each device's last tenant.
	holds map[string]hold
}

// refreshMs is how long an exporter repeats a reading, by default. It may name a new job beside the last one's memory.
const refreshMs = 30 * schemas.SecondMs

// A hold is a job's on a device that it has alone. Its id is "" if there is none such.
type hold struct {
	id        string
	usedBytes int64
	// Until then the reading may be from before the job had the device.
	staleUntilMs int64
}

func (h hold) next(id string, usedBytes, nowMs int64) hold {
	switch {
	case usedBytes != h.usedBytes:
		return hold{id, usedBytes, 0}
	case id != h.id:
		return hold{id, usedBytes, nowMs + refreshMs}
	}
	return h
}

// jobsOn returns the ids of a device's jobs, and the one that has it alone, or "".
func (n *node) jobsOn(d *device) (ids []string, alone string) {
	shared := len(d.tenants) != 1
	for _, t := range d.tenants {
		if n.Pod != nil {
			// An exporter may name only one of the pods that share a card.
			if pod := n.Pod(t.namespace, t.pod); pod != nil {
				t.id, shared = cmp.Or(t.id, string(pod.UID)), shared || pods.Shares(pod)
			}
		}
		if t.id != "" && !slices.Contains(ids, t.id) {
			ids = append(ids, t.id)
		}
	}
	if shared || len(ids) == 0 {
		return ids, ""
	}
	return ids, ids[0]
}

func (n *node) records(p page, nowMs int64) ([]*schemas.Record, error) {
	name := cmp.Or(p.host, n.host)
	// Slurm knows nodes by their short names, and Kubernetes by their whole ones.
	if n.Pod == nil && net.ParseIP(name) == nil {
		name, _, _ = strings.Cut(name, ".")
	}
	if nowMs < n.lastMs {
		// The clock has gone back, and a reading would count as stale until it had caught up.
		n.holds = nil
	}
	sample := &schemas.Sample{Node: name, IntervalMs: max(1, min(nowMs-n.lastMs, n.Interval.Milliseconds()*11/10))}
	jobs := map[string]*schemas.JobSample{}
	xids := map[string]int64{}
	holds := map[string]hold{}
	for _, d := range p.devices {
		g := gpuOf(d)
		if xid := read[int64](d, 1, "DEV_XID_ERRORS"); xid != nil {
			// One that is there at the first look may be weeks old.
			xids[d.uuid] = *xid
			if *xid != 0 && n.lastMs != 0 && *xid != n.xids[d.uuid] {
				g.Xids = []*schemas.Xid{{TimeMs: nowMs, Code: int32(*xid)}}
			}
		}
		sample.Gpus, g.UnattributedBytes = append(sample.Gpus, g), g.UsedBytes
		ids, alone := n.jobsOn(d)
		holds[d.uuid] = n.holds[d.uuid].next(alone, g.GetUsedBytes(), nowMs)
		for _, id := range ids {
			jobs[id] = cmp.Or(jobs[id], &schemas.JobSample{JobId: id, StartMs: new(cmp.Or(n.starts[id], nowMs-sample.IntervalMs))})
			use := &schemas.JobGpu{Uuid: d.uuid}
			if id == alone && g.UsedBytes != nil && nowMs >= holds[d.uuid].staleUntilMs {
				use.VramBytes, g.UnattributedBytes = g.UsedBytes, new(int64(0))
			}
			jobs[id].Gpus = append(jobs[id].Gpus, use)
		}
	}
	starts := map[string]int64{}
	for id, job := range jobs {
		starts[id] = *job.StartMs
	}
	for id, startMs := range n.starts {
		jobs[id] = cmp.Or(jobs[id], &schemas.JobSample{JobId: id, StartMs: &startMs, Ended: true})
	}
	for _, id := range slices.Sorted(maps.Keys(jobs)) {
		sample.Jobs = append(sample.Jobs, jobs[id])
	}
	if err := sample.Validate(); err != nil {
		return nil, err
	}
	n.lastMs = nowMs
	n.starts = starts
	n.xids = xids
	n.holds = holds
	return []*schemas.Record{{Cluster: n.Cluster, TimeMs: nowMs, CompleteThroughMs: &nowMs, Body: &schemas.Record_Sample{Sample: sample}}}, nil
}

func gpuOf(d *device) *schemas.GpuSample {
	mib := float64(units.MiB)
	g := &schemas.GpuSample{
		Gpu:       &schemas.Gpu{Uuid: d.uuid, ParentUuid: d.parent, Model: d.model},
		UsedBytes: read[int64](d, mib, "DEV_FB_USED"),
		// A slice has no utilisation, only its engine's share of time.
		Busy:       cmp.Or(read[float64](d, 0.01, "DEV_GPU_UTIL"), read[float64](d, 1, "PROF_GR_ENGINE_ACTIVE")),
		PowerWatts: read[float64](d, 1, "DEV_POWER_USAGE"), TemperatureCelsius: read[float64](d, 1, "DEV_GPU_TEMP"),
		ClockReasons: read[uint64](d, 1, "DEV_CLOCKS_EVENT_REASONS", "DEV_CLOCK_THROTTLE_REASONS"),
		EccCorrected: read[int64](d, 1, "DEV_ECC_SBE_VOL_TOTAL"), EccUncorrected: read[int64](d, 1, "DEV_ECC_DBE_VOL_TOTAL"),
	}
	if g.Busy != nil {
		*g.Busy = min(*g.Busy, 1)
	}
	if free := read[int64](d, mib, "DEV_FB_FREE"); free != nil && g.UsedBytes != nil && *free+*g.UsedBytes > 0 {
		g.Gpu.CapacityBytes = new(*free + *g.UsedBytes)
	}
	return g
}
