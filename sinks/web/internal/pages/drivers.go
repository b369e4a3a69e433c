package pages

import (
	"slices"

	"gpucast/internal/results"
	"gpucast/schemas"
	"gpucast/sinks/web/internal/store"
)

// A surge is an hour of the forecast, and the jobs that have raised demand at that time of day.
type surge struct {
	StartMs int64
	IsBurst bool
	Drivers []results.Driver
}

// findDrivers names who is behind the explained hour, each burst and each primitive. That tells what users run, so it is for admins alone.
func (v *partition) findDrivers(f *schemas.Forecast) {
	const likelyBurst, mostBursts = 0.5, 4
	r := v.r
	if !r.IsAdmin() || (v.Metric != schemas.Metric_METRIC_REQUESTED_GPUS && v.Metric != schemas.Metric_METRIC_REQUESTED_CPUS) {
		return
	}
	for i, chance := range f.BurstChance {
		if begins := i == 0 || f.BurstChance[i-1] < likelyBurst; chance >= likelyBurst && begins && len(v.Surges) < mostBursts {
			v.Surges = append(v.Surges, surge{StartMs: v.Steps[i].StartMs, IsBurst: true})
		}
	}
	if !slices.ContainsFunc(v.Surges, func(s surge) bool { return s.StartMs == v.ExplainedMs }) {
		v.Surges = slices.Insert(v.Surges, 0, surge{StartMs: v.ExplainedMs})
	}
	history := r.Store.History(v.Series).Between(0, v.Hourly.TimeMs)
	var patterns []results.Pattern
	for _, s := range v.Surges {
		patterns = append(patterns, history.HourOfDay(r.local(s.StartMs)))
	}
	for _, s := range v.Shapes {
		patterns = append(patterns, history.Primitive(s.Primitive))
	}
	hasJobs := false
	jobs := func(yield func(*schemas.Job) bool) {
		for j := range r.Store.Jobs(store.Filter{Cluster: r.Cluster.Name, Partition: v.Partition}) {
			hasJobs = hasJobs || j.Facts().User != ""
			if !r.lostSightOf(j) && !yield(j.Facts()) {
				return
			}
		}
	}
	for i, drivers := range results.Drivers(jobs, v.Metric, v.Hourly.TimeMs, patterns...) {
		if i < len(v.Surges) {
			v.Surges[i].Drivers = drivers
		} else {
			v.Shapes[i-len(v.Surges)].Drivers = drivers
		}
	}
	if !hasJobs {
		v.Surges = nil
	}
}
