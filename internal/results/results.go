// Package results gathers a finite run's results in memory, each at its latest revision.
package results

import (
	"cmp"
	"slices"

	"gpucast/schemas"
)

// A Set is the results of one run. The zero value is ready to use.
type Set struct {
	// ScoreFromMs is the origin from which forecasts count toward accuracy.
	ScoreFromMs int64
	// Warnings are as they were first raised, in order.
	Warnings []*schemas.Warning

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
	Advice
}

// Add takes the next result. It never fails; it returns an error so that it can be a sink.
func (s *Set) Add(r *schemas.Record) error {
	switch body := r.Body.(type) {
	case *schemas.Record_Attempt:
		s.attempt(r.Cluster, body.Attempt.Id).Job = body.Attempt.Job
	case *schemas.Record_Sizing:
		s.attempt(r.Cluster, body.Sizing.Id).Sizing = body.Sizing
	case *schemas.Record_Placement:
		s.attempt(r.Cluster, body.Placement.Id).add(r.TimeMs, body.Placement)
	case *schemas.Record_Warning:
		if body.Warning.Revision == 1 {
			s.Warnings = append(s.Warnings, body.Warning)
		}
	case *schemas.Record_DemandWindow:
		s.addWindow(r, body.DemandWindow)
	case *schemas.Record_Forecast:
		s.addForecast(r, body.Forecast)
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

// Attempts returns the attempts in submit order.
func (s *Set) Attempts() []*Attempt {
	slices.SortStableFunc(s.attempts, func(a, b *Attempt) int { return cmp.Compare(a.Job.ArrivalMs(), b.Job.ArrivalMs()) })
	return s.attempts
}
