package request

import (
	"fmt"
	"regexp"
	"strings"

	"gpucast/internal/units"
	"gpucast/internal/workload"
	"gpucast/schemas"
)

// stepName matches the names that can stand in a config as they are.
var stepName = regexp.MustCompile(`^\w+$`)

// WorkflowLines returns the lines that give a workflow's rule or process what its sizing recommends, and where they go.
// Such a job's script is made anew for each task, so an edit there would not last. It returns none for any other job.
func WorkflowLines(job *schemas.Job, sizing *schemas.Sizing) (where string, lines []string) {
	want := wantedOf(job, sizing)
	memMiB, minutes := ceilDiv(want.memBytes, units.MiB), ceilDiv(want.timeS, 60)
	add := func(amount int64, format string) {
		if amount > 0 {
			lines = append(lines, fmt.Sprintf(format, amount))
		}
	}
	if memMiB+minutes+want.cpus == 0 {
		return "", nil
	}
	if rule, is := workload.Rule(job.WorkloadKey); is && stepName.MatchString(rule) {
		if memMiB+minutes > 0 {
			lines = []string{"set-resources:", "  " + rule + ":"}
		}
		add(memMiB, "    mem_mb: %d")
		add(minutes, "    runtime: %d")
		if want.cpus > 0 {
			lines = append(lines, "set-threads:", fmt.Sprintf("  %s: %d", rule, want.cpus))
		}
		return "your Snakemake profile's config.yaml", lines
	}
	if process, is := workload.Process(job.WorkloadKey); is && stepName.MatchString(process) {
		// A job's name has "_" both for itself and for the ":" between nested workflows.
		lines = []string{"process {", "  withName: '" + strings.ReplaceAll(process, "_", "[_:]") + "' {"}
		// A retry still gets more.
		add(memMiB, "    memory = { %d.MB * task.attempt }")
		add(minutes, "    time = { %d.min * task.attempt }")
		add(want.cpus, "    cpus = %d")
		return "nextflow.config", append(lines, "  }", "}")
	}
	return "", nil
}
