// Package margin works out how much to ask for, from what earlier runs of like work used. It is the same for every quantity.
//
// The need is the highest amount so far, times a margin. The margin is wide while the runs are few or differ, and narrows
// with the square root of their number, as the error of a mean does.
package margin

import (
	"math"
	"slices"
)

// Recent is how many of the latest runs show the usual amount, the scatter and the trend.
const Recent = 12

const (
	// doubt is the logarithm of the margin after one run.
	doubt = 0.7
	// mostSpread caps what the gap between the highest and the usual amount adds to that. Beyond it, the highest is a rare case already.
	mostSpread = 1
	// deviations is how far above the usual amount a rerun is allowed to fall, in standard deviations of the logarithm.
	deviations = 2.75
	// mostDeviation caps a standard deviation. Runs that differ more are of different inputs, and have no bell curve.
	mostDeviation = 0.6
	// trendRuns is how many runs at each end of the recent ones are compared for a trend.
	trendRuns = 3
	// mostGrowth caps the factor that a trend adds.
	mostGrowth = 1.5
)

// A Record is what some runs used of one quantity. The zero value has no runs.
type Record struct {
	// Runs counts the measured runs that are independent evidence.
	Runs int
	// Highest is the most that any run was seen to use, even one that failed.
	Highest float64
	// Latest has the amounts of up to [Recent] measured runs, newest first.
	Latest []float64
}

// Usual returns the median of the latest runs, or the highest amount if none was measured.
func (r Record) Usual() float64 {
	if len(r.Latest) == 0 {
		return r.Highest
	}
	var buffer [Recent]float64
	sorted := append(buffer[:0], r.Latest...)
	slices.Sort(sorted)
	return sorted[len(sorted)/2]
}

// Growth returns the factor by which the next runs may exceed the latest, if the amounts have been rising. Otherwise it returns 1.
func (r Record) Growth() float64 {
	if len(r.Latest) < 2*trendRuns {
		return 1
	}
	newest := slices.Min(r.Latest[:trendRuns])
	oldest := slices.Max(r.Latest[len(r.Latest)-trendRuns:])
	// The square root looks half as far ahead as the runs reach back.
	return min(mostGrowth, max(1, math.Sqrt(newest/oldest)))
}

// Next returns the most that the next run may use if it is like the latest few.
func (r Record) Next() float64 {
	if len(r.Latest) == 0 {
		return 0
	}
	return slices.Max(r.Latest[:min(trendRuns, len(r.Latest))]) * r.Growth()
}

// Need returns the amount that a further run should very seldom exceed.
func (r Record) Need() float64 {
	spread := min(mostSpread, math.Log(r.Highest/r.Usual()))
	margin := math.Exp((doubt + spread) / math.Sqrt(float64(max(1, r.Runs))))
	return max(r.Highest, r.Next()) * margin
}

// Scatter returns the amount that a rerun should very seldom exceed, if the amounts vary at random from run to run.
// The highest of a few such runs says too little of their tail.
func (r Record) Scatter() float64 {
	n := float64(len(r.Latest))
	if n < 2 {
		return 0
	}
	var sum, squares float64
	for _, amount := range r.Latest {
		log := math.Log(amount)
		sum += log
		squares += log * log
	}
	mean := sum / n
	deviation := math.Sqrt(max(0, squares-sum*mean) / (n - 1))
	// A deviation that comes from few runs is itself uncertain.
	return math.Exp(mean + deviations*min(mostDeviation, deviation*(1+2/n)))
}
