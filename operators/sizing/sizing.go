package sizing

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/fingerprint"
	"gpucast/internal/transformer"
	"gpucast/operators/sizing/internal/history"
	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

// The defaults of [Config].
const (
	DefaultCoverage = 0.95
	DefaultHeadroom = 0.10
)

// maxOpen bounds the predictions that wait for a label. The earliest submitted go first.
const maxOpen = 2_000_000

// Config holds the operator's settings. The zero value gives the defaults.
type Config struct {
	// Coverage is the share of attempts that should stay within their bound, from 0.5 to 0.999.
	Coverage float64
	// Headroom is the share that a recommendation adds.
	Headroom *float64
	// RecommendTime has a shorter time limit recommended wherever one is known, or never.
	// Nil recommends one where it is measured and the request is far too long.
	RecommendTime *bool
	// AtSubmitOnly keeps a waiting job's advice from being revised as its siblings end.
	AtSubmitOnly bool
	// Encoder makes the gate ask for a language model's Encoding of the scripts that it does not trust to history.
	Encoder bool
	// Shapes are the site's own transformer models.
	Shapes transformer.Shapes
	// Without leaves a part of the cascade out, to measure what it adds.
	Without Part
}

// A Part is one that the cascade can do without.
type Part string

// The parts of the cascade.
const (
	PartEncoder     Part = "encoder"
	PartArithmetic  Part = "arithmetic"
	PartHistory     Part = "history"
	PartGate        Part = "gate"
	PartTrustRegion Part = "trust-region"
)

// New returns the operator. It must follow the jobs operator.
func New(config Config) streams.Spec {
	config.Coverage, config.Headroom = cmp.Or(config.Coverage, DefaultCoverage), cmp.Or(config.Headroom, new(DefaultHeadroom))
	return streams.Spec{Name: "sizing", Build: func(env *streams.Env) streams.Operator {
		return &operator{
			Config: config, env: env, workloads: openWorkloads(env, config.Shapes), models: openModels(env),
			open:          streams.OpenPackedTable[*state.SizingOpen](env, "open", 1),
			waiting:       streams.OpenPackedTable[*state.Instant](env, "waiting", 1),
			families:      streams.OpenTable[*state.SizingFamily](env, "families", 1),
			siblings:      streams.OpenTable[*state.SizingSibling](env, "siblings", 1),
			joins:         streams.OpenTable[*state.SizingJoin](env, "joins", 1),
			corrections:   streams.OpenTable[*state.SizingCorrection](env, "corrections", 1),
			habits:        streams.OpenTable[*state.SizingHabits](env, "habits", 1),
			cluster:       openCluster(env),
			trainingQueue: openTrainingQueue(env),
		}
	}}
}

type operator struct {
	Config
	env           *streams.Env
	workloads     *workloads
	models        *models
	trainingQueue *trainingQueue
	// open is keyed by attempt, and waiting by script hash and attempt.
	open    *streams.Table[*state.SizingOpen]
	waiting *streams.Table[*state.Instant]
	// families is keyed by a hash, and siblings by that, the submission and the attempt.
	families *streams.Table[*state.SizingFamily]
	siblings *streams.Table[*state.SizingSibling]
	// joins is keyed by user and job, and corrections by method, with or without a user before it.
	joins       *streams.Table[*state.SizingJoin]
	corrections *streams.Table[*state.SizingCorrection]
	// habits is keyed by user and workload.
	habits  *streams.Table[*state.SizingHabits]
	cluster *cluster
	scratch scratch
	// waits are the waits operator's answer to the query that comes next.
	waits []*schemas.WaitChoice
}

