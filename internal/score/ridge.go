package score

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
)

const (
	ridgeLags    = 96
	ridgePenalty = 10
)

// A Ridge is the usual linear rival of a forecaster. It regresses the next hours on the last 96,
// all less the mean of those 96 and over the series' standard deviation, and is refitted daily on the whole past.
// It repeats the last value across a missing hour, and until it has a week of examples.
type Ridge struct {
	horizon int
	values  []float64
	// gram and moment are the sums of the examples' products.
	gram   *mat.SymDense
	moment *mat.Dense
	// weights were fitted when there were fittedAt values. They are nil before the first fit.
	weights  *mat.Dense
	fittedAt int
}

// NewRidge returns a rival that forecasts horizon hours.
func NewRidge(horizon int) *Ridge {
	return &Ridge{horizon: horizon, gram: mat.NewSymDense(ridgeLags, nil), moment: mat.NewDense(ridgeLags, horizon, nil)}
}

// Observe adds the next hour's value, or nil for a missing one.
func (r *Ridge) Observe(value *float64) {
	switch {
	case value != nil:
		r.values = append(r.values, *value)
	case len(r.values) > 0:
		r.values = append(r.values, r.values[len(r.values)-1])
	}
	if from := len(r.values) - r.horizon - ridgeLags; from >= 0 {
		example, _ := centred(r.values[from:])
		x, y := mat.NewVecDense(ridgeLags, example[:ridgeLags]), mat.NewVecDense(r.horizon, example[ridgeLags:])
		r.gram.SymRankOne(r.gram, 1, x)
		r.moment.RankOne(r.moment, 1, x, y)
	}
}

// centred returns values less the mean of the first ridgeLags of them, and that mean.
func centred(values []float64) ([]float64, float64) {
	mean, out := stat.Mean(values[:ridgeLags], nil), slices.Clone(values)
	for i := range out {
		out[i] -= mean
	}
	return out, mean
}

// Forecast returns the hours after those observed so far.
func (r *Ridge) Forecast() []float64 {
	n := len(r.values)
	if n >= ridgeLags+r.horizon+week && n >= r.fittedAt+day {
		r.fit()
	}
	switch {
	case n == 0:
		return make([]float64, r.horizon)
	case r.weights == nil:
		return slices.Repeat(r.values[n-1:], r.horizon)
	}
	x, mean := centred(r.values[n-ridgeLags:])
	forecast := make([]float64, r.horizon)
	mat.NewVecDense(r.horizon, forecast).MulVec(r.weights.T(), mat.NewVecDense(ridgeLags, x))
	for i, change := range forecast {
		forecast[i] = math.Max(0, mean+change)
	}
	return forecast
}

// fit keeps the old weights if there is no solution, as for a series that has never moved.
func (r *Ridge) fit() {
	r.fittedAt = len(r.values)
	penalised, penalty := mat.NewSymDense(ridgeLags, nil), ridgePenalty*stat.PopVariance(r.values, nil)
	penalised.CopySym(r.gram)
	for i := range ridgeLags {
		penalised.SetSym(i, i, penalised.At(i, i)+penalty)
	}
	var factors mat.Cholesky
	var weights mat.Dense
	if factors.Factorize(penalised) && factors.SolveTo(&weights, r.moment) == nil {
		r.weights = &weights
	}
}
