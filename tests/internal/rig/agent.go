//go:build integration

package rig

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

// StubDriver compiles the stand-in for NVIDIA's library, and returns the variable that makes the agent load it.
func StubDriver(t testing.TB, flags ...string) string {
	dir := t.TempDir()
	arguments := append([]string{"-shared", "-fPIC", "-o", filepath.Join(dir, "libnvidia-ml.so.1"), "../testdata/nvml.c"}, flags...)
	if output, err := exec.CommandContext(t.Context(), "gcc", arguments...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return "LD_LIBRARY_PATH=" + dir
}

// StartAgent runs the agent as a lone server's, ten times as fast as usual unless args say otherwise.
func (d *Deployment) StartAgent(env []string, args ...string) *Process {
	agent := *d
	agent.Binary, agent.Env = AgentBinary(), env
	if slices.Contains(args, "--out") || slices.Contains(args, "--server") {
		agent.Env = append(agent.Env, "GPUCAST_BROKERS=")
	}
	return agent.Start(slices.Concat([]string{"--scheduler", "none", "--node", "lab", "--poll", "100ms", "--interval", "500ms"}, args)...)
}

// StartJob starts a shell that runs a command, and returns the command's process id and a function that ends it.
func StartJob(t testing.TB, command string) (pid string, end func()) {
	shell := exec.CommandContext(t.Context(), "sh", "-c", "exec 3<&0; "+command+" <&3 & echo $!; wait")
	stdin, stdout := must(shell.StdinPipe()), must(shell.StdoutPipe())
	check(shell.Start())
	must(fmt.Fscan(stdout, &pid))
	end = sync.OnceFunc(func() { _, _ = stdin.Close(), shell.Wait() })
	t.Cleanup(end)
	return pid, end
}
