package slurm

import (
	"strings"

	"gpucast/schemas"
)

// Accounting does not keep how memory was asked for, nor --exclusive, and the queue cannot always tell. A job's options do.

// CompleteFromOptions sets the kind of the job's memory request and whether it is exclusive, where those are unknown, from options of sbatch.
func CompleteFromOptions(job *schemas.Job, options string) {
	basis := schemas.MemBasis_MEM_BASIS_UNSPECIFIED
	for word := range strings.FieldsSeq(options) {
		option, _, _ := strings.Cut(word, "=")
		// What follows is a command, or the options of a heterogeneous job's next part.
		if option == "--wrap" || word == ":" || word == "hetjob" || word == "packjob" {
			break
		}
		switch {
		case option == "--mem":
			basis = schemas.MemBasis_MEM_BASIS_NODE
		case option == "--mem-per-cpu":
			basis = schemas.MemBasis_MEM_BASIS_CPU
		case option == "--mem-per-gpu":
			basis = schemas.MemBasis_MEM_BASIS_GPU
		case word == "--exclusive":
			// With a value, such as =user, other jobs may still share the node.
			job.Exclusive = true
		}
	}
	if job.MemBasis == schemas.MemBasis_MEM_BASIS_UNSPECIFIED {
		job.MemBasis = basis
	}
}

// CompleteFromScript is [CompleteFromOptions] for the directives of the job's own part of a batch script.
func CompleteFromScript(job *schemas.Job, script string) {
	_, part, _ := HetPart(job)
	var options strings.Builder
	for line := range strings.Lines(script) {
		// sbatch reads no directive below the first command.
		if text := strings.TrimSpace(line); text != "" && text[0] != '#' {
			break
		}
		directive, isDirective := strings.CutPrefix(line, "#SBATCH")
		directive, _, _ = strings.Cut(directive, "#")
		switch word := strings.TrimSpace(directive); {
		case !isDirective:
		case word == "hetjob" || word == "packjob":
			part--
		case part == 0:
			options.WriteString(word + " ")
		}
	}
	CompleteFromOptions(job, options.String())
}
