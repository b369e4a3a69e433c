// Package backtest replays history through the production operators, in time
// order, and scores what they predicted.
package backtest

import (
	"io"
	"strings"
	"text/tabwriter"

	"gpucast/agents/files"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/plain"
	"gpucast/schemas"
)

// A Runner passes a replay through the pipeline, and its results to sink.
type Runner func(config pipeline.Config, replay *files.Replay, sink func(*schemas.Record) error) error

// A Result is a finished backtest.
type Result struct {
	// Summary sets its scores beside the baselines'.
	Summary string
	// WriteCSV writes every prediction.
	WriteCSV func(io.Writer) error
}

// table lines up rows of cells.
func table(rows ...[]string) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = plain.Text(cell)
		}
		_, _ = io.WriteString(w, strings.Join(row, "\t")+"\n") // A Builder cannot fail.
	}
	_ = w.Flush()
	return text.String()
}
