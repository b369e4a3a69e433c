package store

import (
	"maps"

	"gpucast/internal/roster"
	"gpucast/schemas"
)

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
	for key, one := range s.series {
		if key.Cluster != cluster {
			continue
		}
		for _, latest := range []**schemas.Record{&one.Hourly, &one.Short, &one.Window} {
			if (*latest).GetTimeMs() > nowMs {
				*latest = nil
			}
		}
		maps.DeleteFunc(one.hours, func(startMs int64, _ Hour) bool { return startMs+schemas.HourMs > nowMs })
	}
}
