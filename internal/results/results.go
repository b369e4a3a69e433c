// Package results folds the pipeline's results into what the report, the dashboard, the API and the gauges show.
//
// [Demand] is the fold of series, and [History.Accuracy] scores them. [Costs] says what jobs held, left unused and cost.
// A [Set] holds all of a finite run, however large, and writes its tables. A server instead keeps only the latest jobs,
// beside a bounded Demand.
package results

import "gpucast/schemas"

// A Set is the results of one run, each at its latest revision. The zero value is ready to use.
// Once the last result is added, it may be read concurrently.
type Set struct {
	Demand Demand
	// Warnings are in the order in which they were raised, each as it last stood at its gravest.
	Warnings []*schemas.Warning
	// openWarnings has the place among those of each that has not cleared.
	openWarnings map[string]int

	entries entries
	spill   spillFile
	texts   texts
	// attempts is nil until they are asked for.
	attempts []*Attempt
}

// Add takes the next result.
func (s *Set) Add(r *schemas.Record) error {
	switch body := r.Body.(type) {
	case *schemas.Record_Attempt:
		s.addJob(s.entry(r.Cluster, body.Attempt.Id), body.Attempt)
	case *schemas.Record_Sizing:
		s.addSizing(s.entry(r.Cluster, body.Sizing.Id), body.Sizing)
	case *schemas.Record_Placement:
		s.addPlacement(s.entry(r.Cluster, body.Placement.Id), r.TimeMs, body.Placement)
	case *schemas.Record_Warning:
		s.addWarning(body.Warning)
	case *schemas.Record_DemandWindow, *schemas.Record_Forecast:
		s.Demand.Add(r)
	}
	return s.spill.failure()
}

func (s *Set) addWarning(w *schemas.Warning) {
	at, isOpen := s.openWarnings[w.Id]
	switch {
	case isOpen && w.ClearedMs != nil:
		delete(s.openWarnings, w.Id)
	case isOpen && w.Gravity() >= s.Warnings[at].Gravity():
		s.Warnings[at] = w
	case !isOpen:
		if s.openWarnings == nil {
			s.openWarnings = map[string]int{}
		}
		s.openWarnings[w.Id] = len(s.Warnings)
		s.Warnings = append(s.Warnings, w)
	}
}
