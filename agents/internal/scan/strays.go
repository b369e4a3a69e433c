package scan

import (
	"fmt"
	"slices"
	"time"

	"gpucast/schemas"
)

// A stray time is far from all the others in its file: a wrong clock, a typing
// mistake, or a program's mark for "no value". A replay would follow it, so its row is a bad row.

const (
	yearMs = 365 * schemas.DayMs
	// minReachMs is less than a year, so that a date with the wrong year is caught in a file of some weeks.
	minReachMs = 300 * schemas.DayMs
	// Up to one time in strayShare, and at most maxStrays, can be strays at each end. More are another export.
	strayShare = 20
	maxStrays  = 10
	// neverMs is so far after the median that any number of times there are strays.
	neverMs = 50 * yearMs
	// maxLifeMs is the longest that a job is believed to have waited or run.
	maxLifeMs = 3 * yearMs
	// maxOverrunMs is how far a job is believed to outlast both its time limit and the rest of its file.
	maxOverrunMs = 30 * schemas.DayMs
	// maxAheadMs allows for times that were read in the wrong zone.
	maxAheadMs = 2 * schemas.DayMs
)

// Core returns sorted times without the few at each end that could be strays.
func Core(sortedMs []int64) []int64 {
	if len(sortedMs) < 3 {
		return sortedMs
	}
	few := min(max(1, len(sortedMs)/strayShare), maxStrays)
	return sortedMs[few : len(sortedMs)-few]
}

// Bulk returns the first and last of some sorted times, of which there must be one. It leaves
// out a few at either end that a silence of more than reachMs parts from the rest.
func Bulk(sortedMs []int64, reachMs int64) (firstMs, lastMs int64) {
	first := (len(sortedMs) - len(Core(sortedMs))) / 2
	last := len(sortedMs) - 1 - first
	for first > 0 && sortedMs[first]-sortedMs[first-1] <= reachMs {
		first--
	}
	for last < len(sortedMs)-1 && sortedMs[last+1]-sortedMs[last] <= reachMs {
		last++
	}
	return sortedMs[first], sortedMs[last]
}

// A Period is when a file's rows lie, apart from its strays.
type Period struct {
	firstMs, lastMs int64
	// reachMs is how far outside the period a time may be.
	reachMs int64
	// nowMs is as in [Options].
	nowMs int64
}

// Period returns the period of the rows with these times, which it sorts.
func (f *File) Period(timesMs []int64) Period {
	if len(timesMs) == 0 {
		return Period{}
	}
	slices.Sort(timesMs)
	medianMs := timesMs[(len(timesMs)-1)/2]
	believable, _ := slices.BinarySearch(timesMs, medianMs+neverMs)
	timesMs = timesMs[:believable]
	core := Core(timesMs)
	// A sparse history of many years has long silences of its own.
	p := Period{reachMs: max(minReachMs, core[len(core)-1]-core[0]), nowMs: f.options.NowMs}
	p.firstMs, p.lastMs = Bulk(timesMs, p.reachMs)
	return p
}

// Check returns an error if a field's time is a stray.
func (p Period) Check(field string, ms int64) error {
	switch {
	case ms < p.firstMs-p.reachMs || ms > p.lastMs+p.reachMs:
		return fmt.Errorf("%s is %s", dated(field, ms), p.Distance(ms))
	case p.nowMs != 0 && ms > p.nowMs+maxAheadMs:
		return fmt.Errorf("%s is in the future", dated(field, ms))
	}
	return nil
}

// Distance says how far a time is outside the period.
func (p Period) Distance(ms int64) string {
	if ms > p.lastMs {
		return roughly(ms-p.lastMs) + " after the rest of the file"
	}
	return roughly(p.firstMs-ms) + " before the rest of the file"
}

