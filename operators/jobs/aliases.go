package jobs

import (
	"strings"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// An array's task ("9_4") and a part of a heterogeneous job ("9+1") have a raw id too. A collector
// always knows it, and an export only if it has JobIDRaw. Under either id it is one attempt,
// which is stored under the id that came first.

// shownKey returns the key that the attempt has without its raw id, or "" if it has no two ids.
func shownKey(job *schemas.Job) string {
	if job.SchedulerID() == job.JobId || !hasTwoIDs(job) {
		return ""
	}
	return attemptKey(withoutRawID(job))
}

func hasTwoIDs(job *schemas.Job) bool { return strings.ContainsAny(job.JobId, "_+") && !isRange(job) }

func withoutRawID(job *schemas.Job) *schemas.Job {
	return &schemas.Job{JobId: job.JobId, SubmitMs: new(job.ArrivalMs()), Attempt: job.Attempt}
}

// keyOf returns the key under which an event's attempt is stored, or is to be.
func (o *operator) keyOf(job *schemas.Job) string {
	key := attemptKey(job)
	if !hasTwoIDs(job) {
		return key
	}
	if alias := o.aliases.Get(key); alias != nil {
		return alias.AttemptKey
	}
	shown := shownKey(job)
	// An array's last task takes over the raw id of its range, and only that ends a range that a collector watches.
	if shown != "" && o.attempts.Has(shown) && !o.attempts.Get(key).GetWatched() {
		return shown
	}
	return key
}

// keepAlias lets events without a raw id find an attempt that is stored under it.
func (o *operator) keepAlias(key string, job *schemas.Job) {
	if shown := shownKey(job); shown != "" && !o.attempts.Has(shown) && !o.aliases.Has(shown) {
		o.aliases.Put(shown, &state.JobsAlias{AttemptKey: key})
	}
}

// podKey cannot be an attempt's key, which goes on after the prefix.
func podKey(podID string) string { return jobPrefix(podID) }

// keepPods lets a pod's usage find the attempt that the pod is part of.
func (o *operator) keepPods(key string, job *schemas.Job) {
	for _, id := range job.PodIds {
		if !o.aliases.Has(podKey(id)) {
			o.aliases.Put(podKey(id), &state.JobsAlias{AttemptKey: key})
		}
	}
}

func (o *operator) dropAliases(job *schemas.Job) {
	o.aliases.Delete(shownKey(job))
	for _, id := range job.PodIds {
		o.aliases.Delete(podKey(id))
	}
}

// idOf returns the id of an attempt's results, which does not change when its raw id becomes known.
func (o *operator) idOf(key string, job *schemas.Job) string {
	if key == shownKey(job) {
		job = withoutRawID(job)
	}
	return job.AttemptID(o.env.Key())
}

func (o *operator) addToArchive(job *schemas.Job) {
	o.archive.add(attemptKey(job))
	if shown := shownKey(job); shown != "" {
		o.archive.add(shown)
	}
}

func (o *operator) isArchived(job *schemas.Job) bool {
	shown := shownKey(job)
	return o.archive.has(attemptKey(job)) || (shown != "" && o.archive.has(shown))
}
