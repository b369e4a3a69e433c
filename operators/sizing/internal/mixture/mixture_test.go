package mixture_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"gpucast/operators/sizing/internal/mixture"
)

func TestOneGuessHasTheQuantilesOfStudentsT(t *testing.T) {
	// A new network gives a width of exp(LogWidth − 0.3). The values are from a table of t with two degrees of freedom.
	m := mixture.Weigh(mixture.New(), []mixture.Component{{Log: 10, Inputs: [mixture.Inputs]float64{mixture.Bias: 1, mixture.LogWidth: 0.3}}})
	for p, want := range map[float64]float64{0.5: 0, 0.9: 1.886, 0.95: 2.920, 0.99: 6.965} {
		if got := m.Quantile(p) - 10; math.Abs(got-want) > 0.001 {
			t.Errorf("at %v: %v", p, got)
		}
	}
	quantiles := m.Quantiles(m.Quantile(0.5))
	for _, place := range []float64{-2, 0, 1, 3, 5.9, 11} {
		if got := quantiles.LogOddsOf(quantiles.At(place)); math.Abs(got-place) > 1e-9 {
			t.Errorf("place %v comes back as %v", place, got)
		}
	}
}

func TestItLearnsWhichGuessToBelieve(t *testing.T) {
	weights, random := mixture.New(), rand.New(rand.NewPCG(1, 1))
	weigh := func(truth float64) mixture.Mixture {
		return mixture.Weigh(weights, []mixture.Component{
			{Log: truth + 3*random.NormFloat64(), Inputs: [mixture.Inputs]float64{mixture.Bias: 1, mixture.Own: 1}},
			{Log: truth + 0.1*random.NormFloat64(), Inputs: [mixture.Inputs]float64{mixture.Bias: 1, mixture.Head: 1}},
		})
	}
	before := weigh(0)[1].Weight()
	for range 2000 {
		weigh(0).Learn(weights, 0)
	}
	if after := weigh(0); before > 0.5 || after[1].Weight() < 0.9 || after.Quantile(0.9)-after.Quantile(0.1) > 1 {
		t.Errorf("its weight went from %v to %v", before, after[1].Weight())
	}
}
