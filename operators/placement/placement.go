// Package placement advises where each submission should run: the feasible nodes
// and GPUs that its predicted size fits best.
package placement

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"gpucast/operators/placement/internal/ledger"
	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

const (
	// adviceMs is how long advice holds, and reserves its room, if the job does not start.
	adviceMs = 10 * schemas.MinuteMs
	// Past maxJobs the earliest submitted jobs are forgotten. Nodes past maxNodes are ignored.
	maxJobs  = 2_000_000
	maxNodes = 200_000
)

// Config holds the operator's settings. The zero value gives the defaults.
type Config struct{}

// New returns the operator. It must follow the jobs and sizing operators.
func New(Config) streams.Spec {
	return streams.Spec{Name: "placement", Build: func(env *streams.Env) streams.Operator {
		return &operator{
			env:   env,
			nodes: streams.OpenTable[*schemas.Node](env, "nodes", 1),
			jobs:  streams.OpenTable[*state.PlacementJob](env, "jobs", 1),
		}
	}}
}

type operator struct {
	env   *streams.Env
	nodes *streams.Table[*schemas.Node]
	// jobs is keyed by attempt, as are the timers that end reservations.
	jobs *streams.Table[*state.PlacementJob]
	// cached is derived from both tables; nil when it must be built again.
	cached *ledger.Ledger
}

func (o *operator) Step(r *schemas.Record) {
	switch body := r.Body.(type) {
	case *schemas.Record_Node:
		if o.env.Superseded() {
			return
		}
		if o.nodes.Len() >= maxNodes && o.nodes.Get(body.Node.Name) == nil {
			o.env.Count("over_node_limit", 1)
			return
		}
		o.nodes.Put(body.Node.Name, schemas.MergeNode(o.nodes.Get(body.Node.Name), body.Node))
		o.cached = nil
	case *schemas.Record_Sizing:
		job := cmp.Or(o.jobs.Get(body.Sizing.Id), &state.PlacementJob{SubmitMs: r.TimeMs})
		job.MemBoundBytes, job.VramBoundBytes = bound(body.Sizing.Mem), bound(body.Sizing.Vram)
		o.jobs.Put(body.Sizing.Id, job)
		if evicted := o.jobs.Trim(maxJobs, (*state.PlacementJob).GetSubmitMs); len(evicted) > 0 {
			o.env.Count("evicted_jobs", len(evicted))
			o.cached = nil
		}
	case *schemas.Record_Attempt:
		o.follow(r.TimeMs, body.Attempt)
	}
}

// Wake ends a reservation whose job has not started, or whose source can see no further.
func (o *operator) Wake(id string, _ int64) {
	if job := o.jobs.Get(id); job != nil {
		o.hold(id, job, nil, nil)
	}
}

func (o *operator) follow(timeMs int64, a *schemas.Attempt) {
	job := o.jobs.Get(a.Id)
	if job == nil {
		return
	}
	phase := a.Phase
	// History that comes behind the clock gets no advice and holds nothing.
	if a.KnownUntilMs != nil && o.env.Input().History != nil && timeMs < o.env.ClockMs() {
		phase = schemas.Phase_PHASE_HELD
	}
	switch phase {
	case schemas.Phase_PHASE_PENDING:
		if a.PreviousPhase != schemas.Phase_PHASE_PENDING || job.Revision == 0 {
			o.advise(timeMs, a, job)
		}
	case schemas.Phase_PHASE_RUNNING:
		if o.env.CancelTimer(a.Id); a.KnownUntilMs != nil {
			o.env.SetTimer(a.Id, *a.KnownUntilMs)
		}
		if len(a.Job.NodeList) == 0 && len(job.Slots) > 0 {
			return // The scheduler does not say where, so the advice stands.
		}
		o.hold(a.Id, job, nil, nil)
		// It has what it asked for, not what it was predicted to need.
		need := needOf(a.Job, a.Job.MemRequestBytes, job.VramBoundBytes)
		if len(a.Job.NodeList) > 0 {
			o.hold(a.Id, job, need, o.ledger().Follow(need, a.Job.NodeList))
		} else {
			o.hold(a.Id, job, need, o.ledger().BestFit(need, a.Job.HomePartition()))
		}
	default:
		o.env.CancelTimer(a.Id)
		o.hold(a.Id, job, nil, nil)
		if phase != schemas.Phase_PHASE_HELD {
			o.jobs.Delete(a.Id)
		}
	}
}

func (o *operator) advise(timeMs int64, a *schemas.Attempt, job *state.PlacementJob) {
	job.Revision++
	out := &schemas.Placement{
		Id: a.Id, Revision: job.Revision, JobId: a.Job.JobId, Partition: a.Job.HomePartition(), SubmitMs: a.Job.ArrivalMs(),
		SchedulerId: a.Job.SchedulerID(), Account: a.Job.Account,
		Need: needOf(a.Job, job.MemBoundBytes, job.VramBoundBytes),
	}
	var obstacle ledger.Obstacle
	if o.nodes.Len() == 0 {
		out.Verdict = schemas.Verdict_VERDICT_NO_INVENTORY
	} else if out.Slots = o.ledger().BestFit(out.Need, out.Partition); out.Slots != nil {
		out.Verdict, out.ExpiresMs = schemas.Verdict_VERDICT_PLACED, new(timeMs+adviceMs)
		o.env.SetTimer(a.Id, *out.ExpiresMs)
	} else if obstacle = o.ledger().EverFits(out.Need, out.Partition); obstacle == ledger.None {
		out.Verdict = schemas.Verdict_VERDICT_WAIT
	} else {
		out.Verdict = schemas.Verdict_VERDICT_NEVER_FITS
	}
	out.Reasons = reasons(out, obstacle)
	o.hold(a.Id, job, out.Need, out.Slots)
	o.env.Emit(&schemas.Record{Cluster: o.env.Key(), TimeMs: timeMs, Body: &schemas.Record_Placement{Placement: out}})
}

// hold replaces what a job holds, in the ledger and in the table.
func (o *operator) hold(id string, job *state.PlacementJob, need *schemas.Need, slots []*schemas.Slot) {
	o.ledger().Release(job.Need, job.Slots)
	job.Need, job.Slots = need, slots
	if proto.Size(job) > streams.MaxValueBytes {
		o.env.Count("oversized_holds", 1)
		job.Slots = nil
	}
	o.ledger().Take(job.Need, job.Slots)
	o.jobs.Put(id, job)
}

func (o *operator) ledger() *ledger.Ledger {
	if o.cached == nil {
		var nodes []*schemas.Node
		for _, node := range o.nodes.Scan("") {
			nodes = append(nodes, node)
		}
		o.cached = ledger.New(nodes)
		for _, job := range o.jobs.Scan("") {
			o.cached.Take(job.Need, job.Slots)
		}
	}
	return o.cached
}
