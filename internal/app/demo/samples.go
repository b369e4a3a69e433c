package demo

import (
	"cmp"
	"fmt"
	"slices"

	"gpucast/internal/fingerprint"
	"gpucast/schemas"
)

// intervalMs is far longer than a live node's, to keep ten weeks quick.
const intervalMs = 15 * schemas.MinuteMs

// A run is a job on one GPU.
type run struct {
	job *schemas.Job
	gpu int
}

// schedule gives each job the first GPU that is free when it starts. It returns each node's runs in order of start.
func schedule(jobs []*schemas.Job, nodes []*schemas.Node) ([][]run, error) {
	runs := make([][]run, len(nodes))
	freeFromMs := make([]int64, len(nodes)*gpusPerNode)
	for _, job := range slices.SortedStableFunc(slices.Values(jobs), func(a, b *schemas.Job) int { return cmp.Compare(*a.StartMs, *b.StartMs) }) {
		slot := slices.IndexFunc(freeFromMs, func(ms int64) bool { return ms <= *job.StartMs })
		if slot < 0 {
			return nil, fmt.Errorf("the example's cluster has no free GPU for job %s", job.JobId)
		}
		node := slot / gpusPerNode
		freeFromMs[slot], job.NodeList = *job.EndMs, []string{nodes[node].Name}
		runs[node] = append(runs[node], run{job, slot % gpusPerNode})
	}
	return runs, nil
}

// sample returns what a node would have reported: at each interval, and when a job starts or ends.
func sample(node *schemas.Node, runs []run, fromMs, untilMs int64) []*schemas.Record {
	var times []int64
	for _, r := range runs {
		times = append(times, *r.job.StartMs, *r.job.EndMs)
	}
	for ms := schemas.Floor(fromMs, intervalMs); ms <= untilMs; ms += intervalMs {
		times = append(times, ms)
	}
	slices.Sort(times)
	times = slices.Compact(times)

	var records []*schemas.Record
	var running []run
	for i, nowMs := range times[1:] {
		for len(runs) > 0 && *runs[0].job.StartMs < nowMs {
			running, runs = append(running, runs[0]), runs[1:]
		}
		s := &schemas.Sample{Node: node.Name, IntervalMs: nowMs - times[i]}
		for _, gpu := range node.Gpus {
			s.Gpus = append(s.Gpus, &schemas.GpuSample{Gpu: gpu, UsedBytes: new(int64), Busy: new(float64)})
		}
		for _, r := range running {
			job, gpu := r.job, s.Gpus[r.gpu]
			// Memory climbs from half its peak to all of it over the first half of the run.
			part := min(1, 0.5+float64(nowMs-*job.StartMs)/float64(*job.EndMs-*job.StartMs))
			*gpu.UsedBytes, *gpu.Busy = int64(part*float64(job.PeakVram.Bytes)), busyShare(job)
			s.Jobs = append(s.Jobs, &schemas.JobSample{
				JobId: job.JobId, StartMs: job.StartMs, Ended: nowMs == *job.EndMs, MemBytes: new(int64(part * float64(job.PeakMem.Bytes))),
				Gpus: []*schemas.JobGpu{{Uuid: gpu.Gpu.Uuid, VramBytes: gpu.UsedBytes}},
			})
		}
		running = slices.DeleteFunc(running, func(r run) bool { return *r.job.EndMs <= nowMs })
		records = append(records, &schemas.Record{TimeMs: nowMs, Body: &schemas.Record_Sample{Sample: s}})
	}
	return records
}

// busyShare makes up a utilisation from 25 to 94% that is the same for all of a user's jobs of one name.
func busyShare(job *schemas.Job) float64 {
	return float64(25+fingerprint.Text(job.User+"/"+job.Name)%70) / 100
}
