package sacct

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpucast/agents/internal/scan"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// A row gives a column's value by its name in lower case, and says whether the export has that column.
type row func(column string) (string, bool)

// get returns the first of the columns' values that is not empty.
func (r row) get(columns ...string) string {
	for _, column := range columns {
		if value, _ := r(column); value != "" {
			return value
		}
	}
	return ""
}

// An attempt is a job row and the step rows that belong to it.
type attempt struct {
	job   *schemas.Job
	line  int
	steps []step
	// cpuTimeS is that of the job's own row, or 0.
	cpuTimeS float64
	// ownUsage stands in for steps where there are none. It is nil unless the job's own row has a peak.
	ownUsage *step
	// fromSteps is true when the export has no row for the job itself.
	fromSteps bool
}

// A builder turns rows, from text or from JSON, into jobs.
type builder struct {
	file     *scan.File
	attempts []*attempt
	// latest is each id's latest attempt, or nil if its row was skipped.
	latest map[string]*attempt
	// repeated has the ids with several attempts.
	repeated map[string]bool
	// above is the id of the last job row, or "" if it was skipped.
	above string
}

func newBuilder(f *scan.File) *builder {
	return &builder{file: f, latest: map[string]*attempt{}, repeated: map[string]bool{}}
}

// lose notes that a row with this id could not be read. The steps of a lost job
// must not go to an earlier attempt, and a job with a lost step has no known peak.
func (b *builder) lose(id string) {
	id, _, isStep := strings.Cut(id, ".")
	if !isStep {
		b.latest[strings.Clone(id)] = nil
		b.above = ""
	} else if a := b.latest[id]; a != nil {
		a.steps = append(a.steps, step{unread: true})
	}
}

// addRow returns the job that the row made, or nil if it was a step or a bad row.
func (b *builder) addRow(line int, r row) *schemas.Job {
	fullID := r.get("jobid", "jobidraw")
	if strings.HasSuffix(fullID, "+") && !strings.Contains(fullID, ".") {
		fullID = cmp.Or(r.get("jobidraw"), fullID)
	}
	fullID = mendNumber(b.mendStepID(fullID, r), r)
	id, stepName, isStep := strings.Cut(fullID, ".")
	var job *schemas.Job
	var err error
	switch {
	case !jobID.MatchString(fullID) && !strings.Contains(fullID, "_["):
		err = fmt.Errorf("%s is not a job id", scan.Quote(fullID))
	case strings.HasSuffix(id, "+"):
		err = fmt.Errorf("the job id %s is cut short; export with -P", scan.Quote(id))
	case isStep && !strings.Contains(id, "["):
		err = b.addStep(line, id, stepName, r)
	default:
		job, err = b.addJob(line, fullID, r)
	}
	if !b.file.Count(line, err) {
		b.lose(fullID)
		return nil
	}
	return job
}

// mendStepID returns the id of a step that sacct cut short before its dot, and any other id as it is.
// sacct prints a job's steps right under it.
func (b *builder) mendStepID(id string, r row) string {
	start, cut := strings.CutSuffix(id, "+")
	if !cut || b.above == "" || !strings.HasPrefix(b.above, start) {
		return id
	}
	// Only a step has a measured use, and only a job has a user and a partition.
	_, hasUser := r("user")
	_, hasPartition := r("partition")
	name := r.get("jobname")
	named := slices.Contains([]string{"batch", "extern", "interactive"}, name)
	measured := r.get("maxrss", "tresusageintot", "tresusageinmax") != ""
	ownerless := r.get("user", "partition") == "" && (hasUser || hasPartition || named)
	switch {
	case !measured && !ownerless:
		return id
	case named:
		return b.above + "." + name
	}
	// Only the kind of a numbered step matters, not its number.
	return b.above + ".0"
}

func (b *builder) add(a *attempt) {
	b.above = a.job.JobId
	if b.latest[b.above] != nil {
		b.repeated[b.above] = true
	}
	b.attempts, b.latest[a.job.JobId] = append(b.attempts, a), a
	// A step whose own id was cut names its job by the raw id.
	if raw := a.job.RawId; raw != "" && b.latest[raw] == nil {
		b.latest[raw] = a
	}
}

