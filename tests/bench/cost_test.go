//go:build integration

package bench

import (
	"flag"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/twmb/franz-go/pkg/kadm"

	"gpucast/agents/fleet"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
	"gpucast/tests/internal/rig"
)

// What the benchmarks of docs/performance.md share.

var benchNodes = flag.Int("nodes", 12_500, "how many nodes of 8 GPUs the benchmarks' fleet has")

// benchFleet has, at its default size, 200 partitions and about a million jobs a day.
func benchFleet() fleet.Config {
	return fleet.Config{
		Cluster: "fleet", Seed: 1, Nodes: *benchNodes, GPUsPerNode: 8, Partitions: max(1, *benchNodes*200/12_500),
		IntervalMs: 10 * schemas.SecondMs, JobMs: 30 * schemas.MinuteMs,
	}
}

// cpuSeconds returns the user and system time that the process has had.
func cpuSeconds(p *rig.Process) float64 {
	return must(must(procfs.NewProc(p.Command.Process.Pid)).Stat()).CPUTime()
}

// peakMB returns the most memory that the process has had resident.
func peakMB(p *rig.Process) float64 {
	return float64(must(must(procfs.NewProc(p.Command.Process.Pid)).NewStatus()).VmHWM) / 1e6
}

// topicBytes returns what a topic's batches take, as compressed. Compaction may have removed some.
func topicBytes(d *rig.Deployment, name string) (total float64) {
	must(d.Admin.DescribeAllLogDirs(d.T.Context(), nil)).Each(func(dir kadm.DescribedLogDir) {
		for _, partition := range dir.Topics[d.Conn.Name(name)] {
			total += float64(partition.Size)
		}
	})
	return total
}

// atLeast reports a figure, and says if it misses its target. To fail would hide the other figures.
func atLeast(b *testing.B, unit string, value, least float64) {
	b.ReportMetric(value, unit)
	if value < least {
		b.Logf("MISSED: %.4g %s, where the target is at least %g", value, unit, least)
	}
}

func atMost(b *testing.B, unit string, value, most float64) {
	b.ReportMetric(value, unit)
	if value > most {
		b.Logf("MISSED: %.4g %s, where the target is at most %g", value, unit, most)
	}
}

// awaitCaughtUp waits until each group has handled what its topic has now.
func awaitCaughtUp(d *rig.Deployment, groups ...string) {
	began := time.Now()
	for _, group := range groups {
		topic := d.Conn.Name(kafkatest.Readers[group])
		for partition, end := range must(d.Admin.ListEndOffsets(d.T.Context(), topic))[topic] {
			// The group may not exist yet.
			for offsets, _ := d.Offsets(group); max(0, offsets[partition]) < end.Offset; offsets, _ = d.Offsets(group) {
				time.Sleep(50 * time.Millisecond)
				if time.Since(began) > 30*time.Minute {
					d.T.Fatalf("group %s is at %v", group, offsets)
				}
			}
		}
	}
}
