// Package files writes a finite run's results to a folder.
package files

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"gpucast/internal/atomicfile"
	"gpucast/internal/results"
	"gpucast/sinks/internal/report"
)

// Options says what the results are of, and how to show them.
type Options = report.Options

// Source is one input file.
type Source = report.Source

// SizingsName is the one file that quotes users' scripts, in its reasons.
const SizingsName = "sizings.csv"

// Names returns the files that Write writes, the report first.
func Names() []string {
	return []string{"report.html", "forecasts.csv", SizingsName, "placements.csv"}
}

// Write writes the report and the three tables into dir, which it creates if need
// be. It returns a summary for a terminal.
func Write(dir string, set *results.Set, options Options) (summary string, err error) {
	// The tables are written while the report is made.
	writers := []func(io.Writer) error{
		func(w io.Writer) error {
			r := report.New(set, options)
			summary = r.Text()
			return r.WriteHTML(w)
		},
		func(w io.Writer) error { return set.WriteForecasts(w, options.HourZeroMs) },
		set.WriteSizings,
		set.WritePlacements,
	}
	err = writeAll(dir, Names(), writers)
	return summary, err
}

func writeAll(dir string, names []string, writers []func(io.Writer) error) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("cannot make the output folder: %w", err)
	}
	var writing sync.WaitGroup
	errs := make([]error, len(names))
	for i, name := range names {
		writing.Go(func() { errs[i] = atomicfile.Write(filepath.Join(dir, name), writers[i]) })
	}
	writing.Wait()
	return cmp.Or(errs...)
}
