//go:build integration

package integration

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"gpucast/internal/testkit/kafkatest"
	"gpucast/sinks/web/client"
	"gpucast/tests/internal/rig"
)

func awaitPage(t *testing.T, url, want string) {
	t.Helper()
	kafkatest.Eventually(t, func() error {
		if _, text := rig.Get(t, url, ""); !strings.Contains(text, want) {
			time.Sleep(100 * time.Millisecond)
			return fmt.Errorf("no %q in %s", want, text)
		}
		return nil
	})
}

func TestOneCommandFollowsAServerWithNoScheduler(t *testing.T) {
	d, dir := rig.NewDeployment(t), t.TempDir()
	rig.AgentBinary()
	pid, end := rig.StartJob(t, "cat - --show-ends")
	d.Env = []string{rig.StubDriver(t), "STUB_GPUS=2", "STUB_PIDS=" + pid, "GPUCAST_BROKERS="}
	pilot := d.Start("serve", "--state", dir+"/state", "--scheduler", "none", "--poll-every", "200ms", "--web-socket", "off")
	url := pilot.Dashboard()
	awaitPage(t, url+"/v1/jobs", `"running"`)
	time.Sleep(3 * time.Second)
	end()
	awaitPage(t, url+"/v1/jobs", "1073741824")

	// The first card is nearly full. The command's one run took 1 GiB.
	smi := "#!/bin/sh\necho '0, GPU-0, NVIDIA H200, 143000, 155, Disabled'\necho '1, GPU-1, NVIDIA H200, 0, 143155, [N/A]'\n"
	check(os.WriteFile(dir+"/nvidia-smi", []byte(smi), 0o700))
	d.Env = []string{"PATH=" + dir}
	text := d.Run("advise", "--server", url, "--", "cat", "-", "--show-ends")
	if !strings.Contains(text, "about 1 GiB") || !strings.Contains(text, "Room now: GPU 1") || !strings.Contains(text, "export CUDA_VISIBLE_DEVICES=GPU-1") {
		t.Errorf("got %s", text)
	}
	pilot.Stop()
}

func TestAPilotTakesSamplesOnlyFromAgentsAndLosesNoneOverAnOutage(t *testing.T) {
	d, dir := rig.NewDeployment(t), t.TempDir()
	rig.AgentBinary()
	const token = "the-token-of-the-agents"
	check(os.WriteFile(dir+"/token", []byte(token), 0o600))
	address := rig.FreeAddresses(1)[0]
	url := "http://" + address
	d.Env = []string{rig.StubDriver(t), "STUB_GPUS=1", "GPUCAST_BROKERS="}
	start := func() *rig.Process {
		pilot := d.Start("serve", "--state", dir+"/state", "--scheduler", "none", "--listen", address, "--web-socket", "off", "--web-agent-token-file", dir+"/token")
		pilot.Dashboard()
		return pilot
	}
	pilot := start()
	for name, err := range map[string]error{
		"an admin sends samples": (&client.Client{URL: url}).PostSamples(t.Context(), nil),
		"an agent reads jobs":    (&client.Client{URL: url, Token: token}).Get(t.Context(), "jobs", new(any)),
	} {
		if refusal, refused := errors.AsType[*client.Error](err); !refused || refusal.Status != http.StatusForbidden {
			t.Errorf("%s: %v", name, err)
		}
	}

	pid, end := rig.StartJob(t, "cat")
	agent := d.StartAgent([]string{rig.StubDriver(t), "STUB_GPUS=1", "STUB_PIDS=" + pid}, "--server", url, "--server-token-file", dir+"/token", "--spool", dir+"/spool")
	awaitPage(t, url+"/v1/jobs?cluster=lab", `"running"`)
	pilot.Kill()
	agent.Await("server at " + address)
	end()
	time.Sleep(time.Second)
	start()
	awaitPage(t, url+"/v1/jobs?cluster=lab", "1073741824")
}

func TestAnIdleAgentLetsGoOfTheDriverAndFollowsAnUpgrade(t *testing.T) {
	d, dir := rig.NewDeployment(t), t.TempDir()
	env := []string{rig.StubDriver(t), "STUB_GPUS=1", "STUB_HELD=" + dir + "/held", "STUB_UPGRADED=" + dir + "/upgraded"}
	agent := d.StartAgent(env, "--out", dir+"/recording", "--poll", "20ms")
	for _, wantHeld := range []bool{true, false} {
		kafkatest.Eventually(t, func() error {
			if _, err := os.Stat(dir + "/held"); (err == nil) != wantHeld {
				return fmt.Errorf("held is not %v", wantHeld)
			}
			return nil
		})
	}
	check(os.WriteFile(dir+"/upgraded", nil, 0o600))
	agent.Await("(?s)starting again.*msg=starting")
	before := strings.Count(string(must(os.ReadFile(dir+"/recording"))), `"sample"`)
	samples := awaitRecording(t, agent, dir+"/recording", before+2).Samples
	if g := samples[len(samples)-1].GetSample().Gpus[0]; g.Status != "" || g.UsedBytes == nil {
		t.Errorf("after the upgrade: %v", g)
	}
}

func TestAnAgentInAContainerExitsWithNoDriver(t *testing.T) {
	if _, err := os.Stat("/proc/driver/nvidia"); err == nil {
		t.Skip("this machine has a real driver")
	}
	rig.NewDeployment(t).StartAgent(nil, "--out", t.TempDir()+"/recording", "--require-driver").ExpectExit(1)
}
