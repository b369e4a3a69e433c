package jobs

import (
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// Results expire, and a job may wait or run for longer than they last. So every open
// attempt is emitted again each day, at the same revision and marked as a repeat.

// A round looks at roundRows attempts each time that the clock moves, so that submissions do not wait for it.
const roundRows = 2000

// startRepeating starts the daily rounds once a live source moves the clock.
func (o *operator) startRepeating() {
	in := o.env.Input()
	if o.repeats && o.repeating.Len() == 0 && in.History == nil && in.CompleteThroughMs != nil {
		o.repeating.Put("", &state.Instant{Ms: o.env.ClockMs()})
		o.env.SetTimer(repeatTimer, o.env.ClockMs())
	}
}

// repeatFrom goes on with a round at a key. The timer's name holds that key.
func (o *operator) repeatFrom(from string) {
	if o.env.Input().History != nil {
		// The repeats would be marked as history. The next live record starts a new round.
		o.repeating.Delete("")
		return
	}
	// A clock that leaps ahead by months must not have a round for every day on the way.
	nowMs := max(o.env.ClockMs(), o.env.Input().GetCompleteThroughMs())
	for range roundRows {
		key, found := o.attempts.First(from)
		if !found {
			o.env.SetTimer(repeatTimer, schemas.Floor(nowMs, schemas.DayMs)+schemas.DayMs)
			return
		}
		// All the results of a job that was submitted in the last day are fresh.
		if a := o.attempts.Get(key); a.Job.ArrivalMs() <= nowMs-schemas.DayMs {
			o.repeat(nowMs, key, a)
		}
		from = key + "\x00"
	}
	o.env.SetTimer(repeatTimer+from, nowMs+1)
}

// repeatAll repeats every open attempt at once.
func (o *operator) repeatAll() {
	for key, a := range o.attempts.Scan("") {
		o.repeat(max(o.env.ClockMs(), a.Job.LastSeenMs()), key, a)
	}
}

// repeat emits an attempt again, if it is open and a source still watches it.
func (o *operator) repeat(nowMs int64, key string, a *state.JobsAttempt) {
	if a.Phase >= schemas.Phase_PHASE_ENDED || isErased(a) || (!a.Watched && a.KnownUntilMs < nowMs) {
		return
	}
	out := &schemas.Attempt{Id: o.idOf(key, a.Job), Revision: a.Revision, Job: copyOf(a.Job), Phase: a.Phase, PreviousPhase: a.Phase}
	if !a.Watched {
		out.KnownUntilMs = new(a.KnownUntilMs)
	}
	o.env.Emit(&schemas.Record{Cluster: o.env.Key(), TimeMs: nowMs, Repeat: true, Body: &schemas.Record_Attempt{Attempt: out}})
}
