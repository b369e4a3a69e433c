// Package sizing predicts each submission's peak RAM and VRAM from attempts that
// ended strictly before it, with a bound calibrated on its own past errors.
package sizing

import (
	"cmp"
	"math"

	"gpucast/internal/conformal"
	"gpucast/internal/fingerprint"
	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

const (
	// scoresKept is how many past errors calibrate each resource and route.
	scoresKept = 500
	// Past these bounds the longest unused histories and the earliest open predictions go.
	maxHistories = 500_000
	maxOpen      = 2_000_000
)

// Config holds the operator's settings. The zero value gives the defaults.
type Config struct {
	// Coverage is the share of attempts that should stay within their bound. The default is 0.95.
	Coverage float64
	// Encoder makes the gate ask for a language model's Encoding of the scripts that it does not trust to history.
	Encoder bool
}

// New returns the operator. It must follow the jobs operator.
func New(config Config) streams.Spec {
	return streams.Spec{Name: "sizing", Build: func(env *streams.Env) streams.Operator {
		return &operator{
			env:       env,
			coverage:  cmp.Or(config.Coverage, 0.95),
			histories: streams.OpenTable[*state.SizingHistory](env, "histories", 1),
			scores:    streams.OpenTable[*state.Scores](env, "scores", 1),
			open:      streams.OpenTable[*state.SizingOpen](env, "open", 1),
		}
	}}
}

type operator struct {
	env      *streams.Env
	coverage float64
	// histories is keyed by resource and route key, scores by resource and route, open by attempt.
	histories *streams.Table[*state.SizingHistory]
	scores    *streams.Table[*state.Scores]
	open      *streams.Table[*state.SizingOpen]
}

func (o *operator) Step(r *schemas.Record) {
	switch body := r.Body.(type) {
	case *schemas.Record_Attempt:
		if body.Attempt.PreviousPhase < schemas.Phase_PHASE_ENDED {
			o.sizeAttempt(body.Attempt)
		}
		if body.Attempt.Phase == schemas.Phase_PHASE_FINAL {
			o.learn(body.Attempt)
		}
	case *schemas.Record_Query:
		o.answer(r.TimeMs, body.Query)
	}
}

func (o *operator) Wake(string, int64) {}

// sizeAttempt sizes an attempt when it is first seen, and again if its request
// changes or becomes known later.
func (o *operator) sizeAttempt(a *schemas.Attempt) {
	job := a.Job
	known := o.open.Get(a.Id)
	request := fingerprint.Message(&schemas.Job{
		User: job.User, Name: job.Name, ScriptHash: job.ScriptHash,
		Gpus: job.Gpus, MemRequestBytes: job.MemRequestBytes, GpuCapacityBytes: job.GpuCapacityBytes,
	})
	if known != nil && (known.Fingerprint == request || a.Phase >= schemas.Phase_PHASE_ENDED) {
		return
	}
	sizing, bases := o.size(job, job.ScriptHash)
	sizing.Id, sizing.Revision = a.Id, known.GetRevision()+1
	o.open.Put(a.Id, &state.SizingOpen{SubmitMs: job.ArrivalMs(), Revision: sizing.Revision, Fingerprint: request, Bases: bases})
	o.env.Count("evicted_predictions", len(o.open.Trim(maxOpen, (*state.SizingOpen).GetSubmitMs)))
	o.env.Emit(&schemas.Record{Cluster: o.env.Key(), TimeMs: job.ArrivalMs(), Body: &schemas.Record_Sizing{Sizing: sizing}})
}

func (o *operator) answer(timeMs int64, query *schemas.Query) {
	if query.DeadlineMs != nil && *query.DeadlineMs < o.env.ClockMs() {
		o.env.Count("expired_queries", 1)
		return
	}
	sizing, _ := o.size(query.Job, cmp.Or(query.Job.ScriptHash, schemas.HashScript(query.Job.Script)))
	o.env.Emit(&schemas.Record{Cluster: o.env.Key(), TimeMs: timeMs, Body: &schemas.Record_Reply{
		Reply: &schemas.Reply{QueryId: query.Id, Sizing: sizing},
	}})
}

func (o *operator) size(job *schemas.Job, scriptHash string) (*schemas.Sizing, []*state.SizingBasis) {
	sizing := &schemas.Sizing{JobId: job.JobId}
	var bases []*state.SizingBasis
	for _, res := range resourcesOf(job) {
		estimate, basis := o.predict(res, routesOf(job, scriptHash), job.ArrivalMs())
		if basis != nil {
			bases = append(bases, basis)
		}
		if res.name == memName {
			sizing.Mem = estimate
		} else {
			sizing.Vram = estimate
		}
	}
	return sizing, bases
}

// learn adds a final attempt to history, and scores the prediction made for it.
// A later revision of the attempt replaces its label but is not scored again.
func (o *operator) learn(a *schemas.Attempt) {
	open := o.open.Get(a.Id)
	o.open.Delete(a.Id)
	attempt := fingerprint.Text(a.Id)
	for _, res := range resourcesOf(a.Job) {
		label := res.label(a.Job, attempt)
		for _, route := range routesOf(a.Job, a.Job.ScriptHash) {
			o.remember(res.name+"/"+route.key, attempt, label)
		}
		for _, basis := range open.GetBases() {
			if basis.Resource == res.name && label != nil && !label.LowerBound {
				key := res.name + "/" + basis.Route
				scores := cmp.Or(o.scores.Get(key), &state.Scores{})
				conformal.Add(scores, math.Log(float64(label.Bytes)/float64(basis.Bytes)), label.EndMs, scoresKept)
				o.scores.Put(key, scores)
			}
		}
	}
}
