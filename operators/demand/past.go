package demand

import (
	"cmp"
	"fmt"
	"strconv"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// A series' closed hours are kept by the week, so that an import can add to them.

const (
	weekMs = 7 * schemas.DayMs
	// maxWeeks bounds a series' past. The earliest week goes first.
	maxWeeks  = 36
	noReading = -1
)

func weekPrefix(key string) string { return strconv.Quote(key) }

func weekKey(key string, ms int64) string {
	return fmt.Sprintf("%s%013d", weekPrefix(key), schemas.Floor(ms, weekMs))
}

func hourOfWeek(ms int64) int { return int(ms % weekMs / schemas.HourMs) }

// editHour applies change to the week that holds an hour, whose lists reach that hour.
func (o *operator) editHour(key string, s *state.DemandSeries, startMs int64, change func(week *state.DemandWeek, hour int)) {
	rowKey, hour := weekKey(key, startMs), hourOfWeek(startMs)
	known := o.weeks.Get(rowKey)
	week := cmp.Or(known, &state.DemandWeek{StartMs: schemas.Floor(startMs, weekMs)})
	for len(week.ChangeMilli) <= hour {
		week.ChangeMilli, week.AreaMilliMs = append(week.ChangeMilli, 0), append(week.AreaMilliMs, 0)
		week.Readings, week.Capacities = append(week.Readings, noReading), append(week.Capacities, 0)
	}
	change(week, hour)
	o.weeks.Put(rowKey, week)
	s.FirstMs = min(cmp.Or(s.FirstMs, startMs), startMs)
	if known == nil {
		if weeks := o.weeksOf(key); len(weeks) > maxWeeks {
			o.weeks.Delete(weekKey(key, weeks[0].StartMs))
			s.FirstMs = weeks[1].StartMs
		}
	}
}

func (o *operator) weeksOf(key string) []*state.DemandWeek {
	var weeks []*state.DemandWeek
	for _, week := range o.weeks.Scan(weekPrefix(key)) {
		weeks = append(weeks, week)
	}
	return weeks
}

func (o *operator) keepChange(key string, s *state.DemandSeries, c *state.DemandChange) {
	o.editHour(key, s, c.StartMs, func(week *state.DemandWeek, hour int) {
		week.ChangeMilli[hour] += c.LevelMilli
		week.AreaMilliMs[hour] += c.AreaMilliMs
	})
}

// keepChanges stores the changes of the hours that are about to close, from the open one up to endMs.
func (o *operator) keepChanges(key string, s *state.DemandSeries, endMs int64) {
	area := s.AreaMilliMs - float64(openingLevel(s))*float64(schemas.HourMs)
	if s.ChangeMilli != 0 || area != 0 {
		o.keepChange(key, s, &state.DemandChange{StartMs: o.hourStartMs(), LevelMilli: s.ChangeMilli, AreaMilliMs: area})
	}
	for _, c := range s.Ahead {
		if c.StartMs < endMs {
			o.keepChange(key, s, c)
		}
	}
}

// keepMeasures stores the open hour's reading and capacity, either of which may be nil.
func (o *operator) keepMeasures(key string, s *state.DemandSeries, reading, capacity *float64) {
	o.editHour(key, s, o.hourStartMs(), func(week *state.DemandWeek, hour int) {
		if reading != nil {
			week.Readings[hour] = *reading
		}
		if capacity != nil {
			week.Capacities[hour] = *capacity
		}
	})
}

// keepLate gives an observed hour the mean of its imported readings, unless it has one already.
func (o *operator) keepLate(key string, s *state.DemandSeries) {
	startMs := schemas.Floor(s.Late[0].TimeMs, schemas.HourMs)
	reading := closeReadings(&s.Late, neverMs)
	if o.nextCoveredMs(startMs) != startMs || o.pastHour(key, startMs).reading != nil {
		return
	}
	o.editHour(key, s, startMs, func(week *state.DemandWeek, hour int) { week.Readings[hour] = *reading })
	o.markChanged(s, startMs)
}

// markChanged notes that a closed hour is no longer as published. A live source's
// late word is kept too, but is not worth a rebuild.
func (o *operator) markChanged(s *state.DemandSeries, startMs int64) {
	if o.env.Input().History != nil {
		s.ChangedMs = min(cmp.Or(s.ChangedMs, startMs), startMs)
	}
}

type pastHour struct {
	changeMilli       int64
	areaMilliMs       float64
	reading, capacity *float64
}

func (o *operator) pastHour(key string, startMs int64) pastHour {
	week, hour := o.weeks.Get(weekKey(key, startMs)), hourOfWeek(startMs)
	if hour >= len(week.GetChangeMilli()) {
		return pastHour{}
	}
	past := pastHour{changeMilli: week.ChangeMilli[hour], areaMilliMs: week.AreaMilliMs[hour]}
	if week.Readings[hour] != noReading {
		past.reading = new(week.Readings[hour])
	}
	if week.Capacities[hour] != 0 {
		past.capacity = new(week.Capacities[hour])
	}
	return past
}

// levelAt returns a series' level at the start of a closed hour. It counts back
// from the open one, so it does not need the weeks that have been dropped.
func (o *operator) levelAt(key string, s *state.DemandSeries, startMs int64) int64 {
	level := openingLevel(s)
	for _, week := range o.weeksOf(key) {
		for hour, change := range week.ChangeMilli {
			if week.StartMs+int64(hour)*schemas.HourMs >= startMs {
				level -= change
			}
		}
	}
	return level
}
