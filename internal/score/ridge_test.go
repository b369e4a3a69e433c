package score_test

import (
	"math"
	"slices"
	"testing"

	"gpucast/internal/score"
)

func TestRidgeRepeatsTheLastValueUntilItCanLearnACycle(t *testing.T) {
	at := func(hour int) float64 { return 50 + 20*math.Sin(float64(hour)/5) }
	moving, still := score.NewRidge(3), score.NewRidge(3)
	for hour := range 600 {
		if got := moving.Forecast(); hour == 100 && !slices.Equal(got, []float64{at(99), at(99), at(99)}) {
			t.Errorf("when young: %v", got)
		}
		moving.Observe(new(at(hour)))
		still.Observe([]*float64{new(7.0), nil}[hour%2])
	}
	for step, got := range moving.Forecast() {
		if math.Abs(got-at(600+step)) > 0.1 {
			t.Errorf("step %d: got %v, want %v", step, got, at(600+step))
		}
	}
	if got := still.Forecast(); !slices.Equal(got, []float64{7, 7, 7}) {
		t.Errorf("a constant with gaps: %v", got)
	}
}
