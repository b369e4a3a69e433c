package results

import (
	"cmp"
	"io"
	"strings"

	"gpucast/internal/csvout"
	"gpucast/schemas"
)

// A size is the figures of a schemas.Estimate.
type size struct {
	estimateBytes, boundBytes, recommendedBytes int64
	route                                       text
}

func (s *Set) addSizing(a *entry, sizing *schemas.Sizing) {
	a.sizing = s.shelf.put(&schemas.Sizing{Mem: sizing.Mem, Vram: sizing.Vram, RunTime: sizing.RunTime, GpuBusy: sizing.GpuBusy})
	for i, e := range []*schemas.Estimate{sizing.Mem, sizing.Vram} {
		a.sizes[i] = size{e.GetEstimateBytes(), e.GetBoundBytes(), e.GetRecommendedBytes(), s.texts.number(e.GetRoute())}
	}
}

// WriteSizings writes a row per attempt and resource, with the peak that followed.
func (s *Set) WriteSizings(w io.Writer) error {
	out := csvout.New(w, "job_id", "resource", "estimate_bytes", "bound_bytes", "route", "recommended_bytes", "limit_bytes",
		"peak_bytes", "peak_source", "peak_may_include_cache", "state", "submit", "user", "name", "partition", "cluster",
		"run_time_estimate_s", "run_time_bound_s", "gpu_busy_estimate", "reasons")
	resources := Resources()
	for _, a := range s.Attempts() {
		sizing := &schemas.Sizing{}
		s.shelf.get(a.sizing, sizing)
		for _, resource := range resources {
			e := resource.Estimate(sizing)
			if e == nil {
				continue
			}
			var peakBytes, cache, estimateS, boundS any
			if t := sizing.RunTime; t != nil {
				estimateS, boundS = t.EstimateS, t.BoundS
			}
			peak := resource.Peak(a.Job)
			if peak != nil {
				peakBytes, cache = peak.Bytes, peak.MayIncludeCache
			}
			out.Row(a.Job.JobId, resource.Word, e.EstimateBytes, e.BoundBytes, e.Route, e.RecommendedBytes, e.LimitBytes, peakBytes, peak.GetSource(), cache,
				a.Job.State, stamp(a.Job.ArrivalMs()), a.Job.User, a.Job.Name, a.Job.Partition, a.Cluster,
				estimateS, boundS, sizing.GpuBusy, strings.Join(e.Reasons, "; "))
		}
	}
	return cmp.Or(s.shelf.failure(), out.Close())
}
