package sizing

import (
	"math"
	"slices"

	"gpucast/operators/sizing/internal/effects"
	"gpucast/operators/sizing/internal/features"
	"gpucast/operators/sizing/internal/gate"
	"gpucast/operators/sizing/internal/history"
	"gpucast/operators/sizing/internal/mixture"
	"gpucast/schemas/state"
)

// The encoder looks at the user's latest runs, and at the latest runs of the most similar workloads.
const (
	latestRuns       = 8
	similarWorkloads = 12
	runsPerWorkload  = 2
)

// scratch is memory that is reused from one question to the next, to save allocations.
type scratch struct {
	neighbours []neighbour
	changes    []features.Change
	matches    []match
	ranked     []*match
	components []mixture.Component
}

func (o *operator) effects(q *question, what quantity) effects.Model {
	if o.late(q) {
		return o.models.noEffects.For(int(what), q.workload.User)
	}
	return o.models.effects.For(int(what), q.workload.User)
}

// A neighbour is an earlier run, compared with the job.
type neighbour struct {
	run *history.Run
	comparison
	// recency is how many of the user's runs have ended since, as far as the encoder looks.
	recency int
	times   times
}

// A comparison says how a run's workload and request differ from the job's.
type comparison struct {
	workload *history.Workload
	changes  []features.Change
	// similarity is the share of the two workloads' features that they have in common, where a changed value counts half.
	similarity                               float64
	own, sameWorkload, sameName, sameRequest bool
}

// neighbour compares a run with the job.
func (o *operator) neighbour(q *question, run *history.Run, others []neighbour) neighbour {
	n := neighbour{run: run, recency: 3 * latestRuns}
	n.comparison = o.comparison(q, run, others)
	if !n.own {
		return n
	}
	if i := slices.Index(q.recent[max(0, len(q.recent)-n.recency):], run); i >= 0 {
		n.recency = min(n.recency, len(q.recent)) - 1 - i
	}
	return n
}

// comparison compares a run with the job. To save time it copies the result from a neighbour with the same workload and request.
func (o *operator) comparison(q *question, run *history.Run, others []neighbour) comparison {
	s, workload := &o.scratch, run.Workload
	for i := range others {
		if other := &others[i]; other.workload == workload && shared(other.run.Request, run.Request) {
			return other.comparison
		}
	}
	n := comparison{workload: workload, own: workload.Hashes.User == q.workload.Hashes.User, sameName: workload.Hashes.Name == q.workload.Hashes.Name}
	n.sameWorkload = n.own && (workload.Hashes.Key == q.workload.Hashes.Key || (!q.byName && slices.Contains(q.past, run)))
	from := len(s.changes)
	theirs, ours := workload.Features, q.workload.Features
	scripts := workload.Knobs > 0 && q.workload.Knobs > 0
	if !scripts {
		theirs, ours = workload.NameFeatures, q.workload.NameFeatures
	}
	s.changes = features.Diff(s.changes, theirs, ours)
	ofWorkload := len(s.changes) - from
	s.changes = features.Diff(s.changes, run.Request, q.request)
	n.changes, n.sameRequest = s.changes[from:], len(s.changes) == from+ofWorkload
	differing, all := ofWorkload, len(theirs)+len(ours)
	// A script says more than a name does.
	if scripts {
		differing, all = 0, workload.Knobs+q.workload.Knobs
		for _, c := range n.changes[:ofWorkload] {
			if c.Either().Kind != features.NamePart {
				differing++
			}
		}
	}
	if all > 0 {
		n.similarity = 1 - float64(differing)/float64(all)
	}
	return n
}

// shared reports whether two slices are the same memory. It is a quick test for equality where a wrong "no" costs only time.
func shared[T any](a, b []T) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

