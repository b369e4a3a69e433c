package mixture

import "math"

// Quantiles sum up a distribution's upper half: its values at log-odds of 0, 1.5, 3 and so on.
// They are interpolated and extrapolated linearly, so a value and its log-odds determine each other.
type Quantiles []float64

const (
	levels    = 5
	levelStep = 1.5
	// leastRise keeps the quantiles strictly rising.
	leastRise = 0.002
)

// LogOdds returns the log-odds of a probability.
func LogOdds(p float64) float64 { return math.Log(p / (1 - p)) }

// Quantiles returns m's quantiles from its median up.
func (m Mixture) Quantiles(median float64) Quantiles {
	l := make(Quantiles, levels)
	l[0] = median
	for i := 1; i < levels; i++ {
		l[i] = max(m.Quantile(1/(1+math.Exp(-levelStep*float64(i)))), l[i-1]+leastRise)
	}
	return l
}

// Straight returns quantiles that start at a value and rise by slope for each unit of log-odds.
func Straight(start, slope float64) Quantiles { return Quantiles{start, start + levelStep*slope} }

// At returns the value at some log-odds.
func (l Quantiles) At(logOdds float64) float64 {
	i := min(len(l)-2, max(0, int(logOdds/levelStep)))
	return l[i] + (l[i+1]-l[i])*(logOdds/levelStep-float64(i))
}

// LogOddsOf is the inverse of At.
func (l Quantiles) LogOddsOf(value float64) float64 {
	i := 0
	for i < len(l)-2 && value > l[i+1] {
		i++
	}
	return levelStep * (float64(i) + (value-l[i])/(l[i+1]-l[i]))
}
