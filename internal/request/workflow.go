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

// A WorkflowConfig gathers the lines that give workflows' rules and processes what their sizings recommend.
// Such a job's script is made anew for each task, so an edit there would not last. The zero value is ready to use.
type WorkflowConfig struct{ resources, threads, processes []string }

// A ConfigFile is some lines, and where they go.
type ConfigFile struct {
	Where string
	Lines []string
}

// Add adds a job's step, with a remark unless that is empty. It reports whether the job is of a step that has anything to change.
func (c *WorkflowConfig) Add(job *schemas.Job, sizing *schemas.Sizing, remark string) bool {
	want := wantedOf(job, sizing)
	memMiB, minutes := ceilDiv(want.memBytes, units.MiB), ceilDiv(want.timeS, 60)
	add := func(lines *[]string, amount int64, format string) {
		if amount > 0 {
			*lines = append(*lines, fmt.Sprintf(format, amount))
		}
	}
	comment := func(mark string) string {
		if remark == "" {
			return ""
		}
		return "  " + mark + " " + remark
	}
	rule, isRule := workload.Rule(job.WorkloadKey)
	process, isProcess := workload.Process(job.WorkloadKey)
	switch {
	case memMiB+minutes+want.cpus == 0:
		return false
	case isRule && stepName.MatchString(rule):
		if memMiB+minutes > 0 {
			c.resources = append(c.resources, "  "+rule+":"+comment("#"))
		}
		add(&c.resources, memMiB, "    mem_mb: %d")
		add(&c.resources, minutes, "    runtime: %d")
		add(&c.threads, want.cpus, "  "+rule+": %d")
	case isProcess && stepName.MatchString(process):
		// A job's name has "_" both for itself and for the ":" between nested workflows.
		c.processes = append(c.processes, "  withName: '"+strings.ReplaceAll(process, "_", "[_:]")+"' {"+comment("//"))
		// A retry still gets more.
		add(&c.processes, memMiB, "    memory = { %d.MB * task.attempt }")
		add(&c.processes, minutes, "    time = { %d.min * task.attempt }")
		add(&c.processes, want.cpus, "    cpus = %d")
		c.processes = append(c.processes, "  }")
	default:
		return false
	}
	return true
}

// Files returns those that have any lines.
func (c *WorkflowConfig) Files() (files []ConfigFile) {
	under := func(key string, lines []string) []string {
		if len(lines) == 0 {
			return nil
		}
		return append([]string{key}, lines...)
	}
	if lines := append(under("set-resources:", c.resources), under("set-threads:", c.threads)...); len(lines) > 0 {
		files = append(files, ConfigFile{"your Snakemake profile's config.yaml", lines})
	}
	if len(c.processes) > 0 {
		files = append(files, ConfigFile{"nextflow.config", append(under("process {", c.processes), "}")})
	}
	return files
}
