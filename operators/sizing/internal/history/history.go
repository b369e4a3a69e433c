// Package history indexes past runs, and finds those that are like a job among the ones that ended before a given time.
// The index depends only on the rows that are in it, not on the order in which they came.
package history

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/knobs"
	"gpucast/internal/transformer"
	"gpucast/operators/sizing/internal/features"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// A Workload is one user's script or job name: its stored row, and what is derived from that.
type Workload struct {
	Key      string
	Row      *state.SizingWork
	Features []features.Feature
	// NameFeatures are those of its name, which are all that it can be compared by where a script is unknown.
	NameFeatures []features.Feature
	// User is the user's name as a feature, and Knobs counts the script's.
	User  uint32
	Knobs int
	// Hashes let a comparison skip the row, which is seldom in the processor's cache.
	Hashes struct{ Key, User, Name uint64 }
	// Runs and Earlier are the row's.
	Runs, Earlier []*Run
	// Scope joins its user, workload key and part. Only workloads of one scope are kin.
	Scope  string
	Traits knobs.Traits

	// BareKey is its key of the same script, with its config left out.
	BareKey, scriptKey uint64
	// named are the hashes of the row's own name, which most of its jobs have.
	named nameHashes
	// plan is kept for the last number of GPUs and nodes that it was asked for with.
	plan      *transformer.Plan
	planShape [2]int32

	// tokens are the index's keys that list it, and place is its entry there. tokens is nil while it is not indexed.
	tokens []uint32
	place  place
}

// A Run is one ended attempt of a workload, or a summary of several.
type Run struct {
	Workload *Workload
	// Row is encoded.
	Row             []byte
	JobID           string
	SubmitMs, EndMs int64
	// Attempt is a hash of the attempt's id, and Class is the result of [ClassOf].
	Attempt uint64
	Class   state.SizingLabel_Kind
	// Measured is set when it ran its course.
	Measured bool
	// Request is shared with the run before, if it is the same.
	Request []features.Feature
	// Labels are the row's, by quantity.
	Labels [len(schemas.Quantities)]Label
	// Limits are what it could use of each quantity, or 0.
	Limits [len(schemas.Quantities)]float64
	// Nodes, GPUs and Tasks are 0 where they are unknown.
	Nodes, GPUs, Tasks int32
	Keys               Keys
	Family             uint64
	Array              Array
	IsSummary          bool
}

// A Label is a stored label with its amount's logarithm.
type Label struct {
	Amount, Log                   float64
	Kind                          state.SizingLabel_Kind
	MayIncludeCache, Preallocated bool
	OfOneTask                     bool
	Runs                          int32
}

// NewWorkload derives a workload from its row.
func NewWorkload(key string, row *state.SizingWork) *Workload {
	w := &Workload{Key: key, Row: row, Features: features.OfWorkload(row.KnobNames, row.KnobValues, row.Name), User: features.Hash(0, row.User)}
	w.Knobs = len(row.KnobNames)
	w.Hashes.Key, w.Hashes.User, w.Hashes.Name = hash(key), hash(row.User), hash(row.Name)
	w.NameFeatures = w.Features
	if len(row.KnobNames) > 0 {
		w.NameFeatures = features.OfWorkload(nil, nil, row.Name)
	}
	w.Scope = scopeOf(row)
	w.named = w.hashName(row.Name)
	w.Traits = knobs.TraitsOf(row.KnobNames[:w.Knobs-int(row.ConfigKnobs)], row.KnobValues[:w.Knobs-int(row.ConfigKnobs)], row.ConfigFiles)
	w.Traits.Opaque = w.Traits.Opaque && row.ConfigKnobs == 0
	w.BareKey = bareKey(w)
	w.scriptKey = w.BareKey
	if row.ConfigHash != "" {
		w.scriptKey ^= hash(row.ConfigHash)
	}
	for _, data := range row.Runs {
		w.Runs = append(w.Runs, newRun(w, decode(data), data))
	}
	for _, data := range row.Earlier {
		summary := newRun(w, decode(data), data)
		summary.IsSummary = true
		w.Earlier = append(w.Earlier, summary)
	}
	return w
}

// Plan returns how the workload uses a transformer on so many GPUs and nodes, or nil if it is not known to.
func (w *Workload) Plan(site transformer.Shapes, gpus, nodes int32) *transformer.Plan {
	if shape := [2]int32{gpus, nodes}; len(w.Row.ModelSettings) > 0 && shape != w.planShape {
		w.plan = transformer.NewPlan(w.Row.ModelSettings, site, int(gpus), int(nodes))
		w.planShape = shape
	}
	return w.plan
}

// WithoutConfig returns the workload as it is known where its config is not read. That has no runs of its own, but its twins are found.
func (w *Workload) WithoutConfig() *Workload {
	row, own := w.Row, w.Knobs-int(w.Row.ConfigKnobs)
	return NewWorkload(w.Key, &state.SizingWork{
		User: row.User, ScriptHash: row.ScriptHash, Name: row.Name, WorkloadKey: row.WorkloadKey, Part: row.Part, WorkHash: row.WorkHash,
		KnobNames: row.KnobNames[:own], KnobValues: row.KnobValues[:own],
	})
}

