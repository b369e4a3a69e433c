package results

import (
	"cmp"
	"io"
	"slices"

	"gpucast/internal/csvout"
	"gpucast/internal/score"
	"gpucast/schemas"
)

// scoredHorizon is how many hours of each forecast a series' accuracy covers.
const scoredHorizon = 24

// WholeCluster stands for the partition of a whole cluster's series in files.
const WholeCluster = "*"

// A Series is one demand series, with its latest forecast.
type Series struct {
	Cluster, Partition string
	Metric             schemas.Metric
	// FirstMs is the start of the first of Values, which are hourly; nil is unknown.
	FirstMs  int64
	Values   []*float64
	Capacity *float64
	// Forecast is the one made after the last known hour, which ended at OriginMs.
	Forecast *schemas.Forecast
	OriginMs int64
	Accuracy *score.Demand
}

type seriesKey struct {
	cluster, partition string
	metric             schemas.Metric
}

func (s *Set) addWindow(r *schemas.Record, window *schemas.DemandWindow) {
	s.seriesOf(r, window.Series).addWindow(r.TimeMs, window)
}

func (s *Set) addForecast(r *schemas.Record, forecast *schemas.Forecast) {
	if forecast.StepMs != schemas.HourMs {
		return
	}
	if series := s.seriesOf(r, forecast.Series); series.Values[len(series.Values)-1] != nil {
		series.Forecast, series.OriginMs = forecast, r.TimeMs
		if r.TimeMs >= s.ScoreFromMs {
			series.Accuracy.Forecast(forecast)
		}
	}
}

func (s *Set) seriesOf(r *schemas.Record, name *schemas.Series) *Series {
	key := seriesKey{r.Cluster, name.Partition, name.Metric}
	if s.bySeries[key] == nil {
		if s.bySeries == nil {
			s.bySeries = map[seriesKey]*Series{}
		}
		s.bySeries[key] = &Series{
			Cluster: r.Cluster, Partition: name.Partition, Metric: name.Metric,
			FirstMs: r.TimeMs - schemas.HourMs, Accuracy: score.NewDemand(scoredHorizon),
		}
		s.series = append(s.series, s.bySeries[key])
	}
	return s.bySeries[key]
}

func (s *Series) addWindow(endMs int64, window *schemas.DemandWindow) {
	// A gap comes as one window.
	for s.FirstMs+int64(len(s.Values)+1)*schemas.HourMs < endMs {
		s.Values = append(s.Values, nil)
		s.Accuracy.Observe(nil)
	}
	s.Values, s.Capacity = append(s.Values, window.Value), window.Capacity
	s.Accuracy.Observe(window.Value)
}

// Series returns the series that have a forecast: GPUs before CPUs, each by
// cluster and partition. It leaves out a series of CPUs whose partition turned out
// to have GPUs, and a whole cluster's series where it has just one partition.
func (s *Set) Series() []*Series {
	partitions := map[seriesKey]int{}
	for _, series := range s.series {
		if series.Partition != "" && !s.superseded(series) {
			partitions[seriesKey{series.Cluster, "", series.Metric}]++
		}
	}
	kept := slices.DeleteFunc(slices.Clone(s.series), func(series *Series) bool {
		return series.Forecast == nil || s.superseded(series) || partitions[seriesKey{series.Cluster, series.Partition, series.Metric}] == 1
	})
	ofCPUs := func(series *Series) int {
		if series.Metric == schemas.Metric_METRIC_REQUESTED_CPUS {
			return 1
		}
		return 0
	}
	slices.SortFunc(kept, func(a, b *Series) int {
		return cmp.Or(cmp.Compare(ofCPUs(a), ofCPUs(b)), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Metric, b.Metric))
	})
	return kept
}

func (s *Set) superseded(series *Series) bool {
	return series.Metric == schemas.Metric_METRIC_REQUESTED_CPUS &&
		s.bySeries[seriesKey{series.Cluster, series.Partition, schemas.Metric_METRIC_REQUESTED_GPUS}] != nil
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
		name, f := series.Partition, series.Forecast
		if name == "" {
			name = WholeCluster
		}
		for i := range f.P50 {
			var overCapacity *float64
			if f.Capacity != nil {
				overCapacity = &f.OverCapacityChance[i]
			}
			out.Row(name, at(series.OriginMs), i+1, f.P50[i], f.P10[i], f.P90[i], at(series.OriginMs+int64(i)*f.StepMs),
				series.Metric.Word(), series.Capacity, series.Cluster, f.P99[i], f.BurstChance[i], overCapacity)
		}
	}
	return out.Close()
}
