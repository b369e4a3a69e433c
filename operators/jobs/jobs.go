package jobs

import (
	"google.golang.org/protobuf/proto"

	"gpucast/internal/fingerprint"
	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

const (
	// GraceMs is how long an ended attempt waits for its nodes' last samples.
	GraceMs = schemas.MinuteMs

	// A final attempt is kept for retentionMs, to take corrections, or until maxFinal later ones are. Then it is archived.
	retentionMs = 7 * schemas.DayMs
	maxFinal    = 100_000
	// Past these bounds the earliest submitted attempts and the earliest ended runs go.
	maxAttempts = 2_000_000
	maxRuns     = 2_000_000

	// A timer's name is one of these and a table key, except that there is only one forgetTimer.
	finishTimer     = "f"
	forgetTimer     = "x"
	forgetRunTimer  = "r"
	repeatTimer     = "a"
	timerKindLength = 1
)

// New returns the operator. Its stage's key must be the cluster.
func New() streams.Spec { return spec(true) }

// ForReplay is like [New] for a replay of the past. Its results do not expire, so it repeats none.
func ForReplay() streams.Spec { return spec(false) }

func spec(repeats bool) streams.Spec {
	return streams.Spec{Name: "jobs", Build: func(env *streams.Env) streams.Operator {
		return &operator{
			env:       env,
			repeats:   repeats,
			attempts:  streams.OpenPackedTable[*state.JobsAttempt](env, "attempts", 1),
			final:     streams.OpenPackedTable[*state.Instant](env, "final", 1),
			runs:      streams.OpenPackedTable[*schemas.JobUsage](env, "runs", 1),
			archive:   openArchive(env),
			key:       streams.OpenTable[*state.JobsKey](env, "key", 1),
			aliases:   streams.OpenPackedTable[*state.JobsAlias](env, "aliases", 1),
			arrays:    streams.OpenPackedTable[*state.JobsArray](env, "arrays", 1),
			repeating: streams.OpenTable[*state.Instant](env, "repeating", 1),
		}
	}}
}

// The keys of attempts and runs start with jobPrefix, so one scan finds a job's rows.
type operator struct {
	env      *streams.Env
	repeats  bool
	attempts *streams.Table[*state.JobsAttempt]
	// final has when to archive each final attempt, under that time and the attempt's key.
	final   *streams.Table[*state.Instant]
	runs    *streams.Table[*schemas.JobUsage]
	archive archive
	// key has at most one row, under "".
	key *streams.Table[*state.JobsKey]
	// aliases is keyed by [shownKey] or [podKey], and arrays by [arrayKey].
	aliases *streams.Table[*state.JobsAlias]
	arrays  *streams.Table[*state.JobsArray]
	// repeating has a row under "" while a repeatTimer is set.
	repeating *streams.Table[*state.Instant]
}

func (o *operator) Step(r *schemas.Record) {
	o.startRepeating()
	switch body := r.Body.(type) {
	case *schemas.Record_JobEvent:
		o.watchKey(body.JobEvent)
		o.addEvent(r.TimeMs, body.JobEvent)
	case *schemas.Record_JobUsage:
		o.addRun(r.TimeMs, body.JobUsage)
	case *schemas.Record_NodeWindow:
		for _, run := range body.NodeWindow.Jobs {
			o.addRun(r.TimeMs, run)
		}
	case *schemas.Record_Resume:
		if r.Repeat {
			o.repeatAll()
		}
	case *schemas.Record_Erase:
		o.erase(body.Erase.User)
		// The sinks erase when they meet it among the results.
		o.env.Emit(&schemas.Record{Cluster: r.Cluster, TimeMs: r.TimeMs, Body: r.Body})
	}
}

func (o *operator) Wake(timer string, atMs int64) {
	kind, key := timer[:timerKindLength], timer[timerKindLength:]
	switch kind {
	case finishTimer:
		if a := o.attempts.Get(key); a != nil {
			o.publish(atMs, key, a)
		}
	case forgetTimer:
		o.forgetFinal()
	case forgetRunTimer:
		o.forgetRun(atMs, key)
	case repeatTimer:
		o.repeatFrom(key)
	}
}

// watchKey counts changes of the key for pseudonyms. Sources that disagree on it split every user in two.
func (o *operator) watchKey(event *schemas.JobEvent) {
	known := o.key.Get("")
	if event.Job.User == "" || (known != nil && known.Fingerprint == event.KeyFingerprint) {
		return
	}
	o.key.Put("", &state.JobsKey{Fingerprint: event.KeyFingerprint})
	if known != nil {
		o.env.Count("pseudonym_key_changes", 1)
	}
}

func (o *operator) addEvent(timeMs int64, event *schemas.JobEvent) {
	key := o.keyOf(event.Job)
	if outdated := o.followArray(timeMs, key, event); outdated {
		o.env.Count("outdated_ranges", 1)
		return
	}
	a := o.attempts.Get(key)
	switch {
	case a != nil:
	case o.isArchived(event.Job):
		o.env.Count("archived_repeats", 1)
		return
	case o.env.Input().History != nil && o.archive.mayHaveLost(event.Job):
		o.env.Count("older_than_archive", 1)
		return
	default:
		a = &state.JobsAttempt{Job: &schemas.Job{}}
	}
	merge(a, event, timeMs)
	takeOverRange(a, event.Job)
	o.keepAlias(key, event.Job)
	o.keepPods(key, event.Job)
	o.publish(timeMs, key, a)
	evicted := o.attempts.Trim(maxAttempts, func(a *state.JobsAttempt) int64 { return a.Job.ArrivalMs() })
	o.env.Count("evicted_attempts", len(evicted))
	for _, a := range evicted {
		o.dropAliases(a.Job)
		if a.Job.EndMs != nil {
			o.addToArchive(a.Job)
		}
	}
}

func (o *operator) addRun(timeMs int64, run *schemas.JobUsage) {
	key := runKey(run)
	known := o.runs.Get(key)
	if known == nil {
		o.env.SetTimer(forgetRunTimer+key, max(run.ToMs, o.env.ClockMs())+retentionMs)
	} else if run.ToMs < known.ToMs || (run.ToMs == known.ToMs && known.Ended) {
		return
	}
	o.runs.Put(key, run)
	for _, evicted := range o.runs.Trim(maxRuns, (*schemas.JobUsage).GetToMs) {
		o.env.Count("evicted_runs", 1)
		o.env.CancelTimer(forgetRunTimer + runKey(evicted))
	}
	// A running attempt's usage is published with its end.
	for key, a := range o.attempts.Scan(jobPrefix(run.JobId)) {
		if a.Job.EndMs != nil {
			o.publish(timeMs, key, a)
		}
	}
	if alias := o.aliases.Get(podKey(run.JobId)); alias != nil {
		if a := o.attempts.Get(alias.AttemptKey); a != nil && a.Job.EndMs != nil {
			o.publish(timeMs, alias.AttemptKey, a)
		}
	}
}

// publish stores the attempt, and emits it if it differs from its last revision.
func (o *operator) publish(timeMs int64, key string, a *state.JobsAttempt) {
	defer o.put(key, a)
	out := &schemas.Attempt{Id: o.idOf(key, a.Job), Job: copyOf(a.Job), Phase: lifecycle(a.Job)}
	if out.Phase != schemas.Phase_PHASE_ENDED && !a.Watched {
		out.KnownUntilMs = new(a.KnownUntilMs)
	}
	if out.Phase == schemas.Phase_PHASE_ENDED {
		runs := o.runsOf(a.Job)
		if len(runs) > 0 {
			out.Job = proto.CloneOf(a.Job)
			label(out.Job, runs)
		}
		if a.Phase == schemas.Phase_PHASE_FINAL || a.Unsampled || a.Job.StartMs == nil ||
			allNodesReported(a.Job, runs) || o.env.ClockMs() >= *a.Job.EndMs+GraceMs {
			out.Phase = schemas.Phase_PHASE_FINAL
		}
	}
	sum := fingerprint.Message(out)
	if sum == a.Fingerprint {
		return
	}
	switch out.Phase {
	case schemas.Phase_PHASE_ENDED:
		o.env.SetTimer(finishTimer+key, *a.Job.EndMs+GraceMs)
	case schemas.Phase_PHASE_FINAL:
		if a.Phase != schemas.Phase_PHASE_FINAL {
			o.env.CancelTimer(finishTimer + key)
			o.keepFinal(key, max(*a.Job.EndMs, o.env.ClockMs())+retentionMs)
		}
	default:
	}
	out.Revision, out.PreviousPhase = a.Revision+1, a.Phase
	a.Revision = out.Revision
	a.Phase = out.Phase
	a.Fingerprint = sum
	o.env.Emit(&schemas.Record{Cluster: o.env.Key(), TimeMs: timeMs, Body: &schemas.Record_Attempt{Attempt: out}})
}

// put leaves an attempt unpacked while more of its events are to come.
func (o *operator) put(key string, a *state.JobsAttempt) {
	if a.Phase == schemas.Phase_PHASE_FINAL {
		o.attempts.Put(key, a)
	} else {
		o.attempts.PutUnpacked(key, a)
	}
}

// copyOf returns a copy that shares what the fields point to. That is enough to emit a stored
// job, since an event replaces its fields whole, and it spares a deep copy.
func copyOf[T any](message *T) *T { return new(*message) }

// runsOf returns the job's runs whose middle lies within this attempt. Edges
// would be a poor guide: a node's clock differs a little from the scheduler's,
// and a requeued job may start again at once.
func (o *operator) runsOf(job *schemas.Job) []*schemas.JobUsage {
	if job.StartMs == nil || o.runs.Len() == 0 {
		return nil
	}
	var runs []*schemas.JobUsage
	for _, id := range job.SampledIDs() {
		for _, run := range o.runs.Scan(jobPrefix(id)) {
			middleMs := (run.FromMs + run.ToMs) / 2
			holdsAttempt := run.FromMs <= *job.StartMs && run.ToMs >= *job.EndMs
			if holdsAttempt || (middleMs >= *job.StartMs && middleMs <= *job.EndMs) {
				runs = append(runs, run)
			}
		}
	}
	return runs
}

func lifecycle(job *schemas.Job) schemas.Phase {
	switch {
	case job.EndMs != nil:
		return schemas.Phase_PHASE_ENDED
	case job.StartMs != nil:
		return schemas.Phase_PHASE_RUNNING
	case job.GetHeld():
		return schemas.Phase_PHASE_HELD
	default:
		return schemas.Phase_PHASE_PENDING
	}
}
