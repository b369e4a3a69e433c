// Package recall indexes past runs, and finds those that are like a job among the ones that ended before a given time.
// The index depends only on the rows that are in it, not on the order in which they came.
package recall

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"gpucast/operators/sizing/internal/traits"
	"gpucast/schemas/state"
)

// A Work is a stored row with what is derived from it.
type Work struct {
	Key    string
	Row    *state.SizingWork
	Traits []traits.Trait
	// NameTraits are those of its name, which are all that it can be compared by where a script is unknown.
	NameTraits []traits.Trait
	// User hashes the user's name.
	User uint32
	// Runs are the row's.
	Runs []*Run

	// tokens are those under which it is listed, by firstEndMs.
	tokens     []uint32
	firstEndMs int64
	// score is its likeness to the job of the search that has this number.
	score  float64
	search int
}

// A Run is one of a work's.
type Run struct {
	Work            *Work
	Row             *state.SizingRun
	SubmitMs, EndMs int64
	// Measured is set when it ran its course.
	Measured bool
	Request  []traits.Trait
}

// NewWork derives a work from its row.
func NewWork(key string, row *state.SizingWork) *Work {
	w := &Work{Key: key, Row: row, Traits: traits.OfWork(row.KnobNames, row.KnobValues, row.Name), User: traits.Hash(0, row.User)}
	if w.NameTraits = w.Traits; len(row.KnobNames) > 0 {
		w.NameTraits = traits.OfWork(nil, nil, row.Name)
	}
	for _, run := range row.Runs {
		w.Runs = append(w.Runs, NewRun(w, run))
	}
	return w
}

// NewRun derives a run from its row.
func NewRun(w *Work, row *state.SizingRun) *Run {
	measured := slices.ContainsFunc(row.Labels, func(l *state.SizingLabel) bool { return l.Kind == state.SizingLabel_KIND_MEASURED })
	return &Run{w, row, row.Job.ArrivalMs(), row.Job.GetEndMs(), measured, traits.OfRequest(row.Job)}
}

// An Index lists works by their traits, and runs by their user. It is not safe for concurrent use, even by readers.
type Index struct {
	postings map[uint32][]*Work
	byUser   map[string][]*Run
	searches int
	touched  []*Work
}

// everyToken lists all works.
const everyToken = 0

// NewIndex returns an index of the works.
func NewIndex(works []*Work) *Index {
	x := &Index{postings: map[uint32][]*Work{}, byUser: map[string][]*Run{}}
	slices.SortFunc(works, func(a, b *Work) int {
		return cmp.Or(cmp.Compare(a.Row.FirstEndMs, b.Row.FirstEndMs), cmp.Compare(a.Key, b.Key))
	})
	for _, w := range works {
		x.Add(w)
	}
	return x
}

func compareWorks(a, b *Work) int {
	if a.firstEndMs != b.firstEndMs {
		return cmp.Compare(a.firstEndMs, b.firstEndMs)
	}
	return cmp.Compare(a.Key, b.Key)
}

