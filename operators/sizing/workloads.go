package sizing

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"gpucast/internal/fingerprint"
	"gpucast/internal/knobs"
	"gpucast/internal/transformer"
	"gpucast/internal/workload"
	"gpucast/operators/sizing/internal/history"
	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

// Past these bounds the longest unused tenth goes. A user is kept only through their workloads.
const (
	maxWorkloads        = 100_000
	maxWorkloadsPerUser = 5_000
)

// runsKept is how many runs of each class a workload keeps, so that crashes cannot push out what is known.
func runsKept(class state.SizingLabel_Kind) int {
	if class == state.SizingLabel_KIND_MEASURED {
		return 12
	}
	return 3
}

// workloads holds each user's scripts with their runs, and an index of them.
type workloads struct {
	*history.Index
	env     *streams.Env
	shapes  transformer.Shapes
	table   *streams.Table[*state.SizingWork]
	byKey   map[string]*history.Workload
	perUser map[string]int
	// byScript lists the workloads of each script hash, in no order that may matter.
	byScript map[string][]*history.Workload
}

func openWorkloads(env *streams.Env, shapes transformer.Shapes) *workloads {
	w := &workloads{
		env: env, shapes: shapes, table: streams.OpenTable[*state.SizingWork](env, "works", 1),
		byKey: map[string]*history.Workload{}, perUser: map[string]int{}, byScript: map[string][]*history.Workload{},
	}
	for key, row := range w.table.Scan("") {
		w.list(history.NewWorkload(key, row))
	}
	w.Index = history.NewIndex(slices.Collect(maps.Values(w.byKey)))
	return w
}

func userPrefix(user string) string { return strconv.Itoa(len(user)) + ":" + user }

// rowKey returns the key of a row, if it had that script hash. With none, its name stands for the script.
func rowKey(row *state.SizingWork, scriptHash string) string {
	key := userPrefix(row.User)
	// These come before the name, which may hold any text. A row with none of them has the key that release 0.1 gave it.
	if row.Part != nil {
		key += "p" + strconv.Itoa(int(*row.Part))
	}
	if row.WorkloadKey != "" {
		key += "k" + strconv.Itoa(len(row.WorkloadKey)) + ":" + row.WorkloadKey
	}
	if scriptHash != "" && row.ConfigHash != "" {
		key += "c" + strconv.Itoa(len(row.ConfigHash)) + ":" + row.ConfigHash
	}
	if scriptHash != "" {
		return key + "s" + scriptHash
	}
	return key + "n" + row.Name
}

// A source is the text of a job's work. Either part may be unknown.
type source struct {
	script string
	config *schemas.Config
}

// peek returns the job's workload without storing anything.
func (w *workloads) peek(job *schemas.Job, from source) *history.Workload {
	row := &state.SizingWork{User: job.User, ScriptHash: job.ScriptHash, ConfigHash: job.ConfigHash, Name: job.Name, WorkloadKey: job.WorkloadKey, Part: job.Part}
	if workload.IsFromWorkflow(job.WorkloadKey) {
		// A workflow manager writes a new script and name for every task.
		row.ScriptHash, row.ConfigHash, from = "", "", source{}
		row.Name = job.WorkloadKey
	}
	key := rowKey(row, row.ScriptHash)
	known := w.byKey[key]
	// A joined job's event has only its script, so it can add nothing to what the join read.
	hasNoMore := from.script == "" || (row.ConfigHash != "" && from.config == nil)
	wantsCommands := job.GetGpus() > 0
	if known != nil && (hasNoMore || (len(known.Row.KnobNames) > 0 && (known.Row.CommandsRead || !wantsCommands))) {
		return known
	}
	readKnobs(row, from)
	if wantsCommands && from.script != "" {
		row.ModelSettings, row.CommandsRead = w.largestCommand(job, from), true
	}
	if known != nil {
		if len(row.KnobNames) == 0 {
			return known
		}
		row.Runs = known.Row.Runs
		row.Earlier = known.Row.Earlier
		row.FirstEndMs = known.Row.FirstEndMs
		row.Reading = known.Row.Reading
	}
	return history.NewWorkload(key, row)
}

func readKnobs(row *state.SizingWork, from source) {
	if from.script == "" {
		return
	}
	ofConfig := knobs.OfSettings(from.config.GetSettings())
	for _, k := range append(knobs.Read(from.script), ofConfig...) {
		row.KnobNames = append(row.KnobNames, k.Name)
		row.KnobValues = append(row.KnobValues, k.Value)
	}
	row.ConfigFiles, row.ConfigKnobs = from.config.GetFiles(), int32(len(ofConfig))
	row.WorkHash = fingerprint.Text(knobs.WorkOf(from.script))
}

// largestCommand returns the settings of the script's command that needs most VRAM for a transformer, or nil.
func (w *workloads) largestCommand(job *schemas.Job, from source) (largest transformer.Settings) {
	most := 0.0
	for _, settings := range transformer.Read(from.script, transformer.Config{Files: from.config.GetFiles(), Settings: from.config.GetSettings()}) {
		plan := transformer.NewPlan(settings, w.shapes, int(job.GetGpus()), int(job.GetNodes()))
		if plan != nil && plan.Bytes() > most {
			largest, most = settings, plan.Bytes()
		}
	}
	return largest
}