// search finds the question's neighbours, once for all quantities.
func (o *operator) search(q *question) []neighbour {
	if q.searched {
		return q.neighbours
	}
	found := o.scratch.neighbours[:0]
	taken := make([]*history.Run, 0, gate.Window+2*latestRuns+similarWorkloads*runsPerWorkload)
	add := func(runs []*history.Run, most int) {
		for _, run := range slices.Backward(runs) {
			if most == 0 {
				break
			}
			if !run.Measured {
				continue
			}
			most--
			if !slices.Contains(taken, run) {
				taken = append(taken, run)
				found = append(found, o.neighbour(q, run, found))
			}
		}
	}
	add(q.past, gate.Window)
	latest := q.recent[max(0, len(q.recent)-5*latestRuns):]
	add(latest, latestRuns/2)
	for _, workload := range o.similar(q, q.request) {
		add(history.Before(workload.Runs, q.asOfMs), runsPerWorkload)
	}
	add(latest, latestRuns)
	o.scratch.neighbours = found
	q.neighbours = found
	q.searched = true
	return found
}

// evidence is a question together with the models and labels of one quantity.
type evidence struct {
	*question
	what quantity
	// asked is what the job may use, and limit what the cascade's reference may. Each is 0 if unknown.
	asked, limit float64
	model        *state.SizingModel
	effects      effects.Model
	noise        float64
	// confined keeps a blend within the trust region.
	confined bool
	// cache says whether the peaks in use may include page cache. The two kinds are never mixed: the first run that is looked at decides.
	cache, cacheKnown bool
	// own are the workload's usable runs, newest first, and matches the encoder's, closest first.
	own     []*history.Run
	matches []*match
}

func (o *operator) evidence(q *question, what quantity) *evidence {
	e := &evidence{question: q, what: what, asked: what.limit(q.job), limit: what.limit(q.reference), model: o.models.of(what), effects: o.effects(q, what)}
	if o.late(q) {
		e.model = o.models.blank
	}
	e.noise, e.confined = e.effects.Noise(q.workload.Features), !q.byName && o.Without != PartTrustRegion
	return e
}

func (e *evidence) label(run *history.Run) *history.Label { return &run.Labels[e.what] }

// usable reports whether a run has a measured label that agrees with the others on page cache.
func (e *evidence) usable(run *history.Run) bool {
	label := e.label(run)
	if label.Kind != state.SizingLabel_KIND_MEASURED {
		return false
	}
	if !e.cacheKnown {
		e.cache, e.cacheKnown = label.MayIncludeCache, true
	}
	return label.MayIncludeCache == e.cache
}

// history returns the gate's view of the workload's own runs, or nil if there are none.
// A job with neither a script nor a name is no repeat of any other.
func (e *evidence) history() *gate.Case {
	if e.workload.Row.ScriptHash == "" && e.workload.Row.Name == "" {
		return nil
	}
	runs := make([]gate.Run, 0, gate.Window)
	e.own = slices.Grow(e.own, len(e.past))
	for _, run := range slices.Backward(e.past) {
		if e.usable(run) {
			e.own = append(e.own, run)
			if len(runs) < gate.Window {
				runs = append(runs, gate.Run{Amount: e.label(run).Amount, AgeHours: e.hoursSince(run.EndMs)})
			}
		}
	}
	if len(runs) == 0 {
		return nil
	}
	c := &gate.Case{History: gate.Summarise(runs), Limit: e.limit, Noise: e.noise, Exact: !e.byName, Confined: e.confined}
	// What the user has run since may show that something outside the script has changed.
	for _, run := range slices.Backward(e.recent[max(0, len(e.recent)-latestRuns):]) {
		if e.usable(run) {
			c.Drift = math.Abs(math.Log(e.label(run).Amount / runs[0].Amount))
			break
		}
	}
	if before := e.own[0].Limits[e.what] + e.what.offset(); before > 0 && e.limit > 0 {
		c.RequestChange = math.Abs(math.Log(e.limit / before))
	}
	return c
}

// span returns the least and the most that some runs used.
func (e *evidence) span(runs []*history.Run) (lowest, highest float64) {
	lowest = math.Inf(1)
	for _, run := range runs {
		lowest, highest = min(lowest, e.label(run).Amount), max(highest, e.label(run).Amount)
	}
	return lowest, highest
}
