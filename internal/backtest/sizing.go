package backtest

import (
	"errors"
	"fmt"

	"gpucast/agents/files"
	"gpucast/internal/pipeline"
	"gpucast/internal/results"
	"gpucast/internal/score"
	"gpucast/internal/units"
)

// Sizing sizes every job in submit order.
func Sizing(in *files.Input, config pipeline.Config, run Runner) (*Result, error) {
	if len(in.Jobs) == 0 {
		return nil, errors.New("the input has no jobs")
	}
	var set results.Set
	if err := run(config, in.Replay(0), set.Add); err != nil {
		return nil, err
	}
	rows := [][]string{{"resource", "jobs", "method", "MAE", "log2 error", "shortfall", "waste left"}}
	for _, resource := range results.Resources() {
		s := score.Sizing(set.Cases(resource), 0)
		row := func(method string, e score.SizingErrors) []string {
			return []string{
				resource.Name, units.Number(float64(s.Jobs)), method,
				fmt.Sprintf("%.4f", e.MAE), fmt.Sprintf("%.3f", e.Log2), units.Percent(e.Shortfall), units.Percent(e.WasteLeft),
			}
		}
		if s.Jobs > 0 {
			rows = append(rows, row("gpucast", s.Model), row("last-1, max + 15%", s.Baseline))
		}
	}
	summary := "MAE is a share of the request or the card. Completed jobs are scored.\n\n" + table(rows...)
	if len(rows) == 1 {
		summary = "Nothing could be scored: no completed job has both a peak and a request or GPU capacity.\n"
	}
	return &Result{Summary: summary, WriteCSV: set.WriteSizings}, nil
}
