// Package results gathers a finite run's results, each at its latest revision.
package results

import "gpucast/schemas"

// A Set is the results of one run. The zero value is ready to use. Once Attempts has been called, it may be read concurrently.
type Set struct {
	// ScoreFromMs is the origin from which forecasts count toward accuracy.
	ScoreFromMs int64
	// Warnings are as they were first raised, in order.
	Warnings []*schemas.Warning

	entries entries
	spill   spillFile
	texts   texts
	// attempts is nil until they are asked for.
	attempts []*Attempt
	series   []*Series
	bySeries map[seriesKey]*Series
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
		if body.Warning.Revision == 1 {
			s.Warnings = append(s.Warnings, body.Warning)
		}
	case *schemas.Record_DemandWindow:
		s.addWindow(r, body.DemandWindow)
	case *schemas.Record_Forecast:
		s.addForecast(r, body.Forecast)
	}
	return s.spill.failure()
}
