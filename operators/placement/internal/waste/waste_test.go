package waste_test

import (
	"math"
	"testing"

	"gpucast/operators/placement/internal/waste"
)

func TestWithOneShapeTheWasteIsTheRemainder(t *testing.T) {
	shape := waste.Shape{Size: waste.Size{CPUMilli: 16_000, GPUs: 1}, GPUMilli: 300, Weight: 1}
	m := waste.New([]waste.Shape{shape}, waste.Size{CPUMilli: 128_000, GPUs: 8})
	for freeMilli, want := range map[int32]float64{0: 0, 200: 0.2, 300: 0, 700: 0.1, 900: 0} {
		if got := m.Gap(freeMilli); math.Abs(got-want) > 1e-9 {
			t.Errorf("a gap of %d wastes %g, want %g", freeMilli, got, want)
		}
	}
	// The free CPUs serve so many jobs of 0.3 GPUs, and the rest of 1.5 GPUs is stranded.
	for cpuMilli, want := range map[int64]float64{0: 1.5, 40_000: 0.9, 80_000: 0} {
		if got := m.Stranded(cpuMilli, 0, 1.5); math.Abs(got-want) > 1e-6 {
			t.Errorf("%d thousandths of a CPU strand %g GPUs, want %g", cpuMilli, got, want)
		}
	}
}
