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
