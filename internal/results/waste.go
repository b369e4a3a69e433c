package results

import (
	"math"

	"gpucast/internal/score"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// Waste sums what jobs held of one thing and what they used of it, over the jobs for which both are known.
// Memory is in GiB-hours, and GPUs are in GPU-hours.
type Waste struct {
	Jobs int
	// A job that went over its limit adds all its peak to Used, and nothing to Unused.
	Held, Used, Unused float64
}

func wasteOf(limit, peak, weight float64) Waste {
	return Waste{Jobs: 1, Held: limit * weight, Used: peak * weight, Unused: score.Unused(limit, peak) * weight}
}

// MemoryWaste returns what a job wasted of one of [schemas.Memories] after fromMs. It is the zero value unless the job
// ended after then, and succeeded with a known limit and peak.
func MemoryWaste(q *schemas.Quantity, job *schemas.Job, fromMs int64) Waste {
	if !measured(q, job) || *job.EndMs <= fromMs {
		return Waste{}
	}
	return wasteOf(q.Limit(job), q.Peak(job).Amount, q.Copies(job)*score.Hours(job, fromMs)/float64(units.GiB))
}

// GPUWaste returns the GPU time that a job left idle after fromMs. It is the zero value unless the job
// ended after then, with a known utilisation.
func GPUWaste(job *schemas.Job, fromMs int64) Waste {
	if job.GpuBusy == nil || job.GetEndMs() <= fromMs {
		return Waste{}
	}
	return wasteOf(1, *job.GpuBusy, job.GPUAmount()*score.Hours(job, fromMs))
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
