package demand

import (
	"cmp"
	"slices"

	"gpucast/operators/demand/internal/prism"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// While a cluster is live, each series also has 5-minute steps, and a forecast after each.

const (
	stepTimer = "step"
	stepMs    = prism.ShortStepMs
	// stepDelayMs is how long a step stays open after its end, for the nodes' windows to come in.
	stepDelayMs = schemas.MinuteMs
	// stepsAheadMs bounds how far past the open step its lists reach.
	stepsAheadMs = 2 * schemas.HourMs
)

// startSteps opens the first step once a live source has set the clock.
func (o *operator) startSteps() {
	in, clock := o.env.Input(), o.clock.Get("")
	if clock.StepStartMs == 0 && !o.config.HourlyOnly && in.History == nil && in.CompleteThroughMs != nil {
		o.openStep(clock, schemas.Ceil(o.env.ClockMs(), stepMs))
	}
}

func (o *operator) openStep(clock *state.DemandClock, startMs int64) {
	clock.StepStartMs = startMs
	o.clock.Put("", clock)
	o.env.SetTimer(stepTimer, startMs+stepMs+stepDelayMs)
}

// editSteps applies change to a series' steps, if atMs is in the open step or soon after.
func (o *operator) editSteps(key string, atMs int64, change func(*state.DemandSteps)) {
	if openMs := o.clock.Get("").StepStartMs; openMs != 0 && atMs >= openMs && atMs < openMs+stepsAheadMs {
		steps := cmp.Or(o.steps.Get(key), &state.DemandSteps{})
		change(steps)
		o.steps.Put(key, steps)
	}
}

func (o *operator) changeStep(key string, atMs, deltaMilli int64) {
	o.editSteps(key, atMs, func(steps *state.DemandSteps) {
		startMs := schemas.Floor(atMs, stepMs)
		addChange(&steps.Changes, startMs, deltaMilli, float64(deltaMilli)*float64(startMs+stepMs-atMs))
	})
}

// closeStep forecasts from the open step, unless the clock is about to pass the next one too: nobody could use that forecast.
func (o *operator) closeStep() {
	clock, in := o.clock.Get(""), o.env.Input()
	startMs, endMs := clock.StepStartMs, clock.StepStartMs+stepMs
	latestMs := schemas.Floor(max(o.env.ClockMs(), in.GetCompleteThroughMs())-stepDelayMs, stepMs) - stepMs
	if latestMs > startMs {
		o.openStep(clock, latestMs)
		return
	}
	inGap := clock.GapFromMs < endMs && clock.GapUntilMs > startMs
	if in.History == nil && !clock.Unwatched && !inGap {
		o.forecastStep(startMs)
	}
	for key, steps := range o.steps.Scan("") {
		steps.Changes = slices.DeleteFunc(steps.Changes, func(c *state.DemandChange) bool { return c.StartMs < endMs })
		// An hour of readings shows how many nodes should report.
		steps.Readings = slices.DeleteFunc(steps.Readings, func(r *state.DemandReading) bool { return r.TimeMs < endMs-schemas.HourMs })
		o.steps.Put(key, steps)
		if len(steps.Changes)+len(steps.Readings) == 0 {
			o.steps.Delete(key)
		}
	}
	o.openStep(clock, endMs)
}

func (o *operator) forecastStep(startMs int64) {
	endMs := startMs + stepMs
	capacities, outlooks := o.capacities(), o.outlooks(endMs, stepMs, prism.ShortSteps, false)
	for key, s := range o.series.Scan("") {
		value, levelMilli := stepReading(o.steps.Get(key).GetReadings(), startMs), int64(0)
		if s.FromJobs {
			value, levelMilli = o.stepMean(s, o.steps.Get(key).GetChanges(), startMs)
		}
		if value == nil {
			continue
		}
		in := prism.Input{EndMs: endMs, Value: value, Jobs: outlooks.forSeries(key, s, levelMilli), Capacity: capacities[key], Bounded: isUse(s.Series.Metric)}
		model, forecast := prism.ShortStep(o.shortModels.Get(key), o.models.Get(key), in)
		o.shortModels.Put(key, model)
		forecast.Id = o.windowID(key, endMs) + "/5m"
		forecast.Revision = 1
		forecast.Series = s.Series
		o.env.Emit(&schemas.Record{Cluster: o.env.Key(), TimeMs: endMs, Body: &schemas.Record_Forecast{Forecast: forecast}})
	}
}

// stepMean returns a series' mean level in a step and its level at the step's end, counting back from the end of the open hour.
func (o *operator) stepMean(s *state.DemandSeries, changes []*state.DemandChange, startMs int64) (mean *float64, endMilli int64) {
	var own *state.DemandChange
	level, hourEndMs := s.LevelMilli, o.hourStartMs()+schemas.HourMs
	for _, c := range changes {
		if c.StartMs >= startMs && c.StartMs < hourEndMs {
			level -= c.LevelMilli
		}
		if c.StartMs == startMs {
			own = c
		}
	}
	return new(max(0, float64(level)+own.GetAreaMilliMs()/float64(stepMs)) / 1000), level + own.GetLevelMilli()
}

// stepReading returns a step's reading, or nil if it has none or too few nodes have reported.
func stepReading(readings []*state.DemandReading, startMs int64) *float64 {
	var found *state.DemandReading
	var mostReports int32
	for _, r := range readings {
		mostReports = max(mostReports, r.Reports)
		if r.TimeMs == startMs {
			found = r
		}
	}
	if found == nil || float64(found.Reports) < minReporting*float64(mostReports) {
		return nil
	}
	return new(found.Sum)
}
