package request

import (
	"fmt"
	"strings"
	"testing"

	"gpucast/internal/units"
	"gpucast/schemas"
)

const shebang = "#!/bin/bash\n"

func mustRead(t testing.TB, text string, options ...string) *Document {
	t.Helper()
	d, err := Read([]byte(text), options)
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	return d
}

// describe spells what a document's parts ask for, leaving out what is 1 or unset.
func describe(d *Document) string {
	var parts []string
	for _, part := range d.Parts {
		job := part.Job
		var fields []string
		add := func(given bool, format string, args ...any) {
			if given {
				fields = append(fields, fmt.Sprintf(format, args...))
			}
		}
		add(part.Label != "", "%s:", part.Label)
		add(job.Name != "", "%q", job.Name)
		add(part.Pods > 1, "pods=%d", part.Pods)
		add(job.GetNodes() > 1, "nodes=%d", job.GetNodes())
		add(job.GetTasks() > 1, "tasks=%d", job.GetTasks())
		add(job.GetCpus() > 1, "cpus=%v", job.GetCpus())
		add(job.GetGpus() > 0, "gpus=%d%s", job.GetGpus(), strings.Join(job.GpuModelsWanted, ""))
		add(job.MemRequestBytes != nil, "mem=%s", Size(job.GetMemRequestBytes()))
		add(job.MemBasis > schemas.MemBasis_MEM_BASIS_NODE, "per-%s", job.MemBasis.Word())
		add(job.MemWholeNode, "whole")
		add(job.Exclusive, "exclusive")
		add(job.TimeLimitS != nil, "time=%d", job.GetTimeLimitS())
		add(job.ArrayRange != "", "array=%s", job.ArrayRange)
		add(job.WorkloadKey != "", "key=%s", job.WorkloadKey)
		parts = append(parts, strings.Join(fields, " "))
	}
	return strings.Join(parts, " | ")
}

// The integration tests hold the same kinds of reading to a real sbatch.
func TestWhatAScriptAsksFor(t *testing.T) {
	for script, want := range map[string]string{
		"#SBATCH -J 'my job' -N2\n# a comment\n\n#SBATCH --gres=gpu:a100:4 --mem 16G # per node\n#SBATCH -t 1-0": `"my job" nodes=2 tasks=2 cpus=2 gpus=8a100 mem=16G time=86400`,
		"#SBATCH --ntasks=2 -c 4\n#SBATCH --mem-per-cpu=512 --constraint=a|b":                                    "tasks=2 cpus=8 mem=4G per-cpu",
		"#SBATCH --gpus=2 --mem-per-gpu=3G\n##SBATCH --mem=1G\n# SBATCH --mem=1G":                                "gpus=2 mem=6G per-gpu",
		"#SBATCH --cpus-per-t=2 --job=x -Hn3 -t5:30":                                                             `"x" tasks=3 cpus=6 time=360`,
		"#SBATCH --mem=1G\n#SBATCH --mem\n#SBATCH 1500k":                                                         "mem=2M",
		"#SBATCH--mem=4GB#why -c2":                                                                               "mem=4G",
		`#SBATCH --comment='it is' -J "a#b"{1..9999}(x)$(y) # it's a note`:                                       `"a#b{1..9999}(x)$(y)"`,
		"#SBATCH -J a–b\u00a0c --comment '' x # –y":                                                              `"a–b\u00a0c"`,
		"#SBATCH --mem=0 -t infinite":                                                                            "whole",
		"#SBATCH --exclusive --mem-per-cpu=2G":                                                                   "per-cpu exclusive",
		"#SBATCH --exclusive=user --mem-per-cpu=2G":                                                              "mem=2G per-cpu",
		"#SBATCH -n8 --tasks-per-node=4 --gpus-per-task=1 --cpus-per-gpu=3":                                      "nodes=2 tasks=8 cpus=24 gpus=8",
		"#SBATCH -G2 --ntasks-per-gpu=2 --array=0-9%2":                                                           "tasks=4 cpus=4 gpus=2 array=0-9%2",
		"#SBATCH --gres=gpu,nvme:4 --tres-per-task=cpu=6":                                                        "cpus=6 gpus=1",
		"#SBATCH --gres=gpu:1\n#SBATCH --gres=none":                                                              "",
		"#SBATCH --container-image nvcr.io/x -c2":                                                                "cpus=2",
		"#SBATCH --comment='mine gpucast-workload=large'":                                                        "key=large",
		"python x.py\n# gpucast-workload=small":                                                                  "key=small",
		"#SBATCH --mem=2G\necho\n#PBS -l mem=64gb,walltime=2:00:00 -N fit -j oe":                                 `"fit" mem=64G time=7200`,
		"#SBATCH --ignore-pbs\n#PBS -l mem=1gb":                                                                  "",
		"#PBS -l nodes=2:ppn=4:gpus=1 -t 1-4":                                                                    "nodes=2 tasks=8 cpus=8 gpus=2 array=1-4",
		"#PBS -l select=1:ncpus=4:mpiprocs=2:mem=1gb":                                                            "tasks=2 cpus=4 mem=1G",
		"#BSUB -M 2097152 -n 1,2 -W 30 -cwd /x\n#PBS -l mem=1gb":                                                 "tasks=2 cpus=2 mem=4G per-cpu time=1800",
		"#SBATCH -J x --mem=1G -c2\n#SBATCH hetjob\n#SBATCH -G1 -t5":                                             `component 0: "x" cpus=2 mem=1G | component 1: "x" gpus=1 mem=1G time=300`,
	} {
		if got := describe(mustRead(t, shebang+script+"\n")); got != want {
			t.Errorf("%s\n got: %s\nwant: %s", script, got, want)
		}
	}
}

