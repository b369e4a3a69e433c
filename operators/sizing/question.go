package sizing

import (
	"cmp"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/knobs"
	"gpucast/internal/transformer"
	"gpucast/operators/sizing/internal/features"
	"gpucast/operators/sizing/internal/history"
	"gpucast/schemas"
)

const (
	// pastKept is how many runs of a script and its twins the cascade reads. It is what one script keeps.
	pastKept = 18
	// related is the similarity from which a user's script counts as an edit of another.
	related = 0.7
	// asClose is how much less similar than the closest relative another may be, and still count as one.
	asClose = 0.02
)

// A question is one job to be sized.
type question struct {
	Config
	job      *schemas.Job
	workload *history.Workload
	keys     history.Keys
	family   uint64
	array    history.Array
	traits   knobs.Traits
	// plan is nil unless the job is known to use a transformer. configHash is empty unless its config was read.
	plan       *transformer.Plan
	configHash string
	// asOfMs is the time of the question: the submission's, or a revision's. Only runs that ended before it count.
	asOfMs int64
	// ahead is how many unfinished siblings were submitted before the job.
	ahead int

	// past are the runs of the workload and its twins, and recent the user's.
	past, recent []*history.Run
	// byName is set when those of the workload are known by its name or key alone.
	byName bool
	// relatives are the runs of the user's scripts that the job's is an edit of. There are none if it has runs of its own.
	relatives []*history.Run
	// onOtherInput is set if the edit is only of the files that it works on, so that all runs with its name speak for it.
	onOtherInput bool
	// reference is the job as the cascade sees it, and request has its features.
	reference *schemas.Job
	request   []features.Feature
	// strict keeps models that have learned from later runs out of the answer.
	strict bool

	similarities map[*history.Workload]float64
	neighbours   []neighbour
	searched     bool
	// encoded is set when the gate has sent RAM or VRAM to the encoder.
	encoded bool
	// leastVRAM is set where VRAM came from the arithmetic: what the job needs at the least.
	leastVRAM float64
	// These are noted for deciding when to revise the advice. All but targets are of that on RAM.
	targets      [quantities]float64
	runs, window int
	measured     bool
}

// question gathers the history for a job. It resets the scratch memory, so the previous question must not be used again.
func (o *operator) question(job *schemas.Job, workload *history.Workload, asOfMs int64, strict bool) *question {
	o.scratch.changes = o.scratch.changes[:0]
	plan, configHash := o.planOf(workload, job.GetGpus(), job.GetNodes()), workload.Row.ConfigHash
	if o.ranOnlyUnread(workload, asOfMs) {
		workload = workload.WithoutConfig()
	}
	q := &question{
		plan: plan, configHash: configHash,
		Config: o.Config, job: job, workload: workload, asOfMs: asOfMs, strict: strict, reference: job,
		keys: workload.KeysOf(job.Name, float64(job.GetMemRequestBytes())), array: history.ArrayOf(job), traits: workload.Traits,
		family: workload.Family(job.Name),
		byName: workload.Row.ScriptHash == "", recent: o.workloads.ByUser(workload.Row.User, asOfMs),
	}
	o.findPast(q)
	if workload.Knobs > 0 && len(q.past) == 0 {
		o.findRelatives(q)
	}
	if known := slices.Concat(q.past, q.relatives); workload.Knobs > 0 && len(known) > 0 {
		q.reference = withRequestOf(job, known[len(known)-1])
	}
	q.request = features.OfRequest(q.reference)
	return q
}

func (o *operator) findPast(q *question) {
	row := q.workload.Row
	if q.byName {
		q.past = history.Before(q.workload.Runs, q.asOfMs)
		return
	}
	for _, run := range slices.Backward(o.tied(q, history.SameScript, q.keys)) {
		if len(q.past) < pastKept && !run.IsSummary && q.workload.IsTwin(run.Workload) {
			q.past = append(q.past, run)
		}
	}
	slices.Reverse(q.past)
	if len(q.past) > 0 {
		return
	}
	// Accounting often has no scripts. Until the user has a run with one, the job's name stands for it.
	if len(q.recent) > 0 && q.recent[len(q.recent)-1].Workload.Row.ScriptHash == "" && row.Name != "" {
		if named := o.workloads.byKey[rowKey(row, "")]; named != nil {
			q.past = history.Before(named.Runs, q.asOfMs)
			q.byName = len(q.past) > 0
		}
	}
}

// findRelatives leaves the request out of its search, so that following the advice cannot change what it finds.
func (o *operator) findRelatives(q *question) {
	candidates := slices.Clone(o.similar(q, nil))
	for _, run := range q.recent[max(0, len(q.recent)-latestRuns):] {
		candidates = append(candidates, run.Workload)
	}
	candidates = slices.DeleteFunc(candidates, func(w *history.Workload) bool { return w.Scope != q.workload.Scope || w.Knobs == 0 })
	closest := 0.0
	for _, w := range candidates {
		closest = max(closest, q.similarity(w))
	}
	for i, w := range candidates {
		if q.similarity(w) >= max(related, closest-asClose) && !slices.Contains(candidates[:i], w) {
			q.onOtherInput = q.onOtherInput || q.differsOnlyInFiles(w)
			q.relatives = append(q.relatives, history.Before(w.Earlier, q.asOfMs)...)
			q.relatives = append(q.relatives, history.Before(w.Runs, q.asOfMs)...)
		}
	}
	slices.SortStableFunc(q.relatives, func(a, b *history.Run) int { return cmp.Compare(a.EndMs, b.EndMs) })
}

// withRequestOf returns the job with an earlier run's amounts in place of those that advice edits.
// A script is not other work for asking less, so following the advice must not move the prediction.
func withRequestOf(job *schemas.Job, run *history.Run) *schemas.Job {
	job = proto.CloneOf(job)
	job.MemRequestBytes = new(int64(run.Limits[mem]))
	job.TimeLimitS = new(int64(run.Limits[runTime]))
	job.Cpus = new(run.Limits[cpus])
	job.GpuCapacityBytes = new(int64(run.Limits[vram]))
	return job
}

// similar returns the workloads that share the most with the job's, the best first. The request may be nil.
func (o *operator) similar(q *question, request []features.Feature) []*history.Workload {
	ofMem, ofVRAM := o.effects(q, mem), o.effects(q, vram)
	weight := func(t *features.Feature) float64 {
		w := ofMem.Weight(t)
		if vram.about().AppliesTo(q.job) {
			w = max(w, ofVRAM.Weight(t))
		}
		return min(3, 3*math.Sqrt(w))
	}
	return o.workloads.Search(q.workload, request, q.asOfMs, similarWorkloads, weight)
}

// similarity returns the share of their knobs that the job's script and another have in common, where a changed value counts half.
func (q *question) similarity(other *history.Workload) float64 {
	if known, found := q.similarities[other]; found {
		return known
	}
	var buffer [64]features.Change
	differing := 0
	for _, c := range features.Diff(buffer[:0], other.Features, q.workload.Features) {
		if c.Either().Kind != features.NamePart {
			differing++
		}
	}
	if q.similarities == nil {
		q.similarities = map[*history.Workload]float64{}
	}
	q.similarities[other] = 1 - float64(differing)/float64(other.Knobs+q.workload.Knobs)
	return q.similarities[other]
}

// late reports whether the models have learned from runs that ended after the job was submitted.
func (o *operator) late(q *question) bool { return q.strict && o.models.throughMs() >= q.asOfMs }

func (q *question) hoursSince(ms int64) float64 {
	return float64(q.asOfMs-ms) / float64(schemas.HourMs)
}
