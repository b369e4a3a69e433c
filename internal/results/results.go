// Package results gathers a finite run's results in memory, each at its latest revision.
package results

import (
	"cmp"
	"slices"

	"gpucast/internal/score"
	"gpucast/schemas"
)

// ScoredHorizon is how many hours of each forecast a series' accuracy covers.
const ScoredHorizon = 24

// A Set is the results of one run. The zero value is ready to use.
type Set struct {
	// ScoreFromMs is the origin from which forecasts count toward accuracy.
	ScoreFromMs int64

	attempts []*Attempt
	byID     map[string]*Attempt
	series   []*Series
	bySeries map[seriesKey]*Series
}

// An Attempt is one run of a job, with the advice that it got.
type Attempt struct {
	Cluster string
	Job     *schemas.Job
	Sizing  *schemas.Sizing
	// Placement is nil for an attempt that never waited for resources.
	Placement *schemas.Placement
	PlacedMs  int64
}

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

// Add takes the next result. It never fails; it returns an error so that it can be a sink.
func (s *Set) Add(r *schemas.Record) error {
	switch body := r.Body.(type) {
	case *schemas.Record_Attempt:
		s.attempt(r.Cluster, body.Attempt.Id).Job = body.Attempt.Job
	case *schemas.Record_Sizing:
		s.attempt(r.Cluster, body.Sizing.Id).Sizing = body.Sizing
	case *schemas.Record_Placement:
		a := s.attempt(r.Cluster, body.Placement.Id)
		a.Placement, a.PlacedMs = body.Placement, r.TimeMs
	case *schemas.Record_DemandWindow:
		s.seriesOf(r, body.DemandWindow.Series).addWindow(r.TimeMs, body.DemandWindow)
	case *schemas.Record_Forecast:
		if series := s.seriesOf(r, body.Forecast.Series); series.Values[len(series.Values)-1] != nil {
			series.Forecast, series.OriginMs = body.Forecast, r.TimeMs
			if r.TimeMs >= s.ScoreFromMs {
				series.Accuracy.Forecast(body.Forecast)
			}
		}
	}
	return nil
}

func (s *Set) attempt(cluster, id string) *Attempt {
	if s.byID[id] == nil {
		if s.byID == nil {
			s.byID = map[string]*Attempt{}
		}
		s.byID[id] = &Attempt{Cluster: cluster}
		s.attempts = append(s.attempts, s.byID[id])
	}
	return s.byID[id]
}

func (s *Set) seriesOf(r *schemas.Record, name *schemas.Series) *Series {
	key := seriesKey{r.Cluster, name.Partition, name.Metric}
	if s.bySeries[key] == nil {
		if s.bySeries == nil {
			s.bySeries = map[seriesKey]*Series{}
		}
		s.bySeries[key] = &Series{
			Cluster: r.Cluster, Partition: name.Partition, Metric: name.Metric,
			FirstMs: r.TimeMs - schemas.HourMs, Accuracy: score.NewDemand(ScoredHorizon),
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

// Attempts returns the attempts in submit order.
func (s *Set) Attempts() []*Attempt {
	slices.SortStableFunc(s.attempts, func(a, b *Attempt) int { return cmp.Compare(a.Job.ArrivalMs(), b.Job.ArrivalMs()) })
	return s.attempts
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
