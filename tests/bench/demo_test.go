//go:build integration

package bench

import (
	"testing"

	"gpucast/internal/app/demo"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/results"
)

// BenchmarkDemo times the example from its file to its results.
func BenchmarkDemo(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		in, err := demo.Input()
		if err != nil {
			b.Fatal(err)
		}
		var set results.Set
		if _, err := pipeline.Run(b.Context(), pipeline.Config{}, in.Replay(0).Records(), set.Add); err != nil {
			b.Fatal(err)
		}
	}
}
