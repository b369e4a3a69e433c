//go:build integration

package integration

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gpucast/agents/files"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
	"gpucast/tests/internal/kit"
	"gpucast/tests/internal/rig"
)

// awaitRecording returns a recording once it has some samples, and stops its agent.
func awaitRecording(t *testing.T, p *rig.Process, path string, samples int) *files.Input {
	kafkatest.Eventually(t, func() error {
		if text, _ := os.ReadFile(path); bytes.Count(text, []byte(`"sample"`)) < samples {
			return fmt.Errorf("the agent has said %s", p.Log())
		}
		return nil
	})
	p.Stop()
	return must(files.Read([]string{path}, files.Options{Strict: true}))
}

func TestTheAgentOnOldOddAndAbsentDrivers(t *testing.T) {
	d := rig.NewDeployment(t)
	var pids []string
	for range 3 {
		pid, _ := rig.StartJob(t, "cat")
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
		"odd": {[]string{rig.StubDriver(t), "STUB_GPUS=4", "STUB_ODD=1"}, `GPU-0 150109880320 true 1073741824 0 0.5 125.602 false
GPU-1 0 false 0 0 0 125.602 false
GPU-100 GPU-1 150109880320 true 1073741824 0 0 0 false
GPU-2 0 false 0 0 0.5 125.602 false
`, "GPU 3: the driver does not answer", 1},
		"old":    {[]string{rig.StubDriver(t, "-DOLD"), "STUB_GPUS=1"}, "GPU-0 150754820096 true 3866165248 644939776 0.5 125.602 false\n", "starting", 0},
		"absent": {nil, "", "there is no NVIDIA driver", 0},
	} {
		if _, err := exec.LookPath("nvidia-smi"); err == nil && c.env == nil {
			continue // This machine has a real driver.
		}
		path := filepath.Join(t.TempDir(), "recording")
		p := d.StartAgent(append(c.env, "STUB_PIDS="+strings.Join(pids, " ")), "--out", path, "--poll", "400ms", "--interval", "800ms")
		samples, got, xids := awaitRecording(t, p, path, 3).Samples, "", 0
		for i, r := range samples {
			for _, g := range r.GetSample().Gpus {
				xids += len(g.Xids)
				if i == 2 {
					got += describe(g)
				}
			}
		}
		p.Await(c.says)
		if got != c.want || xids != c.xids {
			t.Errorf("%s: %d Xids, and\n%s", name, xids, got)
		}
	}
}

func TestRunReadsARealProcessesPeakFromARecording(t *testing.T) {
	d, path := rig.NewDeployment(t), filepath.Join(t.TempDir(), "recording")
	// It holds 200 MiB.
	pid, end := rig.StartJob(t, `python3 -c 'import sys; held = b"x" * (200 << 20); sys.stdin.read()' --api-key hunter2`)
	p := d.StartAgent([]string{rig.StubDriver(t), "STUB_GPUS=1", "STUB_PIDS=" + pid}, "--out", path)
	time.Sleep(4 * time.Second)
	end()
	time.Sleep(time.Second)
	in := awaitRecording(t, p, path, 3)
	job := kit.Collect(t, in).Attempts()[0].Job
	if mib := job.PeakMem.GetBytes() >> 20; mib < 200 || mib > 230 || job.PeakVram.GetBytes() != 1<<30 || job.GetGpuBusy() != 0.5 || job.JobId != "lab."+pid {
		t.Errorf("got %v", job)
	}
	d.Run("run", path, "--out", t.TempDir())
	if bytes.Contains(must(os.ReadFile(path)), []byte("hunter2")) {
		t.Error("the recording has the secret")
	}
}

func TestTheAgentLosesNothingOverAnOutageAndACrash(t *testing.T) {
	d, spool := rig.NewDeployment(t), t.TempDir()
	d.Serve().AwaitReady()
	pid, end := rig.StartJob(t, "cat")
	start := func() *rig.Process {
		return d.StartAgent([]string{rig.StubDriver(t), "STUB_GPUS=1", "STUB_PIDS=" + pid}, "--spool", spool)
	}
	agent := start()
	kafkatest.Eventually(t, func() error {
		if d.SQL("SELECT count() FROM jobs") == "0" {
			return fmt.Errorf("no job yet")
		}
		return nil
	})
	restart, down := d.Crash("kafka"), time.Now()
	agent.Await("broker at " + rig.Stack.Kafka)
	time.Sleep(2 * time.Second)
	agent.Kill()
	killed := time.Now()
	agent = start()
	time.Sleep(3 * time.Second)
	end()
	restart()
	kafkatest.Eventually(t, func() error {
		if _, metrics := agent.Probe("/metrics"); !strings.Contains(metrics, "gpucast_agent_spool_bytes 0") || !strings.Contains(metrics, "gpucast_agent_dropped_total 0\n") {
			return fmt.Errorf("got %s", metrics)
		}
		return nil
	})
	agent.Stop()
	d.Settle(rig.AllGroups...)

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
	d.ExpectSQL("SELECT job_id, phase, peak_vram_bytes, match(user, '^u.{12}$'), (SELECT count() FROM samples WHERE power_watts > 125) FROM jobs",
		"lab."+pid, "final", 1<<30, 1, samples)
}
