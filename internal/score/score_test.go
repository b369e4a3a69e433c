package score_test

import (
	"math"
	"slices"
	"testing"

	"gpucast/internal/score"
	"gpucast/schemas"
)

func TestDemandErrorsAgainstAWorkedExample(t *testing.T) {
	var hours []score.Hour
	for hour := range 168 {
		hours = append(hours, score.Hour{Value: new(float64(hour % 24))})
	}
	// The last value is 23, and yesterday was 0 then 1. Only 30 is a burst.
	leads := score.Leads{First: 1, Last: 2}
	hours = append(hours, score.Hour{Value: new(2.0), Forecast: []score.Band{{P50: 5, P90: 9}, {P50: 26, P90: 29}}})
	if score.Demand(hours, 0, leads).Points != 0 {
		t.Error("scored before its horizon had passed")
	}
	hours = append(hours, score.Hour{Value: new(30.0)})
	score.MarkBursts(hours)
	want := score.DemandScore{
		Points: 2, Coverage: 0.5,
		Model:     score.Errors{MAE: 3.5, RMSE: math.Sqrt(12.5), BurstMAE: 4},
		LastValue: score.Errors{MAE: 14, RMSE: math.Sqrt(245), BurstMAE: 7},
		Yesterday: score.Errors{MAE: 15.5, RMSE: math.Sqrt(422.5), BurstMAE: 29},
	}
	if got := score.Demand(hours, 0, leads); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := score.Demand(hours, 0, score.Leads{First: 2, Last: 2}); got.Points != 1 || got.Model.MAE != 4 {
		t.Errorf("two hours ahead, got %+v", got)
	}
	hours = append(hours, score.Hour{Forecast: make([]score.Band, 2)}, score.Hour{})
	if got := score.MeanDemand([]score.DemandScore{score.Demand(hours, 0, leads), score.Demand(hours, 169, leads)}); got != want {
		t.Errorf("missing hours or an unscored series changed the score: %+v", got)
	}
}

func TestTheSizingBaselineSeesOnlyJobsThatHaveEnded(t *testing.T) {
	job := func(submitMs, endMs int64, peak float64) score.Case {
		return score.Case{Name: "x", SubmitMs: submitMs, EndMs: endMs, Hours: 1, Limit: 100, Peak: peak, Estimate: peak, Bound: peak}
	}
	// The second is submitted as the first ends, so the baseline gives it the limit; the third gets 25.
	got := score.Sizing([]score.Case{job(1, 2, 25), job(2, 9, 25), job(3, 9, 50)}, 2)
	figures := []float64{got.Baseline.MAE, got.Baseline.Log2, got.Baseline.Shortfall, got.Model.MAE, got.Model.WasteLeft}
	if got.Jobs != 2 || !slices.Equal(figures, []float64{0.5, 1.5, 0.5, 0, 0}) {
		t.Errorf("got %+v", got)
	}
}

func TestVPAsRuleAndTheRecommendationsAgainstAWorkedExample(t *testing.T) {
	const gib = 1 << 30
	var cases []score.Case
	for day, peak := range []float64{50, 10, 10, 10, 20} {
		submitMs := int64(day+1) * schemas.DayMs
		c := score.CaseOf("", &schemas.Job{Name: "x", SubmitMs: &submitMs, EndMs: new(submitMs + schemas.HourMs)})
		c.Limit, c.Peak, c.Estimate, c.Bound, c.Recommended = 100*gib, peak*gib, peak*gib, peak*gib, 15*gib
		cases = append(cases, c)
	}
	// On the fourth day the first peak still has 1/7 of the weight, so VPA says 50. On the fifth it has 1/15, so VPA says 10.
	// The recommendation holds 15, and then 15 and 100 for the job that it kills.
	got := score.Sizing(cases, 4*schemas.DayMs)
	for i, pair := range [][2]float64{{got.VPA.MAE, 0.25}, {got.VPA.RMSE, math.Sqrt(0.085)}, {got.VPA.Shortfall, 0.5}, {got.Killed, 0.5}, {got.Freed, 0.35}} {
		if math.Abs(pair[0]-pair[1]) > 1e-9 {
			t.Errorf("figure %d is %v, want %v", i, pair[0], pair[1])
		}
	}
	// The baseline is off by 0 on one day and by 0.1 on the other, and a quarter of the draws take the same day twice.
	if low, high := got.Resample().Interval(func(e score.SizingErrors) float64 { return e.MAE }); math.Abs(low+0.1) > 1e-9 || high != 0 {
		t.Errorf("the interval is %v to %v", low, high)
	}
}

func TestOnlyACutKillsAndOnlyACutFrees(t *testing.T) {
	// Each job completed over its own request, as one that fills the page cache does.
	for recommended, want := range map[float64][2]float64{0: {0, 0}, 100: {0, 0}, 125: {0, -0.25}, 50: {1, -0.5}} {
		s := score.Sizing([]score.Case{{Hours: 1, Limit: 100, Peak: 130, Recommended: recommended}}, 0)
		if got := [2]float64{float64(s.Kills), s.Freed}; got != want {
			t.Errorf("recommending %v of 100: kills and freed are %v, want %v", recommended, got, want)
		}
	}
}
