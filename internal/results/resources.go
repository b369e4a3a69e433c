package results

import (
	"cmp"

	"gpucast/internal/score"
	"gpucast/schemas"
)

// A Resource is RAM or VRAM, with the way to its figures.
type Resource struct {
	// Word is for files, and Name for people.
	Word, Name string
	Estimate   func(*schemas.Sizing) *schemas.Estimate
	Peak       func(*schemas.Job) *schemas.Peak
	// Limit returns the request or the card's capacity, or 0.
	Limit func(*schemas.Job) int64
	// Copies returns how many nodes or GPUs the figures are per.
	Copies func(*schemas.Job) float64

	index int
}

// Resources returns RAM, then VRAM.
func Resources() []Resource {
	return []Resource{
		{
			"mem", "RAM", (*schemas.Sizing).GetMem, (*schemas.Job).GetPeakMem, (*schemas.Job).GetMemRequestBytes,
			func(job *schemas.Job) float64 { return float64(cmp.Or(job.GetNodes(), 1)) }, 0,
		},
		{
			"vram", "VRAM", (*schemas.Sizing).GetVram, (*schemas.Job).GetPeakVram, (*schemas.Job).GetGpuCapacityBytes,
			func(job *schemas.Job) float64 { return float64(cmp.Or(job.GetGpus(), 1)) }, 1,
		},
	}
}

// Cases returns, in submit order, the attempts that can be scored for a resource.
func (s *Set) Cases(resource Resource) []score.Case {
	cases := make([]score.Case, 0, len(s.attempts))
	for _, a := range s.Attempts() {
		peak, limit := resource.Peak(a.Job), resource.Limit(a.Job)
		if a.Job.EndMs == nil || !a.Job.Succeeded() || !peak.Trusted() || limit == 0 {
			continue
		}
		// A card that was first seen while the job ran had no advice, so the job kept all of it.
		estimate := cmp.Or(a.sizes[resource.index], size{estimateBytes: limit, boundBytes: limit})
		cases = append(cases, score.Case{
			Cluster: a.Cluster, Job: a.Job, Limit: float64(limit), Peak: float64(peak.Bytes),
			Estimate: float64(estimate.estimateBytes), Bound: float64(estimate.boundBytes),
			Recommended: float64(estimate.recommendedBytes), Route: s.texts.of(estimate.route),
		})
	}
	return cases
}