func TestWhatSbatchRefusesIsAnError(t *testing.T) {
	const typesetting = "line 2: it has a no-break space or a long dash"
	for script, want := range map[string]string{
		"#SBATCH --mem=64G     (memory per node)":                 `line 2: sbatch refuses the stray word "(memory"`,
		"#SBATCH --exclusive user":                                `stray word "user"`,
		"#SBATCH --mem=64G\n#SBATCH --mem-per-cpu=4G":             "line 3: sbatch refuses --mem-per-cpu beside --mem (line 2)",
		"#SBATCH --mem=1G\n#SBATCH hetjob\n#SBATCH --mem-per-c=1": "which passes to each later component",
		"#SBATCH --mem-per-gpu=1G":                                "asks for no GPU",
		"#SBATCH -G1 -c2 --cpus-per-gpu=2":                        "--cpus-per-gpu beside --cpus-per-task",
		"#SBATCH --mem=1.5G\n#SBATCH --mem=2G":                    `line 2: --mem: "1.5G" is not a size`,
		"#SBATCH --mem=4GiB":                                      "is not a size",
		"#SBATCH --mem=99999999999T":                              "is not a size",
		"#SBATCH --mem=$MEM":                                      "expands no variables",
		"#SBATCH -t 2h":                                           "is not a time",
		"#SBATCH --gpu=1":                                         "could be --gpu-bind or",
		"#SBATCH -mem=4G":                                         "needs two dashes",
		"#SBATCH -J":                                              "-J needs a value",
		"#SBATCH -J 'a":                                           "a quote is never closed",
		"#SBATCH -N 9999999 -n 9999999":                           "more nodes or tasks",
		"#PBS -P project":                                         `refuses "-P"`,
		"#SBATCH\u00a0--mem=16G":                                  typesetting,
		"#SBATCH –mem=16G":                                        typesetting,
		"#SBATCH —-mem=16G":                                       typesetting,
		"#SBATCH --gres=gpu:1\u00a0--mem=16G":                     typesetting,
		"\x00":                                                    "NUL",
	} {
		_, err := Read([]byte(shebang+script+"\n"), nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got: %v\nwant: %s", script, err, want)
		}
	}
	if _, err := Read(make([]byte, MaxBytes+1), nil); err == nil || !strings.Contains(err.Error(), "longer than 16 MiB") {
		t.Error(err)
	}
}

func TestWarningsOfWhatSbatchIgnoresOrRefuses(t *testing.T) {
	for script, want := range map[string]string{
		shebang + "set -e\n#SBATCH -J a\n#SBATCH --mem=1G\n":          "ignores the directives on lines 3 to 4, since they follow a command; move them above line 2",
		shebang + " #SBATCH --mem=1G\n":                               "ignores line 2",
		shebang + "#SBATCH --mem=2G\n#PBS -l mem=1gb\n":               "ignores --mem on line 2, since the #PBS directive on line 3 overrides it",
		shebang + "#SBATCH --memory=2G\n":                             "line 2: sbatch refuses --memory, unless",
		shebang + "#SBATCH -n1 hetjob\n":                              "ignores the end of line 2",
		"#!/bin/sh\r\n#SBATCH --mem=1G\r\n":                           "carriage return",
		"\ufeff#!/bin/sh\n":                                           "byte-order mark",
		"#SBATCH --mem=1G\n":                                          "first line",
		"Submit this:\n```bash\n" + shebang + "#SBATCH -c2\n```\n":    "only lines 3 to 4 were read",
		shebang + "cat >job <<END\n#SBATCH --mem=1G\nEND\n":           "",
		shebang + "kubectl apply -f - <<END\nkind: Pod\nspec:\nEND\n": "",
	} {
		d := mustRead(t, script)
		got := strings.Join(append(d.Warnings, d.Faults...), "; ")
		if d.Syntax != Sbatch || !strings.Contains(got, want) || (want == "" && got != "") {
			t.Errorf("%s\n got: %s\nwant: %s", script, got, want)
		}
	}
}

