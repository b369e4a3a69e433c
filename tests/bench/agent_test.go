//go:build integration

package bench

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"gpucast/internal/kafka/topics"
	"gpucast/schemas"
	"gpucast/tests/internal/rig"
)

// The stub answers at once, so a real driver's own time is not in this.
func BenchmarkAgent(b *testing.B) {
	const length = time.Minute
	d := rig.NewDeployment(b)
	d.Ensure(topics.Options{})
	var pids []string
	for range 64 {
		pid, _ := rig.StartJob(b, "cat")
		pids = append(pids, pid)
	}
	p := d.StartAgent([]string{rig.StubDriver(b), "STUB_GPUS=8", "STUB_PIDS=" + strings.Join(pids, " ")}, "--spool", b.TempDir(), "--poll", "1s", "--interval", "10s")
	process := must(procfs.NewProc(p.Command.Process.Pid))
	time.Sleep(15 * time.Second)
	before := must(process.Stat()).CPUTime()
	time.Sleep(length)
	percent, megabytes := 100*(must(process.Stat()).CPUTime()-before)/length.Seconds(), float64(must(process.NewStatus()).RssAnon)/1e6
	for unit, value := range map[string]float64{"ns/op": 0, "%-of-a-core": percent, "MB": megabytes} {
		b.ReportMetric(value, unit)
	}
	if jobs := len(must(schemas.Decode(d.Read(topics.Samples)[0].Value)).GetSample().Jobs); percent >= 0.5 || megabytes >= 30 || jobs != 64 {
		b.Errorf("it takes %.2f%% and %.0f MB for %d jobs, and should take under 0.5%% and 30 MB", percent, megabytes, jobs)
	}
}
