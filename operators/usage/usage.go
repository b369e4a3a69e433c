package usage

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"gpucast/schemas"
	"gpucast/streams"
)

const (
	// A run ends when it misses this many samples, and at least minSilenceMs has passed.
	missedSamples = 3
	minSilenceMs  = schemas.MinuteMs
	// maxRuns bounds a node's runs. Those seen longest ago are reported as ended.
	maxRuns = 2048
	// usualGPUs is how many of a node's GPUs need no allocation.
	usualGPUs = 16

	windowTimer = "window"
)

// New returns the operator. Its stage's key must be one node of one cluster.
func New() streams.Spec {
	return streams.Spec{Name: "usage", Build: func(env *streams.Env) streams.Operator { return &operator{env, loadNode(env)} }}
}

type operator struct {
	env *streams.Env
	node
}

func (o *operator) Step(r *schemas.Record) {
	if o.closed.endMs != 0 && !o.mayHold() {
		o.report()
	}
	sample := r.GetSample()
	// An import reduces its own samples, to keep their usage in order with its jobs.
	if sample == nil || r.History != nil {
		return
	}
	// A sample's time is the end of its interval, so one on a boundary belongs to the window before.
	endMs := schemas.Ceil(r.TimeMs, schemas.NodeWindowMs)
	if o.open.endMs != 0 && endMs > o.open.endMs {
		o.closeWindow()
	}
	if o.open.endMs == 0 {
		if o.name == "" {
			o.cluster, o.name = strings.Clone(r.Cluster), strings.Clone(sample.Node)
		}
		o.open.endMs = max(endMs, schemas.Ceil(o.env.ClockMs(), schemas.NodeWindowMs))
		// One millisecond on, since a sample's own time moves the clock before it is handled.
		o.env.SetTimer(windowTimer, o.open.endMs+1)
	}
	if endMs == o.open.endMs {
		o.addGPUs(r.TimeMs, sample)
	} else {
		o.env.Count("late_samples", 1)
	}
	o.addJobs(r.TimeMs, sample)
}

func (o *operator) Wake(string, int64) { o.closeWindow() }

func (o *operator) addGPUs(timeMs int64, sample *schemas.Sample) {
	if o.readings == nil {
		o.readings = make([]reading, 0, len(sample.Gpus))
		for devices := devicesOf(sample.Gpus); len(devices) > 0; devices = devices[1:] {
			if o.reading(devices[0].uuid, 0) == nil {
				o.readings = append(o.readings, reading{device: &devices[0]})
			}
		}
	}
	for i, g := range sample.Gpus {
		last := o.reading(g.Gpu.Uuid, i)
		if last == nil {
			o.readings = append(o.readings, reading{device: deviceOf(g.Gpu)})
			last = &o.readings[len(o.readings)-1]
		}
		freshMs := min(sample.IntervalMs, timeMs-last.timeMs)
		if freshMs <= 0 {
			continue
		}
		if last.device.kind.Value() != kindOf(g.Gpu) {
			last.device = deviceOf(g.Gpu)
		}
		last.timeMs = timeMs
		last.intervalMs = sample.IntervalMs
		last.busy = orMissing(g.Busy)
		last.powerWatts = orMissing(g.PowerWatts)
		// A fault's mark lasts for the window.
		if t, fault := o.open.gpus.add(last.device, orMissing(g.UsedBytes), last.busy, freshMs), faultOf(g); t != nil && fault != "" {
			t.marks = &marks{fault: fault}
		}
	}
	if extra := len(o.readings) - schemas.MaxNodeGPUs; extra > 0 {
		slices.SortStableFunc(o.readings, func(a, b reading) int { return cmp.Compare(a.timeMs, b.timeMs) })
		o.readings = slices.Delete(o.readings, 0, extra)
	}
}

func (o *operator) addJobs(timeMs int64, sample *schemas.Sample) {
	for i := range o.readings {
		o.readings[i].tenants = 0
	}
	// used has the reading of each job's each GPU, or nil.
	used := make([]*reading, 0, usualGPUs)
	for _, job := range sample.Jobs {
		for _, g := range job.Gpus {
			last := o.reading(g.Uuid, len(used))
			used = append(used, last)
			if last != nil {
				last.tenants++
			}
		}
	}
	for _, job := range sample.Jobs {
		startMs := job.GetStartMs()
		i, found := sort.Find(len(o.runs), func(i int) int { return -o.runs[i].compare(job.JobId, startMs) })
		if found && timeMs-sample.IntervalMs > o.runs[i].expiresMs {
			o.endRun(timeMs, i)
			found = false
		}
		if !found {
			fromMs := min(timeMs, max(timeMs-sample.IntervalMs, startMs))
			o.runs = slices.Insert(o.runs, i, run{
				jobID: strings.Clone(job.JobId), startMs: startMs, fromMs: fromMs, toMs: fromMs, peakMemBytes: missing, gpus: make(tallies, 0, len(job.Gpus)),
			})
		}
		o.runs[i].add(job, used, timeMs, sample.IntervalMs)
		used = used[len(job.Gpus):]
		if job.Ended {
			o.endRun(timeMs, i)
		}
	}
	for len(o.runs) > maxRuns {
		oldest := 0
		for i := range o.runs {
			if o.runs[i].expiresMs < o.runs[oldest].expiresMs {
				oldest = i
			}
		}
		o.env.Count("evicted_runs", 1)
		o.endRun(timeMs, oldest)
	}
}

// add takes a sample, with the readings of its GPUs. One that is late or overlaps
// the last may raise a peak, but adds no time twice.
func (r *run) add(job *schemas.JobSample, readings []*reading, timeMs, intervalMs int64) {
	freshMs := max(0, min(intervalMs, timeMs-r.toMs))
	r.coveredMs += freshMs
	r.toMs = max(r.toMs, timeMs)
	r.expiresMs = r.toMs + max(minSilenceMs, missedSamples*intervalMs)
	r.peakMemBytes = max(r.peakMemBytes, orMissing(job.MemBytes))
	if job.BusyCpus != nil {
		// The conversion forbids a fused multiply and add, which only some processors have.
		r.cpuTimeMs += float64(*job.BusyCpus * float64(freshMs))
		r.cpuMeasuredMs += freshMs
	}
	for i, g := range job.Gpus {
		var d *device
		busy, watts := float64(missing), float64(missing)
		if last := readings[i]; last == nil {
			d = newDevice(g.Uuid, kind{})
		} else {
			d = last.device
			isCurrent := timeMs-last.timeMs <= 2*last.intervalMs
			// A device's utilisation is a job's only while the job has it alone.
			if isCurrent && last.tenants == 1 {
				busy = last.busy
			}
			if isCurrent && last.powerWatts != missing {
				watts = last.powerWatts / float64(last.tenants)
			}
		}
		t := r.gpus.add(d, orMissing(g.VramBytes), busy, freshMs)
		if t != nil && g.Preallocated {
			t.marks = preallocated
		}
		if t != nil && watts != missing {
			t.energyJ += watts * float64(freshMs) / float64(schemas.SecondMs)
			t.poweredMs += freshMs
		}
	}
}

func (o *operator) endRun(timeMs int64, i int) {
	d := newDrafts()
	defer d.discard()
	usage := d.run(&o.runs[i], o.name)
	usage.Ended = true
	o.runTable.Delete(o.runs[i].key())
	o.runs = slices.Delete(o.runs, i, i+1)
	o.env.Emit(&schemas.Record{Cluster: o.cluster, TimeMs: timeMs, Body: &schemas.Record_JobUsage{JobUsage: usage}})
}
