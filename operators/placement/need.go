package placement

import (
	"cmp"
	"math"
	"slices"

	"gpucast/operators/placement/internal/ledger"
	"gpucast/schemas"
)

// maxTenants is how many jobs may share a GPU on predictions.
const maxTenants = 4

// factsOf returns the fields of a job that placement reads.
func factsOf(job *schemas.Job) *schemas.Job {
	return &schemas.Job{
		JobId: job.JobId, RawId: job.RawId, Attempt: job.Attempt, Account: job.Account, Partition: job.Partition, Priority: job.Priority,
		Nodes: new(nodesOf(job)), Cpus: job.Cpus, Gpus: job.Gpus, GpuShare: job.GpuShare,
		GpuModelsWanted: job.GpuModelsWanted, TimeLimitS: job.TimeLimitS, MemRequestBytes: job.MemRequestBytes, MemWholeNode: job.MemWholeNode,
		LatencySensitive: job.LatencySensitive, Deferrable: job.Deferrable,
		Pods: job.Pods, PodIds: job.PodIds, MemReservedBytes: job.MemReservedBytes,
	}
}

// nodesOf returns how many nodes a job has. A pod that is not bound yet counts as one more.
func nodesOf(job *schemas.Job) int32 {
	nodes := max(1, job.GetNodes(), int32(len(job.NodeList)))
	if job.Pods != nil {
		distinct := slices.Compact(slices.Sorted(slices.Values(job.NodeList)))
		nodes -= int32(len(job.NodeList) - len(distinct))
	}
	return nodes
}

// onEachNode turns an amount of RAM, which for a job of pods is each pod's, into a node's.
func onEachNode(facts *schemas.Job, bytes *int64) *int64 {
	if bytes == nil || facts.Pods == nil {
		return bytes
	}
	return new(*bytes * int64((*facts.Pods+facts.GetNodes()-1)/facts.GetNodes()))
}

// figuresOf returns the fields of a sizing that placement reads.
func figuresOf(s *schemas.Sizing) *schemas.Sizing {
	estimate := func(e *schemas.Estimate) *schemas.Estimate {
		if e == nil {
			return nil
		}
		return &schemas.Estimate{
			EstimateBytes: e.EstimateBytes, BoundBytes: e.BoundBytes, LimitBytes: e.LimitBytes, RecommendedBytes: e.RecommendedBytes,
			Preallocated: e.Preallocated, Confidence: e.Confidence,
		}
	}
	figures := &schemas.Sizing{Mem: estimate(s.Mem), Vram: estimate(s.Vram)}
	if s.RunTime != nil {
		figures.RunTime = &schemas.RunTime{EstimateS: s.RunTime.EstimateS, BoundS: s.RunTime.BoundS}
	}
	if s.GpuBusy != nil {
		figures.GpuBusy = new(*s.GpuBusy)
	}
	return figures
}

// bound returns an estimate's bound, or nil if that is a guess, or only repeats the request or the card's size.
func bound(e *schemas.Estimate) *int64 {
	if e == nil || e.Confidence == schemas.ConfidenceUnknown || (e.LimitBytes != nil && e.BoundBytes == *e.LimitBytes) {
		return nil
	}
	return new(e.BoundBytes)
}

// room returns what a job should be given: what it is advised to ask for, or else its bound. Nil leaves it at its request.
func room(e *schemas.Estimate) *int64 {
	if e == nil {
		return nil
	}
	return cmp.Or(e.RecommendedBytes, bound(e))
}

// vramBound is nil for a job that takes a fixed share of whichever card it gets.
func (c *Config) vramBound(s *schemas.Sizing) *int64 {
	if !c.uses(Memory) || s.Vram.GetPreallocated() {
		return nil
	}
	return bound(s.Vram)
}

