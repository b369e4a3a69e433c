package demand

import (
	"cmp"
	"fmt"
	"time"

	"gpucast/operators/demand/internal/prism"
	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

// The hours ahead that a forecast covers, by default and at most.
const (
	DefaultHorizon = 48
	MaxHorizon     = prism.MaxHorizon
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
	// HourlyOnly leaves out the 5-minute forecasts, which a replay of the past has no use for.
	HourlyOnly bool
	// Without leaves parts out of the model, to measure what they add.
	Without Parts
}

// Parts names some of the model's parts.
type Parts struct{ Dictionary, Spectrum, Jobs bool }

// New returns the operator. It must follow the jobs operator.
func New(config Config) streams.Spec {
	return streams.Spec{Name: "demand", Build: func(env *streams.Env) streams.Operator {
		return &operator{
			env:    env,
			config: config,
			hourly: prism.Hourly{
				Horizon: min(cmp.Or(config.Horizon, DefaultHorizon), MaxHorizon), Zone: cmp.Or(config.Zone, time.UTC),
				NoDictionary: config.Without.Dictionary, NoSpectrum: config.Without.Spectrum,
			},
			clock:       streams.OpenTable[*state.DemandClock](env, "clock", 1),
			observed:    streams.OpenTable[*state.DemandSpans](env, "observed", 1),
			rebuild:     streams.OpenTable[*state.DemandRebuild](env, "rebuild", 1),
			series:      streams.OpenTable[*state.DemandSeries](env, "series", 1),
			models:      streams.OpenTable[*state.PrismModel](env, "models", 2),
			steps:       streams.OpenTable[*state.DemandSteps](env, "steps", 1),
			shortModels: streams.OpenTable[*state.PrismShortModel](env, "short_models", 1),
			hazards:     streams.OpenTable[*state.DemandHazard](env, "hazards", 1),
			weeks:       streams.OpenTable[*state.DemandWeek](env, "weeks", 1),
			claims:      streams.OpenTable[*state.DemandClaim](env, "claims", 1),
			arrays:      streams.OpenTable[*state.DemandArray](env, "arrays", 1),
			nodes:       streams.OpenTable[*schemas.Node](env, "nodes", 1),
			quotas:      streams.OpenTable[*schemas.Partition](env, "quotas", 1),
			windows:     streams.OpenTable[*state.Instant](env, "windows", 1),
		}
	}}
}

type operator struct {
	env    *streams.Env
	config Config
	hourly prism.Hourly
	// These have at most one row, under "".
	clock    *streams.Table[*state.DemandClock]
	observed *streams.Table[*state.DemandSpans]
	rebuild  *streams.Table[*state.DemandRebuild]
	// These four share keys. series and steps change with every job, models, which is large, once an hour,
	// and shortModels every 5 minutes.
	series      *streams.Table[*state.DemandSeries]
	steps       *streams.Table[*state.DemandSteps]
	models      *streams.Table[*state.PrismModel]
	shortModels *streams.Table[*state.PrismShortModel]
	hazards     *streams.Table[*state.DemandHazard]
	weeks       *streams.Table[*state.DemandWeek]
	claims      *streams.Table[*state.DemandClaim]
	arrays      *streams.Table[*state.DemandArray]
	// nodes is the inventory, and windows has the start of each node's latest window.
	nodes   *streams.Table[*schemas.Node]
	windows *streams.Table[*state.Instant]
	// quotas has the partitions that have a quota, by name.
	quotas *streams.Table[*schemas.Partition]
	// shifts is what the attempt in hand changes. It is empty between records.
	shifts []shift
	// sized is the sizing that came just before the attempt in hand. It is nil between records.
	sized *schemas.Sizing
}

func (o *operator) Step(r *schemas.Record) {
	if r.Repeat {
		return
	}
	if o.clock.Len() == 0 {
		o.openHour(&state.DemandClock{Unwatched: r.History != nil}, schemas.Floor(cmp.Or(o.env.ClockMs(), r.TimeMs), schemas.HourMs))
	}
	if o.noteCoverage() {
		o.env.SetTimer(hourTimer, o.hourStartMs()+schemas.HourMs)
	}
	o.startSteps()
	sized := o.sized
	o.sized = nil
	switch body := r.Body.(type) {
	case *schemas.Record_Sizing:
		o.sized = body.Sizing
	case *schemas.Record_Attempt:
		o.addAttempt(r.TimeMs, body.Attempt, sized)
	case *schemas.Record_Node:
		o.addNode(body.Node)
	case *schemas.Record_Partition:
		o.addQuota(body.Partition)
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

// Wake closes the open step or hour. Hours that were not observed are closed together, when one that is begins.
func (o *operator) Wake(timer string, atMs int64) {
	if timer == stepTimer {
		o.closeStep()
		return
	}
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
	var jobs outlooks
	if observed {
		jobs = o.outlooks(endMs, schemas.HourMs, o.hourly.Horizon, true)
	}
	capacities := o.capacities()
	for key, s := range o.series.Scan("") {
		if beginsLater(s, endMs) {
			closeSeries(s, endMs)
			o.series.Put(key, s)
			continue
		}
		window := &schemas.DemandWindow{Id: o.windowID(key, endMs), Revision: 1, Series: s.Series, Capacity: capacities[key]}
		o.keepChanges(key, s, endMs)
		if reading, counted := closeSeries(s, endMs); observed {
			window.Value = cmp.Or(reading, counted)
			o.keepMeasures(key, s, reading, window.Capacity)
		}
		o.series.Put(key, s)
		o.env.Emit(&schemas.Record{Cluster: o.env.Key(), TimeMs: endMs, Body: &schemas.Record_DemandWindow{DemandWindow: window}})
		in := inputOf(window, endMs)
		in.Jobs = jobs.forSeries(key, s, openingLevel(s))
		if history := o.env.Input().History; history != nil {
			in.Brief = endMs < history.UntilMs-schemas.DayMs
		}
		if model, forecast := o.hourly.Step(o.models.Get(key), in); model != nil {
			o.adopt(key, model, forecast, window, endMs)
		}
	}
	clock.CountedMs = endMs
	o.openHour(clock, endMs)
}

func (o *operator) openHour(clock *state.DemandClock, startMs int64) {
	clock.HourStartMs = startMs
	o.clock.Put("", clock)
	o.env.SetTimer(hourTimer, startMs+schemas.HourMs)
}

// inputOf returns what a window that ends at endMs tells a model.
func inputOf(window *schemas.DemandWindow, endMs int64) prism.Input {
	return prism.Input{EndMs: endMs, Value: window.Value, Capacity: window.Capacity, Bounded: isUse(window.Series.Metric)}
}

// isUse reports whether a metric measures what is used, and not what is asked for.
func isUse(metric schemas.Metric) bool {
	return metric == schemas.Metric_METRIC_BUSY_GPUS || metric == schemas.Metric_METRIC_VRAM_BYTES
}

// adopt stores a series' model and emits its forecast, which follows the window that ended at originMs.
func (o *operator) adopt(key string, model *state.PrismModel, forecast *schemas.Forecast, window *schemas.DemandWindow, originMs int64) {
	o.models.Put(key, model)
	forecast.Id = window.Id
	forecast.Revision = window.Revision
	forecast.Series = window.Series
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
	o.steps.Delete(key)
	o.models.Delete(key)
	o.shortModels.Delete(key)
	for weekKey := range o.weeks.Scan(weekPrefix(key)) {
		o.weeks.Delete(weekKey)
	}
}

func (o *operator) hourStartMs() int64 { return o.clock.Get("").HourStartMs }
