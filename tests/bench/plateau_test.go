//go:build integration

package bench

import (
	"flag"
	"maps"
	"slices"
	"strings"
	"testing"

	"gpucast/agents/fleet"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
	"gpucast/streams"
	"gpucast/streams/local"
)

var plateauQuarters = flag.Int64("quarters", 4, "how many quarters of 13 weeks BenchmarkPlateau plays")

// BenchmarkPlateau plays a small live fleet through every stage, and commits once a day. A compacted changelog is as large as the state.
func BenchmarkPlateau(b *testing.B) {
	const quarterMs = 91 * schemas.DayMs
	f := fleet.Config{Cluster: "fleet", Seed: 1, Nodes: 4, GPUsPerNode: 8, Partitions: 2, IntervalMs: 15 * schemas.MinuteMs, JobMs: schemas.HourMs}
	host := local.New(pipeline.Stages(pipeline.Config{}), func(*schemas.Record) error { return nil })
	written := 0
	host.Committed = func(_ string, changes []streams.Change) {
		for _, change := range changes {
			written += len(change.Key) + len(change.Value)
		}
	}
	var totals []float64
	var before map[string]int
	nextMs := streamtest.T0 + schemas.DayMs
	for r := range f.Live(streamtest.T0, streamtest.T0+*plateauQuarters*quarterMs) {
		check(host.Publish(r))
		if r.TimeMs < nextMs {
			continue
		}
		check(host.Commit())
		nextMs += schemas.DayMs
		if (nextMs-schemas.DayMs-streamtest.T0)%quarterMs != 0 {
			continue
		}
		sizes, total := map[string]int{}, 0
		for _, change := range slices.Concat(slices.Collect(maps.Values(host.Snapshot()))...) {
			size := len(change.Key) + len(change.Value)
			sizes[strings.Split(change.Key, "\x00")[1]] += size
			total += size
		}
		growth := map[string]int{}
		for table, size := range sizes {
			if kB := (size - before[table]) / 1000; kB > 0 {
				growth[table] = kB
			}
		}
		b.Logf("quarter %d: state %d kB, changes %d kB; growth in kB: %v", len(totals)+1, total/1000, written/1000, growth)
		totals, before, written = append(totals, float64(total)), sizes, 0
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(totals[len(totals)-1]/1e3, "state-kB")
	percent := 100 * (totals[len(totals)-1]/totals[max(0, len(totals)-2)] - 1)
	b.ReportMetric(percent, "%-growth-in-last-quarter")
	// Unlike a speed, this does not depend on the machine, so a miss is a fault.
	if percent > 5 {
		b.Errorf("the state does not level off: it grew by %.1f%% in the last quarter, and should by at most 5%%", percent)
	}
}
