// Package score measures forecasts and sizings against what happened, beside simple baselines.
package score

import (
	"math"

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

// Per returns the score with its errors in a unit that is so many of the series' own.
func (s DemandScore) Per(unit float64) DemandScore {
	for _, e := range []*Errors{&s.Model, &s.LastValue, &s.Yesterday} {
		*e = Errors{e.MAE / unit, e.RMSE / unit, e.BurstMAE / unit}
	}
	return s
}

// An Hour is one hour of a series.
type Hour struct {
	// Value is nil if the hour was not observed.
	Value *float64
	// Forecast is the one made at the hour's start, so its first step is for this hour. It may be empty.
	Forecast []Band
	// Burst is set by [MarkBursts].
	Burst bool
}

// A Band is one step of a forecast. It has single precision, since a server keeps weeks of them for every series.
type Band struct{ P10, P50, P90 float32 }

// Bands returns the first steps of a forecast, or all if it has fewer.
func Bands(f *schemas.Forecast, steps int) []Band {
	bands := make([]Band, min(steps, len(f.P50)))
	for i := range bands {
		bands[i] = Band{float32(f.P10[i]), float32(f.P50[i]), float32(f.P90[i])}
	}
	return bands
}

// MarkBursts marks the hours that are above the 90th percentile of the week before.
func MarkBursts(hours []Hour) {
	for i := week; i < len(hours); i++ {
		below := 0
		for _, earlier := range hours[i-week : i] {
			if earlier.Value != nil && hours[i].Value != nil && *earlier.Value < *hours[i].Value {
				below++
			}
		}
		hours[i].Burst = below > burstRank
	}
}

// Leads is a range of hours ahead, with both ends. A forecast's first step has lead 1.
type Leads struct{ First, Last int }

// Demand scores the forecasts made at hours[from] and later. A forecast counts once its last lead has passed, on the hours
// for which it and both baselines have an answer. With no such hours, the figures are NaN.
func Demand(hours []Hour, from int, leads Leads) DemandScore {
	var sums demandSums
	for origin := max(from, day); origin+leads.Last <= len(hours); origin++ {
		forecast, last := hours[origin].Forecast, hours[origin-1].Value
		if len(forecast) < leads.Last || last == nil {
			continue
		}
		for step := leads.First - 1; step < leads.Last; step++ {
			hour, yesterday := hours[origin+step], hours[origin-day+step%day].Value
			if hour.Value != nil && yesterday != nil {
				sums.add(hour, forecast[step], *last, *yesterday)
			}
		}
	}
	n := float64(sums.points)
	errors := func(method int) Errors {
		return Errors{sums.absolute[method] / n, math.Sqrt(sums.squared[method] / n), sums.inBursts[method] / float64(sums.burstPoints)}
	}
	return DemandScore{sums.points, errors(0), errors(1), errors(2), float64(sums.covered) / n}
}

type demandSums struct {
	points, burstPoints, covered int
	// By method: model, last value, yesterday.
	absolute, squared, inBursts [3]float64
}

func (s *demandSums) add(hour Hour, band Band, last, yesterday float64) {
	// The slack is the rounding of the CSV files, so that a score worked out from them agrees.
	const slack = 5e-5
	actual := float32(*hour.Value)
	s.points++
	if band.P10-slack <= actual && actual <= band.P90+slack {
		s.covered++
	}
	if hour.Burst {
		s.burstPoints++
	}
	for method, miss := range [3]float64{float64(band.P50 - actual), last - *hour.Value, yesterday - *hour.Value} {
		s.absolute[method] += math.Abs(miss)
		s.squared[method] += miss * miss
		if hour.Burst {
			s.inBursts[method] += math.Abs(miss)
		}
	}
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
