//go:build integration

package tests

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"gpucast/agents/files"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
)

var agentBinary = sync.OnceValue(func() string { return build("gpucast-agent", "gpucast-agent", nil) })

// stubDriver compiles the stand-in for NVIDIA's library, and returns the variable that makes the agent load it.
func stubDriver(t testing.TB, flags ...string) string {
	dir := t.TempDir()
	arguments := append([]string{"-shared", "-fPIC", "-o", filepath.Join(dir, "libnvidia-ml.so.1"), "testdata/nvml.c"}, flags...)
	if output, err := exec.CommandContext(t.Context(), "gcc", arguments...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return "LD_LIBRARY_PATH=" + dir
}

// startAgent runs the agent as a lone server's, ten times as fast as usual unless args say otherwise.
func (d *deployment) startAgent(env []string, args ...string) *process {
	agent := *d
	agent.binary, agent.env = agentBinary(), env
	if slices.Contains(args, "--out") {
		agent.env = append(agent.env, "GPUCAST_BROKERS=")
	}
	return agent.start(slices.Concat([]string{"--scheduler", "none", "--node", "lab", "--poll", "100ms", "--interval", "500ms"}, args)...)
}

// startJob starts a shell that runs a command, and returns the command's process id and a function that ends it.
func startJob(t testing.TB, command string) (pid string, end func()) {
	shell := exec.CommandContext(t.Context(), "sh", "-c", "exec 3<&0; "+command+" <&3 & echo $!; wait")
	stdin, stdout := must(shell.StdinPipe()), must(shell.StdoutPipe())
	check(shell.Start())
	must(fmt.Fscan(stdout, &pid))
	end = sync.OnceFunc(func() { _, _ = stdin.Close(), shell.Wait() })
	t.Cleanup(end)
	return pid, end
}

// awaitRecording returns a recording once it has some samples, and stops its agent.
func awaitRecording(t *testing.T, p *process, path string, samples int) *files.Input {
	kafkatest.Eventually(t, func() error {
		if text, _ := os.ReadFile(path); bytes.Count(text, []byte(`"sample"`)) < samples {
			return fmt.Errorf("the agent has said %s", p.log())
		}
		return nil
	})
	p.stop()
	return must(files.Read([]string{path}, files.Options{Strict: true}))
}

func TestTheAgentOnOldOddAndAbsentDrivers(t *testing.T) {
	d := newDeployment(t)
	var pids []string
	for range 3 {
		pid, _ := startJob(t, "cat")
		pids = append(pids, pid)
	}
	describe := func(g *schemas.GpuSample) string {
		return strings.ReplaceAll(fmt.Sprintln(g.Gpu.Uuid, g.Gpu.ParentUuid, g.Gpu.GetCapacityBytes(), g.UsedBytes != nil, g.GetUsedBytes(), g.GetUnattributedBytes(),
			g.GetBusy(), g.GetPowerWatts(), g.TemperatureCelsius != nil), "  ", " ")
	}
	for name, c := range map[string]struct {
		env        []string
		want, says string
		xids       int
	}{
		"odd": {[]string{stubDriver(t), "STUB_GPUS=4", "STUB_ODD=1"}, `GPU-0 150109880320 true 1073741824 0 0.5 125.602 false
GPU-1 0 false 0 0 0 125.602 false
GPU-100 GPU-1 150109880320 true 1073741824 0 0 0 false
GPU-2 0 false 0 0 0.5 125.602 false
`, "GPU 3: the driver does not answer", 1},
		"old":    {[]string{stubDriver(t, "-DOLD"), "STUB_GPUS=1"}, "GPU-0 150754820096 true 3866165248 644939776 0.5 125.602 false\n", "starting", 0},
		"absent": {nil, "", "there is no NVIDIA driver", 0},
	} {
		if _, err := exec.LookPath("nvidia-smi"); err == nil && c.env == nil {
			continue // This machine has a real driver.
		}
		path := filepath.Join(t.TempDir(), "recording")
		p := d.startAgent(append(c.env, "STUB_PIDS="+strings.Join(pids, " ")), "--out", path, "--poll", "400ms", "--interval", "800ms")
		samples, got, xids := awaitRecording(t, p, path, 3).Samples, "", 0
		for i, r := range samples {
			for _, g := range r.GetSample().Gpus {
				xids += len(g.Xids)
				if i == 2 {
					got += describe(g)
				}
			}
		}
		p.await(c.says)
		if got != c.want || xids != c.xids {
			t.Errorf("%s: %d Xids, and\n%s", name, xids, got)
		}
	}
}

func TestRunReadsARealProcessesPeakFromARecording(t *testing.T) {
	d, path := newDeployment(t), filepath.Join(t.TempDir(), "recording")
	// It holds 200 MiB.
	pid, end := startJob(t, `python3 -c 'import sys; held = b"x" * (200 << 20); sys.stdin.read()' --api-key hunter2`)
	p := d.startAgent([]string{stubDriver(t), "STUB_GPUS=1", "STUB_PIDS=" + pid}, "--out", path)
	time.Sleep(4 * time.Second)
	end()
	time.Sleep(time.Second)
	in := awaitRecording(t, p, path, 3)
	job := collect(t, in).Attempts()[0].Job
	if mib := job.PeakMem.GetBytes() >> 20; mib < 200 || mib > 230 || job.PeakVram.GetBytes() != 1<<30 || job.GetGpuBusy() != 0.5 || job.JobId != "lab."+pid {
		t.Errorf("got %v", job)
	}
	d.run("run", path, "--out", t.TempDir())
	if bytes.Contains(must(os.ReadFile(path)), []byte("hunter2")) {
		t.Error("the recording has the secret")
	}
}

func TestTheAgentLosesNothingOverAnOutageAndACrash(t *testing.T) {
	d, spool := newDeployment(t), t.TempDir()
	d.serve().awaitReady()
	pid, end := startJob(t, "cat")
	start := func() *process {
		return d.startAgent([]string{stubDriver(t), "STUB_GPUS=1", "STUB_PIDS=" + pid}, "--spool", spool)
	}
	agent := start()
	kafkatest.Eventually(t, func() error {
		if d.sql("SELECT count() FROM jobs") == "0" {
			return fmt.Errorf("no job yet")
		}
		return nil
	})
	restart, down := d.crash("kafka"), time.Now()
	agent.await("broker at " + theStack.kafka)
	time.Sleep(2 * time.Second)
	agent.kill()
	killed := time.Now()
	agent = start()
	time.Sleep(3 * time.Second)
	end()
	restart()
	kafkatest.Eventually(t, func() error {
		if _, metrics := agent.probe("/metrics"); !strings.Contains(metrics, "gpucast_agent_spool_bytes 0") || !strings.Contains(metrics, "gpucast_agent_dropped_total 0\n") {
			return fmt.Errorf("got %s", metrics)
		}
		return nil
	})
	agent.stop()
	d.Settle(allGroups...)

	sequences, samples, inOutage := map[uint64]bool{}, 0, 0
	for _, record := range slices.Concat(d.Read(topics.Samples), d.Read(topics.Jobs)) {
		if r := must(schemas.Decode(record.Value)); r.Sender != nil && !sequences[r.Sender.Sequence] {
			sequences[r.Sender.Sequence] = true
			if r.GetSample() != nil {
				samples++
			}
			if r.TimeMs > down.UnixMilli() && r.TimeMs < killed.UnixMilli() {
				inOutage++
			}
		}
	}
	for sequence := range uint64(len(sequences)) {
		if !sequences[sequence+1] || inOutage == 0 {
			t.Fatalf("record %d of %d is missing, or none of the %d from before the crash", sequence+1, len(sequences), inOutage)
		}
	}
	d.expectSQL("SELECT job_id, phase, peak_vram_bytes, match(user, '^u.{12}$'), (SELECT count() FROM samples WHERE power_watts > 125) FROM jobs",
		"lab."+pid, "final", 1<<30, 1, samples)
}

// The stub answers at once, so a real driver's own time is not in this.
func BenchmarkAgent(b *testing.B) {
	const length = time.Minute
	d := newDeployment(b)
	d.Ensure(topics.Options{})
	var pids []string
	for range 64 {
		pid, _ := startJob(b, "cat")
		pids = append(pids, pid)
	}
	p := d.startAgent([]string{stubDriver(b), "STUB_GPUS=8", "STUB_PIDS=" + strings.Join(pids, " ")}, "--spool", b.TempDir(), "--poll", "1s", "--interval", "10s")
	process := must(procfs.NewProc(p.command.Process.Pid))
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
