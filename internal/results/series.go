package results

import (
	"cmp"

	"gpucast/internal/units"
	"gpucast/schemas"
)

// A SeriesKey names a series of demand. The whole cluster has no partition.
type SeriesKey struct {
	Cluster, Partition string
	Metric             schemas.Metric
}

// A Measure says what a series counts, for people.
type Measure struct {
	What, Unit string
	// PerUnit is how many of the series' own units make one Unit.
	PerUnit float64
}

// Measure returns what the series counts.
func (k SeriesKey) Measure() Measure {
	switch k.Metric {
	case schemas.Metric_METRIC_REQUESTED_CPUS:
		return Measure{"requested CPUs", "CPUs", 1}
	case schemas.Metric_METRIC_BUSY_GPUS:
		return Measure{"busy GPUs", "GPUs", 1}
	case schemas.Metric_METRIC_VRAM_BYTES:
		return Measure{"VRAM in use", "GiB", float64(units.GiB)}
	default:
		return Measure{"requested GPUs", "GPUs", 1}
	}
}

// A Series is the latest results of one series. Each record may be nil.
type Series struct {
	SeriesKey
	// Hourly and Short are the latest forecasts in steps of an hour, and of less. Window is the last closed hour.
	Hourly, Short, Window *schemas.Record
	// Informed is the latest hourly forecast that followed an observed hour. It is older than Hourly during a gap.
	Informed *schemas.Record
}

// Current returns the forecast in short steps, unless something later is known.
func (s Series) Current() *schemas.Record {
	if s.Short.GetTimeMs() >= max(s.Hourly.GetTimeMs(), s.Window.GetTimeMs()) {
		return s.Short
	}
	return nil
}

// Demand returns the mean of the latest step, or nil if that was not observed.
func (s Series) Demand() *float64 {
	if short := s.Current(); short != nil {
		return short.GetForecast().LastValue
	}
	return cmp.Or(s.Window.GetDemandWindow(), &schemas.DemandWindow{}).Value
}

// Capacity returns what the available nodes offer, or nil without an inventory.
func (s Series) Capacity() *float64 {
	if short := s.Current(); short != nil {
		return short.GetForecast().Capacity
	}
	return cmp.Or(s.Window.GetDemandWindow(), &schemas.DemandWindow{}).Capacity
}

// Covering returns the forecast with the shortest steps that reaches untilMs, or nil,
// and the range of its steps that overlap the period.
func (s Series) Covering(fromMs, untilMs int64) (f *schemas.Forecast, from, to int) {
	for _, r := range []*schemas.Record{s.Current(), s.Hourly} {
		f = r.GetForecast()
		if f != nil && r.TimeMs+int64(len(f.P50))*f.StepMs >= untilMs {
			return f, int(max(0, fromMs-r.TimeMs) / f.StepMs), int(max(1, (untilMs-r.TimeMs+f.StepMs-1)/f.StepMs))
		}
	}
	return nil, 0, 0
}
