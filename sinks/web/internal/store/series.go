package store

import "gpucast/internal/results"

// KeptHours is how far back a live server keeps a series' values, and what was forecast for them.
const KeptHours = 4 * 7 * 24

// Series returns a cluster's series, or every cluster's for "", by cluster, partition and metric.
func (s *Store) Series(cluster string) []results.Series {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.demand.Series(cluster)
}

// History returns the closed hours that are kept of a series.
func (s *Store) History(of results.Series) results.History {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.demand.History(of)
}
