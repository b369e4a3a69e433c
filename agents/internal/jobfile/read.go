package jobfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"gpucast/agents/internal/scan"
	"gpucast/agents/internal/slurm"
	"gpucast/schemas"
)

var (
	objectLine = regexp.MustCompile(`(?im)^\s*\{.*"job[_ -]?id"\s*:`)
	// A list of objects, or objects spread over lines.
	document = regexp.MustCompile(`(?is)^\s*(\[\s*\{|\{\s*\n).*"job[_ -]?id"\s*:`)

	stringOrNaN = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN`)
)

// IsJSON reports whether the file is a job file in JSON.
func IsJSON(f *scan.File) bool { return objectLine.MatchString(f.Head) || document.MatchString(f.Head) }

// FindTable returns the file as a job file in CSV, or nil.
func FindTable(f *scan.File) *scan.Table {
	return f.FindTable(func(columns, _ []string) bool {
		return slices.Contains(columns, "job_id") || slices.Contains(columns, "jobid")
	})
}

// ReadTable reads a job file in CSV.
func ReadTable(f *scan.File, table *scan.Table) []*schemas.Job {
	if !slices.Contains(table.Columns, "submit") && !slices.Contains(table.Columns, "start") {
		f.Fail(errors.New("it has a job id column, but neither a submit nor a start column"))
	}
	if !slices.Contains(table.Columns, "gpus") && (slices.Contains(table.Columns, "alloc_tres") || slices.Contains(table.Columns, "req_tres")) {
		f.Fail(errors.New("it looks like sacct output with renamed columns; keep sacct's own names, such as JobID and AllocTRES"))
	}
	r := reader{file: f, unknown: map[string]bool{}}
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
	r := reader{file: f, unknown: map[string]bool{}}
	switch {
	case !document.MatchString(f.Head):
		for line, ok := f.Next(); ok; line, ok = f.Next() {
			if text := strings.Trim(line.Text, " \t\ufeff\u001a"); text != "" {
				r.addJSON([]byte(text), line.Number)
			}
		}
	case strings.TrimSpace(f.Head)[0] == '[':
		f.Fail(f.JSON().Array(r.addJSON))
	default:
		for stream := f.JSON(); stream.More() && f.Err() == nil; {
			raw, line, err := stream.Raw()
			f.Fail(err)
			if err == nil {
				r.addJSON(raw, line)
			}
		}
	}
	return r.finish()
}

type reader struct {
	file *scan.File
	jobs []*schemas.Job
	// lines has each job's line.
	lines   []int
	unknown map[string]bool
}

func (r *reader) addJSON(raw json.RawMessage, line int) {
	if err := scan.CheckJSON(raw); err != nil {
		r.file.Skip(line, err)
		return
	}
	// Python writes a missing number as NaN, which JSON does not have.
	if bytes.Contains(raw, []byte("NaN")) {
		raw = stringOrNaN.ReplaceAllFunc(raw, func(token []byte) []byte {
			if token[0] == '"' {
				return token
			}
			return []byte("null")
		})
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	var object map[string]any
	if err := decoder.Decode(&object); err != nil || decoder.More() {
		cause := fmt.Errorf("it is not one JSON object: %s", scan.Quote(string(raw)))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			cause = fmt.Errorf("%w: %w", cause, syntax)
		}
		r.file.Skip(line, cause)
		return
	}
	values := make(map[string]string, len(object))
	nested := map[string]bool{}
	for name, value := range object {
		column := scan.Column(name)
		if _, repeated := values[column]; repeated {
			r.file.Skip(line, errors.New("two of its fields differ only in spelling"))
			return
		}
		text, isPlain := plainText(value)
		values[column] = text
		if !isPlain {
			nested[column] = true
		}
	}
	r.add(line, values, nested)
}

// plainText returns a JSON value as the text that a CSV cell would hold, or false for an object.
func plainText(value any) (string, bool) {
	switch v := value.(type) {
	case nil:
		return "", true
	case map[string]any:
		return "", false
	case []any:
		items := make([]string, len(v))
		for i, item := range v {
			var isPlain bool
			items[i], isPlain = plainText(item)
			if !isPlain {
				return "", false
			}
		}
		return strings.Join(items, ","), true
	default:
		return fmt.Sprint(v), true
	}
}

// add reads one row's values by column. nested marks those that were JSON objects.
func (r *reader) add(line int, values map[string]string, nested map[string]bool) {
	const maxUnknownNames = 20
	if id, found := values["jobid"]; found && values["job_id"] == "" {
		values["job_id"] = id
		delete(values, "jobid")
	}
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
	if len(r.unknown) > 0 {
		r.file.Note("these fields are not used: " + strings.Join(slices.Sorted(maps.Keys(r.unknown)), ", "))
	}
	return r.file.DropStrayJobs(r.jobs, r.lines)
}
