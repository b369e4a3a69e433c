package backtest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gpucast/agents/files"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/results"
	"gpucast/internal/score"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// leastDays is how many days an interval needs to mean anything.
const leastDays = 5

// Sizing sizes every job in submit order, and scores those submitted from fromMs on.
func Sizing(in *files.Input, config pipeline.Config, fromMs int64, run Runner) (*Result, error) {
	if len(in.Jobs) == 0 {
		return nil, errors.New("the input has no jobs")
	}
	var set results.Set
	config.SizingOnly, config.NoWaits = true, true
	if err := run(config, in.Replay(0), set.Add); err != nil {
		return nil, err
	}
	accuracy := [][]string{{"resource", "jobs", "method", "MAE", "RMSE", "Acc@10%", "log2 error", "shortfall", "waste left"}}
	advice := [][]string{{"resource", "confidence", "jobs", "bypassed", "shortfall", "recommended", "killed", "freed"}}
	intervals := [][]string{{"resource", "days", "MAE", "RMSE", "Acc@10%", "log2 error"}}
	for i := range schemas.Quantities {
		quantity := &schemas.Quantities[i]
		cases := set.Cases(quantity)
		s := score.Sizing(cases, fromMs)
		if !quantity.Bounded || s.Jobs == 0 {
			continue
		}
		accuracy = append(accuracy, accuracyRows(quantity, s)...)
		advice = append(advice, adviceRow(quantity, "all", s))
		for _, confidence := range []string{schemas.ConfidenceMeasured, schemas.ConfidenceInferred, schemas.ConfidenceUnknown} {
			such := slices.DeleteFunc(slices.Clone(cases), func(c score.Case) bool { return cmp.Or(c.Confidence, schemas.ConfidenceUnknown) != confidence })
			if part := score.Sizing(such, fromMs); part.Jobs > 0 {
				advice = append(advice, adviceRow(quantity, confidence, part))
			}
		}
		if s.Days() >= leastDays {
			intervals = append(intervals, intervalsOf(quantity.Title, s))
		}
	}
	if len(advice) == 1 {
		return &Result{Summary: "Nothing could be scored: no completed job has both a request and a measure of what it used.\n", WriteCSV: set.WriteSizings}, nil
	}
	summary := "MAE and RMSE are shares of the request or the card. Completed jobs are scored.\n\n" + table(accuracy...) +
		"\nJobs that history sized alone; jobs above their bound; jobs with a recommended request; those of them that used more\n" +
		"than it; and what it frees of the memory-hours, the hours or the CPU-hours that were asked for.\n\n" + table(advice...)
	if len(intervals) > 1 {
		summary += "\ngpucast less last-1: 95% intervals, from a paired bootstrap over days.\n\n" + table(intervals...)
	}
	return &Result{Summary: summary, WriteCSV: set.WriteSizings}, nil
}

func accuracyRows(quantity *schemas.Quantity, s score.SizingScore) [][]string {
	row := func(method string, e score.SizingErrors) []string {
		return []string{
			quantity.Title, units.Number(float64(s.Jobs)), method, fmt.Sprintf("%.4f", e.MAE), fmt.Sprintf("%.4f", e.RMSE),
			units.Percent(e.Acc10), fmt.Sprintf("%.3f", e.Log2), units.Percent(e.Shortfall), units.Percent(e.WasteLeft),
		}
	}
	rows := [][]string{row("gpucast", s.Model), row("last-1, max + 15%", s.Baseline)}
	if quantity.Unit == schemas.UnitBytes {
		rows = append(rows, row("VPA's rule", s.VPA))
	}
	return rows
}

func adviceRow(quantity *schemas.Quantity, confidence string, s score.SizingScore) []string {
	killed := units.Percent(s.Killed)
	if s.Recommended > 0 {
		killed = fmt.Sprintf("%.2f%%", 100*s.Killed)
	}
	return []string{
		quantity.Title, confidence, units.Number(float64(s.Jobs)), units.Percent(s.Bypassed), units.Percent(s.Model.Shortfall),
		units.Percent(s.Recommended), killed, units.Percent(s.Freed),
	}
}

func intervalsOf(name string, s score.SizingScore) []string {
	resamples := s.Resample()
	interval := func(format string, figure func(score.SizingErrors) float64) string {
		low, high := resamples.Interval(figure)
		return fmt.Sprintf(format+" to "+format, low, high)
	}
	return []string{
		name, units.Number(float64(s.Days())),
		interval("%+.4f", func(e score.SizingErrors) float64 { return e.MAE }),
		interval("%+.4f", func(e score.SizingErrors) float64 { return e.RMSE }),
		interval("%+.1f%%", func(e score.SizingErrors) float64 { return 100 * e.Acc10 }),
		interval("%+.3f", func(e score.SizingErrors) float64 { return e.Log2 }),
	}
}
