package ridge

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"
	"google.golang.org/protobuf/proto"

	"gpucast/streams"
)

func TestSolveAgreesWithGonum(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	x := mat.NewDense(30, featureCount, nil)
	x.Apply(func(int, int, float64) float64 { return random.NormFloat64() }, x)
	var g mat.Dense
	g.Mul(x.T(), x)
	var gram []float64
	moment, lambda := x.RawRowView(0), 0.1*mat.Trace(&g)/featureCount
	for i := range featureCount {
		gram = append(gram, g.RawRowView(i)[:i+1]...)
		g.Set(i, i, g.At(i, i)+lambda)
	}
	var want mat.VecDense
	if err := want.SolveVec(&g, mat.NewVecDense(featureCount, moment)); err != nil {
		t.Fatal(err)
	}
	got := solve(gram, moment, 0.1)
	if !mat.EqualApprox(mat.NewVecDense(featureCount, got[:]), &want, 1e-12) {
		t.Errorf("got %v, want %v", got, want.RawVector().Data)
	}
}

// office is busy on weekday afternoons.
func office(hour int) float64 {
	if hour%week < 5*day && hour%day >= 12 && hour%day < 18 {
		return 100
	}
	return 40
}

func TestItLearnsDailyAndWeeklyPatternsAndItsBandHoldsFourHoursInFive(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	values := make([]float64, 14*week)
	for i := range values {
		values[i] = office(i) + 3*random.NormFloat64()
	}
	m := New(day)
	var n, covered, modelError, yesterdayError float64
	for i, value := range values[:len(values)-day] {
		band := Observe(m, value)
		for h := 0; h < day && i >= 8*week; h++ {
			actual := values[i+1+h]
			n, modelError, yesterdayError = n+1, modelError+math.Abs(band.P50[h]-actual), yesterdayError+math.Abs(values[i+1+h-day]-actual)
			if band.P10[h] <= actual && actual <= band.P90[h] {
				covered++
			}
		}
	}
	if modelError > 0.6*yesterdayError || covered/n < 0.75 || covered/n > 0.9 {
		t.Errorf("MAE %.2f against yesterday's %.2f, coverage %.3f", modelError/n, yesterdayError/n, covered/n)
	}
}

func TestAGapKeepsThePhase(t *testing.T) {
	m := New(day)
	for i := range 6 * week {
		Observe(m, office(i))
	}
	const gap = 50*week + 5
	for h, got := range Skip(m, gap).P50 {
		if want := office(6*week + gap + h); (got > 60) != (want > 60) {
			t.Errorf("step %d: got %.0f, want about %v", h+1, got, want)
		}
	}
}

func TestOddSeriesGiveOrderedFiniteBands(t *testing.T) {
	for name, value := range map[string]func(int) float64{
		"zero":     func(int) float64 { return 0 },
		"constant": func(int) float64 { return 7.3 },
		"shift":    func(i int) float64 { return float64(i / 300 * 1000) },
		"spike":    func(i int) float64 { return 1e15 * float64(i%211/210) },
		"tiny":     func(i int) float64 { return 1e-200 * float64(i%5) },
	} {
		m := New(48)
		for i := range 700 {
			band := Observe(m, value(i))
			for h := range band.P50 {
				if !(0 <= band.P10[h] && band.P10[h] <= band.P50[h] && band.P50[h] <= band.P90[h]) || math.IsInf(band.P90[h], 0) {
					t.Fatalf("%s, hour %d, step %d: %v %v %v", name, i, h+1, band.P10[h], band.P50[h], band.P90[h])
				}
				if name == "constant" && math.Abs(band.P50[h]-7.3) > 1e-6 {
					t.Fatalf("a constant was forecast as %v", band.P50[h])
				}
			}
		}
	}
}

func TestTheBandWidensAtOnceAfterAQuietSpell(t *testing.T) {
	m := New(day)
	for range 3 * week {
		Observe(m, 0)
	}
	if band := Observe(m, 20); band.P90[0]-band.P10[0] < 2 {
		t.Errorf("band %v to %v", band.P10[0], band.P90[0])
	}
}

func TestTheLargestModelFitsOneStateValue(t *testing.T) {
	m := New(MaxHorizon)
	for i := range lookBack + MaxHorizon + 10 {
		Observe(m, office(i))
	}
	if size := proto.Size(m); size > streams.MaxValueBytes || len(m.History) != lookBack+MaxHorizon {
		t.Errorf("%d bytes, %d hours", size, len(m.History))
	}
}
