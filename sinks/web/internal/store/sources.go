package store

import "gpucast/internal/roster"

// Sources returns how the collectors and agents of every cluster stand at nowMs.
func (s *Store) Sources(nowMs int64) []roster.Source {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sources.List(nowMs)
}

// rewind drops the windows and forecasts that a fast clock dated after nowMs. They would hide the true ones until then.
func (s *Store) rewind(cluster string, nowMs int64) {
	if c := s.clusters[cluster]; c != nil {
		c.TimeMs = min(c.TimeMs, nowMs)
	}
	s.demand.Rewind(cluster, nowMs)
}
