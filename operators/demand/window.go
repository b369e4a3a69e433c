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

// changeLevel adds deltaMilli to a series' level from atMs on.
func (o *operator) changeLevel(key string, s *state.DemandSeries, atMs, deltaMilli int64) {
	startMs := schemas.Floor(atMs, schemas.HourMs)
	area := float64(deltaMilli) * float64(startMs+schemas.HourMs-atMs)
	switch openMs := o.hourStartMs(); {
	case deltaMilli == 0:
	case startMs < openMs:
		s.LevelMilli += deltaMilli
		s.AreaMilliMs += float64(deltaMilli) * float64(schemas.HourMs)
		o.keepChange(key, s, &state.DemandChange{StartMs: startMs, LevelMilli: deltaMilli, AreaMilliMs: area})
		o.markChanged(s, startMs)
	case startMs == openMs:
		s.LevelMilli += deltaMilli
		s.ChangeMilli += deltaMilli
		s.AreaMilliMs += area
	default:
		addChange(&s.Ahead, startMs, deltaMilli, area)
	}
}

// addChange adds to a list's change for the period that starts at startMs.
func addChange(list *[]*state.DemandChange, startMs, deltaMilli int64, area float64) {
	i := slices.IndexFunc(*list, func(c *state.DemandChange) bool { return c.StartMs == startMs })
	if i < 0 {
		if len(*list) < maxAhead {
			*list = append(*list, &state.DemandChange{StartMs: startMs})
		}
		// With no room, the change joins the last one, so that the level still comes right.
		i = len(*list) - 1
	}
	(*list)[i].LevelMilli += deltaMilli
	(*list)[i].AreaMilliMs += area
}

// readingAt returns a list's reading for timeMs, or nil if there is no room for it.
func readingAt(list *[]*state.DemandReading, timeMs int64) *state.DemandReading {
	i := slices.IndexFunc(*list, func(r *state.DemandReading) bool { return r.TimeMs == timeMs })
	if i >= 0 {
		return (*list)[i]
	}
	if len(*list) >= maxAhead {
		return nil
	}
	reading := &state.DemandReading{TimeMs: timeMs}
	*list = append(*list, reading)
	return reading
}

// openingLevel returns a series' level as its open hour began.
func openingLevel(s *state.DemandSeries) int64 { return s.LevelMilli - s.ChangeMilli }

// meanOf returns an hour's mean level, given its integral.
func meanOf(areaMilliMs float64) *float64 {
	return new(max(0, areaMilliMs) / 1000 / float64(schemas.HourMs))
}

// beginsLater reports whether all that is known of a series lies from endMs on.
// That happens when an import fills hours that a live source has left open.
func beginsLater(s *state.DemandSeries, endMs int64) bool {
	return s.FirstMs == 0 && s.LevelMilli == 0 && s.AreaMilliMs == 0 && len(s.Ahead)+len(s.Readings) > 0 &&
		!slices.ContainsFunc(s.Ahead, func(c *state.DemandChange) bool { return c.StartMs < endMs }) &&
		!slices.ContainsFunc(s.Readings, func(r *state.DemandReading) bool { return r.TimeMs < endMs })
}

// closeSeries returns the open hour's mean as read and as counted from jobs, each
// nil if it is unknown, and opens the hour that starts at nextMs.
func closeSeries(s *state.DemandSeries, nextMs int64) (reading, counted *float64) {
	reading = closeReadings(&s.Readings, nextMs)
	if s.FromJobs {
		counted = meanOf(s.AreaMilliMs)
	}
	var opening *state.DemandChange
	s.Ahead = slices.DeleteFunc(s.Ahead, func(c *state.DemandChange) bool {
		if c.StartMs < nextMs {
			s.LevelMilli += c.LevelMilli
		} else if c.StartMs == nextMs {
			opening = c
		}
		return c.StartMs <= nextMs
	})
	s.AreaMilliMs = float64(s.LevelMilli)*float64(schemas.HourMs) + opening.GetAreaMilliMs()
	s.ChangeMilli = opening.GetLevelMilli()
	s.LevelMilli += s.ChangeMilli
	return reading, counted
}

// closeReadings takes the readings before nextMs off a list, and returns their mean, or nil.
func closeReadings(list *[]*state.DemandReading, nextMs int64) *float64 {
	var due []*state.DemandReading
	var mostReports int32
	*list = slices.DeleteFunc(*list, func(r *state.DemandReading) bool {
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