func (o *operator) Step(r *schemas.Record) {
	if r.Repeat {
		return
	}
	switch body := r.Body.(type) {
	case *schemas.Record_Attempt:
		a := body.Attempt
		if a.Job.Pods != nil {
			a = proto.CloneOf(a)
			a.Job = a.Job.PerPod()
		}
		if a.PreviousPhase < schemas.Phase_PHASE_ENDED {
			o.sizeAttempt(a)
		}
		if a.Phase == schemas.Phase_PHASE_FINAL {
			o.finish(a)
		}
	case *schemas.Record_Wait:
		if o.env.Input().GetQuery() != nil && !body.Wait.Overdue {
			o.waits = body.Wait.Choices
		}
	case *schemas.Record_Query:
		o.answer(r.TimeMs, body.Query)
	case *schemas.Record_Encoding:
		o.takeEncoding(body.Encoding)
	case *schemas.Record_Node:
		if !o.env.Superseded() {
			o.cluster.addNode(r.TimeMs, body.Node)
		}
	case *schemas.Record_Partition:
		if !o.env.Superseded() {
			o.cluster.addPartition(body.Partition)
		}
	case *schemas.Record_Erase:
		o.erase(body.Erase.User)
	}
}

// requestOf returns the fields of a job that a sizing depends on.
func requestOf(job *schemas.Job) *schemas.Job {
	return &schemas.Job{
		JobId: job.JobId, SubmitMs: new(job.ArrivalMs()), User: job.User, Name: job.Name, ScriptHash: job.ScriptHash,
		Partition: job.Partition, Nodes: job.Nodes, Cpus: job.Cpus, Gpus: job.Gpus, TimeLimitS: job.TimeLimitS,
		MemRequestBytes: job.MemRequestBytes, GpuCapacityBytes: job.GpuCapacityBytes, GpuModelsWanted: job.GpuModelsWanted,
		WorkloadKey: job.WorkloadKey, Part: job.Component(), Tasks: job.Tasks, Exclusive: job.Exclusive, MemBasis: job.MemBasis, ArrayRange: job.ArrayRange,
	}
}

// sizeAttempt sizes an attempt when it is first seen, and again if its request changes or becomes known later.
func (o *operator) sizeAttempt(a *schemas.Attempt) {
	open := o.open.Get(a.Id)
	if open != nil && (open.Erased || a.Phase >= schemas.Phase_PHASE_ENDED) {
		o.stopWaiting(a.Id, open)
		return
	}
	if open.GetSibling() != "" && a.Phase >= schemas.Phase_PHASE_RUNNING {
		o.start(a.Id, open)
	}
	job := o.withConfig(a.Job)
	sum := fingerprint.Message(job)
	if open.GetFingerprint() == sum {
		return
	}
	if open == nil {
		o.train(job.ArrivalMs())
		open = &state.SizingOpen{SubmitMs: job.ArrivalMs()}
	}
	o.stopWaiting(a.Id, open)
	o.leave(open)
	open.Fingerprint, open.User = sum, job.User
	// Attempts carry no script, so it is taken from the event that led to this one.
	script := o.env.Input().GetJobEvent().GetJob().GetScript()
	q := o.questionOn(open, job, o.workloads.keep(job, source{script: script}))
	sizing, ladders := o.size(q)
	if open.Revision == 0 {
		open.Uptakes = o.uptakes(a.Job, sizing)
	}
	open.Ladders = ladders
	o.emitSizing(a.Id, open, sizing)
	o.join(a, open, q)
	o.open.PutUnpacked(a.Id, open)
	if q.encoded && o.Encoder {
		o.askModel(a.Id, open, q, script)
	}
	evicted := o.open.Trim(maxOpen, (*state.SizingOpen).GetSubmitMs)
	o.env.Count("evicted_predictions", len(evicted))
	for _, old := range evicted {
		o.leave(old)
	}
}

// questionOn returns the question for an attempt's next sizing. A later one keeps the history and the place in line of the one before.
func (o *operator) questionOn(open *state.SizingOpen, job *schemas.Job, workload *history.Workload) *question {
	// A first sizing that comes late may not use what the models have learned since.
	isFirst := open.Revision == 0
	q := o.question(job, workload, max(job.ArrivalMs(), open.AsOfMs), isFirst)
	if isFirst {
		open.Ahead = int32(o.unfinished(q.familyKey()))
	}
	q.ahead = int(open.Ahead)
	return q
}

// publish emits an attempt's next revision, and returns the quantiles that its bounds were read from.
func (o *operator) publish(id string, open *state.SizingOpen, q *question) []*state.SizingLadder {
	sizing, allQuantiles := o.size(q)
	o.emitSizing(id, open, sizing)
	return allQuantiles
}

