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
