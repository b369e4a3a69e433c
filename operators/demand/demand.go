// Package demand measures each partition's demand, and the whole cluster's, in
// hourly windows, and forecasts it after every hour.
package demand

import (
	"cmp"
	"fmt"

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
}

// New returns the operator. It must follow the jobs operator.
func New(config Config) streams.Spec {
	return streams.Spec{Name: "demand", Build: func(env *streams.Env) streams.Operator {
		return &operator{
			env:     env,
			horizon: min(cmp.Or(config.Horizon, DefaultHorizon), MaxHorizon),
			clock:   streams.OpenTable[*state.DemandClock](env, "clock", 1),
			series:  streams.OpenTable[*state.DemandSeries](env, "series", 1),
			models:  streams.OpenTable[*state.RidgeModel](env, "models", 1),
			claims:  streams.OpenTable[*state.DemandClaim](env, "claims", 1),
			arrays:  streams.OpenTable[*state.DemandArray](env, "arrays", 1),
			nodes:   streams.OpenTable[*schemas.Node](env, "nodes", 1),
		}
	}}
}

type operator struct {
	env     *streams.Env
	horizon int
	// clock has one row, under "".
	clock *streams.Table[*state.DemandClock]
	// series changes with every job, and models, which is large, once an hour. They share keys.
	series *streams.Table[*state.DemandSeries]
	models *streams.Table[*state.RidgeModel]
	claims *streams.Table[*state.DemandClaim]
	arrays *streams.Table[*state.DemandArray]
	nodes  *streams.Table[*schemas.Node]
}

func (o *operator) Step(r *schemas.Record) {
	if o.clock.Len() == 0 {
		o.openHour(&state.DemandClock{}, schemas.Floor(cmp.Or(o.env.ClockMs(), r.TimeMs), schemas.HourMs))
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
		clock := o.clock.Get("")
		clock.GapFromMs, clock.GapUntilMs = r.TimeMs, body.Gap.UntilMs
		o.clock.Put("", clock)
	}
}

// Wake closes the open hour. A gap's hours are closed together when it is over.
func (o *operator) Wake(_ string, endMs int64) {
	clock := o.clock.Get("")
	if clock.GapFromMs < endMs && clock.GapUntilMs > clock.HourStartMs {
		if gapEndMs := schemas.Ceil(clock.GapUntilMs, schemas.HourMs); gapEndMs > endMs {
			o.env.SetTimer(hourTimer, gapEndMs)
			return
		}
		o.closeHours(clock, endMs, false)
		return
	}
	o.closeHours(clock, endMs, endMs-clock.HourStartMs == schemas.HourMs)
}

func (o *operator) closeHours(clock *state.DemandClock, endMs int64, observed bool) {
	capacities := o.capacities()
	for key, s := range o.series.Scan("") {
		value := closeSeries(s, endMs)
		if !observed {
			value = nil
		}
		o.series.Put(key, s)
		window := &schemas.DemandWindow{Id: fmt.Sprintf("%s/%s/%d", o.env.Key(), key, endMs), Series: s.Series, Value: value}
		if capacity, known := capacities[key]; known {
			window.Capacity = &capacity
		}
		o.env.Emit(&schemas.Record{Cluster: o.env.Key(), TimeMs: endMs, Body: &schemas.Record_DemandWindow{DemandWindow: window}})
		o.forecast(key, window, endMs, (endMs-clock.HourStartMs)/schemas.HourMs)
	}
	o.openHour(clock, endMs)
}

func (o *operator) openHour(clock *state.DemandClock, startMs int64) {
	clock.HourStartMs = startMs
	o.clock.Put("", clock)
	o.env.SetTimer(hourTimer, startMs+schemas.HourMs)
}

func (o *operator) forecast(key string, window *schemas.DemandWindow, originMs, hours int64) {
	model := o.models.Get(key)
	var band ridge.Band
	switch {
	case window.Value != nil:
		if model == nil {
			model = ridge.New(o.horizon)
		}
		band = ridge.Observe(model, *window.Value)
	case model != nil:
		band = ridge.Skip(model, hours)
	default:
		return
	}
	o.models.Put(key, model)
	o.env.Emit(&schemas.Record{Cluster: o.env.Key(), TimeMs: originMs, Body: &schemas.Record_Forecast{Forecast: &schemas.Forecast{
		Id: window.Id, Series: window.Series, StepMs: schemas.HourMs,
		P10: band.P10, P50: band.P50, P90: band.P90, ObservedSteps: model.Observed,
	}}})
}

func seriesKey(partition string, metric schemas.Metric) string {
	return metric.Word() + "/" + partition
}

// edit applies change to a series, which it creates if need be and if there is room.
func (o *operator) edit(partition string, metric schemas.Metric, change func(s *state.DemandSeries)) {
	key := seriesKey(partition, metric)
	s := o.series.Get(key)
	if s == nil {
		if o.series.Len() >= maxSeries {
			o.env.Count("over_series_limit", 1)
			return
		}
		s = &state.DemandSeries{Series: &schemas.Series{Partition: partition, Metric: metric}}
	}
	change(s)
	o.series.Put(key, s)
}

func (o *operator) hourStartMs() int64 { return o.clock.Get("").HourStartMs }
