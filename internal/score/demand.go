// Package score measures forecasts and sizings against what happened, beside simple baselines.
package score

import (
	"math"
	"slices"

	"gpucast/schemas"
)

const (
	day  = 24
	week = 7 * day
	// burstRank is the place of the 90th percentile among a week's sorted hours.
	burstRank = 151
)

// Errors sums up one method's errors, in the series' unit.
type Errors struct {
	MAE, RMSE float64
	// BurstMAE is over hours above the 90th percentile of the week before. It is NaN without any.
	BurstMAE float64
}

// DemandScore is the accuracy of one series' forecasts, or the mean of several.
type DemandScore struct {
	// Points is the number of (origin, step) pairs that were scored.
	Points                      int
	Model, LastValue, Yesterday Errors
	// Coverage is the share of points from p10 to p90.
	Coverage float64
}

// A Demand scores one series as it unfolds. A forecast is scored once its whole
// horizon has passed, on the hours for which it and both baselines can be.
type Demand struct {
	horizon int
	// values has NaN for a missing hour.
	values []float64
	bursts []bool
	// pending holds the forecasts that are not yet due, by origin.
	pending map[int]*schemas.Forecast

	points, burstPoints, covered int
	// By method: model, last value, yesterday.
	absolute, squared, inBursts [3]float64
}

// NewDemand returns a scorer of the first horizon steps of each forecast.
func NewDemand(horizon int) *Demand {
	return &Demand{horizon: horizon, pending: map[int]*schemas.Forecast{}}
}

// Forecast adds a forecast for the hours after those observed so far.
func (d *Demand) Forecast(f *schemas.Forecast) {
	if len(d.values) >= day && len(f.P50) >= d.horizon {
		d.pending[len(d.values)] = f
	}
}

// Observe adds the next hour's value, or nil for a missing one.
func (d *Demand) Observe(value *float64) {
	v, burst := math.NaN(), false
	if value != nil {
		v = *value
	}
	if n := len(d.values); n >= week {
		below := 0
		for _, earlier := range d.values[n-week:] {
			if earlier < v {
				below++
			}
		}
		burst = below > burstRank
	}
	d.values, d.bursts = append(d.values, v), append(d.bursts, burst)
	if origin := len(d.values) - d.horizon; d.pending[origin] != nil {
		d.score(origin, d.pending[origin])
		delete(d.pending, origin)
	}
}

func (d *Demand) score(origin int, f *schemas.Forecast) {
	for step := range d.horizon {
		actual := d.values[origin+step]
		misses := [3]float64{f.P50[step] - actual, d.values[origin-1] - actual, d.values[origin-day+step%day] - actual}
		if slices.ContainsFunc(misses[:], math.IsNaN) {
			continue
		}
		d.points++
		// The slack is the rounding of the CSV files.
		if f.P10[step]-5e-5 <= actual && actual <= f.P90[step]+5e-5 {
			d.covered++
		}
		if d.bursts[origin+step] {
			d.burstPoints++
		}
		for method, miss := range misses {
			d.absolute[method] += math.Abs(miss)
			d.squared[method] += miss * miss
			if d.bursts[origin+step] {
				d.inBursts[method] += math.Abs(miss)
			}
		}
	}
}

// Score returns the accuracy so far. With no points, its figures are NaN.
func (d *Demand) Score() DemandScore {
	n := float64(d.points)
	errors := func(method int) Errors {
		return Errors{d.absolute[method] / n, math.Sqrt(d.squared[method] / n), d.inBursts[method] / float64(d.burstPoints)}
	}
	return DemandScore{d.points, errors(0), errors(1), errors(2), float64(d.covered) / n}
}

// MeanDemand averages each figure over the series that have it.
func MeanDemand(scores []DemandScore) DemandScore {
	mean := func(figure func(DemandScore) float64) float64 {
		var sum, n float64
		for _, s := range scores {
			if v := figure(s); !math.IsNaN(v) {
				sum, n = sum+v, n+1
			}
		}
		return sum / n
	}
	errors := func(of func(DemandScore) Errors) Errors {
		return Errors{
			mean(func(s DemandScore) float64 { return of(s).MAE }),
			mean(func(s DemandScore) float64 { return of(s).RMSE }),
			mean(func(s DemandScore) float64 { return of(s).BurstMAE }),
		}
	}
	total := DemandScore{
		Model:     errors(func(s DemandScore) Errors { return s.Model }),
		LastValue: errors(func(s DemandScore) Errors { return s.LastValue }),
		Yesterday: errors(func(s DemandScore) Errors { return s.Yesterday }),
		Coverage:  mean(func(s DemandScore) float64 { return s.Coverage }),
	}
	for _, s := range scores {
		total.Points += s.Points
	}
	return total
}