func decode(data []byte) *state.SizingRun {
	run := &state.SizingRun{}
	if err := proto.Unmarshal(data, run); err != nil {
		panic(err) // Only a restore can meet this, and it refuses the state.
	}
	return run
}

// NewRun derives a run from its row.
func NewRun(w *Workload, row *state.SizingRun) *Run {
	// Marshal fails only on invalid UTF-8, which a decoded record cannot hold.
	data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(row)
	return newRun(w, row, data)
}

func newRun(w *Workload, row *state.SizingRun, data []byte) *Run {
	measured := slices.ContainsFunc(row.Labels, func(l *state.SizingLabel) bool { return l.Kind == state.SizingLabel_KIND_MEASURED })
	var labels [len(schemas.Quantities)]Label
	for i, l := range row.Labels {
		labels[i] = Label{l.Amount, math.Log(l.Amount), l.Kind, l.MayIncludeCache, l.Preallocated, l.OfOneTask, l.Runs}
	}
	request := features.OfRequest(row.Job)
	if n := len(w.Runs); n > 0 && slices.Equal(w.Runs[n-1].Request, request) {
		request = w.Runs[n-1].Request
	}
	job := row.Job
	var limits [len(schemas.Quantities)]float64
	for i := range limits {
		limits[i] = schemas.Quantities[i].Limit(job)
	}
	array := ArrayOf(job)
	if len(row.Indexes) == 2 {
		array.Indexes, array.Tasks = Indexes{row.Indexes[0], row.Indexes[1]}, 1
	}
	name := cmp.Or(job.Name, w.Row.Name)
	return &Run{
		Workload: w, Row: data, JobID: job.JobId, SubmitMs: job.ArrivalMs(), EndMs: job.GetEndMs(), Attempt: row.Attempt, Class: ClassOf(row), Measured: measured,
		Request: request, Labels: labels, Limits: limits,
		Nodes: job.GetNodes(), GPUs: job.GetGpus(), Tasks: job.GetTasks(),
		Keys: w.KeysOf(name, limits[schemas.QuantityMem]), Family: w.Family(name), Array: array,
	}
}

// ClassOf says how a run went: killed if any label says so, else measured if any does, else partial, else unspecified.
func ClassOf(run *state.SizingRun) (class state.SizingLabel_Kind) {
	for _, kind := range [...]state.SizingLabel_Kind{state.SizingLabel_KIND_KILLED, state.SizingLabel_KIND_MEASURED, state.SizingLabel_KIND_PARTIAL} {
		for _, label := range run.Labels {
			if label.Kind == kind {
				return kind
			}
		}
	}
	return class
}

// An Index is an inverted index of workloads by their features, with each user's runs. It is not safe for concurrent use, even by readers.
type Index struct {
	// postings are in order of first end. A search reads thousands, so they point into arrays rather than at the workloads.
	postings    map[uint32][]place
	entries     []entry
	free        []place
	byUser      map[string][]*Run
	kin         map[uint64][]*Run
	accumulator accumulator
}

// A place is an entry's number. It depends on the order of arrival, so no result may depend on it.
type place int32

type entry struct {
	workload   *Workload
	firstEndMs int64
}

// everyToken lists all workloads.
const everyToken = 0

// NewIndex returns an index of the workloads.
func NewIndex(workloads []*Workload) *Index {
	x := &Index{postings: map[uint32][]place{}, byUser: map[string][]*Run{}, kin: map[uint64][]*Run{}}
	slices.SortFunc(workloads, func(a, b *Workload) int {
		return cmp.Or(cmp.Compare(a.Row.FirstEndMs, b.Row.FirstEndMs), cmp.Compare(a.Key, b.Key))
	})
	for _, w := range workloads {
		x.Add(w)
	}
	return x
}

func (x *Index) comparePlaces(i, j place) int {
	a, b := x.entries[i], x.entries[j]
	if a.firstEndMs != b.firstEndMs {
		return cmp.Compare(a.firstEndMs, b.firstEndMs)
	}
	return cmp.Compare(a.workload.Key, b.workload.Key)
}

func compareRuns(a, b *Run) int {
	if a.EndMs != b.EndMs {
		return cmp.Compare(a.EndMs, b.EndMs)
	}
	return cmp.Or(cmp.Compare(a.Attempt, b.Attempt), cmp.Compare(a.Workload.Key, b.Workload.Key))
}

func insert[K comparable, T any](lists map[K][]T, key K, item T, compare func(a, b T) int) {
	list := lists[key]
	at := len(list)
	if at > 0 && compare(list[at-1], item) > 0 {
		at, _ = slices.BinarySearchFunc(list, item, compare)
	}
	lists[key] = slices.Insert(list, at, item)
}

