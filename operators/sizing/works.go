package sizing

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"gpucast/operators/sizing/internal/knobs"
	"gpucast/operators/sizing/internal/recall"
	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

// Past these bounds the longest unused tenth goes. A user is kept only through their works.
const (
	maxWorks        = 100_000
	maxWorksPerUser = 5_000
)

// runsKept is how many runs of each class a work keeps, so that crashes cannot push out what is known.
func runsKept(class state.SizingLabel_Kind) int {
	if class == state.SizingLabel_KIND_MEASURED {
		return 12
	}
	return 3
}

// works holds each user's scripts with their runs, and an index of them.
type works struct {
	*recall.Index
	env     *streams.Env
	table   *streams.Table[*state.SizingWork]
	byKey   map[string]*recall.Work
	perUser map[string]int
	// byScript lists the works of each script hash, in no order that may matter.
	byScript map[string][]*recall.Work
}

func openWorks(env *streams.Env) *works {
	w := &works{
		env: env, table: streams.OpenTable[*state.SizingWork](env, "works", 1),
		byKey: map[string]*recall.Work{}, perUser: map[string]int{}, byScript: map[string][]*recall.Work{},
	}
	for key, row := range w.table.Scan("") {
		w.list(recall.NewWork(key, row))
	}
	w.Index = recall.NewIndex(slices.Collect(maps.Values(w.byKey)))
	return w
}

func userPrefix(user string) string { return strconv.Itoa(len(user)) + ":" + user }

func workKey(user, scriptHash, name string) string {
	if scriptHash != "" {
		return userPrefix(user) + "s" + scriptHash
	}
	return userPrefix(user) + "n" + name
}

// peek returns the job's work without storing anything. The script's text may be unknown.
func (w *works) peek(job *schemas.Job, script string) *recall.Work {
	key := workKey(job.User, job.ScriptHash, job.Name)
	known := w.byKey[key]
	if known != nil && (script == "" || len(known.Row.KnobNames) > 0) {
		return known
	}
	row := &state.SizingWork{User: job.User, ScriptHash: job.ScriptHash, Name: job.Name}
	read := knobs.Read(script)
	row.KnobNames, row.KnobValues = make([]string, len(read)), make([]string, len(read))
	for i, k := range read {
		row.KnobNames[i], row.KnobValues[i] = k.Name, k.Value
	}
	if known != nil {
		if len(row.KnobNames) == 0 {
			return known
		}
		row.Runs, row.FirstEndMs, row.Reading = known.Row.Runs, known.Row.FirstEndMs, known.Row.Reading
	}
	return recall.NewWork(key, row)
}

// keep returns the job's work, and stores it.
func (w *works) keep(job *schemas.Job, script string) *recall.Work {
	work := w.peek(job, script)
	known := w.byKey[work.Key]
	if work != known {
		if known != nil {
			w.drop(known)
		}
		w.makeRoom(job.User)
		w.list(work)
		w.Add(work)
	}
	// An hour is close enough for eviction, and saves writing the row at each submission.
	if work != known || job.ArrivalMs() > work.Row.UsedMs+schemas.HourMs {
		work.Row.UsedMs = job.ArrivalMs()
		w.put(work)
	}
	return work
}

func (w *works) put(work *recall.Work) { w.table.Put(work.Key, work.Row) }

func (w *works) list(work *recall.Work) {
	w.byKey[work.Key] = work
	w.perUser[work.Row.User]++
	if hash := work.Row.ScriptHash; hash != "" {
		w.byScript[hash] = append(w.byScript[hash], work)
	}
}

func (w *works) drop(work *recall.Work) {
	hash := work.Row.ScriptHash
	if w.byScript[hash] = slices.DeleteFunc(w.byScript[hash], func(other *recall.Work) bool { return other == work }); len(w.byScript[hash]) == 0 {
		delete(w.byScript, hash)
	}
	w.Remove(work)
	w.table.Delete(work.Key)
	delete(w.byKey, work.Key)
	if w.perUser[work.Row.User]--; w.perUser[work.Row.User] == 0 {
		delete(w.perUser, work.Row.User)
	}
}

func (w *works) under(prefix string) (all []*recall.Work) {
	for key := range w.table.Scan(prefix) {
		all = append(all, w.byKey[key])
	}
	return all
}

func (w *works) makeRoom(user string) {
	var crowd []*recall.Work
	switch {
	case w.perUser[user] >= maxWorksPerUser:
		crowd = w.under(userPrefix(user))
	case len(w.byKey) >= maxWorks:
		crowd = w.under("")
	}
	slices.SortStableFunc(crowd, func(a, b *recall.Work) int { return cmp.Compare(a.Row.UsedMs, b.Row.UsedMs) })
	for _, work := range crowd[:len(crowd)/10] {
		w.drop(work)
	}
	w.env.Count("evicted_scripts", len(crowd)/10)
}

func (w *works) erase(user string) {
	for _, work := range w.under(userPrefix(user)) {
		w.drop(work)
	}
}

// record sets an attempt's run in its work's history, and returns the work's key. It returns false for a run that shows nothing.
func (w *works) record(job *schemas.Job, row *state.SizingRun) (string, bool) {
	work, class := w.keep(job, ""), recall.ClassOf(row)
	runs := slices.DeleteFunc(slices.Clone(work.Runs), func(r *recall.Run) bool { return r.Attempt == row.Attempt })
	if class != state.SizingLabel_KIND_UNSPECIFIED {
		runs = append(runs, recall.NewRun(work, row))
		work.Row.FirstEndMs = min(job.GetEndMs(), cmp.Or(work.Row.FirstEndMs, job.GetEndMs()))
	}
	slices.SortFunc(runs, func(a, b *recall.Run) int {
		return cmp.Or(cmp.Compare(a.EndMs, b.EndMs), cmp.Compare(a.Attempt, b.Attempt))
	})
	var seen [state.SizingLabel_KIND_PARTIAL + 1]int
	for i, r := range slices.Backward(runs) {
		// A kill or a crash is forgotten once a whole history of good runs has followed it.
		outlived, c := seen[state.SizingLabel_KIND_MEASURED] >= runsKept(state.SizingLabel_KIND_MEASURED), r.Class
		if seen[c]++; outlived || seen[c] > runsKept(c) {
			runs = slices.Delete(runs, i, i+1)
		}
	}
	w.SetRuns(work, runs)
	work.Row.Runs = make([][]byte, 0, len(runs))
	for _, r := range runs {
		work.Row.Runs = append(work.Row.Runs, r.Row)
	}
	work.Row.UsedMs = max(work.Row.UsedMs, job.GetEndMs())
	w.put(work)
	return work.Key, class != state.SizingLabel_KIND_UNSPECIFIED
}
