// Package ridge forecasts an hourly series with one online ridge regression per
// horizon. It learns a step at a time, in state of a fixed size.
package ridge

import (
	"math"

	"gpucast/schemas/state"
)

// MaxHorizon is the most hours ahead that a model can look.
const MaxHorizon = week

const (
	// forgetting halves the weight of an hour after about four weeks.
	forgetting = 0.999
	// penaltyHours sets the pull toward the last value: as strong as this many hours of evidence.
	penaltyHours = 48
	// errorForgetting halves the weight of an error after about four days.
	errorForgetting = 0.993
	// bandStep is how fast a band's edge moves, in mean absolute errors per miss.
	bandStep = 0.03
	// bandStart is where the 90th percentile of a normal error lies, in mean absolute errors.
	bandStart = 1.6
	// bandTail is the share of hours that should fall beyond each edge.
	bandTail = 0.1
	// surpriseShare of the last hour's distance from the day's mean is the least error expected.
	surpriseShare = 0.25
	// unmade marks a place in the ring for which no forecast was made.
	unmade = -1
)

// Band is a forecast with its 10th and 90th percentiles, by hours ahead less one.
type Band struct {
	P10, P50, P90 []float64
	// Parts add up to P50. [PartNames] names them.
	Parts [partCount][]float64
}

// New returns a model that has seen nothing.
func New(horizon int) *state.RidgeModel {
	m := &state.RidgeModel{}
	for h := 1; h <= horizon; h++ {
		head := &state.RidgeHead{
			Gram: make([]float64, triangle), Moment: make([]float64, featureCount),
			Made: make([]float32, h), Low: bandStart, High: bandStart,
		}
		for i := range head.Made {
			head.Made[i] = unmade
		}
		m.Heads = append(m.Heads, head)
	}
	return m
}

// Observe learns from the next hour's value, which must be finite and not
// negative, and returns the forecast for the hours after it.
func Observe(m *state.RidgeModel, value float64) Band {
	past := newPast(m.History)
	for i, head := range m.Heads {
		if origin := len(m.History) - i; origin > 0 {
			learn(head, past.features(origin, i+1), value-m.History[origin-1], value, float64(head.Made[m.Steps%int64(i+1)]))
		}
	}
	m.Observed++
	return push(m, value)
}

// Skip passes over hours that were not observed, and returns the forecast for the
// hours after them. The model stands in its own forecasts and learns nothing from
// them. It must have observed an hour before, and hours must be at least 1.
func Skip(m *state.RidgeModel, hours int64) Band {
	var band Band
	// Whole weeks change no phase, so they need not be played out.
	for range (hours-1)%week + 1 {
		band = push(m, float64(m.Heads[0].Made[0]))
	}
	return band
}

// learn updates a head with one example: the change that followed features x.
// made is the forecast that the head issued for this value.
func learn(head *state.RidgeHead, x vector, change, value, made float64) {
	// Weighting by 1/|error| beyond the usual error is Huber's loss: one burst does not rewrite the model.
	weight := 1.0
	if made != unmade {
		miss, usual := float64(float32(value))-made, usualError(head)
		if usual > 0 && math.Abs(miss) > usual {
			weight = usual / math.Abs(miss)
		}
		// An exact hit, as in an idle partition, says nothing about how wide misses are.
		if miss != 0 {
			head.Low, head.High = track(head.Low, -miss > head.Low*usual), track(head.High, miss > head.High*usual)
		}
		head.ErrorSum = errorForgetting*head.ErrorSum + math.Abs(miss)
		head.ErrorWeight = errorForgetting*head.ErrorWeight + 1
	}
	k := 0
	for i := range featureCount {
		for j := 0; j <= i; j++ {
			head.Gram[k] = forgetting*head.Gram[k] + weight*x[i]*x[j]
			k++
		}
		head.Moment[i] = forgetting*head.Moment[i] + weight*x[i]*change
	}
}

// track moves a band's edge out after a miss and in otherwise, so that in the
// long run it is passed in bandTail of all hours, whatever the errors' shape.
func track(edge float64, passed bool) float64 {
	if passed {
		return edge + bandStep*(1-bandTail)
	}
	return max(0, edge-bandStep*bandTail)
}

func usualError(head *state.RidgeHead) float64 {
	if head.ErrorWeight == 0 {
		return 0
	}
	return head.ErrorSum / head.ErrorWeight
}

// push appends an hour to the history and forecasts from there.
func push(m *state.RidgeModel, value float64) Band {
	m.History = append(m.History, value)
	m.History = m.History[max(0, len(m.History)-lookBack-len(m.Heads)):]
	m.Steps++

	n := len(m.Heads)
	band := Band{P10: make([]float64, n), P50: make([]float64, n), P90: make([]float64, n)}
	for part := range band.Parts {
		band.Parts[part] = make([]float64, n)
	}
	past := newPast(m.History)
	evidenceHours := (1 - math.Pow(forgetting, float64(m.Observed))) / (1 - forgetting)
	// Until a horizon has been scored, its errors are taken to be those of the one
	// before; for the first, half of the level.
	usual := value / 2
	for i, head := range m.Heads {
		x, weights := past.features(len(m.History), i+1), solve(head.Gram, head.Moment, penaltyHours/evidenceHours)
		forecast := value
		for j := range featureCount {
			forecast += weights[j] * x[j]
			band.Parts[partOf(j)][i] += weights[j] * x[j]
		}
		unlimited := forecast
		// No linear guess is believed beyond twice the highest hour in memory.
		forecast = min(max(0, forecast), 2*past.highest)
		band.Parts[lastValuePart][i], band.Parts[limitsPart][i] = value, forecast-unlimited
		if head.ErrorWeight > 0 {
			usual = usualError(head)
		}
		// After a quiet spell past errors are tiny, and say nothing about a sudden change.
		spread := max(usual, surpriseShare*math.Abs(x[dayMean]))
		head.Made[(m.Steps+int64(i))%int64(i+1)] = float32(forecast)
		band.P10[i], band.P50[i], band.P90[i] = max(0, forecast-head.Low*spread), forecast, forecast+head.High*spread
	}
	return band
}