func remove[K comparable, T any](lists map[K][]T, key K, item T, compare func(a, b T) int) {
	list := lists[key]
	switch at, found := slices.BinarySearchFunc(list, item, compare); {
	case !found:
	case len(list) == 1:
		delete(lists, key)
	case at < len(list)/2:
		// The oldest go most often, so the shorter side is the one to move.
		copy(list[1:], list[:at])
		clear(list[:1])
		lists[key] = list[1:]
	default:
		lists[key] = slices.Delete(list, at, at+1)
	}
}

// tokens yields what a job is looked up by, each with its feature, if it has one.
func tokens(w *Workload, request []features.Feature, yield func(token uint32, t *features.Feature)) {
	yield(w.User, nil)
	for i := range w.Features {
		t := &w.Features[i]
		yield(t.Pair, t)
		if t.Key != t.Pair {
			yield(t.Key, nil)
		}
	}
	whole := w.User
	for i := range request {
		whole = features.Join(whole, request[i].Pair)
	}
	yield(whole, nil)
}

// tokensOf returns, in order, the tokens under which a workload with that first run is listed.
func tokensOf(w *Workload, first *Run) []uint32 {
	list := append(make([]uint32, 0, 2*len(w.Features)+3), everyToken)
	tokens(w, first.Request, func(token uint32, _ *features.Feature) { list = append(list, token) })
	slices.Sort(list)
	return slices.Compact(list)
}

// Add lists a workload and its runs. One with no runs is left out.
func (x *Index) Add(w *Workload) {
	if len(w.Runs) == 0 {
		return
	}
	if len(x.free) == 0 {
		x.free, x.entries = append(x.free, place(len(x.entries))), append(x.entries, entry{})
	}
	w.place, x.free = x.free[len(x.free)-1], x.free[:len(x.free)-1]
	x.entries[w.place] = entry{w, w.Row.FirstEndMs}
	w.tokens = tokensOf(w, w.Runs[0])
	for _, token := range w.tokens {
		insert(x.postings, token, w.place, x.comparePlaces)
	}
	x.relist(nil, slices.Concat(w.Runs, w.Earlier))
}

// Remove undoes Add.
func (x *Index) Remove(w *Workload) {
	for _, token := range w.tokens {
		remove(x.postings, token, w.place, x.comparePlaces)
	}
	x.relist(slices.Concat(w.Runs, w.Earlier), nil)
	if w.tokens != nil {
		w.tokens = nil
		x.entries[w.place] = entry{}
		x.free = append(x.free, w.place)
	}
}

// SetRuns replaces a workload's runs, which must be in order of end, and its summaries.
func (x *Index) SetRuns(w *Workload, runs, earlier []*Run) {
	if len(runs) == 0 || w.tokens == nil || x.entries[w.place].firstEndMs != w.Row.FirstEndMs {
		x.Remove(w)
		w.Runs, w.Earlier = runs, earlier
		x.Add(w)
		return
	}
	if runs[0] != w.Runs[0] {
		now := tokensOf(w, runs[0])
		for _, token := range w.tokens {
			if !slices.Contains(now, token) {
				remove(x.postings, token, w.place, x.comparePlaces)
			}
		}
		for _, token := range now {
			if !slices.Contains(w.tokens, token) {
				insert(x.postings, token, w.place, x.comparePlaces)
			}
		}
		w.tokens = now
	}
	x.relist(w.Runs, runs)
	x.relist(w.Earlier, earlier)
	w.Runs, w.Earlier = runs, earlier
}

// relist lists one set of runs in place of another. Summaries are only kin, since the cascade reads single runs.
func (x *Index) relist(before, after []*Run) {
	for _, run := range before {
		if slices.Contains(after, run) {
			continue
		}
		x.removeKin(run)
		if !run.IsSummary {
			remove(x.byUser, run.Workload.Row.User, run, compareRuns)
		}
	}
	for _, run := range after {
		if slices.Contains(before, run) {
			continue
		}
		x.addKin(run)
		if !run.IsSummary {
			insert(x.byUser, run.Workload.Row.User, run, compareRuns)
		}
	}
}

// Before returns those of the runs, which are in order of end, that ended before a time.
func Before(runs []*Run, ms int64) []*Run {
	return runs[:searchFromEnd(len(runs), func(i int) bool { return runs[i].EndMs >= ms })]
}

// searchFromEnd is [sort.Search] for an answer that is usually n or just under it.
func searchFromEnd(n int, f func(int) bool) int {
	step := 1
	for ; step <= n && f(n-step); step *= 2 {
		n -= step
	}
	from := max(0, n-step+1)
	return from + sort.Search(n-from, func(i int) bool { return f(from + i) })
}

// ByUser returns a user's runs that ended before a time, in order of end.
func (x *Index) ByUser(user string, beforeMs int64) []*Run { return Before(x.byUser[user], beforeMs) }