func (o *operator) emitSizing(id string, open *state.SizingOpen, sizing *schemas.Sizing) {
	open.Revision++
	sizing.Id, sizing.Revision, sizing.Uptakes = id, open.Revision, open.Uptakes
	o.env.Emit(&schemas.Record{Cluster: o.env.Key(), TimeMs: open.SubmitMs, Body: &schemas.Record_Sizing{Sizing: sizing}})
}

func (o *operator) answer(timeMs int64, query *schemas.Query) {
	waits := o.waits
	o.waits = nil
	if query.DeadlineMs != nil && *query.DeadlineMs < o.env.ClockMs() {
		o.env.Count("expired_queries", 1)
		return
	}
	job := requestOf(query.Job)
	job.ScriptHash = cmp.Or(job.ScriptHash, schemas.HashScript(query.Job.Script))
	job.ConfigHash = cmp.Or(query.Job.Config.Hash(), query.Job.ConfigHash)
	from := source{query.Job.Script, query.Job.Config}
	if query.SubmittedAs != "" {
		o.joinConfig(query.SubmittedAs, job, from)
	}
	if card := o.cluster.cardFor(job); job.GetGpus() > 0 && job.GpuCapacityBytes == nil && card > 0 {
		job.GpuCapacityBytes = new(int64(card))
	}
	q := o.question(job, o.workloads.peek(job, from), job.ArrivalMs(), false)
	if job.Exclusive && job.MemBasis == schemas.MemBasis_MEM_BASIS_CPU && job.MemRequestBytes == nil {
		// It asks for RAM for each CPU of a node, and only its earlier runs show what that came to.
		job.MemRequestBytes = q.reference.MemRequestBytes
	}
	q.ahead = o.unfinished(q.familyKey())
	q.Coverage = cmp.Or(query.GetCoverage(), o.Coverage)
	q.Headroom = cmp.Or(query.Headroom, o.Headroom)
	q.RecommendTime = cmp.Or(query.RecommendTime, o.RecommendTime)
	sizing, _ := o.size(q)
	sizing.Waits = o.suitable(q, sizing, waits)
	o.env.Emit(&schemas.Record{Cluster: o.env.Key(), TimeMs: timeMs, Body: &schemas.Record_Reply{
		Reply: &schemas.Reply{QueryId: query.Id, Sizing: sizing},
	}})
}

// finish adds a final attempt to history. A later revision replaces its labels there, but the models learn only from the first.
func (o *operator) finish(a *schemas.Attempt) {
	open := o.open.Get(a.Id)
	family := open.GetFamily()
	o.stopWaiting(a.Id, open)
	o.leave(open)
	o.open.Delete(a.Id)
	if open.GetErased() {
		return
	}
	run, job := runOf(a), o.withConfig(a.Job)
	job.EndMs = a.Job.EndMs
	key, kept := o.workloads.record(job, run)
	if !kept {
		return
	}
	o.cluster.addCard(job.GetEndMs(), &state.SizingGpu{Model: a.Job.GpuModel, CapacityBytes: job.GetGpuCapacityBytes(), Mig: schemas.MIGProfile(a.Job.GpuModel) != ""})
	o.noteEnd(family, run)
	if open != nil && history.ClassOf(run) == state.SizingLabel_KIND_MEASURED {
		o.trainingQueue.add(&state.SizingLesson{Work: key, Run: run, Ladders: open.Ladders})
	}
}

// erase forgets a user's scripts and runs. What the models have learned from them is summed with everyone's, and stays.
func (o *operator) erase(user string) {
	o.workloads.erase(user)
	o.trainingQueue.erase(user)
	for key := range o.joins.Scan(userPrefix(user)) {
		o.joins.Delete(key)
	}
	for key := range o.habits.Scan(userPrefix(user)) {
		o.habits.Delete(key)
	}
	for key := range o.corrections.Scan(userPrefix(user)) {
		o.corrections.Delete(key)
	}
	for id, open := range o.open.Scan("") {
		if open.User == user {
			o.stopWaiting(id, open)
			o.leave(open)
			o.open.PutUnpacked(id, &state.SizingOpen{SubmitMs: open.SubmitMs, Revision: open.Revision, Erased: true})
		}
	}
}