func (b *builder) addJob(line int, id string, r row) (*schemas.Job, error) {
	job, err := readJob(b.file, line, id, r)
	if err != nil {
		return nil, err
	}
	a := &attempt{job: job, line: line}
	// Some releases print a job's only step in the job's own row, and so do exports that someone has merged.
	if r.get("maxrss", "tresusageintot", "tresusageinmax") == "" {
		a.cpuTimeS = readCPUTime(b.file, line, r, "")
	} else {
		usage, err := readStep(b.file, line, "0", r)
		if err != nil {
			return nil, err
		}
		a.ownUsage, a.cpuTimeS = &usage, usage.cpuTimeS
	}
	b.add(a)
	return job, nil
}

func (b *builder) addStep(line int, id, name string, r row) error {
	s, err := readStep(b.file, line, name, r)
	if err != nil {
		return err
	}
	a, seen := b.latest[id]
	if seen && a == nil {
		return errors.New("its job's row was skipped")
	}
	if a != nil {
		if err := cmp.Or(scan.CheckStep(a.job, "start", s.startMs), scan.CheckStep(a.job, "end", s.endMs)); err != nil {
			return err
		}
	}
	if a == nil || a.fromSteps {
		job, err := readJob(b.file, line, id, r)
		if err != nil {
			return err
		}
		if a == nil {
			job.Name = ""
			a = &attempt{job: job, line: line, fromSteps: true}
			b.add(a)
		}
		widen(a.job, job)
	}
	// Elsewhere a repeated step comes after a repeated job row.
	if !a.fromSteps || !slices.ContainsFunc(a.steps, func(t step) bool { return t.name == s.name && t.startMs == s.startMs }) {
		// Most jobs have two or three steps, and append would leave room for more in each of millions.
		if n := len(a.steps); n < 4 {
			a.steps = append(make([]step, 0, n+1), a.steps...)
		}
		a.steps = append(a.steps, s)
	}
	return nil
}

// widen stretches a job that is known only from its steps over one more of them.
func widen(job, step *schemas.Job) {
	if step.ArrivalMs() < job.ArrivalMs() {
		job.SubmitMs = step.SubmitMs
		job.EligibleMs = step.EligibleMs
		job.StartMs = step.StartMs
	}
	if job.EndMs != nil && (step.EndMs == nil || *step.EndMs > *job.EndMs) {
		job.EndMs, job.State = step.EndMs, step.State
	}
}

// finish adds what each job's steps show, and returns the jobs with their lines.
// mayIncludeCache says whether this Slurm's MaxRSS may count page cache.
func (b *builder) finish(mayIncludeCache bool) (jobs []*schemas.Job, lines []int) {
	b.regroup()
	jobs = make([]*schemas.Job, len(b.attempts))
	lines = make([]int, len(b.attempts))
	fromSteps, ofOneTask := 0, 0
	for i, a := range b.attempts {
		if len(a.steps) == 0 && a.ownUsage != nil {
			a.steps = []step{*a.ownUsage}
		}
		setPeaks(a.job, a.steps, mayIncludeCache)
		setCPUTime(a.job, a.cpuTimeS, a.steps)
		setTasks(a.job, a.steps)
		if a.job.PeakMem.GetOfOneTask() {
			ofOneTask++
		}
		jobs[i], lines[i] = a.job, a.line
		a.steps = nil
		if a.fromSteps {
			fromSteps++
		}
	}
	if fromSteps > 0 {
		b.file.Note(fmt.Sprintf("%s had step rows but no job row, so times and sizes come from the steps", units.Count(fromSteps, "job")))
	}
	if ofOneTask > 0 {
		b.file.Note(fmt.Sprintf("MaxRSS is the peak of one task, and %s may have run several at once, so memory is not cut on those figures; "+
			"export with the columns NTasks and TRESUsageInTot", units.Count(ofOneTask, "job")))
	}
	return jobs, lines
}

// ReadRows reads rows that Slurm has just listed, and that are already split. Each is keyed by sacct's columns in lower case.
func ReadRows(f *scan.File, rows []map[string]string, mayIncludeCache bool) []*schemas.Job {
	b := newBuilder(f)
	for i, cells := range rows {
		b.addRow(i+1, func(column string) (string, bool) {
			value, found := cells[column]
			return strings.TrimSpace(value), found
		})
	}
	jobs, lines := b.finish(mayIncludeCache)
	var kept []*schemas.Job
	for i, job := range jobs {
		err := f.CheckLiveJob(job)
		if err != nil {
			// Nobody can look the line up in a command's output.
			err = fmt.Errorf("job %s: %w", job.JobId, err)
		}
		if f.Recount(lines[i], err) {
			kept = append(kept, job)
		}
	}
	return kept
}
