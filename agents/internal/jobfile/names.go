package jobfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpucast/agents/internal/scan"
)

// otherNames has what other tools call a field, the likeliest first. Memory has none, since its unit would be a guess.
var otherNames = map[string][]string{
	"job_id":       {"jobid", "id_job", "job_number", "job", "id"},
	"user":         {"username", "user_name", "owner", "user_id", "id_user", "uid"},
	"account":      {"project"},
	"name":         {"job_name", "jobname"},
	"partition":    {"queue", "partition_name"},
	"submit":       {"submit_time", "submittime", "time_submit", "submission_time", "submitted", "submitted_at", "submitted_time"},
	"eligible":     {"eligible_time", "time_eligible"},
	"start":        {"start_time", "starttime", "time_start", "started", "started_at"},
	"end":          {"end_time", "endtime", "time_end", "ended", "ended_at", "finish_time", "finished", "finished_at", "completion_time"},
	"state":        {"job_state", "status"},
	"nodes":        {"num_nodes", "node_num", "node_count", "nnodes", "nodes_alloc", "nodes_req"},
	"node_list":    {"nodelist"},
	"cpus":         {"num_cpus", "cpu_num", "cpu_count", "ncpus", "cores", "cpus_req", "processors_req"},
	"gpus":         {"num_gpus", "gpu_num", "gpu_count", "ngpus", "n_gpus", "gpus_req"},
	"gpu_model":    {"gpu_type"},
	"time_limit_s": {"wallclock_req"},
}

// Fields returns the names of a job file's fields.
func Fields() (names []string) {
	for _, f := range fields {
		names = append(names, f.name)
	}
	return names
}

func has(columns []string, field string) bool {
	return slices.ContainsFunc(columns, func(column string) bool { return column == field || slices.Contains(otherNames[field], column) })
}

// HasTimes reports whether one of the columns is a job's submission or start.
func HasTimes(columns []string) bool { return has(columns, "submit") || has(columns, "start") }

// isJobFile takes a name as plain as "id" for a job's only beside such a time.
func isJobFile(columns []string) bool {
	return slices.Contains(columns, "job_id") || slices.Contains(columns, "jobid") || (has(columns, "job_id") && HasTimes(columns))
}

// rename gives a row's values their fields' own names.
func (r *reader) rename(values map[string]string) {
	for _, field := range fields {
		if _, isThere := values[field.name]; isThere {
			continue
		}
		for _, other := range otherNames[field.name] {
			if value, isThere := values[other]; isThere {
				values[field.name] = value
				delete(values, other)
				r.renamed[other] = field.name
				break
			}
		}
	}
}

func (r *reader) noteNames() {
	var pairs []string
	for _, other := range slices.Sorted(maps.Keys(r.renamed)) {
		pairs = append(pairs, fmt.Sprintf("%s as %s", scan.Quote(other), r.renamed[other]))
	}
	if len(pairs) > 0 {
		r.file.Note("it reads " + strings.Join(pairs, ", "))
	}
	if len(r.unknown) > 0 {
		r.file.Note("these fields are not used: " + strings.Join(slices.Sorted(maps.Keys(r.unknown)), ", ") + "; --column NAME=FIELD says what one is")
	}
}
