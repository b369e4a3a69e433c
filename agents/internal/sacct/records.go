package sacct

import (
	"fmt"
	"slices"
	"strings"

	"gpucast/agents/internal/scan"
	"gpucast/schemas"
)

// IsRecords reports whether the file is sacct's text output as JSON objects, such as pandas writes.
func IsRecords(f *scan.File) bool {
	columns := slices.DeleteFunc(f.ObjectColumns(), func(column string) bool { return strings.HasPrefix(column, "unnamed:") })
	return (slices.Contains(columns, "jobid") || slices.Contains(columns, "jobidraw")) && !slices.ContainsFunc(columns, foreign)
}

// ReadRecords reads those.
func ReadRecords(f *scan.File) []*schemas.Job {
	if columns := f.ObjectColumns(); !slices.Contains(columns, "submit") && !slices.Contains(columns, "start") {
		f.Fail(errNoTimes)
	}
	b := newBuilder(f)
	f.EachObject(func(o scan.Object) {
		b.addRow(o.Line, func(column string) (string, bool) {
			value, found := o.Values[column]
			return strings.TrimSpace(value), found
		})
	})
	return f.DropStrayJobs(b.finish(true))
}

var errNoTimes = fmt.Errorf("this sacct output has neither a Submit nor a Start column, so its jobs have no times; export with:\n  %s", Command)
