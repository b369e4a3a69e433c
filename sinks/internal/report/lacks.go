package report

import (
	"slices"

	"gpucast/internal/results"
	"gpucast/schemas"
)

// A Lack is something that the input does not have.
type Lack struct{ What, WouldAdd, How string }

func lacks(attempts []*results.Attempt, placements Placements) []Lack {
	if len(attempts) == 0 {
		return []Lack{{"job history", "sizings, placements, GPU-hours and waits", "give sacct output or a job file"}}
	}
	none := func(has func(*schemas.Job) bool) bool {
		return !slices.ContainsFunc(attempts, func(a *results.Attempt) bool { return has(a.Job) })
	}
	noGPUs := none(func(j *schemas.Job) bool { return j.GetGpus() > 0 || j.GpuModel != "" || j.PeakVram != nil })
	noVRAM := none(func(j *schemas.Job) bool { return j.PeakVram != nil })
	var list []Lack
	add := func(lacking bool, what, wouldAdd, how string) {
		if lacking {
			list = append(list, Lack{what, wouldAdd, how})
		}
	}
	add(placements.NoInventory > 0, "node inventory", "a node and GPUs for each job, and capacity beside each forecast",
		"give the output of `scontrol show node` as another file")
	add(none(func(j *schemas.Job) bool { return j.ScriptHash != "" }), "job scripts", "sizing by exact script, which tells apart jobs that share a name",
		"give the output of `sacct -B -j IDS` as another file, or a script field in the job file")
	add(none(func(j *schemas.Job) bool { return j.PeakMem != nil }), "RAM peaks", "RAM sizings and savings",
		"export MaxRSS and TRESUsageInTot, without sacct's -X")
	add(none(func(j *schemas.Job) bool { return j.MemRequestBytes != nil }), "RAM requests", "requested against used RAM", "export ReqMem and AllocTRES")
	add(noGPUs, "GPU requests", "GPU forecasts and GPU-hours, if the cluster has GPUs",
		"export ReqTRES and AllocTRES in full, with gres/gpu in Slurm's AccountingStorageTRES")
	add(noVRAM, "VRAM figures", "VRAM sizings for GPU jobs",
		"record gres/gpumem (AutoDetect=nvml), export jobstats' AdminComment, or give nvidia-smi logs")
	add(!noVRAM && none(func(j *schemas.Job) bool { return j.GpuCapacityBytes != nil }), "GPU capacities", "VRAM used against the card's size",
		"export jobstats' AdminComment, give nvidia-smi logs, or add gpu_capacity_bytes to the job file")
	add(!noGPUs && none(func(j *schemas.Job) bool { return j.GpuBusy != nil }), "GPU utilisation by job", "busy and idle GPU-hours",
		"export jobstats' AdminComment, or give nvidia-smi logs of both GPUs and processes")
	return list
}
