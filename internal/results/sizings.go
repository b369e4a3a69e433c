package results

import (
	"io"
	"strings"

	"gpucast/internal/csvout"
)

// WriteSizings writes a row per attempt and resource, with the peak that followed.
func (s *Set) WriteSizings(w io.Writer) error {
	out := csvout.New(w, "job_id", "resource", "estimate_bytes", "bound_bytes", "route", "recommended_bytes", "limit_bytes",
		"peak_bytes", "peak_source", "peak_may_include_cache", "state", "submit", "user", "name", "partition", "cluster",
		"run_time_estimate_s", "run_time_bound_s", "gpu_busy_estimate", "reasons")
	for _, a := range s.Attempts() {
		for _, resource := range Resources() {
			e := resource.Estimate(a.Sizing)
			if e == nil {
				continue
			}
			var peakBytes, cache, estimateS, boundS any
			if t := a.Sizing.RunTime; t != nil {
				estimateS, boundS = t.EstimateS, t.BoundS
			}
			peak := resource.Peak(a.Job)
			if peak != nil {
				peakBytes, cache = peak.Bytes, peak.MayIncludeCache
			}
			out.Row(a.Job.JobId, resource.Word, e.EstimateBytes, e.BoundBytes, e.Route, e.RecommendedBytes, e.LimitBytes, peakBytes, peak.GetSource(), cache,
				a.Job.State, stamp(a.Job.ArrivalMs()), a.Job.User, a.Job.Name, a.Job.Partition, a.Cluster,
				estimateS, boundS, a.Sizing.GpuBusy, strings.Join(e.Reasons, "; "))
		}
	}
	return out.Close()
}
