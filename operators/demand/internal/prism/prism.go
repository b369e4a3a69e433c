// Package prism forecasts one series, learning a step at a time in state of a fixed size.
//
// The hourly model splits the series into a level, bands of its spectrum and
// primitives, and adds what the calendar and the known jobs say. Each part gives
// features, which package heads weighs. The 5-minute model refines its first hours.
package prism

import (
	"math"
	"slices"
	"time"

	"gpucast/operators/demand/internal/dictionary"
	"gpucast/operators/demand/internal/heads"
	"gpucast/operators/demand/internal/spectrum"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

const (
	day, week = 24, 7 * 24
	// MaxHorizon is the most hours ahead that a model can look.
	MaxHorizon = week
	// historyWeeks is how far back the features read.
	historyWeeks = 5
	// scoredHours is how much of each forecast the running accuracy covers.
	scoredHours = day
)

// The memories of the running means, in observations of each.
const (
	dailyMemory    = 10
	weeklyMemory   = 8
	activityMemory = 28
	swingMemory    = 2 * week
	stirMemory     = 4
)

const (
	// An hour counts in the seasons as at most this many swings from the week's mean,
	largestSwings = 3
	// and in the activity as at most this many usual changes.
	largestChanges = 4
)

// Hourly holds the settings of hourly models.
type Hourly struct {
	// Horizon is the number of hours in a new model's forecasts, up to MaxHorizon.
	Horizon int
	// Zone is the site's. It must not be nil.
	Zone *time.Location
	// These leave a part out.
	NoDictionary, NoSpectrum bool
}

// Input is what is known when a step ends.
type Input struct {
	EndMs int64
	// Value is the step's mean, finite and not negative. It is nil if the time since the last step was not observed.
	Value *float64
	// Jobs is nil where nothing is known of them.
	Jobs *Jobs
	// Capacity is nil where it is unknown. Bounded is set if the series measures use, and so cannot rise past it.
	Capacity *float64
	Bounded  bool
	// Brief leaves out the primitives and the spectrum.
	Brief bool
}

// Step takes a model to the end of an hour, and returns it and its forecast, which lacks an id and a series.
// A nil model is made at the first value; until then both results are nil.
func (c Hourly) Step(m *state.PrismModel, in Input) (*state.PrismModel, *schemas.Forecast) {
	if m == nil {
		if in.Value == nil {
			return nil, nil
		}
		m = c.newModel(in.EndMs - schemas.HourMs)
	}
	var code []dictionary.Activation
	from := heads.Origin{}
	if in.Value == nil {
		c.skip(m, in.EndMs)
		from.Last, from.Stale = float64(m.History[len(m.History)-1]), int((in.EndMs-m.PlannedMs)/schemas.HourMs)
	} else {
		c.skip(m, in.EndMs-schemas.HourMs)
		c.observe(m, in.EndMs, float32(*in.Value))
		from.Last = *in.Value
		if !c.NoDictionary {
			code = dictionary.Learn(m.Dictionary, m.History, m.Observed)
		}
	}
	return m, c.forecast(m, in, from, code)
}

func (c Hourly) newModel(startMs int64) *state.PrismModel {
	return &state.PrismModel{
		Hour: c.clockHour(startMs - schemas.HourMs), EndMs: startMs, Plan: make([]float32, c.Horizon),
		Daily: make([]float32, day), Weekly: make([]float32, week), Activity: make([]float32, day),
		Spectrum: spectrum.New(), Dictionary: &state.PrismDictionary{}, Heads: hourly.New(c.Horizon),
		Score: &state.PrismScore{}, Arrivals: &state.PrismArrivals{},
	}
}

// clockHour returns the number, on the site's clock, of the hour that starts at ms.
func (c Hourly) clockHour(ms int64) int64 {
	_, offsetS := time.UnixMilli(ms).In(c.Zone).Zone()
	return (ms + int64(offsetS)*schemas.SecondMs) / schemas.HourMs
}

// skip passes the hours up to endMs, which were not observed. The model stands in its last forecast for them, and learns nothing.
func (c Hourly) skip(m *state.PrismModel, endMs int64) {
	hours := (endMs - m.EndMs) / schemas.HourMs
	if hours <= 0 {
		return
	}
	m.Streak = 0
	m.Score.Issues = nil
	m.Arrivals.Pending = nil
	dictionary.Interrupt(m.Dictionary)
	for range min(hours, MaxHorizon) {
		hourly.Skip(m.Heads)
	}
	// Whole weeks change no phase, so they need not be played out.
	for ms := endMs - ((hours-1)%week+1)*schemas.HourMs; ms < endMs; ms += schemas.HourMs {
		push(m, c.clockHour(ms), planned(m, ms))
	}
	m.EndMs = endMs
}

// planned returns the last forecast of the hour that starts at ms. Its last day stands for later ones.
func planned(m *state.PrismModel, ms int64) float32 {
	at, n := int(max(0, ms-m.PlannedMs)/schemas.HourMs), len(m.Plan)
	if at >= n {
		at = max(0, n-day) + (at-n)%min(n, day)
	}
	return m.Plan[at]
}

// observe learns from the next hour.
func (c Hourly) observe(m *state.PrismModel, endMs int64, value float32) {
	previous := value
	if len(m.History) > 0 {
		previous = m.History[len(m.History)-1]
	}
	var yesterday *float32
	if m.Streak >= day && len(m.History) >= day {
		yesterday = &m.History[len(m.History)-day]
	}
	scoreStep(m.Score, value, yesterday)
	hourly.Observe(m.Heads, previous, value)
	dictionary.Follow(m.Dictionary, value)
	m.EndMs = endMs
	m.Observed++
	m.Streak++

	hour, seen := c.clockHour(endMs-schemas.HourMs), float64(m.Observed)
	distance := push(m, hour, value)
	m.Swing += (math.Abs(distance) - m.Swing) / min(seen, swingMemory)
	change := math.Abs(float64(value - previous))
	m.Stir += (change - m.Stir) / min(seen, stirMemory)
	// The 2 and the 4 hold a young mean toward nothing.
	follow := func(mean *float32, value, count float64) { *mean += float32((value - float64(*mean)) / count) }
	follow(&m.Daily[hour%day], clip(m, distance), min(2+seen/day, dailyMemory))
	follow(&m.Weekly[hour%week], clip(m, distance), min(2+seen/week, weeklyMemory))
	if usual := m.Heads.SlowMotion; usual > 0 {
		follow(&m.Activity[hour%day], min(change/usual, largestChanges)-1, min(4+seen/day, activityMemory))
	}
}

// push takes the history and the spectrum to an hour of the site's clock, and returns the value's distance from the
// week's mean. An hour that the clock leaves out gets the same value, and one that it repeats is replaced.
func push(m *state.PrismModel, hour int64, value float32) (distance float64) {
	hours := ((hour-m.Hour)%week + week) % week
	m.Hour = hour
	if hours == 0 && len(m.History) > 0 {
		m.History[len(m.History)-1] = value
		return float64(value) - mean(tail(m.History, week))
	}
	for range max(1, hours) {
		m.History = append(tail(m.History, historyWeeks*week-1), value)
		distance = float64(value) - mean(tail(m.History, week))
		spectrum.Push(m.Spectrum, float32(clip(m, distance)))
	}
	return distance
}

func clip(m *state.PrismModel, distance float64) float64 {
	return min(max(-largestSwings*m.Swing, distance), largestSwings*m.Swing)
}

func (c Hourly) forecast(m *state.PrismModel, in Input, from heads.Origin, code []dictionary.Activation) *schemas.Forecast {
	view := &spectrum.View{}
	if !c.NoSpectrum {
		view = spectrum.Look(m.Spectrum)
	}
	x := c.features(m, view, code)
	if in.Value != nil {
		addJobs(x, firstJobFeature, m.Arrivals, hourly.Leads[:len(m.Heads.Heads)], *in.Value, in.Jobs)
	}
	// No linear guess is believed beyond twice the highest hour in memory.
	from.Ceiling = 2 * max(float64(slices.Max(m.History)), in.Jobs.now())
	steps := hourly.Forecast(m.Heads, from, x)
	f := newForecast(in, schemas.HourMs, steps, burstThreshold(m))
	f.ObservedSteps, f.Accuracy = m.Observed, accuracy(m.Score)
	f.Components = reasons(steps, hourlyParts, primitiveParts(code, steps, x, m.Swing))
	if !in.Brief {
		f.Primitives = dictionary.Primitives(m.Dictionary, code)
		if !c.NoSpectrum {
			f.Spectrum, f.DominantPeriods = view.Periods()
		}
	}
	if in.Value != nil {
		expected := make([]float32, len(steps))
		for i, step := range steps {
			m.Plan[i], expected[i] = float32(f.P50[i]), float32(f.P50[i]-step.Terms[sequel])
		}
		m.PlannedMs = in.EndMs
		dictionary.Expect(m.Dictionary, code, expected, m.Swing)
		issue(m.Score, f, scoredHours)
	}
	return f
}

// burstThreshold returns the 90th percentile of the last week's hours.
func burstThreshold(m *state.PrismModel) float64 {
	hours := slices.Clone(tail(m.History, week))
	return float64(nth(hours, len(hours)*9/10))
}
