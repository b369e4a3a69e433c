package demand

import (
	"slices"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

const (
	// maxAhead bounds the hours, and the readings, that a series keeps beyond its open hour.
	maxAhead = 4096
	// minReporting is the share of an hour's best attendance that a reading needs.
	// Nodes that report late must not look idle.
	minReporting = 0.9
)

// changeLevel adds deltaMilli to a series' level from atMs on. Closed hours stay as they were.
func changeLevel(s *state.DemandSeries, hourStartMs, atMs, deltaMilli int64) {
	atMs = max(atMs, hourStartMs)
	startMs := schemas.Floor(atMs, schemas.HourMs)
	area := float64(deltaMilli) * float64(startMs+schemas.HourMs-atMs)
	if startMs == hourStartMs {
		s.LevelMilli += deltaMilli
		s.AreaMilliMs += area
		return
	}
	i := slices.IndexFunc(s.Ahead, func(c *state.DemandChange) bool { return c.HourStartMs == startMs })
	if i < 0 {
		if len(s.Ahead) < maxAhead {
			s.Ahead = append(s.Ahead, &state.DemandChange{HourStartMs: startMs})
		}
		// With no room, the change joins the last one, so that the level still comes right.
		i = len(s.Ahead) - 1
	}
	s.Ahead[i].LevelMilli += deltaMilli
	s.Ahead[i].AreaMilliMs += area
}

// readingAt returns the series' reading for timeMs, or nil if there is no room for it.
func readingAt(s *state.DemandSeries, timeMs int64) *state.DemandReading {
	i := slices.IndexFunc(s.Readings, func(r *state.DemandReading) bool { return r.TimeMs == timeMs })
	if i >= 0 {
		return s.Readings[i]
	}
	if len(s.Readings) >= maxAhead {
		return nil
	}
	s.Readings = append(s.Readings, &state.DemandReading{TimeMs: timeMs})
	return s.Readings[len(s.Readings)-1]
}

// closeSeries returns the open hour's mean, or nil if it is unknown, and opens
// the hour that starts at nextMs. Readings win over what was counted from jobs.
func closeSeries(s *state.DemandSeries, nextMs int64) *float64 {
	value := closeReadings(s, nextMs)
	if value == nil && s.FromJobs {
		value = new(max(0, s.AreaMilliMs) / 1000 / float64(schemas.HourMs))
	}
	var opening *state.DemandChange
	s.Ahead = slices.DeleteFunc(s.Ahead, func(c *state.DemandChange) bool {
		if c.HourStartMs < nextMs {
			s.LevelMilli += c.LevelMilli
		} else if c.HourStartMs == nextMs {
			opening = c
		}
		return c.HourStartMs <= nextMs
	})
	s.AreaMilliMs = float64(s.LevelMilli)*float64(schemas.HourMs) + opening.GetAreaMilliMs()
	s.LevelMilli += opening.GetLevelMilli()
	return value
}

func closeReadings(s *state.DemandSeries, nextMs int64) *float64 {
	var due []*state.DemandReading
	var mostReports int32
	s.Readings = slices.DeleteFunc(s.Readings, func(r *state.DemandReading) bool {
		if r.TimeMs < nextMs {
			due, mostReports = append(due, r), max(mostReports, r.Reports)
		}
		return r.TimeMs < nextMs
	})
	var sum, n float64
	for _, r := range due {
		if float64(r.Reports) >= minReporting*float64(mostReports) {
			sum, n = sum+r.Sum, n+1
		}
	}
	if n == 0 {
		return nil
	}
	return new(sum / n)
}
