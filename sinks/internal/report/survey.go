package report

import (
	"cmp"

	"gpucast/internal/results"
	"gpucast/schemas"
)

// A survey is what the report needs of the attempts. It goes through them once and keeps none, since a million would take gigabytes.
type survey struct {
	// These are of every attempt.
	has        features
	firstEndMs int64

	// These leave out the attempts that ended before the report's period.
	jobs         int
	users        map[string]bool
	fromMs, toMs int64
	holdings     []holding
	memories     []*memorySums
	placements   placementSums
	costs        *results.CostSums
	savings      results.Savings
}

func (r *Report) survey(set *results.Set) *survey {
	s := &survey{
		firstEndMs: schemas.MaxTimeMs, fromMs: schemas.MaxTimeMs, users: map[string]bool{},
		holdings: make([]holding, 0, set.Len()), placements: placementSums{obstacles: map[string]int{}}, costs: results.NewCostSums(),
	}
	for _, resource := range schemas.Memories() {
		s.memories = append(s.memories, newMemorySums(resource))
	}
	for a := range set.All() {
		job := a.Job
		s.has.add(job)
		s.firstEndMs = min(s.firstEndMs, cmp.Or(job.GetEndMs(), s.firstEndMs))
		for _, m := range s.memories {
			m.addCase(set, a, r.period())
		}
		if job.EndMs == nil || *job.EndMs >= r.SinceMs {
			s.addCurrent(a)
		}
		if r.period().Holds(job) {
			s.costs.Add(job, r.Prices)
			s.savings.Add(job, set.Told(a), r.Prices)
		}
	}
	return s
}

// addCurrent adds an attempt that had not ended when the report's period began.
func (s *survey) addCurrent(a *results.Attempt) {
	job := a.Job
	s.jobs++
	s.fromMs, s.toMs = min(s.fromMs, job.ArrivalMs()), max(s.toMs, job.LastSeenMs())
	if job.User != "" {
		s.users[job.User] = true
	}
	if job.StartMs != nil {
		s.holdings = append(s.holdings, holdingOf(job))
	}
	for _, m := range s.memories {
		m.addLabel(job)
	}
	s.placements.add(a.Advice)
}
