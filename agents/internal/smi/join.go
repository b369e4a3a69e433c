package smi

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"gpucast/schemas"
)

// Joined is what a set of logs comes to.
type Joined struct {
	Nodes []*schemas.Node
	// Samples are records with no cluster.
	Samples []*schemas.Record
	// Jobs has a job for each process, if there is no scheduler's history to say otherwise.
	Jobs []*schemas.Job
	// Unattributed counts the process readings that no job could be found for.
	Unattributed int
}

// Join turns logs into samples. A process belongs to the job that its row names;
// failing that, to the only GPU job of history on its node at the time; and
// with no history at all, it is a job itself.
func Join(logs []*Log, history []*schemas.Job) Joined {
	if len(logs) == 0 {
		return Joined{}
	}
	onNode := map[string][]*schemas.Job{}
	for _, job := range history {
		if job.StartMs != nil && (job.Gpus == nil || *job.Gpus > 0) {
			for _, name := range job.NodeList {
				onNode[name] = append(onNode[name], job)
			}
		}
	}
	var out Joined
	for _, h := range groupByHost(logs) {
		node := describe(h)
		if len(node.Gpus) > 0 {
			out.Nodes = append(out.Nodes, node)
		}
		for _, p := range h.gpus {
			sample := out.addSample(h.name, p)
			for _, r := range p.readings {
				sample.Gpus = append(sample.Gpus, &schemas.GpuSample{Gpu: r.gpu, UsedBytes: r.usedBytes, Busy: r.busy, PowerWatts: r.watts})
			}
		}
		out.addProcesses(h, node, newRoster(onNode[h.name]), len(history) == 0)
	}
	return out
}

func (j *Joined) addSample(node string, p poll) *schemas.Sample {
	sample := &schemas.Sample{Node: node, IntervalMs: p.intervalMs}
	j.Samples = append(j.Samples, &schemas.Record{TimeMs: p.timeMs, Body: &schemas.Record_Sample{Sample: sample}})
	return sample
}

// describe lists a node's GPUs by index, or else as they first appear.
func describe(h host) *schemas.Node {
	var firsts []reading
	for _, p := range h.gpus {
		for _, r := range p.readings {
			if len(firsts) < schemas.MaxNodeGPUs && !slices.ContainsFunc(firsts, func(f reading) bool { return f.gpu.Uuid == r.gpu.Uuid }) {
				firsts = append(firsts, r)
			}
		}
	}
	slices.SortStableFunc(firsts, func(a, b reading) int {
		return cmp.Compare(*cmp.Or(a.index, new(int32)), *cmp.Or(b.index, new(int32)))
	})
	node := &schemas.Node{Name: h.name}
	for _, r := range firsts {
		node.Gpus = append(node.Gpus, r.gpu)
	}
	return node
}

// A run is a job that the latest poll showed.
type run struct {
	last *schemas.JobSample
	// job is set when the run is a job of its own.
	job    *schemas.Job
	lastMs int64
}

func (j *Joined) addProcesses(h host, node *schemas.Node, jobs *roster, processesAreJobs bool) {
	runs := map[string]*run{}
	for _, p := range h.procs {
		if p.resumed {
			endRuns(runs, p.timeMs)
		}
		sample := j.addSample(h.name, p)
		for _, r := range p.readings {
			id := r.jobID
			if id == "" && processesAreJobs {
				id = h.name + ":" + r.pid
			} else if id == "" {
				id = jobs.only(p.timeMs)
				if id == "" {
					j.Unattributed++
					continue
				}
			}
			current := runs[id]
			if current == nil {
				current = &run{}
				runs[id] = current
				if processesAreJobs {
					current.job = processJob(id, r, node, max(p.timeMs-p.intervalMs, schemas.MinTimeMs))
					j.Jobs = append(j.Jobs, current.job)
				}
			}
			if current.lastMs != p.timeMs {
				current.last, current.lastMs = &schemas.JobSample{JobId: id}, p.timeMs
				sample.Jobs = append(sample.Jobs, current.last)
			}
			current.add(r)
		}
		endRuns(runs, p.timeMs)
	}
	// A log of processes has no rows while there are none, but a log of GPUs shows that time went on.
	if last := len(h.gpus) - 1; last >= 0 {
		endRuns(runs, h.gpus[last].timeMs-2*h.gpus[last].intervalMs)
	}
}

// add adds a process to its job's latest sample. A job's processes on one GPU add up.
func (u *run) add(r reading) {
	i := slices.IndexFunc(u.last.Gpus, func(g *schemas.JobGpu) bool { return g.Uuid == r.gpu.Uuid })
	if i < 0 {
		i, u.last.Gpus = len(u.last.Gpus), append(u.last.Gpus, &schemas.JobGpu{Uuid: r.gpu.Uuid})
	}
	gpu := u.last.Gpus[i]
	if r.usedBytes != nil {
		gpu.VramBytes = new(gpu.GetVramBytes() + *r.usedBytes)
	}
	if u.job != nil && gpu.GetVramBytes() > u.job.PeakVram.GetBytes() {
		u.job.PeakVram = &schemas.Peak{Bytes: gpu.GetVramBytes(), Source: schemas.SourceSamples}
	}
}

// endRuns ends the runs that were last seen before beforeMs.
func endRuns(runs map[string]*run, beforeMs int64) {
	maps.DeleteFunc(runs, func(_ string, u *run) bool {
		if u.lastMs >= beforeMs {
			return false
		}
		u.last.Ended = true
		if u.job != nil {
			// How it ended is not in the log.
			u.job.EndMs, u.job.State = new(u.lastMs), ""
		}
		return true
	})
}

// processJob describes a process. It asked for no GPUs, so their number stays unknown.
func processJob(id string, r reading, node *schemas.Node, startMs int64) *schemas.Job {
	job := &schemas.Job{JobId: id, User: r.user, StartMs: &startMs, State: schemas.StateRunning, NodeList: []string{node.Name}, GpuModel: r.gpu.Model}
	if r.program != "" {
		job.Name = path.Base(r.program)
	}
	if i := slices.IndexFunc(node.Gpus, func(g *schemas.Gpu) bool { return g.Uuid == r.gpu.Uuid }); i >= 0 {
		job.GpuModel, job.GpuCapacityBytes = node.Gpus[i].Model, node.Gpus[i].CapacityBytes
	}
	return job
}

// A roster follows which jobs run on one node as time goes forward.
type roster struct {
	waiting, running []*schemas.Job
}

func newRoster(jobs []*schemas.Job) *roster {
	slices.SortStableFunc(jobs, func(a, b *schemas.Job) int { return cmp.Compare(*a.StartMs, *b.StartMs) })
	return &roster{waiting: jobs}
}

// only returns the id of the one job that runs at timeMs, or "" for none or several.
func (r *roster) only(timeMs int64) string {
	for len(r.waiting) > 0 && *r.waiting[0].StartMs <= timeMs {
		r.running, r.waiting = append(r.running, r.waiting[0]), r.waiting[1:]
	}
	r.running = slices.DeleteFunc(r.running, func(job *schemas.Job) bool { return job.EndMs != nil && *job.EndMs < timeMs })
	if len(r.running) != 1 {
		return ""
	}
	return r.running[0].SchedulerID()
}