// CheckJob returns an error if one of the job's times is a stray. An export also lists the jobs
// that were submitted long before its period and lasted into it, and those are sound.
func (p Period) CheckJob(job *schemas.Job) error {
	lastedIntoPeriod := job.EndMs == nil || *job.EndMs >= p.firstMs-p.reachMs
	limitEndMs := job.GetStartMs() + job.GetTimeLimitS()*schemas.SecondMs
	hasLimit := job.StartMs != nil && job.GetTimeLimitS() > 0
	for _, t := range timesOf(job) {
		var err error
		switch {
		case t.ms < p.firstMs && t.ms >= p.firstMs-maxLifeMs && lastedIntoPeriod:
		case t.field == "eligible" && t.ms > job.ArrivalMs() && t.ms <= p.lastMs+maxLifeMs:
			// A begin time may be in the future.
		case t.field == "end" && hasLimit && t.ms > max(p.lastMs, limitEndMs)+maxOverrunMs:
			err = fmt.Errorf("%s is %s, and far past the job's time limit", dated(t.field, t.ms), p.Distance(t.ms))
		default:
			err = p.Check(t.field, t.ms)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// CheckLiveJob returns an error if a job that a scheduler has just listed has a stray time.
// The few rows of one listing show no period, so it is held against the present and its own times.
func (f *File) CheckLiveJob(job *schemas.Job) error {
	if nowMs := f.options.NowMs; nowMs != 0 && job.LastSeenMs() > nowMs+maxAheadMs {
		return fmt.Errorf("%s is in the future", dated("its time", job.LastSeenMs()))
	}
	if lifeMs := job.LastSeenMs() - job.ArrivalMs(); lifeMs > maxLifeMs {
		return fmt.Errorf("%s is %s before %s", dated("submit", job.ArrivalMs()), roughly(lifeMs), dated("its last time", job.LastSeenMs()))
	}
	return nil
}

// CheckStep returns an error if a step's time, which may be 0, is far outside its job's.
func CheckStep(job *schemas.Job, field string, ms int64) error {
	switch {
	case ms == 0:
	case ms < job.ArrivalMs()-minReachMs:
		return fmt.Errorf("%s is %s before the step's job", dated(field, ms), roughly(job.ArrivalMs()-ms))
	case ms > job.LastSeenMs()+maxLifeMs:
		return fmt.Errorf("%s is %s after the step's job", dated(field, ms), roughly(ms-job.LastSeenMs()))
	}
	return nil
}

type namedTime struct {
	field string
	ms    int64
}

// timesOf returns the times that the job has.
func timesOf(job *schemas.Job) []namedTime {
	all := []namedTime{{"submit", job.GetSubmitMs()}, {"start", job.GetStartMs()}, {"end", job.GetEndMs()}, {"eligible", job.GetEligibleMs()}}
	return slices.DeleteFunc(all, func(t namedTime) bool { return t.ms == 0 })
}

// DropStrayJobs skips the jobs that have a stray time, and returns the others. lines has each job's line.
func (f *File) DropStrayJobs(jobs []*schemas.Job, lines []int) []*schemas.Job {
	// Jobs that still wait may have done so for years, and say little of when the file was made.
	var begunMs, waitingMs []int64
	for _, job := range jobs {
		if job.StartMs == nil && job.EndMs == nil {
			waitingMs = append(waitingMs, job.ArrivalMs())
		} else {
			begunMs = append(begunMs, job.ArrivalMs())
		}
	}
	if len(begunMs) < 3 {
		begunMs = append(begunMs, waitingMs...)
	}
	period := f.Period(begunMs)
	kept := jobs[:0]
	for i, job := range jobs {
		if f.Recount(lines[i], period.CheckJob(job)) {
			kept = append(kept, job)
		}
	}
	return kept
}

// dated names a time in a message: "end 2106-02-07".
func dated(field string, ms int64) string {
	return field + " " + time.UnixMilli(ms).UTC().Format(time.DateOnly)
}

func roughly(ms int64) string {
	if ms < 2*yearMs {
		return fmt.Sprintf("%d days", ms/schemas.DayMs)
	}
	return fmt.Sprintf("%d years", ms/yearMs)
}
