package mixture

import "math"

// A Ladder is a distribution's upper half in a few numbers: its quantiles at log-odds of 0, 1.5, 3 and so on.
// It is straight between the rungs and beyond them, so a place on it and a value determine each other.
type Ladder []float64

const (
	rungs    = 5
	rungStep = 1.5
	// leastRise keeps a ladder rising.
	leastRise = 0.002
)

// Place returns the place on a ladder that stands for the share p.
func Place(p float64) float64 { return math.Log(p / (1 - p)) }

// Ladder returns m's ladder, which starts at its median.
func (m Mixture) Ladder(median float64) Ladder {
	l := make(Ladder, rungs)
	l[0] = median
	for i := 1; i < rungs; i++ {
		l[i] = max(m.Quantile(1/(1+math.Exp(-rungStep*float64(i)))), l[i-1]+leastRise)
	}
	return l
}

// Straight returns the ladder that starts at a value and rises by slope for each unit of log-odds.
func Straight(start, slope float64) Ladder { return Ladder{start, start + rungStep*slope} }

// At returns the value at a place.
func (l Ladder) At(place float64) float64 {
	i := min(len(l)-2, max(0, int(place/rungStep)))
	return l[i] + (l[i+1]-l[i])*(place/rungStep-float64(i))
}

// PlaceOf returns a value's place.
func (l Ladder) PlaceOf(value float64) float64 {
	i := 0
	for i < len(l)-2 && value > l[i+1] {
		i++
	}
	return rungStep * (float64(i) + (value-l[i])/(l[i+1]-l[i]))
}
