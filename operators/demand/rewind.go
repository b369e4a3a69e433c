package demand

import (
	"slices"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// Rewind makes the operator a [streams.Rewinder]. It opens the present hour again, and has the
// models rebuilt from the hours before it. Nothing that is known of later hours is thrown away:
// it may be the new time that is wrong, and then they are closed again when the clock returns.
func (o *operator) Rewind() {
	clock, nowMs := o.clock.Get(""), o.env.ClockMs()
	clock.GapUntilMs = min(clock.GapUntilMs, nowMs)
	clock.CountedMs = min(clock.CountedMs, nowMs)
	// The record in hand opens the next step.
	clock.StepStartMs = 0
	o.env.CancelTimer(stepTimer)
	o.clock.Put("", clock)
	for key := range o.series.Scan("") {
		o.steps.Delete(key)
		o.shortModels.Delete(key)
	}
	for node, latest := range o.windows.Scan("") {
		if latest.Ms > nowMs-schemas.NodeWindowMs {
			o.windows.Delete(node)
		}
	}

	startMs := schemas.Floor(nowMs, schemas.HourMs)
	if startMs >= clock.HourStartMs {
		return
	}
	for key, s := range o.series.Scan("") {
		o.reopen(key, s, startMs)
		o.models.Delete(key)
		if s.FirstMs != 0 && s.FirstMs < startMs {
			s.ChangedMs = startMs
		}
		o.series.Put(key, s)
	}
	o.openHour(clock, startMs)
	o.rebuild.Delete("")
	o.askToResume()
}

// reopen makes a closed hour a series' open one. The changes of level from then on go back among those that lie ahead.
func (o *operator) reopen(key string, s *state.DemandSeries, startMs int64) {
	level := o.levelAt(key, s, startMs)
	putAhead := func(hourMs, changeMilli int64, area float64) {
		if changeMilli != 0 || area != 0 {
			addChange(&s.Ahead, hourMs, changeMilli, area)
		}
	}
	for _, week := range o.weeksOf(key) {
		for hour := range week.ChangeMilli {
			if hourMs := week.StartMs + int64(hour)*schemas.HourMs; hourMs >= startMs {
				putAhead(hourMs, week.ChangeMilli[hour], week.AreaMilliMs[hour])
				week.ChangeMilli[hour], week.AreaMilliMs[hour] = 0, 0
				o.weeks.Put(weekKey(key, hourMs), week)
			}
		}
	}
	putAhead(o.hourStartMs(), s.ChangeMilli, s.AreaMilliMs-float64(openingLevel(s))*float64(schemas.HourMs))
	s.Readings = slices.DeleteFunc(s.Readings, func(r *state.DemandReading) bool { return r.TimeMs > o.env.ClockMs() })
	s.LevelMilli = level
	closeSeries(s, startMs)
}
