package backtest_test

import (
	"flag"
	"path/filepath"
	"syscall"
	"testing"

	"gpucast/agents/files"
	"gpucast/internal/app/backtest"
	"gpucast/internal/app/pipeline"
	"gpucast/schemas"
)

var sizingJobs = flag.String("sizing-jobs", "../demo/h200.jsonl.zst", "a pattern of the job files that BenchmarkSizing takes")

// BenchmarkSizing times a whole backtest, learning and scoring included, from jobs that have been read.
func BenchmarkSizing(b *testing.B) {
	paths, err := filepath.Glob(*sizingJobs)
	if err != nil || len(paths) == 0 {
		b.Fatalf("no files match %q: %v", *sizingJobs, err)
	}
	for _, path := range paths {
		measureSizing(b, path)
	}
}

func measureSizing(b *testing.B, path string) {
	b.Run(filepath.Base(path), func(b *testing.B) {
		in, err := files.Read([]string{path}, files.Options{})
		if err != nil {
			b.Fatal(err)
		}
		run := func(config pipeline.Config, replay *files.Replay, sink func(*schemas.Record) error) error {
			_, err := pipeline.Run(b.Context(), config, replay.Records(), sink)
			return err
		}
		cpuSeconds := func() float64 {
			var usage syscall.Rusage
			if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
				b.Fatal(err)
			}
			return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
		}
		began := cpuSeconds()
		for b.Loop() {
			if _, err := backtest.Sizing(in, pipeline.Config{}, 0, run); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric(float64(b.N*len(in.Jobs))/(cpuSeconds()-began), "jobs/cpu-s")
	})
}
