package jobs

import (
	"cmp"
	"fmt"
	"slices"

	"gpucast/internal/fingerprint"
	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

// The archive holds up to eight million attempts, for archiveMs. Small pages keep the cost of adding one low.
const (
	pageAttempts = 128
	maxPages     = 1 << 16
	mostFilling  = 256
	archiveMs    = 35 * 7 * schemas.DayMs
)

// The keys of an archive's times.
const lostFromKey, lostUntilKey, sweptKey = "from", "", "swept"

// An archive remembers, in eight bytes each, the ended attempts that have left
// the table, so that one which is sent again does not count again.
type archive struct {
	env *streams.Env
	// pages is keyed by hour of submission and a number.
	pages *streams.Table[*state.JobsArchive]
	// horizon has the period of submission that holds every page that has gone, and when old ones were last looked for.
	horizon *streams.Table[*state.Instant]
	// filling has the keys of some hours' last pages, which saves looking for them.
	filling map[int64]string
}

func openArchive(env *streams.Env) archive {
	return archive{env, streams.OpenTable[*state.JobsArchive](env, "archive", 1), streams.OpenTable[*state.Instant](env, "horizon", 1), map[int64]string{}}
}

func hourOf(attempt string) (startMs int64, prefix string) {
	_, arrivalMs := splitAttemptKey(attempt)
	startMs = schemas.Floor(arrivalMs, schemas.HourMs)
	return startMs, padded(startMs, timeDigits) + "/"
}

// add takes an attempt's key, as has does.
func (a archive) add(attempt string) {
	startMs, prefix := hourOf(attempt)
	hash := fingerprint.Text(attempt)
	key, page := a.pageWithRoom(startMs, prefix)
	if page == nil {
		// A page is named after its first attempt.
		key, page = fmt.Sprintf("%s%016x", prefix, hash), &state.JobsArchive{HourStartMs: startMs}
	}
	page.Attempts, page.WrittenMs = append(page.Attempts, hash), a.env.ClockMs()
	a.pages.Put(key, page)
	if len(a.filling) >= mostFilling {
		clear(a.filling)
	}
	a.filling[startMs] = key
	for _, evicted := range a.pages.Trim(maxPages, (*state.JobsArchive).GetHourStartMs) {
		a.env.Count("evicted_from_archive", len(evicted.Attempts))
		a.noteLoss(evicted)
	}
	if a.env.ClockMs() >= a.horizon.Get(sweptKey).GetMs()+schemas.DayMs {
		a.sweep()
	}
}

// pageWithRoom returns an hour's page that is not full, or nil. There is at most one.
func (a archive) pageWithRoom(startMs int64, prefix string) (string, *state.JobsArchive) {
	if page := a.pages.Get(a.filling[startMs]); page != nil && len(page.Attempts) < pageAttempts {
		return a.filling[startMs], page
	}
	for key, page := range a.pages.Scan(prefix) {
		if len(page.Attempts) < pageAttempts {
			return key, page
		}
	}
	return "", nil
}

// sweep goes by when a page was written, so that an import of old jobs does not push out its own.
func (a archive) sweep() {
	a.horizon.Put(sweptKey, &state.Instant{Ms: a.env.ClockMs()})
	for key, page := range a.pages.Scan("") {
		if page.WrittenMs+archiveMs <= a.env.ClockMs() {
			a.pages.Delete(key)
			a.noteLoss(page)
		}
	}
}

func (a archive) noteLoss(page *state.JobsArchive) {
	a.horizon.Put(lostFromKey, &state.Instant{Ms: min(cmp.Or(a.horizon.Get(lostFromKey).GetMs(), page.HourStartMs), page.HourStartMs)})
	a.horizon.Put(lostUntilKey, &state.Instant{Ms: max(a.horizon.Get(lostUntilKey).GetMs(), page.HourStartMs+schemas.HourMs)})
}

func (a archive) has(attempt string) bool {
	_, prefix := hourOf(attempt)
	hash := fingerprint.Text(attempt)
	for _, page := range a.pages.Scan(prefix) {
		if slices.Contains(page.Attempts, hash) {
			return true
		}
	}
	return false
}

// mayHaveLost reports whether the attempt is of a time for which has can no longer tell.
func (a archive) mayHaveLost(job *schemas.Job) bool {
	return job.ArrivalMs() >= a.horizon.Get(lostFromKey).GetMs() && job.ArrivalMs() < a.horizon.Get(lostUntilKey).GetMs()
}
