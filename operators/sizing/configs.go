package sizing

import (
	"cmp"
	"slices"
	"strings"

	"gpucast/operators/sizing/internal/history"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// A scheduler shows a job's script but not the files that it names. The filter at sbatch reads those as the user, and says which job they are for.

// maxJoins bounds the jobs whose config is known. The earliest joined go first.
const maxJoins = 200_000

// joinKey is the same for an array's tasks, and for the parts of a heterogeneous job.
func joinKey(user, jobID string) string {
	if end := strings.IndexAny(jobID, "_+"); end > 0 {
		jobID = jobID[:end]
	}
	return userPrefix(user) + "/" + jobID
}

// joinConfig notes the config that a user's job was submitted with. A job that has been sized without it is sized again.
func (o *operator) joinConfig(jobID string, job *schemas.Job, from source) {
	if from.config.Hash() == "" || from.script == "" {
		return
	}
	o.workloads.keep(job, from)
	o.joins.Put(joinKey(job.User, jobID), &state.SizingJoin{ScriptHash: job.ScriptHash, ConfigHash: job.ConfigHash, JoinedMs: job.ArrivalMs()})
	o.joins.Trim(maxJoins, (*state.SizingJoin).GetJoinedMs)
	var waiting []*state.SizingSibling
	for _, open := range o.open.Scan(o.env.Key() + "/" + jobID + "/") {
		if sibling := o.siblings.Get(open.Sibling); sibling != nil && open.User == job.User {
			waiting = append(waiting, sibling)
		}
	}
	for _, sibling := range waiting {
		o.sizeAttempt(&schemas.Attempt{Id: sibling.Attempt, Job: sibling.Job, Phase: schemas.Phase_PHASE_PENDING})
	}
}

// withConfig returns the job's request, with the hash of the config that was joined to it.
func (o *operator) withConfig(job *schemas.Job) *schemas.Job {
	request := requestOf(job)
	if o.joins.Len() == 0 {
		return request
	}
	// An id may come round again, but hardly with the same user and script.
	if join := o.joins.Get(joinKey(job.User, cmp.Or(job.JobId, job.RawId))); join != nil && join.ScriptHash == job.ScriptHash {
		request.ConfigHash = join.ConfigHash
	}
	return request
}

// ranOnlyUnread reports whether a workload's config is known, while its script has only ever run with configs that were not read.
// Those runs then speak for it as far as they would have otherwise.
func (o *operator) ranOnlyUnread(w *history.Workload, asOfMs int64) bool {
	if w.Row.ConfigHash == "" || len(history.Before(w.Runs, asOfMs)) > 0 {
		return false
	}
	recent := o.workloads.ByUser(w.Row.User, asOfMs)
	recent = recent[max(0, len(recent)-kinLookedAt):]
	wasRead := func(run *history.Run) bool { return run.Workload.Row.ConfigHash != "" }
	ranRead := slices.ContainsFunc(recent, func(run *history.Run) bool { return wasRead(run) && run.Workload.BareKey == w.BareKey })
	ranUnread := slices.ContainsFunc(recent, func(run *history.Run) bool { return !wasRead(run) })
	return ranUnread && !ranRead
}
