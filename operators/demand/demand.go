// Package demand measures each partition's demand, and the whole cluster's, in
// hourly windows, and forecasts it after every hour.
package demand

import (
	"cmp"
	"fmt"
	"time"

	"gpucast/operators/demand/internal/ridge"
	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

// The hours ahead that a forecast covers, by default and at most.
const (
	DefaultHorizon = 48
	MaxHorizon     = ridge.MaxHorizon
)

const (
	// maxSeries bounds a cluster's series. Further ones are counted and not forecast.
	maxSeries = 2048
	hourTimer = "hour"
)

// Config holds the operator's settings. The zero value gives the defaults.
type Config struct {
	// Horizon is how many hours a forecast covers, up to MaxHorizon. A model keeps
	// the horizon that it was created with.
	Horizon int
	// Zone is the site's, for its days and weeks. Nil is UTC.
	Zone *time.Location
}

// New returns the operator. It must follow the jobs operator.
func New(config Config) streams.Spec {
	return streams.Spec{Name: "demand", Build: func(env *streams.Env) streams.Operator {
		return &operator{
			env:      env,
			horizon:  min(cmp.Or(config.Horizon, DefaultHorizon), MaxHorizon),
			clock:    streams.OpenTable[*state.DemandClock](env, "clock", 1),
			observed: streams.OpenTable[*state.DemandSpans](env, "observed", 1),
			rebuild:  streams.OpenTable[*state.DemandRebuild](env, "rebuild", 1),
			series:   streams.OpenTable[*state.DemandSeries](env, "series", 1),
			models:   streams.OpenTable[*state.RidgeModel](env, "models", 1),
			weeks:    streams.OpenTable[*state.DemandWeek](env, "weeks", 1),
			claims:   streams.OpenTable[*state.DemandClaim](env, "claims", 1),
			arrays:   streams.OpenTable[*state.DemandArray](env, "arrays", 1),
			nodes:    streams.OpenTable[*schemas.Node](env, "nodes", 1),
			windows:  streams.OpenTable[*state.Instant](env, "windows", 1),
		}
	}}
}

type operator struct {
	env     *streams.Env
	horizon int
	// These have at most one row, under "".
	clock    *streams.Table[*state.DemandClock]
	observed *streams.Table[*state.DemandSpans]
	rebuild  *streams.Table[*state.DemandRebuild]
	// series changes with every job, and models, which is large, once an hour. They share keys.
	series *streams.Table[*state.DemandSeries]
	models *streams.Table[*state.RidgeModel]
	weeks  *streams.Table[*state.DemandWeek]
	claims *streams.Table[*state.DemandClaim]
	arrays *streams.Table[*state.DemandArray]
	// nodes is the inventory, and windows has the start of each node's latest window.
	nodes   *streams.Table[*schemas.Node]
	windows *streams.Table[*state.Instant]
	// shifts is what the attempt in hand changes. It is empty between records.
	shifts []shift
}

func (o *operator) Step(r *schemas.Record) {
	if o.clock.Len() == 0 {
		o.openHour(&state.DemandClock{Unwatched: r.History != nil}, schemas.Floor(cmp.Or(o.env.ClockMs(), r.TimeMs), schemas.HourMs))
	}
	if o.noteCoverage() {
		o.env.SetTimer(hourTimer, o.hourStartMs()+schemas.HourMs)
	}
	switch body := r.Body.(type) {
	case *schemas.Record_Attempt:
		o.addAttempt(r.TimeMs, body.Attempt)
	case *schemas.Record_Node:
		o.addNode(body.Node)
	case *schemas.Record_NodeWindow:
		o.addNodeWindow(body.NodeWindow)
	case *schemas.Record_DemandPoint:
		o.addPoint(r.TimeMs, body.DemandPoint)
	case *schemas.Record_Gap:
		o.addGap(r.TimeMs, body.Gap)
	case *schemas.Record_ImportEnd:
		o.endImport()
	case *schemas.Record_Resume:
		o.resume()
	}
}

// Wake closes the open hour. Hours that were not observed are closed together, when one that is begins.
func (o *operator) Wake(_ string, atMs int64) {
	clock := o.clock.Get("")
	if o.env.Input().History != nil && !clock.Unwatched {
		clock.Unwatched = true
		o.clock.Put("", clock)
	}
	o.noteCoverage()
	nextMs := o.nextObservedMs(clock)
	endMs := max(nextMs, clock.HourStartMs+schemas.HourMs)
	if endMs > atMs {
		o.env.SetTimer(hourTimer, endMs)
		return
	}
	o.closeHours(clock, endMs, nextMs == clock.HourStartMs)
}

func (o *operator) closeHours(clock *state.DemandClock, endMs int64, observed bool) {
	if observed {
		o.observe(clock.HourStartMs, endMs)
	}
	capacities := o.capacities()
	for key, s := range o.series.Scan("") {
		if beginsLater(s, endMs) {
			closeSeries(s, endMs)
			o.series.Put(key, s)
			continue
		}
		window := &schemas.DemandWindow{Id: o.windowID(key, endMs), Revision: 1, Series: s.Series}
		if capacity, known := capacities[key]; known {
			window.Capacity = &capacity
		}
		o.keepChanges(key, s, endMs)
		if reading, counted := closeSeries(s, endMs); observed {
			window.Value = cmp.Or(reading, counted)
			o.keepMeasures(key, s, reading, window.Capacity)
		}
		o.series.Put(key, s)
		o.env.Emit(&schemas.Record{Cluster: o.env.Key(), TimeMs: endMs, Body: &schemas.Record_DemandWindow{DemandWindow: window}})
		if model, band := o.learn(o.models.Get(key), window.Value, endMs-clock.HourStartMs); model != nil {
			o.adopt(key, model, band, window, endMs)
		}
	}
	o.openHour(clock, endMs)
}

func (o *operator) openHour(clock *state.DemandClock, startMs int64) {
	clock.HourStartMs = startMs
	o.clock.Put("", clock)
	o.env.SetTimer(hourTimer, startMs+schemas.HourMs)
}

// learn takes a model past an hour's value, or past a period with none. There is no model before the first value.
func (o *operator) learn(model *state.RidgeModel, value *float64, lengthMs int64) (*state.RidgeModel, ridge.Band) {
	switch {
	case value != nil:
		if model == nil {
			model = ridge.New(o.horizon)
		}
		return model, ridge.Observe(model, *value)
	case model != nil:
		return model, ridge.Skip(model, lengthMs/schemas.HourMs)
	default:
		return nil, ridge.Band{}
	}
}

// adopt stores a series' model and emits its forecast, which follows the window that ended at originMs.
func (o *operator) adopt(key string, model *state.RidgeModel, band ridge.Band, window *schemas.DemandWindow, originMs int64) {
	o.models.Put(key, model)
	forecast := &schemas.Forecast{
		Id: window.Id, Revision: window.Revision, Series: window.Series, StepMs: schemas.HourMs,
		P10: band.P10, P50: band.P50, P90: band.P90, ObservedSteps: model.Observed,
	}
	for part, name := range ridge.PartNames() {
		forecast.Components = append(forecast.Components, &schemas.Component{Name: name, Values: band.Parts[part]})
	}
	o.env.Emit(&schemas.Record{Cluster: o.env.Key(), TimeMs: originMs, Body: &schemas.Record_Forecast{Forecast: forecast}})
}

func (o *operator) windowID(key string, endMs int64) string {
	return fmt.Sprintf("%s/%s/%d", o.env.Key(), key, endMs)
}

func seriesKey(partition string, metric schemas.Metric) string {
	return metric.Word() + "/" + partition
}

// edit applies change to a series, which it creates if need be and if there is room.
func (o *operator) edit(partition string, metric schemas.Metric, change func(key string, s *state.DemandSeries)) {
	key := seriesKey(partition, metric)
	s := o.series.Get(key)
	if s == nil {
		if o.series.Len() >= maxSeries {
			o.env.Count("over_series_limit", 1)
			return
		}
		s = &state.DemandSeries{Series: &schemas.Series{Partition: partition, Metric: metric}}
	}
	change(key, s)
	o.series.Put(key, s)
}

// remove forgets a series, if there is one.
func (o *operator) remove(key string) {
	if o.series.Get(key) == nil {
		return
	}
	o.series.Delete(key)
	o.models.Delete(key)
	for weekKey := range o.weeks.Scan(weekPrefix(key)) {
		o.weeks.Delete(weekKey)
	}
}

func (o *operator) hourStartMs() int64 { return o.clock.Get("").HourStartMs }
