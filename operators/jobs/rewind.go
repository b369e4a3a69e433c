package jobs

import (
	"math"

	"gpucast/schemas"
)

// Rewind makes the operator a [streams.Rewinder]. It keeps what was dated ahead from outranking all that is still to come.
func (o *operator) Rewind() {
	nowMs := o.env.ClockMs()
	// The next round of repeats may have been set for a day that is now far off.
	o.repeating.Delete("")
	for key, a := range o.attempts.Scan("") {
		changed := false
		for i, known := range a.Ranks {
			if lowered := lowerRank(known, nowMs); lowered != known {
				a.Ranks[i] = lowered
				changed = true
			}
		}
		// The wait for its last samples would last until the time of its end.
		if a.Phase == schemas.Phase_PHASE_ENDED && a.Job.GetEndMs() > nowMs {
			o.env.SetTimer(finishTimer+key, nowMs)
			a.Unsampled = true
			changed = true
		}
		if changed {
			o.attempts.Put(key, a)
		}
	}
	for key, run := range o.runs.Scan("") {
		if run.ToMs > nowMs {
			run.ToMs = max(run.FromMs, nowMs)
			o.runs.Put(key, run)
		}
	}
}

// lowerRank returns the lowest rank of its kind of source in place of one that is dated after nowMs. An erased field keeps its rank.
func lowerRank(known, nowMs int64) int64 {
	event := &schemas.JobEvent{Job: &schemas.Job{}}
	event.FromNode = known < rank(event, 0)
	if known == math.MaxInt64 || known < rank(event, nowMs+1) {
		return known
	}
	return rank(event, 0)
}
