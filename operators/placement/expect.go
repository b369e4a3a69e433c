package placement

import (
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// An expected start is the waits operator's, which learns what the scheduler really does. While that has seen too few jobs,
// the projection's stands in.

// expected is a wait that has come ahead of its attempt.
type expected struct {
	id   string
	wait *state.PlacementWait
}

func (o *operator) addWait(timeMs int64, w *schemas.Wait) {
	own := w.Choices[0]
	wait := &state.PlacementWait{StartMs: timeMs + own.P50S*schemas.SecondMs, StartByMs: timeMs + own.P90S*schemas.SecondMs, Guess: own.Guess}
	if !w.Overdue {
		if o.env.Input().GetQuery() == nil {
			o.expected = expected{w.Id, wait}
		}
		return
	}
	if j := o.jobs[w.Id]; j != nil {
		o.setWait(j, wait)
		o.retime(j)
	}
}

// takeWait gives a job the wait that its attempt has caused, and reports whether there was one.
func (o *operator) takeWait(id string) bool {
	came, j := o.expected, o.jobs[id]
	o.expected = expected{}
	if came.id != id || j == nil {
		return false
	}
	o.setWait(j, came.wait)
	return true
}

func (o *operator) setWait(j *job, wait *state.PlacementWait) {
	j.Wait = wait
	o.stored.Put(j.Id, j.PlacementJob)
}

func (j *job) hasLearnedWait() bool { return j.Wait != nil && !j.Wait.Guess }

// expect puts the job's wait into advice whose expected start is the plan's, or nil. No start is ever in the past.
func (o *operator) expect(j *job, advice *schemas.Placement) {
	isStale := advice.ExpectedStartMs != nil && *advice.ExpectedStartMs < o.nowMs
	switch {
	case advice.Verdict == schemas.Verdict_VERDICT_NEVER_FITS:
	case j.hasLearnedWait():
		advice.ExpectedStartMs = new(max(o.nowMs, j.Wait.StartMs, j.NotBeforeMs))
		advice.StartByMs = new(max(*advice.ExpectedStartMs, j.Wait.StartByMs))
	case isStale || advice.StartByMs != nil:
		// A learned answer is taken back once the job has outlasted all that was learned.
		advice.ExpectedStartMs, advice.StartByMs = nil, nil
	}
}

// retime revises the advice that stands, if its expected start has changed.
func (o *operator) retime(j *job) {
	if j.Advice == nil || !j.pending() || o.env.Superseded() {
		return
	}
	beforeMs := j.Advice.GetExpectedStartMs()
	o.expect(j, j.Advice)
	if j.Advice.GetExpectedStartMs() != beforeMs {
		o.publish(j, j.Slots, schemas.Outcome_OUTCOME_UNSPECIFIED)
	}
}