// keep returns the job's workload, and stores it.
func (w *workloads) keep(job *schemas.Job, from source) *history.Workload {
	workload := w.peek(job, from)
	known := w.byKey[workload.Key]
	if workload != known {
		if known != nil {
			w.drop(known)
		}
		w.makeRoom(job.User)
		w.list(workload)
		w.Add(workload)
	}
	// An hour is close enough for eviction, and saves writing the row at each submission.
	if workload != known || job.ArrivalMs() > workload.Row.UsedMs+schemas.HourMs {
		workload.Row.UsedMs = job.ArrivalMs()
		w.put(workload)
	}
	return workload
}

func (w *workloads) put(workload *history.Workload) { w.table.Put(workload.Key, workload.Row) }

func (w *workloads) list(workload *history.Workload) {
	w.byKey[workload.Key] = workload
	w.perUser[workload.Row.User]++
	if hash := workload.Row.ScriptHash; hash != "" {
		w.byScript[hash] = append(w.byScript[hash], workload)
	}
}

func (w *workloads) drop(workload *history.Workload) {
	hash := workload.Row.ScriptHash
	w.byScript[hash] = slices.DeleteFunc(w.byScript[hash], func(other *history.Workload) bool { return other == workload })
	if len(w.byScript[hash]) == 0 {
		delete(w.byScript, hash)
	}
	w.Remove(workload)
	w.table.Delete(workload.Key)
	delete(w.byKey, workload.Key)
	w.perUser[workload.Row.User]--
	if w.perUser[workload.Row.User] == 0 {
		delete(w.perUser, workload.Row.User)
	}
}

func (w *workloads) under(prefix string) (all []*history.Workload) {
	for key := range w.table.Scan(prefix) {
		all = append(all, w.byKey[key])
	}
	return all
}

func (w *workloads) makeRoom(user string) {
	var crowd []*history.Workload
	switch {
	case w.perUser[user] >= maxWorkloadsPerUser:
		crowd = w.under(userPrefix(user))
	case len(w.byKey) >= maxWorkloads:
		crowd = w.under("")
	}
	slices.SortStableFunc(crowd, func(a, b *history.Workload) int { return cmp.Compare(a.Row.UsedMs, b.Row.UsedMs) })
	for _, workload := range crowd[:len(crowd)/10] {
		w.drop(workload)
	}
	w.env.Count("evicted_scripts", len(crowd)/10)
}

func (w *workloads) erase(user string) {
	for _, workload := range w.under(userPrefix(user)) {
		w.drop(workload)
	}
}

// record sets an attempt's run in its workload's history, and returns the workload's key. It returns false for a run that shows nothing.
func (w *workloads) record(job *schemas.Job, row *state.SizingRun) (string, bool) {
	workload, class := w.keep(job, source{}), history.ClassOf(row)
	if job.Name != workload.Row.Name && job.WorkloadKey == "" {
		row.Job.Name = job.Name
	}
	runs := slices.DeleteFunc(append(make([]*history.Run, 0, len(workload.Runs)+1), workload.Runs...), func(r *history.Run) bool { return r.Attempt == row.Attempt })
	if class != state.SizingLabel_KIND_UNSPECIFIED {
		runs = append(runs, history.NewRun(workload, row))
		workload.Row.FirstEndMs = min(job.GetEndMs(), cmp.Or(workload.Row.FirstEndMs, job.GetEndMs()))
	}
	slices.SortFunc(runs, func(a, b *history.Run) int {
		return cmp.Or(cmp.Compare(a.EndMs, b.EndMs), cmp.Compare(a.Attempt, b.Attempt))
	})
	earlier := workload.Earlier
	var seen [state.SizingLabel_KIND_PARTIAL + 1]int
	for i, r := range slices.Backward(runs) {
		// A kill or a crash is forgotten once a whole history of good runs has followed it.
		outlived, c := seen[state.SizingLabel_KIND_MEASURED] >= runsKept(state.SizingLabel_KIND_MEASURED), r.Class
		seen[c]++
		if outlived || seen[c] > runsKept(c) {
			runs = slices.Delete(runs, i, i+1)
			earlier = history.Summarise(workload, earlier, r)
		}
	}
	w.SetRuns(workload, runs, earlier)
	workload.Row.Runs, workload.Row.Earlier = rowsOf(runs), rowsOf(earlier)
	workload.Row.UsedMs = max(workload.Row.UsedMs, job.GetEndMs())
	w.put(workload)
	return workload.Key, class != state.SizingLabel_KIND_UNSPECIFIED
}

func rowsOf(runs []*history.Run) [][]byte {
	rows := make([][]byte, len(runs))
	for i, run := range runs {
		rows[i] = run.Row
	}
	return rows
}
