package prism

import (
	"math"
	"slices"

	"gpucast/operators/demand/internal/heads"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

const (
	// ShortStepMs is the length of a short forecast's steps.
	ShortStepMs = 5 * schemas.MinuteMs
	// ShortSteps is their number.
	ShortSteps = 36

	stepsPerHour = int(schemas.HourMs / ShortStepMs)
)

// The short features.
const (
	previousStep   = iota // The way from the last value to the one before,
	meanOfHour            // to the last hour's mean,
	middleOf3Hours        // to the median,
	toHourly              // and to the hourly forecast.
	hourlyRise            // The hourly forecast's change from now.
	firstShortJobFeature
	shortFeatureCount = firstShortJobFeature + jobFeatures
)

var short = func() *heads.Design {
	priors := make([]heads.Prior, shortFeatureCount)
	priors[toHourly], priors[hourlyRise] = heads.Prior{Weight: 0.4, HalfLead: ShortSteps}, heads.Prior{Weight: 0.5}
	return &heads.Design{
		Leads: []int{1, 3, 6, 12, 24, ShortSteps}, Priors: priors,
		Experts: []heads.Expert{jobsExpert(priors, firstShortJobFeature)},
	}
}()

var shortParts = []part{{"hourly_forecast", "the way to the hourly forecast", toHourly, hourlyRise + 1}, jobsPart(firstShortJobFeature)}

// ShortStep takes a model to the end of a 5-minute step whose value is known, and returns it and its forecast,
// which lacks an id and a series. A nil model is made. long is the series' hourly model, or nil.
func ShortStep(m *state.PrismShortModel, long *state.PrismModel, in Input) (*state.PrismShortModel, *schemas.Forecast) {
	if m == nil {
		m = &state.PrismShortModel{Heads: short.New(ShortSteps), Score: &state.PrismScore{}, Arrivals: &state.PrismArrivals{}}
	}
	if missed := (in.EndMs-m.EndMs)/ShortStepMs - 1; missed > 0 {
		m.History = nil
		m.Score.Issues = nil
		m.Arrivals.Pending = nil
		for range min(missed, ShortSteps) {
			short.Skip(m.Heads)
		}
	}
	value := float32(*in.Value)
	m.History = append(tail(m.History, ShortSteps-1), value)
	m.EndMs, m.Observed = in.EndMs, m.Observed+1
	scoreStep(m.Score, value, nil)
	short.Observe(m.Heads, tail(m.History, 2)[0], value)

	x := shortFeatures(m, long)
	addJobs(x, firstShortJobFeature, m.Arrivals, short.Leads, *in.Value, in.Jobs)
	highest := max(float64(slices.Max(m.History)), in.Jobs.now())
	threshold := float64(slices.Max(m.History))
	if long != nil {
		highest, threshold = max(highest, float64(slices.Max(long.History))), burstThreshold(long)
	}
	steps := short.Forecast(m.Heads, heads.Origin{Last: *in.Value, Ceiling: 2 * highest}, x)
	f := newForecast(in, ShortStepMs, steps, threshold)
	f.ObservedSteps = m.Observed
	f.Accuracy = accuracy(m.Score)
	f.Components = reasons(steps, shortParts, nil)
	issue(m.Score, f, stepsPerHour)
	return m, f
}

func shortFeatures(m *state.PrismShortModel, long *state.PrismModel) [][]float64 {
	last := float64(m.History[len(m.History)-1])
	level := []float64{
		previousStep:   float64(tail(m.History, 2)[0]) - last,
		meanOfHour:     mean(tail(m.History, stepsPerHour)) - last,
		middleOf3Hours: float64(median(slices.Clone(m.History))) - last,
	}
	rows := newRows(ShortSteps, shortFeatureCount)
	// A forecast from before a gap says little about the next minutes.
	fresh := long != nil && m.EndMs-long.PlannedMs <= schemas.HourMs
	for i, x := range rows {
		copy(x, level)
		if fresh {
			then := plannedAt(long, m.EndMs+int64(i)*ShortStepMs+ShortStepMs/2)
			x[toHourly], x[hourlyRise] = then-last, then-plannedAt(long, m.EndMs-ShortStepMs/2)
		}
	}
	return rows
}

// plannedAt returns the hourly forecast at an instant, on a line through the middles of its hours.
func plannedAt(m *state.PrismModel, ms int64) float64 {
	hours, share := math.Modf(max(0, float64(ms-m.PlannedMs)/float64(schemas.HourMs)-0.5))
	startMs := m.PlannedMs + int64(hours)*schemas.HourMs
	return (1-share)*float64(planned(m, startMs)) + share*float64(planned(m, startMs+schemas.HourMs))
}
