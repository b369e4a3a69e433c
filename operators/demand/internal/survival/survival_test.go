package survival_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"gpucast/operators/demand/internal/survival"
	"gpucast/schemas"
)

const hour = schemas.HourMs

func TestRunningJobsDoNotBiasTheCurve(t *testing.T) {
	// Run times are exponential with a mean of 5 hours, and half of the jobs are seen for 3 hours only.
	random, h := rand.New(rand.NewPCG(1, 1)), survival.New()
	for n := range 20_000 {
		if runMs := int64(random.ExpFloat64() * float64(5*hour)); n%2 == 0 && runMs > 3*hour {
			survival.Ran(h, 0, 3*hour, false)
		} else {
			survival.Ran(h, 0, runMs, true)
		}
	}
	rates, chances := survival.Unknown().Given(h), make([]float64, 12)
	rates.Curve(hour, hour, chances)
	for step, got := range chances {
		if want := math.Exp(-(float64(step) + 0.5) / 5); math.Abs(got-want) > 0.015 {
			t.Errorf("step %d: got %.3f, want %.3f", step, got, want)
		}
	}
}

func TestAJobThatHasOutlivedTheShortOnesIsExpectedToLast(t *testing.T) {
	h := survival.New()
	for range 500 {
		survival.Ran(h, 0, 10*schemas.MinuteMs, true)
	}
	for range 50 {
		survival.Ran(h, 0, 100*hour, true)
	}
	rates, young, old := survival.Unknown().Given(h), make([]float64, 10), make([]float64, 10)
	rates.Curve(0, hour, young)
	rates.Curve(5*hour, hour, old)
	if young[9] > 0.15 || old[9] < 0.9 {
		t.Errorf("after 10 hours %.2f of new jobs are left, and %.2f of old ones", young[9], old[9])
	}
}

func TestOldEvidenceFades(t *testing.T) {
	h := survival.New()
	for range 500 {
		survival.Ran(h, 0, schemas.MinuteMs, true)
	}
	unknown := survival.Unknown()
	before := unknown.Given(h)[0]
	survival.Fade(h, 365*24*hour)
	if after := unknown.Given(h)[0]; before < 20 || math.Abs(after-unknown[0]) > 1e-3 {
		t.Errorf("%v ends an hour, and a year later %v, want %v", before, after, unknown[0])
	}
}
