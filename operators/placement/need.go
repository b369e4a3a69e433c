package placement

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"gpucast/internal/units"
	"gpucast/operators/placement/internal/ledger"
	"gpucast/schemas"
)

// bound returns an estimate's bound, or nil if that only repeats the request or the card's size.
func bound(e *schemas.Estimate) *int64 {
	if e == nil || (e.LimitBytes != nil && e.BoundBytes == *e.LimitBytes) {
		return nil
	}
	return new(e.BoundBytes)
}

// needOf spreads a job's totals evenly over its nodes. Without a bound for RAM it needs its request.
func needOf(job *schemas.Job, memBytes, vramBytes *int64) *schemas.Need {
	need := &schemas.Need{
		Nodes:     max(1, job.GetNodes(), int32(len(job.NodeList))),
		MemBytes:  cmp.Or(memBytes, job.MemRequestBytes),
		GpuModels: job.GpuModelsWanted,
	}
	need.MemWholeNode = need.MemBytes == nil && job.MemWholeNode
	if job.Cpus != nil {
		need.CpuMilli = new(int64(math.Round(1000 * *job.Cpus / float64(need.Nodes))))
	}
	if job.Gpus != nil {
		need.Gpus = new((*job.Gpus + need.Nodes - 1) / need.Nodes)
	}
	if need.GetGpus() > 0 {
		need.GpuMilli, need.VramBytes = int32(math.Round(1000*cmp.Or(job.GetGpuShare(), 1))), vramBytes
	}
	return need
}

// reasons puts a placement's verdict into words. The obstacle matters only if the job never fits.
func reasons(p *schemas.Placement, obstacle ledger.Obstacle) []string {
	var reason string
	switch p.Verdict {
	case schemas.Verdict_VERDICT_PLACED:
		reason = "the tightest fit that is free"
	case schemas.Verdict_VERDICT_WAIT:
		reason = "it fits the partition, but too little is free now"
	case schemas.Verdict_VERDICT_NEVER_FITS:
		reason = neverFits(p, obstacle)
	default:
		reason = "no node inventory was given"
	}
	if p.Need.Gpus == nil {
		return []string{reason, "the number of GPUs is unknown, so none are set aside"}
	}
	return []string{reason}
}

func neverFits(p *schemas.Placement, obstacle ledger.Obstacle) string {
	need := p.Need
	var lack string
	switch obstacle {
	case ledger.Partition:
		return fmt.Sprintf("the inventory has no node in partition %s", p.Partition)
	case ledger.NodeCount:
		return fmt.Sprintf("fewer than %d nodes are large enough", need.Nodes)
	case ledger.CPUs:
		lack = units.Number(float64(need.GetCpuMilli())/1000) + " CPUs"
	case ledger.Memory:
		lack = units.Bytes(need.GetMemBytes()) + " of RAM"
	case ledger.GPUModel:
		lack = "enough GPUs of model " + strings.Join(need.GpuModels, " or ")
	case ledger.VRAM:
		lack = "enough GPUs with " + units.Bytes(need.GetVramBytes()) + " of VRAM"
	default:
		lack = units.Count(need.GetGpus(), "GPU")
	}
	return "no node that suits it otherwise has " + lack
}
