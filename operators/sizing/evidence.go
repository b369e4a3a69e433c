package sizing

import (
	"math"
	"slices"

	"gpucast/operators/sizing/internal/effects"
	"gpucast/operators/sizing/internal/gate"
	"gpucast/operators/sizing/internal/mixture"
	"gpucast/operators/sizing/internal/recall"
	"gpucast/operators/sizing/internal/traits"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// The encoder looks at the user's latest runs, and at the latest runs of the most similar works.
const (
	latestRuns   = 8
	similarWorks = 12
	runsPerWork  = 2
)

// scratch is memory that one question after another uses.
type scratch struct {
	neighbours []neighbour
	changes    []traits.Change
	matches    []match
	ranked     []*match
	guesses    []mixture.Guess
}

// A question is one job to be sized.
type question struct {
	job      *schemas.Job
	work     *recall.Work
	request  []traits.Trait
	submitMs int64
	// past are the work's runs that ended before the submission, and recent the user's.
	past, recent []*recall.Run
	// byName is set when those of the work are known by its name alone.
	byName bool
	// strict keeps models that have learned from later runs out of the answer.
	strict bool

	neighbours []neighbour
	searched   bool
	// encoded is set when the gate has sent RAM or VRAM to the encoder.
	encoded bool
}

// question begins a question, and ends the one before.
func (o *operator) question(job *schemas.Job, work *recall.Work) *question {
	o.scratch.changes = o.scratch.changes[:0]
	submitMs := job.ArrivalMs()
	q := &question{
		job: job, work: work, request: traits.OfRequest(job), submitMs: submitMs, byName: work.Row.ScriptHash == "",
		past: recall.Before(work.Runs, submitMs), recent: o.works.ByUser(work.Row.User, submitMs),
	}
	// Accounting often has no scripts. Until the user has a run with one, the job's name stands for it.
	if len(q.past) == 0 && len(q.recent) > 0 && q.recent[len(q.recent)-1].Work.Row.ScriptHash == "" && work.Row.Name != "" {
		if named := o.works.byKey[workKey(work.Row.User, "", work.Row.Name)]; named != nil {
			q.past = recall.Before(named.Runs, submitMs)
			q.byName = q.byName || len(q.past) > 0
		}
	}
	return q
}

// late reports whether the models know of runs that the question must not.
func (o *operator) late(q *question) bool { return q.strict && o.models.throughMs() >= q.submitMs }

func (o *operator) effects(q *question, what quantity) effects.Model {
	if o.late(q) {
		return o.models.noEffects.For(int(what), q.work.User)
	}
	return o.models.effects.For(int(what), q.work.User)
}

// A neighbour is an earlier run, set beside a question's job.
type neighbour struct {
	run *recall.Run
	comparison
	// recency is how many of the user's runs have ended since, as far as the encoder looks.
	recency int
	times   times
}

// A comparison is what a neighbour shares with its work's other runs that had the same request.
type comparison struct {
	changes []traits.Change
	// likeness is the share of the two works' traits that they have in common, where a changed value counts half.
	likeness                             float64
	own, sameWork, sameName, sameRequest bool
}

// neighbour sets a run beside the job.
func (o *operator) neighbour(q *question, run *recall.Run, others []neighbour) neighbour {
	n := neighbour{run: run, recency: 3 * latestRuns}
	if n.comparison = o.comparison(q, run, others); !n.own {
		return n
	}
	if i := slices.Index(q.recent[max(0, len(q.recent)-n.recency):], run); i >= 0 {
		n.recency = min(n.recency, len(q.recent)) - 1 - i
	}
	return n
}

// comparison takes one of the others', if it can.
func (o *operator) comparison(q *question, run *recall.Run, others []neighbour) comparison {
	s, work := &o.scratch, run.Work
	for i := range others {
		if other := &others[i]; other.run.Work == work && shared(other.run.Request, run.Request) {
			return other.comparison
		}
	}
	n := comparison{own: work.User == q.work.User && work.Row.User == q.work.Row.User, sameName: work.Name == q.work.Name && work.Row.Name == q.work.Row.Name}
	n.sameWork = work == q.work || (n.own && work.Key == q.work.Key)
	from := len(s.changes)
	theirs, ours := work.Traits, q.work.Traits
	scripts := work.Knobs > 0 && q.work.Knobs > 0
	if !scripts {
		theirs, ours = work.NameTraits, q.work.NameTraits
	}
	s.changes = traits.Diff(s.changes, theirs, ours)
	ofWork := len(s.changes) - from
	s.changes = traits.Diff(s.changes, run.Request, q.request)
	n.changes, n.sameRequest = s.changes[from:], len(s.changes) == from+ofWork
	differing, all := ofWork, len(theirs)+len(ours)
	// A script says more than a name does.
	if scripts {
		differing, all = 0, work.Knobs+q.work.Knobs
		for _, c := range n.changes[:ofWork] {
			if c.Either().Kind != traits.NamePart {
				differing++
			}
		}
	}
	if all > 0 {
		n.likeness = 1 - float64(differing)/float64(all)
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
	add := func(runs []*recall.Run, most int) {
		for _, run := range slices.Backward(runs) {
			if most == 0 {
				break
			}
			if !run.Measured {
				continue
			}
			if most--; !slices.ContainsFunc(found, func(n neighbour) bool { return n.run == run }) {
				found = append(found, o.neighbour(q, run, found))
			}
		}
	}
	add(q.past, gate.Window)
	latest := q.recent[max(0, len(q.recent)-5*latestRuns):]
	add(latest, latestRuns/2)
	ofMem, ofVRAM := o.effects(q, mem), o.effects(q, vram)
	weight := func(t *traits.Trait) float64 {
		w := ofMem.Weight(t)
		if vram.appliesTo(q.job) {
			w = max(w, ofVRAM.Weight(t))
		}
		return min(3, 3*math.Sqrt(w))
	}
	for _, work := range o.works.Search(q.work, q.request, q.submitMs, similarWorks, weight) {
		add(recall.Before(work.Runs, q.submitMs), runsPerWork)
	}
	add(latest, latestRuns)
	o.scratch.neighbours, q.neighbours, q.searched = found, found, true
	return found
}

// evidence is a question as it bears on one quantity.
type evidence struct {
	*question
	what    quantity
	limit   float64
	model   *state.SizingModel
	effects effects.Model
	noise   float64
	// confined keeps a blend within the trust region.
	confined bool
	// cache is whether the peaks in use may include page cache. The first that is met decides.
	cache, cacheKnown bool
	// own are the work's usable runs, newest first, and matches the encoder's, closest first.
	own     []*recall.Run
	matches []*match
}

func (o *operator) evidence(q *question, what quantity) *evidence {
	e := &evidence{question: q, what: what, limit: what.limit(q.job), model: o.models.of(what), effects: o.effects(q, what)}
	if o.late(q) {
		e.model = o.models.blank
	}
	e.noise, e.confined = e.effects.Noise(q.work.Traits), !q.byName && o.Without != PartTrustRegion
	return e
}

func (e *evidence) label(run *recall.Run) *recall.Label { return &run.Labels[e.what] }

// usable reports whether a run has a label of the kind in use.
func (e *evidence) usable(run *recall.Run) bool {
	label := e.label(run)
	if label.Kind != state.SizingLabel_KIND_MEASURED {
		return false
	}
	if !e.cacheKnown {
		e.cache, e.cacheKnown = label.MayIncludeCache, true
	}
	return label.MayIncludeCache == e.cache
}

// history returns the gate's view of the work's own runs, or nil if there are none.
// A job with neither a script nor a name is no repeat of any other.
func (e *evidence) history() *gate.Case {
	if e.work.Row.ScriptHash == "" && e.work.Row.Name == "" {
		return nil
	}
	runs := make([]gate.Run, 0, gate.Window)
	e.own = slices.Grow(e.own, len(e.past))
	for _, run := range slices.Backward(e.past) {
		if e.usable(run) {
			if e.own = append(e.own, run); len(runs) < gate.Window {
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
	if before := e.what.among(e.own[0].MemLimit, e.own[0].VRAMLimit, e.own[0].TimeLimit); before > 0 && e.limit > 0 {
		c.RequestChange = math.Abs(math.Log(e.limit / before))
	}
	return c
}

func (q *question) hoursSince(ms int64) float64 {
	return float64(q.submitMs-ms) / float64(schemas.HourMs)
}

// span returns the least and the most that some runs used.
func (e *evidence) span(runs []*recall.Run) (lowest, highest float64) {
	lowest = math.Inf(1)
	for _, run := range runs {
		lowest, highest = min(lowest, e.label(run).Amount), max(highest, e.label(run).Amount)
	}
	return lowest, highest
}
