// Package usage reduces one node's samples to peaks per job and to fixed windows
// per node. Samples are the only data of high volume, and they go no further.
package usage

import (
	"strconv"

	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

const (
	// A run ends when it misses this many samples, and at least minSilenceMs has passed.
	missedSamples = 3
	minSilenceMs  = schemas.MinuteMs
	// maxRuns bounds a node's runs. Those seen longest ago are reported as ended.
	maxRuns = 2048

	windowTimer = "window"
)

// New returns the operator. Its stage's key must be one node of one cluster.
func New() streams.Spec {
	return streams.Spec{Name: "usage", Build: func(env *streams.Env) streams.Operator {
		return &operator{
			env:      env,
			window:   streams.OpenTable[*state.UsageWindow](env, "window", 1),
			readings: streams.OpenTable[*state.UsageReading](env, "readings", 1),
			runs:     streams.OpenTable[*state.UsageRun](env, "runs", 1),
		}
	}}
}

type operator struct {
	env *streams.Env
	// window holds the open window under "", if there is one.
	window *streams.Table[*state.UsageWindow]
	// readings is keyed by GPU, and runs by job and start.
	readings *streams.Table[*state.UsageReading]
	runs     *streams.Table[*state.UsageRun]
}

func (o *operator) Step(r *schemas.Record) {
	sample := r.GetSample()
	// An import reduces its own samples, to keep their usage in order with its jobs.
	if sample == nil || r.History != nil {
		return
	}
	// A sample's time is the end of its interval, so one on a boundary belongs to the window before.
	endMs := schemas.Ceil(r.TimeMs, schemas.NodeWindowMs)
	window := o.window.Get("")
	if window != nil && endMs > window.EndMs {
		o.closeWindow()
		window = nil
	}
	if window == nil {
		window = &state.UsageWindow{EndMs: max(endMs, schemas.Ceil(o.env.ClockMs(), schemas.NodeWindowMs)), Cluster: r.Cluster, Node: sample.Node}
	}
	if endMs == window.EndMs {
		o.addGPUs(window, r.TimeMs, sample)
	} else {
		o.env.Count("late_samples", 1)
	}
	o.window.Put("", window)
	o.addJobs(r, sample)
	// One millisecond on, since a sample's own time moves the clock before it is handled.
	o.env.SetTimer(windowTimer, window.EndMs+1)
}

func (o *operator) Wake(string, int64) { o.closeWindow() }

func (o *operator) addGPUs(window *state.UsageWindow, timeMs int64, sample *schemas.Sample) {
	for _, g := range sample.Gpus {
		freshMs := min(sample.IntervalMs, timeMs-o.readings.Get(g.Gpu.Uuid).GetTimeMs())
		if freshMs <= 0 {
			continue
		}
		o.readings.Put(g.Gpu.Uuid, &state.UsageReading{Sample: &schemas.GpuSample{Gpu: g.Gpu, Busy: g.Busy}, TimeMs: timeMs, IntervalMs: sample.IntervalMs})
		window.Gpus = addGPU(window.Gpus, g.Gpu, g.UsedBytes, g.Busy, freshMs)
		noteFault(window.Gpus, g)
	}
	o.readings.Trim(schemas.MaxNodeGPUs, (*state.UsageReading).GetTimeMs)
}

func (o *operator) addJobs(r *schemas.Record, sample *schemas.Sample) {
	tenants := map[string]int{}
	for _, job := range sample.Jobs {
		for _, g := range job.Gpus {
			tenants[g.Uuid]++
		}
	}
	for _, job := range sample.Jobs {
		key := job.JobId + "\x00" + strconv.FormatInt(job.GetStartMs(), 10)
		run := o.runs.Get(key)
		if run != nil && r.TimeMs-sample.IntervalMs > run.ExpiresMs {
			o.endRun(r.Cluster, r.TimeMs, run)
			run = nil
		}
		if run == nil {
			fromMs := min(r.TimeMs, max(r.TimeMs-sample.IntervalMs, job.GetStartMs()))
			run = &state.UsageRun{Usage: &schemas.JobUsage{JobId: job.JobId, Node: sample.Node, FromMs: fromMs, ToMs: fromMs}}
		}
		o.addJob(run.Usage, job, r.TimeMs, sample.IntervalMs, tenants)
		run.ExpiresMs = run.Usage.ToMs + max(minSilenceMs, missedSamples*sample.IntervalMs)
		if job.Ended {
			o.runs.Delete(key)
			o.endRun(r.Cluster, r.TimeMs, run)
		} else {
			o.runs.Put(key, run)
		}
	}
	for _, run := range o.runs.Trim(maxRuns, (*state.UsageRun).GetExpiresMs) {
		o.env.Count("evicted_runs", 1)
		o.endRun(r.Cluster, r.TimeMs, run)
	}
}

// addJob adds a sample to a run. One that is late or overlaps the last may raise
// a peak, but adds no time twice.
func (o *operator) addJob(u *schemas.JobUsage, job *schemas.JobSample, timeMs, intervalMs int64, tenants map[string]int) {
	freshMs := max(0, min(intervalMs, timeMs-u.ToMs))
	u.CoveredMs += freshMs
	u.ToMs = max(u.ToMs, timeMs)
	u.PeakMemBytes = schemas.Higher(u.PeakMemBytes, job.MemBytes)
	for _, g := range job.Gpus {
		gpu := &schemas.Gpu{Uuid: g.Uuid}
		var busy *float64
		if reading := o.readings.Get(g.Uuid); reading != nil {
			gpu = reading.Sample.Gpu
			// A device's utilisation is a job's only while the job has it alone.
			if tenants[g.Uuid] == 1 && timeMs-reading.TimeMs <= 2*reading.IntervalMs {
				busy = reading.Sample.Busy
			}
		}
		u.Gpus = addGPU(u.Gpus, gpu, g.VramBytes, busy, freshMs)
		for _, used := range u.Gpus {
			used.Preallocated = used.Preallocated || (g.Preallocated && used.Gpu.Uuid == g.Uuid)
		}
	}
}

func (o *operator) endRun(cluster string, timeMs int64, run *state.UsageRun) {
	run.Usage.Ended = true
	o.env.Emit(&schemas.Record{Cluster: cluster, TimeMs: timeMs, Body: &schemas.Record_JobUsage{JobUsage: run.Usage}})
}

// closeWindow reports the open window with the runs that go on, and ends those that fell silent.
func (o *operator) closeWindow() {
	window := o.window.Get("")
	o.window.Delete("")
	out := &schemas.NodeWindow{Node: window.Node, FromMs: window.EndMs - schemas.NodeWindowMs, Gpus: window.Gpus}
	for key, run := range o.runs.Scan("") {
		if run.ExpiresMs < window.EndMs {
			o.runs.Delete(key)
			o.endRun(window.Cluster, window.EndMs, run)
		} else {
			out.Jobs = append(out.Jobs, run.Usage)
		}
	}
	o.env.Emit(&schemas.Record{Cluster: window.Cluster, TimeMs: window.EndMs, Body: &schemas.Record_NodeWindow{NodeWindow: out}})
}

// addGPU adds a reading that lasted lengthMs to its GPU's entry in the list.
func addGPU(list []*schemas.GpuUsage, gpu *schemas.Gpu, usedBytes *int64, busy *float64, lengthMs int64) []*schemas.GpuUsage {
	i := 0
	for i < len(list) && list[i].Gpu.Uuid != gpu.Uuid {
		i++
	}
	if i == schemas.MaxNodeGPUs {
		return list
	}
	if i == len(list) {
		list = append(list, &schemas.GpuUsage{Gpu: &schemas.Gpu{}})
	}
	entry := list[i]
	proto.Merge(entry.Gpu, gpu)
	entry.PeakBytes = schemas.Higher(entry.PeakBytes, usedBytes)
	if busy != nil {
		entry.BusyMs += *busy * float64(lengthMs)
		entry.MeasuredMs += lengthMs
	}
	return list
}