// recommending returns a measured sizing. An amount of 0 is not recommended.
func recommending(memMiB, timeS int64, cpus int32) *schemas.Sizing {
	const measured = schemas.ConfidenceMeasured
	return &schemas.Sizing{
		Mem:     &schemas.Estimate{RecommendedBytes: new(memMiB * units.MiB), Confidence: measured},
		RunTime: &schemas.RunTime{RecommendedS: &timeS, Confidence: measured},
		Cpus:    &schemas.CpuUse{Recommended: &cpus, Confidence: measured},
	}
}

// planAll gives every part the same sizing, and returns the edited text and why anything was left.
func planAll(d *Document, sizing *schemas.Sizing) (edited, unchanged string) {
	var sizings []*schemas.Sizing
	for range d.Parts {
		sizings = append(sizings, sizing)
	}
	plans := d.Plan(sizings)
	for _, p := range plans {
		unchanged += strings.Join(p.Unchanged, "\n")
	}
	return string(d.Apply(plans)), unchanged
}

func TestEditsAreInTheScriptsOwnOptionAndUnit(t *testing.T) {
	mem, all := recommending(4608, 0, 0), recommending(4096, 5400, 2)
	for _, c := range []struct {
		sizing       *schemas.Sizing
		script, want string
	}{
		{mem, "#SBATCH --mem=8G\n#SBATCH -c2 --mem '64G' # lots\n", "#SBATCH --mem=8G\n#SBATCH -c2 --mem '4608M' # lots\n"},
		{mem, "#SBATCH -c8 --ntasks-per-node=2 --mem-per-cpu=4G\n", "#SBATCH -c8 --ntasks-per-node=2 --mem-per-cpu=288M\n"},
		{mem, "#SBATCH -N2 --gres=gpu:4 --mem-per-gpu=64gb\n", "#SBATCH -N2 --gres=gpu:4 --mem-per-gpu=1152mb\n"},
		{mem, "#SBATCH --mem=0\n", "#SBATCH --mem=4608M\n"},
		{mem, "#SBATCH --mem=1000\nsrun --mem=2G x &\n", "#SBATCH --mem=4608\nsrun --mem=2G x &\n"},
		{mem, "#SBATCH --mem=64G\nsrun --mem=4G x\n", "#SBATCH --mem=4608M\nsrun --mem=4G x\n"},
		{mem, "#SBATCH -J x\n\nwork\n", "#SBATCH -J x\n#SBATCH --mem=4608M\n\nwork\n"},
		{mem, "#SBATCH -J x", "#SBATCH -J x\n#SBATCH --mem=4608M"},
		{mem, "work\n", "#SBATCH --mem=4608M\nwork\n"},
		{mem, "#SBATCH --mem=8G\n#SBATCH hetjob\n#SBATCH -c2\n", "#SBATCH --mem=4608M\n#SBATCH hetjob\n#SBATCH -c2\n#SBATCH --mem=4608M\n"},
		{all, "#SBATCH --mem=64000M -t 02:00:00 -c8\nsrun -c $SLURM_CPUS_PER_TASK x 2>&1\n", "#SBATCH --mem=4096M -t 01:30:00 -c2\nsrun -c $SLURM_CPUS_PER_TASK x 2>&1\n"},
		{all, "#PBS -l mem=64gb,walltime=48:00:00\n", "#SBATCH --cpus-per-task=2\n#PBS -l mem=4gb,walltime=01:30:00\n"},
		{all, "#BSUB -M 8000000 -W 600\n#SBATCH -c2\n", "#BSUB -M 2G -W 90\n#SBATCH -c2\n"},
		{all, "#SBATCH -G2 --cpus-per-gpu=8 --mem=4G -t600 --signal=B:USR1@600\n", "#SBATCH -G2 --cpus-per-gpu=1 --mem=4G -t100 --signal=B:USR1@600\n"},
		{all, "#SBATCH -c2 --mem=4G -t 2-0 --time-min=3:00:00\n", "#SBATCH -c2 --mem=4G -t 3:00:00 --time-min=3:00:00\n"},
		{recommending(0, 0, 2), "#SBATCH -c8 --mem-per-cpu=1G\n", "#SBATCH -c2 --mem-per-cpu=4G\n"},
	} {
		if got, why := planAll(mustRead(t, shebang+c.script), c.sizing); got != shebang+c.want {
			t.Errorf("got\n%s%s\nwant\n%s", got, why, c.want)
		}
	}
}

