//go:build integration

package bench

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/agents/fleet"
	"gpucast/internal/kafka/topics"
	"gpucast/schemas"
	"gpucast/tests/internal/kit"
	"gpucast/tests/internal/rig"
)

var (
	fleetHistory = flag.Duration("history", 3*time.Hour, "how much history BenchmarkFleet imports first; 3h fills the table of ended attempts")
	fleetMeasure = flag.Duration("fleet-measure", 5*time.Minute, "how long BenchmarkFleet measures; every node's window closes once in 5m")
)

// BenchmarkFleet runs every role in one process with one core's threads, under a live fleet, and then kills and restarts it.
// The fleet's clock is set back to a weekday, and so that an hour and every node's window close while it is measured.
func BenchmarkFleet(b *testing.B) {
	// The fleet begins by sending its inventory and every job that is there, as a collector does.
	const settling, targetMs = time.Minute, 100
	d, f := rig.NewDeployment(b), benchFleet()
	d.Env = []string{"GOMAXPROCS=1"}
	lowerClickHouse()
	worker := d.Serve().AwaitReady()
	start := time.Date(2026, 3, 3, 11, 0, 0, 0, time.UTC).Add(-settling - 10*time.Second)
	publisher := kit.NewPublisher(b, d.Broker, "")
	for r := range f.History(start.Add(-*fleetHistory).UnixMilli(), start.UnixMilli()) {
		check(publisher.Add(b.Context(), r))
	}
	check(publisher.Flush(b.Context()))
	publisher.Close()
	awaitCaughtUp(d, "cluster", "topics", "clickhouse.results")
	b.ReportMetric(cpuSeconds(worker), "import-cpu-s")

	placements, behind := watchPlacements(d), time.Since(start)
	playFleet(d, f, start, behind)
	arrivals := func() []arrival {
		list := placements()
		for i := range list {
			list[i].submit = list[i].submit.Add(behind)
		}
		return list
	}
	time.Sleep(settling)
	from, fromCPU := time.Now(), cpuSeconds(worker)
	time.Sleep(*fleetMeasure)
	until := time.Now()
	atMost(b, "cores", (cpuSeconds(worker)-fromCPU)/until.Sub(from).Seconds(), 0.5)
	awaitCaughtUp(d, rig.AllGroups...)
	atMost(b, "lag-s", time.Since(until).Seconds(), 10)
	atMost(b, "MB", peakMB(worker), 2000)
	awaitPlacement(b, arrivals, until)
	var ms []float64
	seen, slow := map[time.Time]bool{}, map[string]time.Duration{}
	for _, a := range arrivals() {
		// Later revisions of a placement are not answers to its submission.
		if a.submit.After(from) && a.submit.Before(until) && !seen[a.submit] {
			ms, seen[a.submit] = append(ms, a.received.Sub(a.submit).Seconds()*1000), true
			if second, took := a.submit.Add(-behind).UTC().Format(time.TimeOnly), a.received.Sub(a.submit); took > targetMs*time.Millisecond {
				slow[second] = max(slow[second], took.Round(time.Millisecond))
			}
		}
	}
	b.Logf("the slowest placements, by the fleet's clock: %v", slow)
	slices.Sort(ms)
	b.ReportMetric(float64(len(ms))/until.Sub(from).Hours()*24, "jobs/day")
	b.ReportMetric(ms[len(ms)/2], "p50-ms")
	atMost(b, "p99-ms", ms[len(ms)*99/100], targetMs)
	b.ReportMetric(ms[len(ms)-1], "worst-ms")
	b.ReportMetric(topicBytes(d, topics.ClusterChangelog)/1e6, "cluster-changelog-MB")

	// The wait is for the group to notice the death, which BenchmarkWorkersDeath measures.
	worker.Kill()
	time.Sleep(7 * time.Second)
	restarted := time.Now()
	worker = d.Serve()
	awaitCaughtUp(d, "usage", "cluster")
	atMost(b, "restore-s", max(time.Since(restarted), awaitPlacement(b, arrivals, restarted).Sub(restarted)).Seconds(), 30)
	b.ReportMetric(cpuSeconds(worker), "restore-cpu-s")
	atMost(b, "restore-MB", peakMB(worker), 2000)

	d.ExpectSQL("SELECT uniqExact(gpu_uuid), (SELECT count() FROM rejected) FROM samples", 8**benchNodes, 0)
	b.ReportMetric(0, "ns/op")
}