// askedNeed spreads a job's totals evenly over its nodes.
func askedNeed(job *schemas.Job, vramBytes *int64) *schemas.Need {
	need := &schemas.Need{
		Nodes: job.GetNodes(), MemWholeNode: job.MemWholeNode && job.MemRequestBytes == nil, GpuModels: job.GpuModelsWanted,
		MemBytes: onEachNode(job, cmp.Or(job.MemReservedBytes, job.MemRequestBytes)),
	}
	if job.Cpus != nil {
		need.CpuMilli = new(int64(math.Round(1000 * *job.Cpus / float64(need.Nodes))))
	}
	if job.Gpus != nil {
		need.Gpus = new((*job.Gpus + need.Nodes - 1) / need.Nodes)
	}
	if need.GetGpus() > 0 {
		need.GpuMilli, need.VramBytes = max(1, int32(math.Round(ledger.WholeGPU*cmp.Or(job.GetGpuShare(), 1)))), vramBytes
	}
	return need
}

// predictedNeed is what a job takes if it follows the advice. An attempt that runs
// again may have been cut short by a wrong prediction, so it gets no less than it asks for.
func (c *Config) predictedNeed(job *schemas.Job, s *schemas.Sizing) *schemas.Need {
	need := askedNeed(job, c.vramBound(s))
	if memBytes := onEachNode(job, room(s.Mem)); c.uses(Memory) && memBytes != nil && (job.Attempt == 0 || (!need.MemWholeNode && *memBytes > need.GetMemBytes())) {
		need.MemBytes, need.MemWholeNode = memBytes, false
	}
	if job.Attempt > 0 || job.GetGpus() != 1 || need.Nodes > 1 || need.GpuMilli < ledger.WholeGPU || need.VramBytes == nil ||
		s.GpuBusy == nil || c.urgent(job) || !c.shares(job) {
		return need
	}
	// It gets as much of the card's memory as of its time. No other job could use the rest, and it makes a wrong bound harmless.
	milli := max(ledger.WholeGPU/maxTenants, int32(math.Round(ledger.WholeGPU**s.GpuBusy/c.MaxBusy)))
	if milli <= ledger.WholeGPU-ledger.WholeGPU/maxTenants {
		need.GpuMilli, need.Shared = milli, true
		need.VramBytes = new(max(*room(s.Vram), s.Vram.GetLimitBytes()/ledger.WholeGPU*int64(milli)))
	}
	return need
}

func (c *Config) ledgerNeed(job *schemas.Job, need *schemas.Need) ledger.Need {
	return ledger.Need{
		Partitions: job.Partition, Nodes: need.Nodes, GPUs: need.GetGpus(), CPUMilli: need.GetCpuMilli(), MemBytes: need.GetMemBytes(),
		WholeMem: need.MemWholeNode, GPUMilli: need.GpuMilli, VRAMBytes: need.GetVramBytes(), Models: need.GpuModels,
		Shared: need.Shared, Urgent: c.urgent(job),
	}
}

// memRequest recommends only what the job is placed with.
func (c *Config) memRequest(j *job) *schemas.Request {
	request := &schemas.Request{LimitBytes: j.Job.MemRequestBytes, Confidence: j.Sizing.Mem.GetConfidence()}
	if e := j.Sizing.Mem; e.GetRecommendedBytes() > 0 && c.uses(Memory) && *onEachNode(j.Job, e.RecommendedBytes) == j.Need.GetMemBytes() {
		request.RecommendedBytes = e.RecommendedBytes
	}
	return request
}

// vramRequest recommends all of its room to a job that shares.
func (c *Config) vramRequest(j *job) *schemas.Request {
	e := j.Sizing.Vram
	if e == nil {
		return nil
	}
	request := &schemas.Request{LimitBytes: e.LimitBytes, Confidence: e.Confidence}
	if j.Need.Shared {
		request.RecommendedBytes = j.Need.VramBytes
	} else if c.uses(Memory) {
		request.RecommendedBytes = e.RecommendedBytes
	}
	return request
}
