//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpucast/agents/files"
	"gpucast/internal/advice"
	"gpucast/schemas"
	"gpucast/tests/internal/rig"
)

// Snakemake gives both rules one job name.
const snakefile = `
localrules: all

rule all:
    input: expand("{rule}{n}.txt", rule=["small", "large"], n=range(3))

rule small:
    output: "small{n}.txt"
    resources: mem_mb=2048, runtime=5
    shell: "sleep 2; touch {output}"

rule large:
    output: "large{n}.txt"
    resources: mem_mb=2048, runtime=5
    shell: "python3 -c 'import time; held = b\"x\" * (700 << 20); time.sleep(3)'; touch {output}"
`

// submitit writes the same script for every call, whatever it is to run.
const submitter = `
import time
import submitit

executor = submitit.SlurmExecutor(folder="logs")
executor.update_parameters(mem="4G", time=5, job_name="calls", signal_delay_s=10)
for _ in range(4):
    executor.submit(time.sleep, 2)
`

func TestAdviceOnRealSlurmsScriptsAndWorkflows(t *testing.T) {
	c := startSlurm(t)
	tools := must(filepath.Abs("../../.tools/workflows/bin"))
	gpucast := func(args ...string) string {
		return c.run(append([]string{rig.GpucastBinary()}, append(args, "--history", "jobs.txt", "--history", "scripts.txt")...)...)
	}

	t.Log("submitit and Snakemake make a history")
	c.write("submit.py", submitter)
	c.run(tools+"/python", "submit.py")
	c.write("Snakefile", snakefile)
	// Snakemake hides SLURM_CONF from srun, and this cluster's settings are not in the usual place.
	check(os.WriteFile(c.home+"/srun", fmt.Appendf(nil, "#!/bin/sh\nSLURM_CONF=%s/slurm.conf exec %s \"$@\"\n", c.dir, must(exec.LookPath("srun"))), 0o755))
	c.run("env", "HOME="+c.home, "PATH="+c.home+":"+os.Getenv("PATH"), tools+"/snakemake", "--executor", "slurm", "--jobs", "6", "--show-failed-logs", "--default-resources", "slurm_partition=gpu", "slurm_account=root",
		"--slurm-init-seconds-before-status-checks", "3", "--seconds-between-status-checks", "2")
	awaitText(t, "<10>", func() string {
		return c.run("sh", "-c", `echo "<$(sacct -aXn -S now-1hour -E now -s CD | wc -l)>"`)
	})
	c.run("sh", "-c", files.SacctCommand+" >jobs.txt")
	c.run("sh", "-c", "sacct -aB -j $(sacct -aXnP -S now-1hour -o JobID | paste -sd,) >scripts.txt")

	t.Log("submitit's script is not cut on a few quiet runs, and the advice says why")
	script := must(filepath.Glob(c.home + "/logs/*_submission.sh"))[0]
	if text := gpucast("advise", script); !strings.Contains(text, "RAM per node, inferred") || !strings.Contains(text, "submitit's pickle") || strings.Contains(text, "--mem") {
		t.Error(text)
	}

	t.Log("each of Snakemake's rules gets advice from its own runs, and sbatch accepts it")
	advised := map[string]int64{}
	for row := range strings.Lines(c.run("sacct", "-aXnP", "-S", "now-1hour", "-o", "JobID,Comment")) {
		id, comment, _ := strings.Cut(row, "|")
		if !strings.HasPrefix(comment, "rule_") {
			continue
		}
		var stories []advice.Story
		check(json.Unmarshal([]byte(gpucast("explain", id, "--json")), &stories))
		next := stories[0].Next
		if next.Confidence != schemas.ConfidenceInferred || !strings.Contains(strings.Join(next.Mem.Reasons, "; "), "3 r") || stories[0].CPUEfficiency == nil {
			t.Fatal(gpucast("explain", id))
		}
		advised[strings.Split(comment, "_")[1]] = *next.Mem.RecommendedBytes >> 20
		c.run(append(append([]string{"sbatch", "--test-only"}, next.Options...), "--wrap=true")...)
	}
	if advised["small"] == 0 || advised["small"] > 1024 || advised["large"] < 1200 {
		t.Errorf("the rules are advised these mebibytes: %v", advised)
	}

	t.Log("sbatch accepts every kind of edit")
	c.expectEditsAccepted()
}