func compareRuns(a, b *Run) int {
	return cmp.Or(cmp.Compare(a.EndMs, b.EndMs), cmp.Compare(a.Row.Attempt, b.Row.Attempt), cmp.Compare(a.Work.Key, b.Work.Key))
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

// tokens yields what a job is looked up by, each with its trait, if it has one.
func tokens(w *Work, request []traits.Trait, yield func(token uint32, t *traits.Trait)) {
	yield(w.User, nil)
	for i := range w.Traits {
		t := &w.Traits[i]
		if yield(t.Pair, t); t.Key != t.Pair {
			yield(t.Key, nil)
		}
	}
	whole := w.User
	for i := range request {
		whole = traits.Join(whole, request[i].Pair)
	}
	yield(whole, nil)
}

// Add lists a work and its runs. One with no runs is left out.
func (x *Index) Add(w *Work) {
	if len(w.Runs) == 0 {
		return
	}
	w.tokens, w.firstEndMs = []uint32{everyToken}, w.Row.FirstEndMs
	tokens(w, w.Runs[0].Request, func(token uint32, _ *traits.Trait) { w.tokens = append(w.tokens, token) })
	slices.Sort(w.tokens)
	w.tokens = slices.Compact(w.tokens)
	for _, token := range w.tokens {
		insert(x.postings, token, w, compareWorks)
	}
	for _, run := range w.Runs {
		insert(x.byUser, w.Row.User, run, compareRuns)
	}
}

// Remove undoes Add.
func (x *Index) Remove(w *Work) {
	for _, token := range w.tokens {
		remove(x.postings, token, w, compareWorks)
	}
	for _, run := range w.Runs {
		remove(x.byUser, w.Row.User, run, compareRuns)
	}
	w.tokens = nil
}

// SetRuns replaces a work's runs, which must be in order of end.
func (x *Index) SetRuns(w *Work, runs []*Run) {
	same := func(a, b traits.Trait) bool { return a.Pair == b.Pair }
	if len(runs) == 0 || w.tokens == nil || w.firstEndMs != w.Row.FirstEndMs || !slices.EqualFunc(runs[0].Request, w.Runs[0].Request, same) {
		x.Remove(w)
		w.Runs = runs
		x.Add(w)
		return
	}
	for _, run := range w.Runs {
		if !slices.Contains(runs, run) {
			remove(x.byUser, w.Row.User, run, compareRuns)
		}
	}
	for _, run := range runs {
		if !slices.Contains(w.Runs, run) {
			insert(x.byUser, w.Row.User, run, compareRuns)
		}
	}
	w.Runs = runs
}

// Before returns those of the runs, which are in order of end, that ended before a time.
func Before(runs []*Run, ms int64) []*Run {
	return runs[:sort.Search(len(runs), func(i int) bool { return runs[i].EndMs >= ms })]
}

// ByUser returns a user's runs that ended before a time, in order of end.
func (x *Index) ByUser(user string, beforeMs int64) []*Run { return Before(x.byUser[user], beforeMs) }

func (x *Index) listed(token uint32, beforeMs int64) []*Work {
	list := x.postings[token]
	if len(list) == 0 || list[len(list)-1].firstEndMs < beforeMs {
		return list
	}
	return list[:sort.Search(len(list), func(i int) bool { return list[i].firstEndMs >= beforeMs })]
}

// perToken bounds the works that one token brings in: the newest.
const perToken = 192

// Search returns up to n works that share the most with a job, the best first. A rare trait counts
// for more, times its weight. Where too few share anything, the newest make up the number.
func (x *Index) Search(job *Work, request []traits.Trait, beforeMs int64, n int, weight func(*traits.Trait) float64) []*Work {
	x.searches++
	x.touched = x.touched[:0]
	all := x.listed(everyToken, beforeMs)
	credit := func(list []*Work, score float64) {
		for _, w := range slices.Backward(list) {
			if w.search != x.searches {
				w.search, w.score, x.touched = x.searches, 0, append(x.touched, w)
			}
			w.score += score
		}
	}
	tokens(job, request, func(token uint32, t *traits.Trait) {
		list := x.listed(token, beforeMs)
		if len(list) == 0 {
			return
		}
		score := math.Log(float64(len(all)+1) / float64(len(list)))
		if t != nil {
			score *= weight(t)
		}
		credit(list[max(0, len(list)-perToken):], score)
	})
	credit(all[max(0, len(all)-n):], 0)
	better := func(a, b *Work) bool { return a.score > b.score || (a.score == b.score && a.firstEndMs > b.firstEndMs) }
	best := make([]*Work, 0, n+1)
	for _, w := range x.touched {
		if len(best) == n && !better(w, best[n-1]) {
			continue
		}
		best = slices.Insert(best, sort.Search(len(best), func(i int) bool { return better(w, best[i]) }), w)
		best = best[:min(n, len(best))]
	}
	return best
}
