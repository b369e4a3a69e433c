package spectrum_test

import (
	"math"
	"math/cmplx"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/dsp/fourier"

	"gpucast/operators/demand/internal/spectrum"
)

func TestTheSlidingDFTMatchesAFullFFTAfterAMillionSteps(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	const steps = 1_000_000
	random, s, ring := rand.New(rand.NewPCG(1, 1)), spectrum.New(), make([]float64, spectrum.Window)
	for n := range steps {
		value := float32(100 * random.NormFloat64())
		// Without resynchronising, the rounding of this one value would stay for ever.
		if n == steps/2 {
			value = 1e20
		}
		spectrum.Push(s, value)
		ring[n%spectrum.Window] = float64(value)
	}
	for k, want := range fourier.NewFFT(spectrum.Window).Coefficients(nil, ring) {
		if got := complex(s.Real[k], s.Imaginary[k]); cmplx.Abs(got-want) > 1e-8 {
			t.Fatalf("bin %d is %v, want %v", k, got, want)
		}
	}
}

func wave(amplitude, period float64, hour int) float64 {
	return amplitude * math.Sin(2*math.Pi*float64(hour)/period+1)
}

func TestPlantedCyclesAreListedAndCarriedForwardInTheirBands(t *testing.T) {
	const hours = 1500
	cycles := []struct {
		band              int
		amplitude, period float64
	}{{spectrum.Daily, 30, 24}, {spectrum.Weekly, 20, 168}, {spectrum.Other, 12, 37.7}}
	random, s := rand.New(rand.NewPCG(2, 2)), spectrum.New()
	for hour := range hours {
		value := 5 * random.NormFloat64()
		for _, c := range cycles {
			value += wave(c.amplitude, c.period, hour)
		}
		spectrum.Push(s, float32(value))
	}
	view := spectrum.Look(s)
	_, dominant := view.Periods()
	if len(dominant) != len(cycles) {
		t.Fatalf("dominant periods: %v", dominant)
	}
	for i, c := range cycles {
		if p := dominant[i]; math.Abs(float64(p.Hours)-c.period) > 0.2 || math.Abs(float64(p.Amplitude)-c.amplitude) > 1.5 {
			t.Errorf("got %v, want %v", p, c)
		}
		for ahead := 1; ahead <= 48; ahead++ {
			if got, want := view.At(ahead)[c.band], wave(c.amplitude, c.period, hours-1+ahead); math.Abs(got-want) > 3 {
				t.Fatalf("the %v h cycle is %.1f at %d h ahead, want %.1f", c.period, got, ahead, want)
			}
		}
	}
}

func TestNoiseHasNoDominantPeriodAndLittleOfItIsCarriedForward(t *testing.T) {
	random, s := rand.New(rand.NewPCG(3, 3)), spectrum.New()
	for range spectrum.Window {
		spectrum.Push(s, float32(random.NormFloat64()))
	}
	view := spectrum.Look(s)
	if all, dominant := view.Periods(); len(all) == 0 || len(dominant) > 0 {
		t.Errorf("%d periods, and the dominant ones are %v", len(all), dominant)
	}
	var variance float64
	for ahead := range 168 {
		variance += view.Sum(ahead) * view.Sum(ahead) / 168
	}
	// The mean of the six weeks would keep 0.17.
	if variance > 0.04 {
		t.Errorf("%.3f of the variance is carried forward", variance)
	}
}
