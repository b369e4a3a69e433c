package backtest_test

import (
	"testing"

	"gpucast/agents/files"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/results"
	"gpucast/internal/score"
	"gpucast/schemas"
)

// Each ceiling is a few percent above the measured figure. Lower it when the figure improves, and keep docs/evaluation.md in step.
func TestAccuracyOnTheExample(t *testing.T) {
	if testing.Short() {
		t.Skip("it replays ten weeks")
	}
	in, err := files.Read([]string{"../demo/h200.jsonl.zst"}, files.Options{Strict: true})
	if err != nil {
		t.Fatal(err)
	}
	var set results.Set
	if _, err := pipeline.Run(t.Context(), pipeline.Config{}, in.Replay(0).Records(), set.Add); err != nil {
		t.Fatal(err)
	}
	demand := set.Demand.History(set.Series()[0]).Accuracy(0, results.DayAhead)
	ram := score.Sizing(set.Cases(&schemas.Quantities[schemas.QuantityMem]), 0)
	vram := score.Sizing(set.Cases(&schemas.Quantities[schemas.QuantityVRAM]), 0)
	runTime := score.Sizing(set.Cases(&schemas.Quantities[schemas.QuantityRunTime]), 0)
	if demand.Points < 38_000 || ram.Jobs != 3813 || vram.Jobs != 3813 || runTime.Jobs != 3813 {
		t.Fatalf("too little was scored: %d steps, and %d, %d and %d jobs", demand.Points, ram.Jobs, vram.Jobs, runTime.Jobs)
	}
	for _, c := range []struct {
		figure       string
		got, ceiling float64
	}{
		{"forecast MAE", demand.Model.MAE, 3.06},
		{"forecast RMSE", demand.Model.RMSE, 4.17},
		{"hours outside the forecast's band", 1 - demand.Coverage, 0.21},
		{"RAM MAE", ram.Model.MAE, 0.0068},
		{"RAM log2 error", ram.Model.Log2, 0.096},
		{"RAM shortfall", ram.Model.Shortfall, 0.032},
		{"RAM waste left", ram.Model.WasteLeft, 0.099},
		{"VRAM MAE", vram.Model.MAE, 0.0072},
		{"VRAM log2 error", vram.Model.Log2, 0.173},
		{"VRAM shortfall", vram.Model.Shortfall, 0.039},
		{"VRAM waste left", vram.Model.WasteLeft, 0.114},
		{"run time log2 error", runTime.Model.Log2, 0.344},
		{"run time shortfall", runTime.Model.Shortfall, 0.05},
		// So few jobs are killed that one more is far over 3%, so these two are the limits that the advice is designed to keep.
		{"share killed by recommended RAM", ram.Killed, 0.005},
		{"share of RAM not freed by it", 1 - ram.Freed, 0.35},
	} {
		// Written this way round so that NaN fails.
		if !(c.got <= c.ceiling) {
			t.Errorf("%s is %.4g, over its ceiling of %.4g", c.figure, c.got, c.ceiling)
		}
	}
}
