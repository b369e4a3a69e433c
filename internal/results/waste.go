package results

import (
	"math"

	"gpucast/internal/score"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// Waste sums what jobs held of one thing and what they used of it, over the jobs for which both are known.
// Memory is in GiB-hours, and GPUs and CPUs are in their hours.
type Waste struct {
	Jobs int
	// A job that went over its limit adds all its peak to Used, and nothing to Unused.
	Held, Used, Unused float64
}

func wasteOf(limit, peak, weight float64) Waste {
	return Waste{Jobs: 1, Held: limit * weight, Used: peak * weight, Unused: score.Unused(limit, peak) * weight}
}

// MemoryWaste returns what a job wasted of one of [schemas.Memories]. It is the zero value unless the job
// succeeded with a known limit and peak.
func MemoryWaste(q *schemas.Quantity, job *schemas.Job) Waste {
	if !measured(q, job) {
		return Waste{}
	}
	return wasteOf(q.Limit(job), q.Peak(job).Amount, q.Copies(job)*score.Hours(job)/float64(units.GiB))
}

// gpuWaste returns the GPU time that an ended job left idle, if its utilisation is known.
func gpuWaste(job *schemas.Job) Waste {
	if job.GpuBusy == nil || job.GPUAmount() == 0 {
		return Waste{}
	}
	return wasteOf(1, *job.GpuBusy, job.GPUAmount()*score.Hours(job))
}

// cpuWaste returns the CPU time that a job left idle. Slurm misses the CPU time of processes that it kills, so the job must have succeeded.
func cpuWaste(job *schemas.Job) Waste {
	q := &schemas.Quantities[schemas.QuantityCPUs]
	if !measured(q, job) || !job.Succeeded() {
		return Waste{}
	}
	return wasteOf(q.Limit(job), *job.CpuTimeS/3600/score.Hours(job), score.Hours(job))
}

// Add adds other to w.
func (w *Waste) Add(other Waste) {
	*w = Waste{w.Jobs + other.Jobs, w.Held + other.Held, w.Used + other.Used, w.Unused + other.Unused}
}

// Amount returns Unused, or NaN if nothing was measured.
func (w Waste) Amount() float64 {
	if w.Held == 0 {
		return math.NaN()
	}
	return w.Unused
}

// Share returns the part of what was held that went unused, or NaN if nothing was measured.
func (w Waste) Share() float64 { return w.Unused / w.Held }
