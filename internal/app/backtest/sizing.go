package backtest

import (
	"errors"
	"fmt"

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
	config.SizingOnly = true
	if err := run(config, in.Replay(0), set.Add); err != nil {
		return nil, err
	}
	accuracy := [][]string{{"resource", "jobs", "method", "MAE", "RMSE", "Acc@10%", "log2 error", "shortfall", "waste left"}}
	advice := [][]string{{"resource", "bypassed", "recommended", "killed", "freed"}}
	intervals := [][]string{{"resource", "days", "MAE", "RMSE", "Acc@10%", "log2 error"}}
	for _, resource := range schemas.Memories() {
		s := score.Sizing(set.Cases(resource), fromMs)
		if s.Jobs == 0 {
			continue
		}
		row := func(method string, e score.SizingErrors) []string {
			return []string{
				resource.Title, units.Number(float64(s.Jobs)), method, fmt.Sprintf("%.4f", e.MAE), fmt.Sprintf("%.4f", e.RMSE),
				units.Percent(e.Acc10), fmt.Sprintf("%.3f", e.Log2), units.Percent(e.Shortfall), units.Percent(e.WasteLeft),
			}
		}
		accuracy = append(accuracy, row("gpucast", s.Model), row("last-1, max + 15%", s.Baseline), row("VPA's rule", s.VPA))
		killed := units.Percent(s.Killed)
		if s.Recommended > 0 {
			killed = fmt.Sprintf("%.2f%%", 100*s.Killed)
		}
		advice = append(advice, []string{resource.Title, units.Percent(s.Bypassed), units.Percent(s.Recommended), killed, units.Percent(s.Freed)})
		if s.Days() >= leastDays {
			intervals = append(intervals, intervalsOf(resource.Title, s))
		}
	}
	if len(advice) == 1 {
		return &Result{Summary: "Nothing could be scored: no completed job has both a peak and a request or GPU capacity.\n", WriteCSV: set.WriteSizings}, nil
	}
	summary := "MAE and RMSE are shares of the request or the card. Completed jobs are scored.\n\n" + table(accuracy...) +
		"\nJobs that history sized alone; jobs with a recommended request; those of them that it would have killed; memory-hours that it frees.\n\n" + table(advice...)
	if len(intervals) > 1 {
		summary += "\ngpucast less last-1: 95% intervals, from a paired bootstrap over days.\n\n" + table(intervals...)
	}
	return &Result{Summary: summary, WriteCSV: set.WriteSizings}, nil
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