func TestWhatIsLeftAloneIsExplained(t *testing.T) {
	mem, cpus := recommending(4096, 0, 0), recommending(0, 0, 2)
	for _, c := range []struct {
		sizing       *schemas.Sizing
		script, want string
	}{
		{mem, "#SBATCH --mem=64G\nsrun -n1 \\\n  --mem=32G x\n", "gives srun a --mem"},
		{mem, "#SBATCH --mem=64G\nsrun --mem=1G x &\nsrun --mem=1G y &\nwait\n", "gives srun a --mem"},
		{mem, "#SBATCH --mem=64G\nARGS=\"--mem=$M\"\nsrun $ARGS x\n", "gives srun a --mem"},
		{mem, "#SBATCH --mem=64G -c8\nsrun --mem-per-cpu=1G x\n", "gives srun a --mem-per-cpu"},
		{mem, "#SBATCH --exclusive --mem-per-cpu=2G\n", "--mem-per-cpu=2G counts for all of a node"},
		{mem, "#SBATCH --exclusive --mem=0\n", "no other job could use"},
		{mem, "#SBATCH -n16 --mem-per-cpu=2G\n", "how Slurm spreads the tasks"},
		{mem, "#SBATCH --mem=6\"4G\"\n", "cannot be edited safely"},
		{cpus, "#SBATCH -c8 --mem=1G\nsrun -c8 x\n", "srun steps"},
		{cpus, "#SBATCH -c8\n", "default is often per CPU"},
		{cpus, "#SBATCH -c8 --mem=1G --exclusive\n", "every CPU"},
	} {
		if got, why := planAll(mustRead(t, shebang+c.script), c.sizing); got != shebang+c.script || !strings.Contains(why, c.want) {
			t.Errorf("got\n%s%s\nwant %s", got, why, c.want)
		}
	}
}

func TestAComponentDoesNotChangeTheNextOnesRequest(t *testing.T) {
	d := mustRead(t, shebang+"#SBATCH --mem=8G\n#SBATCH hetjob\n#SBATCH -G1\n")
	plans := d.Plan([]*schemas.Sizing{recommending(100, 0, 0), nil})
	if len(plans[0].Edits) > 0 || !strings.Contains(plans[0].Unchanged[0], "would take this one's") {
		t.Errorf("got %+v", plans)
	}
}

func TestAnExclusiveJobsRAMPerCPUIsRaisedFromItsEarlierRunsAndNeverCut(t *testing.T) {
	for mib, want := range map[int64]string{4096: "2G", 98304: "3G"} {
		sizing := recommending(mib, 0, 0)
		sizing.Mem.LimitBytes = new(64 * units.GiB)
		if got, _ := planAll(mustRead(t, "#SBATCH --exclusive --mem-per-cpu=2G\n"), sizing); got != "#SBATCH --exclusive --mem-per-cpu="+want+"\n" {
			t.Error(got)
		}
	}
}

func TestAGuessChangesNothing(t *testing.T) {
	sizing := recommending(4096, 0, 0)
	sizing.Mem.Confidence = schemas.ConfidenceUnknown
	if got, _ := planAll(mustRead(t, "#SBATCH --mem=64G\n"), sizing); got != "#SBATCH --mem=64G\n" {
		t.Error(got)
	}
}

func TestAValueFromTheCommandLineIsNotEditedInTheScript(t *testing.T) {
	d := mustRead(t, shebang+"#SBATCH --mem=8G -t 600\n", "--mem=16G", "--time=10:00:00")
	plan := d.Plan([]*schemas.Sizing{recommending(1024, 3600, 0)})[0]
	if fmt.Sprint(plan.Options) != "[--mem=1G --time=1:00:00]" || len(plan.Edits) != 1 || plan.Edits[0].New[0] != "#SBATCH --mem=8G -t 60" {
		t.Errorf("got %+v", plan)
	}
}
