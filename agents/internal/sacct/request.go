package sacct

import (
	"strings"

	"gpucast/agents/internal/scan"
	"gpucast/agents/internal/slurm"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// readRequestKind reads how the job asked for memory, its tasks, and whether it has its nodes to itself.
// sacct's text says little of these, so the columns memper, minmemory, reqtasks and oversubscribe come only from JSON, squeue or jobcomp.
func readRequestKind(f *scan.File, job *schemas.Job, r row, requested slurm.TRES) {
	job.MemBasis = memBasisOf(f, r, requested)
	// squeue says "NO" for --exclusive, and "OK" for a job that merely does not oversubscribe.
	job.Exclusive = r.get("oversubscribe") == "NO"
	if tasks, err := scan.Whole[int32](f, r.get("reqtasks")); err == nil && tasks != nil && *tasks > 0 && *tasks <= schemas.MaxTasks {
		job.Tasks = tasks
	}
	if _, _, isPart := slurm.HetPart(job); !isPart {
		slurm.CompleteFromOptions(job, r.get("submitline"))
	}
}

func memBasisOf(f *scan.File, r row, requested slurm.TRES) schemas.MemBasis {
	// Before Slurm 21.08, ReqMem ends in c for "per CPU" or n for "per node".
	per, reqMem := r.get("memper"), r.get("reqmem")
	switch {
	case strings.Contains(per, "gpu"):
		return schemas.MemBasis_MEM_BASIS_GPU
	case per == "cpu" || strings.HasSuffix(reqMem, "c"):
		return schemas.MemBasis_MEM_BASIS_CPU
	case per == "node" || strings.HasSuffix(reqMem, "n"):
		return schemas.MemBasis_MEM_BASIS_NODE
	case r.get("minmemory") == "":
		return schemas.MemBasis_MEM_BASIS_UNSPECIFIED
	}
	// MinMemory is the amount as it was asked for, with no word of what it counts by. The total shows that, unless each node has one CPU.
	amount := func(text string, unit int64) float64 {
		n, err := f.Bytes(text, unit)
		if err != nil || n == nil {
			return 0
		}
		return float64(*n)
	}
	each, total := amount(r.get("minmemory"), units.MiB), amount(requested.Get("mem"), units.MiB)
	isPerCPU := total == each*amount(requested.Get("cpu"), 1)
	isPerNode := total == each*amount(requested.Get("node"), 1)
	switch {
	case isPerCPU == isPerNode:
		return schemas.MemBasis_MEM_BASIS_UNSPECIFIED
	case isPerCPU:
		return schemas.MemBasis_MEM_BASIS_CPU
	}
	return schemas.MemBasis_MEM_BASIS_NODE
}

// setTasks takes the tasks of the job's widest step, unless its request is known.
// Steps of one task say nothing, since a job of many tasks may run them side by side.
func setTasks(job *schemas.Job, steps []step) {
	var widest int64
	for _, s := range steps {
		widest = max(widest, s.tasks)
	}
	if job.Tasks == nil && widest > 1 {
		job.Tasks = new(int32(min(widest, schemas.MaxTasks)))
	}
}
