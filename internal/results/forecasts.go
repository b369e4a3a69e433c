package results

import (
	"io"
	"slices"

	"gpucast/internal/csvout"
	"gpucast/schemas"
)

// WholeCluster stands for the partition of a whole cluster's series in files.
const WholeCluster = "*"

// Series returns the series that have an informed forecast: GPUs before CPUs, each by cluster and partition. It leaves out
// a series of CPUs whose partition turned out to have GPUs, and a whole cluster's series where it has just one partition.
func (s *Set) Series() []Series {
	all := slices.DeleteFunc(s.Demand.Series(""), func(series Series) bool {
		ofGPUs := SeriesKey{series.Cluster, series.Partition, schemas.Metric_METRIC_REQUESTED_GPUS}
		return series.Metric == schemas.Metric_METRIC_REQUESTED_CPUS && s.Demand.series[ofGPUs] != nil
	})
	partitions := map[SeriesKey]int{}
	for _, series := range all {
		if series.Partition != "" {
			partitions[SeriesKey{series.Cluster, "", series.Metric}]++
		}
	}
	var ofGPUs, ofCPUs []Series
	for _, series := range all {
		switch {
		case series.Informed == nil || partitions[series.SeriesKey] == 1:
		case series.Metric == schemas.Metric_METRIC_REQUESTED_CPUS:
			ofCPUs = append(ofCPUs, series)
		default:
			ofGPUs = append(ofGPUs, series)
		}
	}
	return append(ofGPUs, ofCPUs...)
}

// WriteForecasts writes each series' latest forecast. hourZeroMs has, for the
// clusters whose input counts hours, the time of hour 0; their times are written as hour numbers.
func (s *Set) WriteForecasts(w io.Writer, hourZeroMs map[string]int64) error {
	out := csvout.New(w, "series", "origin", "step", "forecast", "p10", "p90", "time", "metric", "capacity", "cluster",
		"p99", "burst_chance", "over_capacity_chance")
	for _, series := range s.Series() {
		at := func(ms int64) any {
			if zeroMs := hourZeroMs[series.Cluster]; zeroMs != 0 {
				return (ms - zeroMs) / schemas.HourMs
			}
			return stamp(ms)
		}
		name, f := series.Partition, series.Informed.GetForecast()
		if name == "" {
			name = WholeCluster
		}
		for i := range f.P50 {
			var overCapacity *float64
			if f.Capacity != nil {
				overCapacity = &f.OverCapacityChance[i]
			}
			out.Row(name, at(series.Informed.TimeMs), i+1, f.P50[i], f.P10[i], f.P90[i], at(series.Informed.TimeMs+int64(i)*f.StepMs),
				series.Metric.Word(), series.Capacity(), series.Cluster, f.P99[i], f.BurstChance[i], overCapacity)
		}
	}
	return out.Close()
}
