package heads

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
)

func TestSolveAgreesWithGonumAndRefusesASingularMatrix(t *testing.T) {
	const n = 12
	random, x, b := rand.New(rand.NewPCG(1, 1)), mat.NewDense(n, 2*n, nil), make([]float64, n)
	x.Apply(func(_, _ int, _ float64) float64 { return random.NormFloat64() }, x)
	var a mat.SymDense
	a.SymOuterK(1, x)
	var lower []float64
	for i := range n {
		lower, b[i] = append(lower, mat.Row(nil, i, &a)[:i+1]...), random.NormFloat64()
	}
	var want mat.VecDense
	if err := want.SolveVec(&a, mat.NewVecDense(n, b)); err != nil {
		t.Fatal(err)
	}
	if !solve(lower, b) || !mat.EqualApprox(mat.NewVecDense(n, b), &want, 1e-10) {
		t.Errorf("got %v, want %v", b, want.RawVector().Data)
	}
	if solve([]float64{1, 1, 1}, []float64{1, 2}) {
		t.Error("a singular matrix was solved")
	}
}

// play has one head forecast a series whose change is next(x), from two random features x. It calls each with every forecast and its outcome.
func play(steps int, next func(random *rand.Rand, x []float64) float64, each func(step int, x []float64, s Step, value float64)) {
	d := &Design{Leads: []int{1}, Priors: make([]Prior, 2)}
	h, random, last := d.New(1), rand.New(rand.NewPCG(2, 2)), 5000.0
	for step := range steps {
		x := []float64{random.NormFloat64(), random.NormFloat64()}
		s, value := d.Forecast(h, Origin{Last: last, Ceiling: math.Inf(1)}, [][]float64{x})[0], last+next(random, x)
		each(step, x, s, value)
		d.Observe(h, float32(last), float32(value))
		last = value
	}
}

func TestWeightsAreLearnedDespiteOutliers(t *testing.T) {
	var weights []float64
	play(3000, func(random *rand.Rand, x []float64) float64 {
		change := 0.8*x[0] - 0.3*x[1] + 0.1*random.NormFloat64()
		if random.IntN(200) == 0 {
			change += 20 * x[1]
		}
		return change
	}, func(_ int, x []float64, s Step, _ float64) { weights = []float64{s.Terms[0] / x[0], s.Terms[1] / x[1]} })
	// Least squares would give the second about -0.2.
	if math.Abs(weights[0]-0.8) > 0.04 || math.Abs(weights[1]+0.3) > 0.04 {
		t.Errorf("got %v", weights)
	}
}

func TestTheBandHoldsItsSharesOfSkewedErrors(t *testing.T) {
	const warm, scored = 2000, 20_000
	var beyond Band
	play(warm+scored, func(random *rand.Rand, _ []float64) float64 { return math.Exp(random.NormFloat64()) - 1 },
		func(step int, _ []float64, s Step, value float64) {
			for i, edge := range s.Band {
				if step >= warm && value > edge {
					beyond[i] += 1.0 / scored
				}
			}
		})
	for i, slack := range map[int]float64{P10: 0.01, P90: 0.01, P99: 0.003} {
		if math.Abs(beyond[i]-above[i]) > slack {
			t.Errorf("%.4f are above edge %d, want %v", beyond[i], i, above[i])
		}
	}
}

func TestChancesFallThroughThePercentiles(t *testing.T) {
	b := Band{2, 5, 8, 10, 13, 20, 40}
	for i, edge := range b {
		if got := b.ChanceAbove(edge); math.Abs(got-above[i]) > 1e-12 {
			t.Errorf("above %v: got %v, want %v", edge, got, above[i])
		}
	}
	var chances []float64
	for limit := 100.0; limit >= 0; limit -= 0.25 {
		chances = append(chances, b.ChanceAbove(limit))
	}
	if !slices.IsSorted(chances) || chances[0] <= 0 || chances[len(chances)-1] != 1 {
		t.Errorf("got %v", chances)
	}
	if got := new(Band).ChanceAbove(0); got != 0 {
		t.Errorf("an idle series is above 0 with chance %v", got)
	}
}
