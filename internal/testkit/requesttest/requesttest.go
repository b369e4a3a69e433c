// Package requesttest makes up batch scripts and manifests in the many ways that people write them.
// Each is one that its scheduler accepts, on nodes with 8 CPUs, 16 GiB and 2 GPUs.
package requesttest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

func pick(r *rand.Rand, choices ...string) string { return choices[r.IntN(len(choices))] }

// Script returns a batch script.
func Script(r *rand.Rand) string {
	lines := []string{"#!/bin/bash", pick(r, "", "# Written by René.", "##SBATCH --mem=1T")}
	switch r.IntN(10) {
	case 0:
		lines = append(lines, "#PBS -N fit -j oe", pick(r, "#PBS -l mem=8gb,walltime=48:00:00", "#PBS -l nodes=1:ppn=2,mem=9000mb", "#PBS -l walltime=9:00:00"))
	case 1:
		lines = append(lines, "#BSUB -J fit", pick(r, "#BSUB -M 4GB -W 600", "#BSUB -M 4000000", "#BSUB -W 900"))
	case 2:
		// A component passes --mem on, and sbatch refuses that beside the other kinds.
		lines = slices.Concat(lines, directives(r, false), []string{"#SBATCH hetjob"}, directives(r, false))
	default:
		lines = append(lines, directives(r, true)...)
	}
	lines = append(lines, "", pick(r, "python fit.py --mem 3 # café", "srun python fit.py", "srun --mem=2G -c2 ./fit", "set -e\n#SBATCH --mem=3G\n./fit"))
	return strings.Join(lines, "\n") + "\n"
}

func directives(r *rand.Rand, anyKindOfMem bool) []string {
	gpus := pick(r, "", "--gres=gpu:1", "--gpus 2", "--gpus-per-node=a100:1")
	mem := []string{"", "--mem=8G", "--mem 7000", `--mem="6gb"`, "--mem=1G --mem=9000M", "--mem=0"}
	if anyKindOfMem {
		mem = append(mem, "--mem-per-cpu=2G", "--mem-per-c 1500")
	}
	if anyKindOfMem && gpus != "" {
		mem = append(mem, "--mem-per-gpu=5G")
	}
	options := []string{
		gpus, pick(r, mem...), pick(r, "", "-J fit", "--job='é fit'"),
		pick(r, "", "-t 600", "--time=2-00:00:00", "-t48:00:00", "--time 1-12"),
		pick(r, "", "-c4", "--cpus-per-task 3", "--cpus-per-t=2"),
		pick(r, "", "", "-n1", "-N1 --ntasks=2", "--nodes=2 --ntasks-per-node=1"),
	}
	r.Shuffle(len(options), func(i, j int) { options[i], options[j] = options[j], options[i] })
	var lines []string
	for _, option := range options {
		switch last := len(lines) - 1; {
		case option == "":
		case last >= 0 && !strings.Contains(lines[last], " # ") && r.IntN(3) == 0:
			lines[last] += " " + option
		default:
			lines = append(lines, "#SBATCH"+pick(r, " ", "\t", "   ")+option+pick(r, "", "", "  # was --mem=1G, café"))
		}
	}
	return lines
}

// Manifest returns one or two documents of Kubernetes' own kinds.
func Manifest(r *rand.Rand) string {
	text := pick(r, "", "# René's job\n", "---\n") + object(r, "first")
	if r.IntN(4) == 0 {
		text += "---\n" + object(r, "second")
	}
	return text
}

func indent(text string, spaces int) string {
	var indented strings.Builder
	for line := range strings.Lines(text) {
		indented.WriteString(strings.Repeat(" ", spaces) + line)
	}
	return indented.String()
}

func object(r *rand.Rand, name string) string {
	spec := "containers:\n" + container(r, "main")
	if r.IntN(5) == 0 {
		spec += container(r, "helper")
	}
	ending := "restartPolicy: Never\n" + pick(r, "", "activeDeadlineSeconds: 86400 # a day\n")
	head := func(version, kind string) string {
		return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata:\n  name: %s\nspec:\n", version, kind, name)
	}
	switch r.IntN(4) {
	case 0:
		return head("v1", "Pod") + indent(spec+ending, 2)
	case 1:
		return head("batch/v1", "Job") + "  parallelism: 2\n  template:\n    spec:\n" + indent(ending+spec, 6)
	case 2:
		return head("batch/v1", "CronJob") + "  schedule: 0 0 1 1 *\n  jobTemplate:\n    spec:\n      template:\n        spec:\n" + indent(spec+ending, 10)
	}
	return head("apps/v1", "Deployment") + "  selector: {matchLabels: {app: fit}}\n  template:\n    metadata: {labels: {app: fit}}\n    spec:\n" + indent(spec, 6)
}

func container(r *rand.Rand, name string) string {
	anchor := fmt.Sprint(name, r.Uint32())
	resources := pick(r,
		"",
		"resources: {}\n",
		"resources:\n  limits:\n    nvidia.com/gpu: 1\n",
		"resources:\n  requests:\n    memory: 32Gi # café\n    cpu: \"8\"\n  limits:\n    memory: 32Gi\n    cpu: \"8\"\n",
		"resources:\n  requests: {cpu: 500m, memory: '2Gi'}\n  limits: {cpu: 2, memory: 64G}\n",
		"resources: {requests: {memory: \"20000Mi\", cpu: 6}}\n",
		"resources:\n  limits: {memory: 17179869184}\n",
		"resources:\n  requests: &"+anchor+"\n    memory: 16Gi\n  limits: *"+anchor+"\n",
	)
	command := pick(r, "command: [python, fit.py, é]\n", "command:\n- sh\n- -c\n- |\n  echo memory: 1Gi\n  ./fit\n")
	return "- name: " + name + "\n  image: example/fit\n" + indent(pick(r, command+resources, resources+command), 2)
}
