// Package nextflow reads the trace file of `nextflow run -with-trace`, with or without trace.raw, as jobs.
package nextflow

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpucast/agents/internal/scan"
	"gpucast/internal/workload"
	"gpucast/schemas"
)

// FindTable returns the file as a trace, or nil.
func FindTable(f *scan.File) *scan.Table {
	return f.FindTable(func(columns, _ []string) bool {
		return hasAny(columns, "task_id", "hash", "native_id", "process") && hasAny(columns, "realtime", "peak_rss", "%cpu")
	})
}

func hasAny(columns []string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(columns, name) })
}

// Read returns a job for each task.
func Read(f *scan.File, table *scan.Table) []*schemas.Job {
	for _, needed := range [][]string{{"process", "name"}, {"submit", "start"}, {"status"}, {"hash", "task_id"}} {
		if !hasAny(table.Columns, needed...) {
			f.Fail(fmt.Errorf("this Nextflow trace has no %s column; add it to trace.fields", strings.Join(needed, " or ")))
		}
	}
	if !hasAny(table.Columns, "memory") {
		f.Note("it does not say what its tasks asked for; add memory, cpus and time to trace.fields")
	}
	var jobs []*schemas.Job
	var lines []int
	for row := range table.Rows() {
		job, err := readTask(f, row)
		if f.Count(row.Line, err) {
			jobs = append(jobs, job)
			lines = append(lines, row.Line)
		}
	}
	return f.DropStrayJobs(jobs, lines)
}

func readTask(f *scan.File, row scan.Row) (*schemas.Job, error) {
	get := func(column string) string {
		if text := row.Get(column); text != "-" {
			return strings.Clone(text)
		}
		return ""
	}
	var fields scan.Fields
	size := func(column string) *int64 {
		return scan.Positive(scan.Take[*int64](&fields, column)(f.Bytes(get(column), 1)))
	}
	lengthMs := func(column string) *int64 { return scan.Take[*int64](&fields, column)(readLength(f, get(column))) }
	stamp := func(column string) scan.Stamp { return scan.Take[scan.Stamp](&fields, column)(f.Time(get(column))) }

	process, _, _ := strings.Cut(cmp.Or(get("process"), get("name")), " (")
	// A hash is the same in a resumed run's trace, where the task's number is not.
	job := &schemas.Job{
		JobId: cmp.Or(get("hash"), get("task_id")), Name: process, WorkloadKey: workload.OfProcess(process), Partition: get("queue"), Nodes: new(int32(1)),
		MemRequestBytes: size("memory"), Cpus: scan.Take[*float64](&fields, "cpus")(f.Number(get("cpus"))),
		State: scan.Take[string](&fields, "status")(stateOf(get("status"), get("exit"))),
	}
	if limitMs := lengthMs("time"); limitMs != nil && *limitMs >= schemas.SecondMs {
		job.TimeLimitS = new(*limitMs / schemas.SecondMs)
	}
	if peak := size("peak_rss"); peak != nil {
		job.PeakMem = &schemas.Peak{Bytes: *peak, Source: schemas.SourceFile}
	}
	ranMs := lengthMs("realtime")
	percent := scan.Take[*float64](&fields, "%cpu")(f.Number(strings.TrimSuffix(get("%cpu"), "%")))
	if ranMs != nil && percent != nil && *percent > 0 {
		job.CpuTimeS = new(*percent / 100 * float64(*ranMs) / float64(schemas.SecondMs))
	}
	times := complete(scan.Lifecycle{Submit: stamp("submit"), Start: stamp("start"), End: stamp("complete")}, lengthMs("duration"), ranMs)
	if fields.Err != nil {
		return nil, fields.Err
	}
	f.SetTimes(job, row.Line, times)
	return job, job.Validate()
}

// complete works out the times that the default fields leave out.
func complete(times scan.Lifecycle, sinceSubmitMs, ranMs *int64) scan.Lifecycle {
	var none scan.Stamp
	if times.End == none && times.Submit != none && sinceSubmitMs != nil {
		times.End = scan.At(times.Submit.Early + *sinceSubmitMs)
	}
	if times.End == none && times.Start != none && ranMs != nil {
		times.End = scan.At(times.Start.Early + *ranMs)
	}
	// Both lengths are rounded, so the start could come out before the submission.
	if times.Start == none && times.End != none && ranMs != nil {
		times.Start = scan.At(max(times.Submit.Early, times.End.Early-*ranMs))
	}
	return times
}

// killedStatus is the exit status after SIGKILL, with which a memory limit ends a task.
const killedStatus = "137"

func stateOf(status, exit string) (string, error) {
	switch strings.ToUpper(status) {
	case "COMPLETED", "CACHED":
		return schemas.StateCompleted, nil
	case "FAILED":
		if exit == killedStatus {
			return schemas.StateOutOfMemory, nil
		}
		return schemas.StateFailed, nil
	case "ABORTED":
		return schemas.StateCancelled, nil
	case "RUNNING":
		return schemas.StateRunning, nil
	case "NEW", "SUBMITTED":
		return schemas.StatePending, nil
	}
	return "", errors.New(scan.Quote(status) + " is not one of Nextflow's")
}

var wholeDays = regexp.MustCompile(`^(\d{1,4})d`)

// readLength reads milliseconds, or a length like "1d 2h 3m 4.5s". It returns nil for none.
func readLength(f *scan.File, text string) (*int64, error) {
	if ms, err := scan.Whole[int64](f, text); err == nil {
		return ms, nil
	}
	rest := strings.NewReplacer(" ", "", ",", ".").Replace(text)
	// time.ParseDuration knows no days.
	days := 0
	if m := wholeDays.FindStringSubmatch(rest); m != nil {
		days, _ = strconv.Atoi(m[1]) // The pattern admits only digits.
		rest = cmp.Or(rest[len(m[0]):], "0s")
	}
	length, err := time.ParseDuration(rest)
	if err != nil || length < 0 {
		return nil, errors.New(scan.Quote(text) + " is not a length of time like 1h 2m 3s")
	}
	return new(int64(days)*schemas.DayMs + length.Milliseconds()), nil
}
