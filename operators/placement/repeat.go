package placement

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

// Results expire, so the jobs operator repeats each open attempt every day. This one follows
// it with the attempt's sizing and placement, and repeats the open warnings by a timer of its own.

// repeat takes a repeated attempt, or a request for everything at once.
func (o *operator) repeat(r *schemas.Record) {
	if a := r.GetAttempt(); a != nil {
		o.repeatJob(a)
		return
	}
	// The request has the time of whoever sent it.
	o.nowMs = o.env.ClockMs()
	o.repeatWarnings(o.nowMs)
	for name, watch := range o.watches.Scan("") {
		if watch.DueMs != 0 {
			o.describe(name)
		}
	}
}

func (o *operator) repeatJob(a *schemas.Attempt) {
	j := o.jobs[a.Id]
	if j == nil {
		return
	}
	o.keepOwner(j, a.Job.User)
	kept := o.results.Get(j.Id)
	sizing := kept.GetSizing()
	if sizing == nil {
		sizing = sizingFromFigures(j, a.Job.JobId)
	}
	o.emitRepeat(j.SubmitMs, &schemas.Record{Body: &schemas.Record_Sizing{Sizing: sizing}})

	placement, placementMs := kept.GetPlacement(), kept.GetPlacementMs()
	if j.Advice != nil {
		placement, placementMs = placementOf(j, j.Slots, schemas.Outcome_OUTCOME_UNSPECIFIED), j.AdvisedMs
	}
	if placement != nil {
		o.emitRepeat(placementMs, &schemas.Record{Body: &schemas.Record_Placement{Placement: placement}})
	}
}

// sizingFromFigures is for a job that gpucast 0.1 sized, which kept only the figures.
// Its revision is 0, so it never replaces the whole sizing where a sink still has that.
func sizingFromFigures(j *job, jobID string) *schemas.Sizing {
	sizing := proto.CloneOf(j.Sizing)
	sizing.Id, sizing.JobId = j.Id, jobID
	sizing.ReplaceReasons("its reasons were not kept, since it was sized before an upgrade")
	return sizing
}

// startRepeating sets the timer for warnings once a live source moves the clock.
func (o *operator) startRepeating() {
	in := o.env.Input()
	if !o.config.NoRepeats && in.History == nil && in.CompleteThroughMs != nil && !o.due.Has(repeatTimer) {
		o.repeatAt(o.env.ClockMs())
	}
}

func (o *operator) repeatAt(atMs int64) {
	o.due.Put(repeatTimer, &state.Instant{Ms: atMs})
	o.env.SetTimer(repeatTimer, atMs)
}

func (o *operator) repeatDaily() {
	if o.env.Input().History != nil {
		// The repeats would be marked as history. The next live record sets the timer again.
		o.due.Delete(repeatTimer)
		return
	}
	// A clock that leaps ahead by months must not repeat them for every day on the way.
	latestMs := max(o.nowMs, o.env.Input().GetCompleteThroughMs())
	o.repeatWarnings(latestMs - schemas.DayMs)
	o.repeatAt(schemas.Floor(latestMs, schemas.DayMs) + schemas.DayMs)
}

// repeatWarnings repeats the open warnings that were raised by raisedMs.
func (o *operator) repeatWarnings(raisedMs int64) {
	for _, watch := range o.watches.Scan("") {
		for _, w := range watch.Warnings {
			if w.SinceMs <= raisedMs && !o.results.Get(w.AttemptId).GetErased() {
				o.emitRepeat(o.nowMs, &schemas.Record{Body: &schemas.Record_Warning{Warning: proto.CloneOf(w)}})
			}
		}
	}
}

func (o *operator) emitRepeat(timeMs int64, r *schemas.Record) {
	r.Cluster, r.TimeMs = o.env.Key(), timeMs
	r.Repeat = true
	o.env.Emit(r)
}

// keepResults applies change to what is kept of a job for its repeats.
func (o *operator) keepResults(j *job, change func(*state.PlacementResults)) {
	if o.config.NoRepeats {
		return
	}
	kept := cmp.Or(o.results.Get(j.Id), &state.PlacementResults{})
	if kept.Erased {
		return
	}
	change(kept)
	if kept.Placement != nil && proto.Size(kept) > streams.MaxValueBytes {
		o.env.Count("oversized_repeats", 1)
		kept.Placement = nil
	}
	o.results.Put(j.Id, kept)
}

func (o *operator) keepOwner(j *job, user string) {
	o.keepResults(j, func(kept *state.PlacementResults) { kept.User = user })
}

// eraseResults forgets a user's sizings, whose reasons may quote their scripts.
func (o *operator) eraseResults(user string) {
	for id, kept := range o.results.Scan("") {
		if kept.User == user {
			o.results.Put(id, &state.PlacementResults{Erased: true})
		}
	}
}
