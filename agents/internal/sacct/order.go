package sacct

import (
	"cmp"
	"strings"
)

// This file undoes what sorting an export, or reading its ids as numbers, does to the tie between a job and its steps.

// mendNumber returns a row's id as sacct printed it. A spreadsheet writes the step 101.0 as 101, and pandas writes the job 101 as 101.0.
// Only a job has a user and a partition.
func mendNumber(id string, r row) string {
	_, hasUser := r("user")
	_, hasPartition := r("partition")
	job, isStepZero := strings.CutSuffix(id, ".0")
	if (!hasUser && !hasPartition) || strings.Trim(job, "0123456789") != "" {
		return id
	}
	isOwned := r.get("user", "partition") != ""
	switch {
	case isStepZero && isOwned && r.get("maxrss", "ntasks") == "":
		return job
	case !isStepZero && !isOwned && r.get("maxrss", "ntasks") != "":
		return id + ".0"
	}
	return id
}

// regroup gives each step to the attempt of its job during which it started, wherever their rows stood.
func (b *builder) regroup() {
	byID := map[string][]*attempt{}
	for _, a := range b.attempts {
		if !a.fromSteps && b.repeated[a.job.JobId] {
			byID[a.job.JobId] = append(byID[a.job.JobId], a)
		}
	}
	kept := b.attempts[:0]
	for _, a := range b.attempts {
		others := byID[a.job.JobId]
		if len(others) == 0 || !a.fromSteps {
			kept = append(kept, a)
		}
		if len(others) == 0 {
			continue
		}
		steps := a.steps
		a.steps = nil
		for _, s := range steps {
			owner := a.ownerOf(s, others)
			owner.steps = append(owner.steps, s)
		}
		// Steps of an attempt whose own row the export lacks stay an attempt.
		if a.fromSteps && len(a.steps) > 0 {
			kept = append(kept, a)
		}
	}
	b.attempts = kept
}

// ownerOf returns the attempt that one of a's steps belongs to.
func (a *attempt) ownerOf(s step, others []*attempt) *attempt {
	if !a.fromSteps && (s.startMs == 0 || a.holds(s)) {
		return a
	}
	for _, other := range others {
		if s.startMs == 0 || other.holds(s) {
			return other
		}
	}
	return a
}

func (a *attempt) holds(s step) bool {
	return a.job.StartMs != nil && s.startMs >= *a.job.StartMs && s.startMs <= cmp.Or(a.job.GetEndMs(), s.startMs)
}
