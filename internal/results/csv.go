package results

import (
	"io"
	"strings"
	"time"

	"gpucast/internal/csvout"
	"gpucast/schemas"
)

// WholeCluster stands for the partition of a whole cluster's series in files.
const WholeCluster = "*"

// stamp spells a time for a file. An unknown one is empty.
func stamp(ms int64) string {
	if ms == 0 {
		return ""
	}
	return time.UnixMilli(ms).UTC().Format(time.RFC3339Nano)
}

// WriteForecasts writes each series' latest forecast. hourZeroMs has, for the
// clusters whose input counts hours, the time of hour 0; their times are written as hour numbers.
func (s *Set) WriteForecasts(w io.Writer, hourZeroMs map[string]int64) error {
	out := csvout.New(w, "series", "origin", "step", "forecast", "p10", "p90", "time", "metric", "capacity", "cluster")
	for _, series := range s.Series() {
		at := func(ms int64) any {
			if zeroMs := hourZeroMs[series.Cluster]; zeroMs != 0 {
				return (ms - zeroMs) / schemas.HourMs
			}
			return stamp(ms)
		}
		name, f := series.Partition, series.Forecast
		if name == "" {
			name = WholeCluster
		}
		for i := range f.P50 {
			out.Row(name, at(series.OriginMs), i+1, f.P50[i], f.P10[i], f.P90[i], at(series.OriginMs+int64(i)*f.StepMs),
				series.Metric.Word(), series.Capacity, series.Cluster)
		}
	}
	return out.Close()
}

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

// WritePlacements writes a row per advised node, or one with no node where none was advised.
func (s *Set) WritePlacements(w io.Writer) error {
	out := csvout.New(w, "job_id", "node", "gpus", "verdict", "time", "expires", "need_nodes", "need_gpus", "need_mem_bytes", "need_vram_bytes",
		"partition", "cluster", "reasons")
	for _, a := range s.Attempts() {
		p := a.Placement
		if p == nil {
			continue
		}
		slots := p.Slots
		if len(slots) == 0 {
			slots = []*schemas.Slot{{}}
		}
		for _, slot := range slots {
			out.Row(p.JobId, slot.Node, csvout.Indices(slot.Gpus), p.Verdict.Word(), stamp(a.PlacedMs), stamp(p.GetExpiresMs()),
				p.Need.Nodes, p.Need.Gpus, p.Need.MemBytes, p.Need.VramBytes, p.Partition, a.Cluster, strings.Join(p.Reasons, "; "))
		}
	}
	return out.Close()
}
