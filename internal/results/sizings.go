package results

import (
	"io"
	"strings"

	"gpucast/internal/csvout"
)

// WriteSizings writes a row per attempt and resource, with the peak that followed.
func (s *Set) WriteSizings(w io.Writer) error {
	out := csvout.New(w, "job_id", "resource", "estimate_bytes", "bound_bytes", "route", "limit_bytes",
		"peak_bytes", "peak_source", "peak_may_include_cache", "state", "submit", "user", "name", "partition", "cluster", "reasons")
	for _, a := range s.Attempts() {
		for _, resource := range Resources() {
			e := resource.Estimate(a.Sizing)
			if e == nil {
				continue
			}
			var peakBytes, cache any
			peak := resource.Peak(a.Job)
			if peak != nil {
				peakBytes, cache = peak.Bytes, peak.MayIncludeCache
			}
			out.Row(a.Job.JobId, resource.Word, e.EstimateBytes, e.BoundBytes, e.Route, e.LimitBytes, peakBytes, peak.GetSource(), cache,
				a.Job.State, stamp(a.Job.ArrivalMs()), a.Job.User, a.Job.Name, a.Job.Partition, a.Cluster, strings.Join(e.Reasons, "; "))
		}
	}
	return out.Close()
}
