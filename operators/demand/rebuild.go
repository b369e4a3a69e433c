package demand

import (
	"cmp"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// After an import, each series whose closed hours changed is played again into a
// new model. That goes a slice at a time, so that live records are not held up,
// and the old model serves until the new one has caught up. The closed hours do
// not say how old the jobs were, so the new model learns what to make of that afterwards.

// sliceHours is how many hours one Resume record plays.
const sliceHours = 96

func (o *operator) endImport() {
	changed := false
	for key, s := range o.series.Scan("") {
		if len(s.Late) > 0 {
			o.keepLate(key, s)
			o.series.Put(key, s)
		}
		changed = changed || s.ChangedMs != 0
	}
	// A rebuild that is under way goes on to every changed series by itself.
	if changed && o.rebuild.Len() == 0 {
		o.askToResume()
	}
}

func (o *operator) askToResume() {
	o.env.Emit(&schemas.Record{Cluster: o.env.Key(), TimeMs: o.env.Input().TimeMs, Body: &schemas.Record_Resume{Resume: &schemas.Resume{}}})
}

// A slice is the work of one Resume record.
type slice struct {
	hoursLeft int
	// These are of the whole cluster, so the series that catch up in one slice share them. capacities is nil until one does.
	capacities map[string]*float64
	outlooks   outlooks
}

func (o *operator) resume() {
	for work := (&slice{hoursLeft: sliceHours}); work.hoursLeft > 0; work.hoursLeft-- {
		b := o.rebuild.Get("")
		if b == nil {
			b = o.nextRebuild()
			if b == nil {
				return
			}
		}
		if s := o.series.Get(b.Series); s == nil || o.play(work, b, s) {
			o.rebuild.Delete("")
		} else {
			o.rebuild.Put("", b)
		}
	}
	o.askToResume()
}

// nextRebuild begins on the first series that has changed, or returns nil.
func (o *operator) nextRebuild() *state.DemandRebuild {
	for key, s := range o.series.Scan("") {
		if s.ChangedMs != 0 {
			b := &state.DemandRebuild{Series: key, ChangedMs: s.ChangedMs}
			s.ChangedMs, s.Rebuilds = 0, s.Rebuilds+1
			o.series.Put(key, s)
			return b
		}
	}
	return nil
}

// play plays the next hours, and reports whether the new model has caught up and taken over.
func (o *operator) play(work *slice, b *state.DemandRebuild, s *state.DemandSeries) bool {
	key, openMs := b.Series, o.hourStartMs()
	b.NextMs = max(b.NextMs, s.FirstMs)
	level := o.levelAt(key, s, b.NextMs)
	for ; work.hoursLeft > 0 && b.NextMs < openMs; work.hoursLeft-- {
		startMs, coveredMs := b.NextMs, min(o.nextCoveredMs(b.NextMs), openMs)
		b.NextMs = max(coveredMs, startMs+schemas.HourMs)
		window := &schemas.DemandWindow{Id: o.windowID(key, b.NextMs), Revision: 1 + s.Rebuilds, Series: s.Series}
		if coveredMs > startMs {
			level = o.levelAt(key, s, b.NextMs)
		} else {
			past := o.pastHour(key, startMs)
			if s.FromJobs {
				window.Value = meanOf(float64(level)*float64(schemas.HourMs) + past.areaMilliMs)
			}
			window.Value, window.Capacity = cmp.Or(past.reading, window.Value), past.capacity
			level += past.changeMilli
		}
		if window.Value != nil && startMs >= b.ChangedMs {
			o.env.Emit(&schemas.Record{Cluster: o.env.Key(), TimeMs: b.NextMs, Body: &schemas.Record_DemandWindow{DemandWindow: window}})
		}
		in := inputOf(window, b.NextMs)
		in.Brief = b.NextMs < openMs
		if !in.Brief {
			if work.capacities == nil {
				work.capacities, work.outlooks = o.capacities(), o.outlooks(openMs, schemas.HourMs, o.hourly.Horizon, false)
			}
			in.Capacity, in.Jobs = work.capacities[key], work.outlooks.forSeries(key, s, openingLevel(s))
		}
		model, forecast := o.hourly.Step(b.Model, in)
		b.Model = model
		if model != nil && !in.Brief {
			o.adopt(key, model, forecast, window, openMs)
		}
	}
	return b.NextMs >= openMs
}
