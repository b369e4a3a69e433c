package jobs

import (
	"cmp"
	"iter"
	"strings"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// A range such as "9_[1-100]" stands for the tasks that waited when the array was listed. A later
// listing has them as single tasks, or as a smaller range. So only the latest listing's ranges count,
// in whatever order the listings come.

const (
	// maxArrays bounds the arrays whose latest listing is remembered. The longest unchanged go.
	maxArrays = 100_000
	// stateSplit is the state of a range that a later listing has replaced.
	stateSplit = "SPLIT"
)

func isRange(job *schemas.Job) bool { return strings.Contains(job.JobId, "_[") }

// arrayID returns the array that an event lists, or "". That is every event of a range, and a task's submission.
func arrayID(job *schemas.Job) string {
	if id, _, found := strings.Cut(job.JobId, "_["); found {
		return id
	}
	return job.ArrayId
}

// arrayKey tells arrays apart across a wrap of the ids. An array's tasks have its submit time.
func arrayKey(job *schemas.Job) string {
	return jobPrefix(arrayID(job)) + padded(job.ArrivalMs(), timeDigits)
}

// listedMs returns when the event's source listed the array. A live source goes on doing so.
func listedMs(event *schemas.JobEvent) int64 {
	return cmp.Or(event.GetExportedMs(), event.GetKnownUntilMs(), schemas.MaxTimeMs)
}

// followArray retires the ranges that an event replaces. It reports whether the event is itself of a range that has been replaced.
func (o *operator) followArray(timeMs int64, key string, event *schemas.JobEvent) (outdated bool) {
	job := event.Job
	if arrayID(job) == "" {
		return false
	}
	latestMs := o.latestListingMs(job)
	if listedMs(event) <= latestMs {
		return isRange(job) && listedMs(event) < latestMs
	}
	for rangeKey, a := range o.waitingRanges(job) {
		if rangeKey != key && !a.Watched {
			o.retire(timeMs, rangeKey, a)
		}
	}
	o.arrays.Put(arrayKey(job), &state.JobsArray{ListedMs: listedMs(event), ChangedMs: max(timeMs, o.env.ClockMs())})
	o.env.Count("evicted_arrays", len(o.arrays.Trim(maxArrays, (*state.JobsArray).GetChangedMs)))
	return false
}

// latestListingMs returns when the job's array was last listed, or 0 if it never was.
func (o *operator) latestListingMs(job *schemas.Job) int64 {
	if array := o.arrays.Get(arrayKey(job)); array != nil {
		return array.ListedMs
	}
	// The row was evicted, or the state is from before there were such rows. A range still tells, to the hour.
	var latestMs int64
	for _, a := range o.waitingRanges(job) {
		if a.Watched {
			return schemas.MaxTimeMs
		}
		latestMs = max(latestMs, job.ArrivalMs(), a.KnownUntilMs-schemas.HourMs)
	}
	return latestMs
}

// waitingRanges yields the ranges of the job's array that have not ended. A range's raw id is the array's id.
func (o *operator) waitingRanges(job *schemas.Job) iter.Seq2[string, *state.JobsAttempt] {
	return func(yield func(string, *state.JobsAttempt) bool) {
		for _, prefix := range []string{jobPrefix(arrayID(job)), arrayID(job) + "_["} {
			for key, a := range o.attempts.Scan(prefix) {
				waits := isRange(a.Job) && a.Job.EndMs == nil && a.Job.ArrivalMs() == job.ArrivalMs()
				if waits && !yield(key, a) {
					return
				}
			}
		}
	}
}

// retire takes back all the demand of a range, since its tasks now count on their own.
func (o *operator) retire(timeMs int64, key string, a *state.JobsAttempt) {
	a.KnownUntilMs = a.Job.ArrivalMs()
	// One with a raw id must stay open: a smaller range or the last task may yet come under that id.
	if a.Job.RawId == "" {
		a.Job.EndMs, a.Job.State = new(a.Job.ArrivalMs()), stateSplit
	}
	o.publish(timeMs, key, a)
}

// takeOverRange makes an attempt one task, once the array's last task has been submitted under its range's raw id.
func takeOverRange(a *state.JobsAttempt, event *schemas.Job) {
	if event.ArrayId != "" && event.ArrayTasks == nil && !isRange(a.Job) {
		a.Job.ArrayTasks, a.Job.ArrayLimit = nil, nil
	}
}
