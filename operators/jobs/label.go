package jobs

import (
	"cmp"

	"gpucast/schemas"
)

// fullCoverage is the coverage from which samples are preferred to accounting,
// which may count page cache and cannot tell nodes apart.
const fullCoverage = 0.9

// label adds what the runs show to an ended attempt that had started.
func label(job *schemas.Job, runs []*schemas.JobUsage) {
	var memBytes, vramBytes, coveredMs, measuredMs int64
	var busyMs float64
	preallocated := false
	nodes := map[string]bool{}
	for _, run := range runs {
		nodes[run.Node] = true
		coveredMs += run.CoveredMs
		memBytes = max(memBytes, run.GetPeakMemBytes())
		for _, g := range run.Gpus {
			vramBytes = max(vramBytes, g.GetPeakBytes())
			preallocated = preallocated || g.Preallocated
			busyMs += g.BusyMs
			measuredMs += g.MeasuredMs
			job.GpuModel = cmp.Or(job.GpuModel, g.Gpu.Model)
			job.GpuCapacityBytes = cmp.Or(job.GpuCapacityBytes, g.Gpu.CapacityBytes)
		}
	}
	// A job whose pods take turns visits more nodes than it holds at once.
	width := cmp.Or(int(job.GetPods()), max(len(nodes), nodeCount(job)))
	coverage := 1.0
	// There was nothing to sample before its program began.
	if lengthMs := *job.EndMs - max(*job.StartMs, job.GetWorkStartMs()); lengthMs > 0 {
		coverage = min(1, float64(coveredMs)/float64(lengthMs)/float64(width))
	}
	job.PeakMem = better(job.PeakMem, memBytes, coverage)
	job.PeakVram = better(job.PeakVram, vramBytes, coverage)
	if job.PeakVram != nil {
		job.PeakVram.Preallocated = preallocated
	}
	if measuredMs > 0 && (job.GpuBusy == nil || coverage >= fullCoverage) {
		job.GpuBusy = new(min(1, busyMs/float64(measuredMs)))
	}
	job.CpuTimeS = cpuTimeS(job, runs, width)
	job.GpuEnergyJ = cmp.Or(sampledEnergyJ(job, runs), job.GpuEnergyJ)
}

// sampledEnergyJ returns nil unless the power of most of the job's GPU time was sampled. The rest is taken to have drawn as much.
func sampledEnergyJ(job *schemas.Job, runs []*schemas.JobUsage) *float64 {
	var energyJ, poweredMs float64
	for _, run := range runs {
		for _, g := range run.Gpus {
			energyJ += g.EnergyJ
			poweredMs += float64(g.PoweredMs)
		}
	}
	gpuTimeMs := float64(*job.EndMs-*job.StartMs) * float64(max(1, job.GetGpus()))
	if poweredMs == 0 || poweredMs < schemas.MinCoverage*gpuTimeMs {
		return nil
	}
	return new(min(schemas.MaxEnergyJ, energyJ*max(1, gpuTimeMs/poweredMs)))
}

// cpuTimeS chooses between accounting's CPU time and the sampled one, by the same coverage as for a peak.
// The time that samples missed is taken to have been as busy as the rest, since missing is not idle.
func cpuTimeS(job *schemas.Job, runs []*schemas.JobUsage, nodes int) *float64 {
	var usedMs, measuredMs float64
	for _, run := range runs {
		usedMs += run.CpuTimeMs
		measuredMs += float64(run.CpuMeasuredMs)
	}
	neededCoverage := schemas.MinCoverage
	if job.CpuTimeS != nil {
		neededCoverage = fullCoverage
	}
	nodeTimeMs := float64(*job.EndMs-*job.StartMs) * float64(nodes)
	if nodeTimeMs <= 0 || measuredMs/nodeTimeMs < neededCoverage {
		return job.CpuTimeS
	}
	return new(usedMs / measuredMs * nodeTimeMs / float64(schemas.SecondMs))
}

// better chooses between an accounting peak, which may be nil, and a sampled one, which may be 0.
func better(accounted *schemas.Peak, sampledBytes int64, coverage float64) *schemas.Peak {
	neededCoverage := fullCoverage
	// One task's peak is only a lower bound, so any trusted figure above it is better.
	if accounted.GetOfOneTask() && sampledBytes >= accounted.Bytes {
		neededCoverage = schemas.MinCoverage
	}
	if sampledBytes == 0 || (accounted != nil && coverage < neededCoverage) {
		return accounted
	}
	return &schemas.Peak{Bytes: sampledBytes, Source: schemas.SourceSamples, Coverage: &coverage}
}

// allNodesReported reports whether every node of the attempt has sent its last usage.
func allNodesReported(job *schemas.Job, runs []*schemas.JobUsage) bool {
	ended := map[string]bool{}
	for _, run := range runs {
		if !run.Ended {
			return false
		}
		// A run that stopped well before the end was cut by an outage, and another may follow.
		if run.ToMs >= *job.EndMs-GraceMs {
			ended[run.Node] = true
		}
	}
	return len(ended) >= nodeCount(job)
}

func nodeCount(job *schemas.Job) int { return max(1, int(job.GetNodes()), len(job.NodeList)) }
