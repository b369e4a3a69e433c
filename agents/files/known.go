package files

import (
	"fmt"
	"slices"

	"gpucast/agents/internal/lifecycle"
	"gpucast/agents/internal/scan"
	"gpucast/schemas"
)

// No export says for which period it lists every job, so that is worked out from the jobs.
// An hour that is wrongly taken in reads as an idle cluster, so no single job may decide it.

const (
	weekMs = 7 * schemas.DayMs
	// A silence in submissions is unusual if it is silenceFactor times the longest other one, and at least minSilenceMs.
	silenceFactor = 3
	minSilenceMs  = 2 * schemas.DayMs
	// maxLeadMs is how long after its first submission an input's first job may end, if it lists every job from the start.
	maxLeadMs = schemas.DayMs
	// maxCarriedOver jobs from before an export's window are too few to show the demand of that time.
	maxCarriedOver = 10
)

// submissions is when an input's jobs arrived.
type submissions struct {
	// bulk leaves out a few at either end that an unusual silence parts from the rest.
	bulk span
	// latestMs is the very last.
	latestMs int64
	// usualSilenceMs is the longest silence that is not unusual.
	usualSilenceMs int64
}

// submissionsOf leaves out the jobs that are still held, unless all are. There must be a job.
func submissionsOf(jobs []*schemas.Job) submissions {
	var freeMs, heldMs []int64
	for _, job := range jobs {
		if stillHeld(job) {
			heldMs = append(heldMs, job.ArrivalMs())
		} else {
			freeMs = append(freeMs, job.ArrivalMs())
		}
	}
	if len(freeMs) == 0 {
		freeMs = heldMs
	}
	slices.Sort(freeMs)
	timesMs := slices.Compact(freeMs)
	s := submissions{latestMs: timesMs[len(timesMs)-1], usualSilenceMs: usualSilenceMs(scan.Core(timesMs))}
	s.bulk.fromMs, s.bulk.untilMs = scan.Bulk(timesMs, s.usualSilenceMs)
	return s
}

// stillHeld reports whether the job waits for something other than resources: a person, another job, a time or a limit.
func stillHeld(job *schemas.Job) bool {
	if job.StartMs != nil || job.EndMs != nil {
		return false
	}
	held, _ := lifecycle.Release(job)
	return held
}

// usualSilenceMs takes sorted times. Less than a week of them does not show what a weekend is like.
func usualSilenceMs(timesMs []int64) int64 {
	if timesMs[len(timesMs)-1]-timesMs[0] < weekMs {
		return maxSilenceMs
	}
	var longestMs int64
	for i := 1; i < len(timesMs); i++ {
		longestMs = max(longestMs, timesMs[i]-timesMs[i-1])
	}
	return max(minSilenceMs, silenceFactor*longestMs)
}

// windowOf returns about when the window of an export begins, and how many of its jobs were submitted
// before that and lasted into it. sacct lists no others of that time. There must be a job.
func windowOf(jobs []*schemas.Job) (fromMs int64, carriedOver int) {
	firstSubmitMs := submissionsOf(jobs).bulk.fromMs
	firstEndMs := schemas.MaxTimeMs
	for _, job := range jobs {
		if job.EndMs != nil && *job.EndMs >= firstSubmitMs {
			firstEndMs = min(firstEndMs, *job.EndMs)
		}
	}
	fromMs = firstEndMs
	later := 0
	for _, job := range jobs {
		switch arrivalMs := job.ArrivalMs(); {
		case stillHeld(job) || arrivalMs < firstSubmitMs:
		case arrivalMs < firstEndMs-maxLeadMs:
			carriedOver++
		case arrivalMs <= firstEndMs:
			fromMs = min(fromMs, arrivalMs)
		default:
			later++
		}
	}
	// A history of a few long jobs would have nothing left.
	if later <= max(len(jobs)/2, maxCarriedOver) {
		return firstSubmitMs, 0
	}
	return fromMs, carriedOver
}

// knownFromMs returns the time from which demand is known, or 0 if that is the first moment. The moments must be in order.
func (t *timeline) knownFromMs() int64 {
	if len(t.jobs) == 0 {
		return 0
	}
	fromMs, carriedOver := windowOf(t.jobs)
	// Many such jobs are a part of the demand of their time, and the models do no worse for learning from it.
	if carriedOver > maxCarriedOver {
		fromMs = submissionsOf(t.jobs).bulk.fromMs
	}
	// Readings hold for their own hours, whatever is known of the jobs.
	if i := slices.IndexFunc(t.moments, func(m moment) bool { return m.kind == atSample || m.kind == atPoint }); i >= 0 {
		return min(fromMs, t.moments[i].timeMs)
	}
	return fromMs
}

// knownUntilMs returns the time up to which demand is known. The moments must be in order.
// Samples count only if useSamples is set: beside a history they say nothing of submissions.
func (t *timeline) knownUntilMs(useSamples bool) int64 {
	untilMs := t.jobsKnownUntilMs()
	var readingsMs []int64
	for _, m := range t.moments {
		if m.kind == atSample && useSamples {
			readingsMs = append(readingsMs, m.timeMs)
		} else if m.kind == atPoint {
			// A point stands for the hour that it begins.
			readingsMs = append(readingsMs, m.timeMs+1)
		}
	}
	if len(readingsMs) == 0 {
		return untilMs
	}
	slices.Sort(readingsMs)
	readingsMs = slices.Compact(readingsMs)
	_, lastMs := scan.Bulk(readingsMs, maxSilenceMs)
	if latestMs := readingsMs[len(readingsMs)-1]; latestMs > lastMs && lastMs > untilMs {
		t.noteEarlyOrigin("has hardly any readings", lastMs, latestMs)
	}
	return max(untilMs, lastMs)
}

// jobsKnownUntilMs returns the time up to which the input lists every submission, or 0 with no jobs.
//
// In an export with no unfinished job, jobs run on past the last submission, and demand only seems to fall.
// One with unfinished jobs was taken at about its last event. But its window may have closed long before that,
// which shows as an unusual silence in submissions.
func (t *timeline) jobsKnownUntilMs() int64 {
	if len(t.jobs) == 0 {
		return 0
	}
	s := submissionsOf(t.jobs)
	lastSubmitMs := s.bulk.untilMs
	if s.latestMs > lastSubmitMs {
		t.noteEarlyOrigin("has hardly any submissions", lastSubmitMs, s.latestMs)
		return lastSubmitMs + 1
	}
	unfinished := false
	var lastEventMs int64
	for i, job := range t.jobs {
		if !stillHeld(job) {
			lastEventMs = max(lastEventMs, job.LastSeenMs())
			unfinished = unfinished || (job.EndMs == nil && !t.untimed[int32(i)] && t.lostMs[int32(i)] == 0)
		}
	}
	switch {
	case !unfinished:
		return lastSubmitMs + 1
	case lastEventMs-lastSubmitMs > s.usualSilenceMs:
		t.noteEarlyOrigin("has no submissions", lastSubmitMs, lastEventMs)
		return lastSubmitMs + 1
	}
	return max(lastSubmitMs+1, lastEventMs)
}

func (t *timeline) noteEarlyOrigin(what string, fromMs, untilMs int64) {
	t.notes = append(t.notes, fmt.Sprintf("the input %s from %s to %s, so demand then is unknown and the last forecast is made before it; --until sets another time",
		what, day(fromMs), day(untilMs)))
}
