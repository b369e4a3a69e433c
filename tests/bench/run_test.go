//go:build integration

package bench

import (
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpucast/agents/fleet"
	"gpucast/internal/atomicfile"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/tests/internal/rig"
)

var (
	runJobs   = flag.Int("jobs", 1_000_000, "how many jobs BenchmarkRun's export has")
	runFolder = flag.String("keep", "", "a folder in which BenchmarkRun leaves its files")
)

// BenchmarkRun times 'gpucast run' on an export and an inventory. A million jobs are 13 weeks of its 1,200 GPUs.
func BenchmarkRun(b *testing.B) {
	dir := *runFolder
	if dir == "" {
		dir = b.TempDir()
	}
	export, inventory := filepath.Join(dir, "sacct.txt"), filepath.Join(dir, "nodes.txt")
	var nodes strings.Builder
	check(atomicfile.Write(export, func(w io.Writer) error { return writeExport(w, &nodes, *runJobs) }))
	check(os.WriteFile(inventory, []byte(nodes.String()), 0o600))
	command := exec.CommandContext(b.Context(), rig.GpucastBinary(), "run", "--strict", export, inventory, "--out", filepath.Join(dir, "out"))
	began := time.Now()
	if output, err := command.CombinedOutput(); err != nil || !strings.Contains(string(output), units.Count(*runJobs, "job")) {
		b.Fatalf("%v\n%s", err, output)
	}
	b.ReportMetric(0, "ns/op")
	atMost(b, "s", time.Since(began).Seconds(), 300)
	b.ReportMetric((command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds(), "cpu-s")
	atMost(b, "MB", float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6, 2000)
	b.ReportMetric(float64(must(os.Stat(export)).Size())/1e6, "export-MB")
}

// writeExport spells a fleet's jobs as sacct does, with a row for each job and for its two steps, and its nodes as scontrol does.
func writeExport(w, nodes io.Writer, jobs int) error {
	f := fleet.Config{Cluster: "fleet", Seed: 1, Nodes: 150, GPUsPerNode: 8, Partitions: 4, IntervalMs: schemas.HourMs, JobMs: 30 * schemas.MinuteMs}
	_, err := io.WriteString(w, "JobID|Cluster|User|Partition|Submit|Eligible|Start|End|Timelimit|NNodes|NCPUS|NTasks|NodeList|ReqTRES|AllocTRES|MaxRSS|TRESUsageInTot|TRESUsageInMax|JobName|State\n")
	id := 0
	for r := range f.History(time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC).UnixMilli(), schemas.MaxTimeMs) {
		if n := r.GetNode(); n != nil {
			_, err = fmt.Fprintf(nodes, "NodeName=%s CPUTot=%g RealMemory=%d Gres=gpu:%s:8 Partitions=%s State=IDLE\n", n.Name, *n.Cpus, *n.MemBytes/units.MiB, n.Gpus[0].Model, n.Partitions[0])
		}
		j := r.GetJobEvent().GetJob()
		if j.GetEndMs() == 0 {
			continue
		}
		id++
		if id > jobs || err != nil {
			break
		}
		tres := fmt.Sprintf("cpu=%g,gres/gpu=%d,mem=%dM,node=1", *j.Cpus, *j.Gpus, *j.MemRequestBytes/units.MiB)
		ran := fmt.Sprintf("%d|%d", *j.StartMs/1000, *j.EndMs/1000)
		_, err = fmt.Fprintf(w, "%d|fleet|%s|%s|%d|%[4]d|%s|12:00:00|1|%g||%s|%s|%[8]s||||%s|%s\n", id, j.User, j.Partition, *j.SubmitMs/1000, ran, *j.Cpus, j.NodeList[0], tres, j.Name, j.State)
		for _, step := range []struct {
			name      string
			mem, vram int64
		}{{"batch", j.PeakMem.Bytes, j.PeakVram.Bytes}, {"extern", 1 << 20, 0}} {
			used := fmt.Sprintf("cpu=01:02:03,energy=0,fs/disk=123456789,gres/gpumem=%d,gres/gpuutil=50,mem=%d,pages=0,vmem=%[2]d", step.vram, step.mem)
			_, err = fmt.Fprintf(w, "%d.%s|fleet|||%d|%[3]d|%s||1|%g|1|%s||%s|%d|%s|%[9]s|%[2]s|%[10]s\n", id, step.name, *j.StartMs/1000, ran, *j.Cpus, j.NodeList[0], tres, step.mem, used, j.State)
		}
	}
	return err
}