// lowerClickHouse gives it the lowest priority, since in real use its merges would be on another machine.
func lowerClickHouse() {
	const lowest = "19"
	pid := strings.TrimSpace(string(must(os.ReadFile(filepath.Join(rig.WorkDir, "stack0", "clickhouse", "pid")))))
	check(syscall.Setpriority(syscall.PRIO_PGRP, must(strconv.Atoi(pid)), must(strconv.Atoi(lowest))))
	// Only some kernels share time out by session, and have this file.
	_ = os.WriteFile(filepath.Join("/proc", pid, "autogroup"), []byte(lowest), 0o600)
}

// playFleet publishes a fleet from start on, each record that much later than its time, until the benchmark ends.
// The samples share a request to the broker every 10 ms, which leaves about two in a batch. Each agent would make its own.
func playFleet(d *rig.Deployment, f fleet.Config, start time.Time, behind time.Duration) {
	collector := kit.NewPublisher(d.T, d.Broker, "")
	agents := must(d.Conn.Franz(d.T.Context(), kgo.ProducerBatchCompression(kgo.SnappyCompression()), kgo.ProducerLinger(10*time.Millisecond)))
	ctx, cancel := context.WithCancel(context.Background())
	var sources sync.WaitGroup
	// This has room for the fleet's first records, so that samples do not wait for them.
	events := make(chan *schemas.Record, 1<<17)
	sources.Go(func() {
		defer collector.Close()
		for r := range events {
			if collector.Add(ctx, r) == nil && len(events) == 0 {
				_ = collector.Flush(ctx) // It fails only once ctx has ended.
			}
		}
	})
	sources.Go(func() {
		defer agents.Close()
		defer close(events)
		for r := range f.Live(start.UnixMilli(), schemas.MaxTimeMs) {
			switch due := time.UnixMilli(r.TimeMs).Add(behind); {
			case ctx.Err() != nil:
				return
			case r.ForNode():
				time.Sleep(time.Until(due.Truncate(10 * time.Millisecond)))
				agents.Produce(ctx, agentRecord(d, r, start.UnixMilli()), nil)
			default:
				time.Sleep(time.Until(due))
				events <- r
			}
		}
	})
	d.T.Cleanup(func() {
		cancel()
		sources.Wait()
	})
}

// BenchmarkStorage stores three hours of a small fleet's samples, and measures them once ClickHouse has merged its parts.
func BenchmarkStorage(b *testing.B) {
	d, f := rig.NewDeployment(b), benchFleet()
	f.Nodes, f.Partitions = 100, 2
	d.Ensure(topics.Options{})
	fromMs := time.Date(2026, 3, 3, 10, 0, 0, 0, time.UTC).UnixMilli()
	_, records := produceSamples(d, f, fromMs, fromMs, fromMs+3*schemas.HourMs)
	d.Serve("--roles", "clickhouse")
	awaitCaughtUp(d, "clickhouse.samples")
	d.SQL("OPTIMIZE TABLE sample_rows FINAL")
	d.ExpectSQL("SELECT count() FROM sample_rows", 8*records)
	size := d.SQL("SELECT sum(bytes_on_disk) / sum(rows) FROM system.parts WHERE active AND database = currentDatabase() AND table = 'sample_rows'")
	b.ReportMetric(must(strconv.ParseFloat(size, 64)), "clickhouse-B/sample")
	b.ReportMetric(0, "ns/op")
}
