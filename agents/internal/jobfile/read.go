package jobfile

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"gpucast/agents/internal/scan"
	"gpucast/agents/internal/slurm"
	"gpucast/schemas"
)

// IsJSON reports whether the file is a job file in JSON.
func IsJSON(f *scan.File) bool { return isJobFile(f.ObjectColumns()) }

// FindTable returns the file as a job file in CSV, or nil.
func FindTable(f *scan.File) *scan.Table {
	return f.FindTable(func(columns, _ []string) bool { return isJobFile(columns) })
}

// ReadTable reads a job file in CSV.
func ReadTable(f *scan.File, table *scan.Table) []*schemas.Job {
	if !HasTimes(table.Columns) {
		f.Fail(errors.New("it has a job id column, but neither a submit nor a start column; name one, as in --column queued=submit"))
	}
	if !has(table.Columns, "gpus") && (slices.Contains(table.Columns, "alloc_tres") || slices.Contains(table.Columns, "req_tres")) {
		f.Fail(errors.New("it looks like sacct output with renamed columns; keep sacct's own names, such as JobID and AllocTRES"))
	}
	r := reader{file: f, unknown: map[string]bool{}, renamed: map[string]string{}}
	for row := range table.Rows() {
		values := make(map[string]string, len(row.Cells))
		for i, cell := range row.Cells {
			values[table.Columns[i]] = cell
		}
		r.add(row.Line, values, nil)
	}
	return r.finish()
}

// ReadJSON reads a job file in JSON Lines, or one JSON list of the same objects.
func ReadJSON(f *scan.File) []*schemas.Job {
	r := reader{file: f, unknown: map[string]bool{}, renamed: map[string]string{}}
	f.EachObject(func(o scan.Object) { r.add(o.Line, o.Values, o.Nested) })
	return r.finish()
}

type reader struct {
	file *scan.File
	jobs []*schemas.Job
	// lines has each job's line.
	lines   []int
	unknown map[string]bool
	// renamed has the field that each other name stood for.
	renamed map[string]string
}

// add reads one row's values by column. nested marks those that were JSON objects.
func (r *reader) add(line int, values map[string]string, nested map[string]bool) {
	const maxUnknownNames = 20
	r.rename(values)
	p := parsed{file: r.file, job: &schemas.Job{}}
	var errs scan.Fields
	for _, field := range fields {
		text := values[field.name]
		delete(values, field.name)
		if field.name != scriptField {
			text = strings.TrimSpace(text)
		}
		if nested[field.name] {
			errs.Check(field.name, errors.New("it is an object, not a value"))
		} else if text != "" {
			errs.Check(field.name, field.read(&p, text))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if name != "" && len(r.unknown) < maxUnknownNames {
			r.unknown[scan.Quote(name)] = true
		}
	}
	_, err := slurm.SetArray(p.job)
	errs.Check("job_id", err)
	if errs.Err == nil {
		r.file.SetTimes(p.job, line, p.times)
		errs.Err = p.job.Validate()
	}
	if r.file.Count(line, errs.Err) {
		r.jobs = append(r.jobs, p.job)
		r.lines = append(r.lines, line)
	}
}

func (r *reader) finish() []*schemas.Job {
	r.noteNames()
	return r.file.DropStrayJobs(r.jobs, r.lines)
}
