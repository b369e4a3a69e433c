package demo

import (
	"slices"

	"gpucast/internal/fingerprint"
	"gpucast/schemas"
)

// intervalMs is far longer than a live node's, to keep nine weeks quick.
const intervalMs = 15 * schemas.MinuteMs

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
			s.Gpus = append(s.Gpus, &schemas.GpuSample{Gpu: gpu, UsedBytes: new(int64), Busy: new(float64), PowerWatts: new(idleWatts)})
		}
		for _, r := range running {
			job, gpu := r.job, s.Gpus[r.gpu]
			// Memory climbs from half its peak to all of it over the first half of the run.
			part := min(1, 0.5+float64(nowMs-*job.StartMs)/float64(*job.EndMs-*job.StartMs))
			*gpu.UsedBytes, *gpu.Busy = int64(part*float64(job.PeakVram.Bytes)), busyShare(job)
			*gpu.PowerWatts += *gpu.Busy * (fullWatts[gpu.Gpu.Model] - idleWatts)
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

const idleWatts = 60.0

var fullWatts = map[string]float64{large: 700, small: 350}

// busyShare makes up a utilisation that is the same for all of a user's jobs of one name: 25 to 94%, or for a few none to speak of.
func busyShare(job *schemas.Job) float64 {
	workload := fingerprint.Text(job.User + "/" + job.Name)
	if workload%19 == 0 {
		return 0.01
	}
	return float64(25+workload%70) / 100
}
