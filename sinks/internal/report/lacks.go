package report

import "gpucast/schemas"

// A Lack is something that the input does not have.
type Lack struct{ What, WouldAdd, How string }

// features are what any of the jobs has.
type features struct{ job, script, ramPeak, ramRequest, gpus, vramPeak, gpuCapacity, gpuBusy bool }

func (has *features) add(job *schemas.Job) {
	has.job = true
	has.script = has.script || job.ScriptHash != ""
	has.ramPeak = has.ramPeak || job.PeakMem != nil
	has.ramRequest = has.ramRequest || job.MemRequestBytes != nil
	has.gpus = has.gpus || job.GetGpus() > 0 || job.GpuModel != "" || job.PeakVram != nil
	has.vramPeak = has.vramPeak || job.PeakVram != nil
	has.gpuCapacity = has.gpuCapacity || job.GpuCapacityBytes != nil
	has.gpuBusy = has.gpuBusy || job.GpuBusy != nil
}

func (has *features) lacks(placements Placements) []Lack {
	if !has.job {
		return []Lack{{"job history", "sizings, placements, GPU-hours and waits", "give sacct output or a job file"}}
	}
	var list []Lack
	add := func(lacking bool, what, wouldAdd, how string) {
		if lacking {
			list = append(list, Lack{what, wouldAdd, how})
		}
	}
	add(placements.NoInventory > 0, "node inventory", "a node and GPUs for each job, and capacity beside each forecast",
		"give the output of `scontrol show node` as another file")
	add(!has.script, "job scripts", "sizing by exact script, which tells apart jobs that share a name",
		"give the output of `sacct -B -j IDS` as another file, or a script field in the job file")
	add(!has.ramPeak, "RAM peaks", "RAM sizings and savings",
		"export MaxRSS and TRESUsageInTot, without sacct's -X")
	add(!has.ramRequest, "RAM requests", "requested against used RAM", "export ReqMem and AllocTRES")
	add(!has.gpus, "GPU requests", "GPU forecasts and GPU-hours, if the cluster has GPUs",
		"export ReqTRES and AllocTRES in full, with gres/gpu in Slurm's AccountingStorageTRES")
	add(!has.vramPeak, "VRAM figures", "VRAM sizings for GPU jobs",
		"record gres/gpumem (AutoDetect=nvml), export jobstats' AdminComment, or give nvidia-smi logs")
	add(has.vramPeak && !has.gpuCapacity, "GPU capacities", "VRAM used against the card's size",
		"export jobstats' AdminComment, give nvidia-smi logs, or add gpu_capacity_bytes to the job file")
	add(has.gpus && !has.gpuBusy, "GPU utilisation by job", "busy and idle GPU-hours",
		"export jobstats' AdminComment, or give nvidia-smi logs of both GPUs and processes")
	return list
}
