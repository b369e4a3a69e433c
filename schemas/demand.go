package schemas

import (
	"cmp"
	"errors"
)

// Validate checks that the point names a series and has a possible value.
func (p *DemandPoint) Validate() error {
	metric := p.Series.GetMetric()
	if _, known := Metric_name[int32(metric)]; !known || metric == Metric_METRIC_UNSPECIFIED {
		return errors.New("the point names no known metric")
	}
	return cmp.Or(checkText("series", p.Series.Partition), checkRange("demand", &p.Value, 0, maxDemand))
}

// Young reports whether an hourly forecast's model has yet to see each day of the week.
func (f *Forecast) Young() bool { return f.ObservedSteps < 7*24 }

// IsShort reports whether a series' demand is more than its capacity, or no node that could serve it is working.
// Either may be nil. A series of what is used cannot be short, since only what is asked for can exceed what there is.
func IsShort(metric Metric, demand, capacity *float64) bool {
	isAsked := metric == Metric_METRIC_REQUESTED_GPUS || metric == Metric_METRIC_REQUESTED_CPUS
	return isAsked && capacity != nil && (*capacity == 0 || (demand != nil && *demand > *capacity*(1+ShortMargin)))
}

// ShortMargin is the share by which demand must pass a threshold. Without it, a series that sits on one would pass it half of the time.
const ShortMargin = 1e-3

// ShortNow reports whether the series was short in the step that ended when the forecast was made.
func (f *Forecast) ShortNow() bool { return IsShort(f.Series.GetMetric(), f.LastValue, f.Capacity) }
