package sizing

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gpucast/internal/units"
	"gpucast/internal/workload"
	"gpucast/operators/sizing/internal/history"
	"gpucast/operators/sizing/internal/margin"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

const (
	// kinLookedAt bounds the runs and summaries that one piece of advice reads.
	kinLookedAt = 256
	// manyTimes is the factor from which a larger request is taken for other work.
	manyTimes = 3
	// leastByRequest is how many jobs must have had a request before that alone is evidence.
	leastByRequest = 3
)

// How many of a workload's own runs make its advice measured. The less a job shows of its work, the more it takes.
const (
	measuredByScript = 3
	measuredByName   = 8
	measuredIfHidden = 20
)

// editedScript is a further tie, which no key gives: the user's scripts that are most like the job's.
const editedScript history.Tie = -1

// kin are the earlier runs that the advice on one quantity rests on. All are the same user's.
type kin struct {
	margin.Record
	tie history.Tie
	// killed is the run that hit the highest limit, or nil.
	killed *history.Run
	// limit and memLimit are the most that any of them asked for, of this quantity and of RAM.
	limit, memLimit float64
	// fewestCPUs and mostCPUs are 0 where that is unknown.
	fewestCPUs, mostCPUs float64
	// arrays spans the indexes of those that were array tasks, if hasArrays is set. ofSameArray is set if one was of the job's own array.
	arrays                 history.Indexes
	hasArrays, ofSameArray bool
	// ofBatch counts those that were submitted with the job, or shortly before it.
	ofBatch int
	// cache is set if the peaks may include page cache, and ofOneTask if some were left out as those of one task among several.
	cache, ofOneTask bool
}

func (k *kin) exists() bool { return k.Runs > 0 || k.killed != nil }

// isOwn reports whether the runs are of the job's own workload, as far as anything shows.
func (k *kin) isOwn(q *question) bool {
	return k.tie == history.SameScript || (k.tie == history.SameName && q.byName)
}

// findKin returns the runs of the strongest tie that has any.
func (o *operator) findKin(e *evidence) *kin {
	for _, tie := range [...]history.Tie{history.SameScript, editedScript, history.SameName, history.SameFamily, history.SameRequest} {
		if tie == editedScript && e.onOtherInput {
			continue
		}
		k := e.gather(tie, o.tied(e.question, tie, e.keys))
		// Other work must not stand in for runs that are known to have used more than was measured.
		if k.exists() || k.ofOneTask {
			o.widenLimit(e, k)
			return k
		}
	}
	return &kin{}
}

// widenLimit raises the kin's limit to the most that the job's name has asked for. The closest runs may all
// have followed advice, and the request that their owner first chose is the one that is known to be enough.
func (o *operator) widenLimit(e *evidence, k *kin) {
	if k.tie >= history.SameName || e.what == vram {
		return
	}
	for _, run := range o.tied(e.question, history.SameName, e.keys) {
		if run.Limits[e.what] > k.limit && e.comparable(history.SameName, run) {
			k.limit = run.Limits[e.what]
		}
	}
}

// tied returns the latest runs that have a tie with the job, in order of end.
func (o *operator) tied(q *question, tie history.Tie, keys history.Keys) []*history.Run {
	if tie == editedScript {
		return q.relatives
	}
	runs := o.workloads.Kin(keys[tie], q.asOfMs)
	return runs[max(0, len(runs)-kinLookedAt):]
}

// gather sums up those of the runs that can speak for the job.
func (e *evidence) gather(tie history.Tie, runs []*history.Run) *kin {
	k := &kin{tie: tie}
	if len(runs) == 0 {
		return k
	}
	k.Latest = make([]float64, 0, min(len(runs), margin.Recent))
	batchFromMs := e.job.ArrivalMs() - burstMs
	var families []uint64
	jobs, cacheKnown := 0, false
	for _, run := range slices.Backward(runs) {
		label := e.label(run)
		if label.Amount == 0 || !e.comparable(tie, run) || (tie == history.SameName && e.isLargerWork(run, runs)) {
			continue
		}
		if label.Kind == state.SizingLabel_KIND_MEASURED && !cacheKnown {
			k.cache, cacheKnown = label.MayIncludeCache, true
		}
		// A peak with page cache fills any limit, so it would hide what the newer, exact peaks show.
		if label.MayIncludeCache && cacheKnown && !k.cache && label.Kind != state.SizingLabel_KIND_KILLED {
			continue
		}
		k.add(e, run)
		if label.Kind != state.SizingLabel_KIND_MEASURED {
			continue
		}
		count := max(1, int(label.Runs))
		jobs += count
		if run.SubmitMs >= batchFromMs && run.Family == e.family {
			k.ofBatch += count
		}
		if tie == history.SameRequest && !slices.Contains(families, run.Family) {
			families = append(families, run.Family)
		}
	}
	k.Runs = jobs
	if tie == history.SameRequest {
		// A thousand tasks of one array say no more of the user's other work than one does.
		k.Runs = len(families) * int(one(jobs >= leastByRequest))
	}
	if tie >= history.SameFamily {
		// Another job's kill is no reason to raise this one's request. Its limit still counts in Highest.
		k.killed = nil
	}
	return k
}

func (k *kin) add(e *evidence, run *history.Run) {
	label := e.label(run)
	k.Highest = max(k.Highest, label.Amount)
	k.limit = max(k.limit, run.Limits[e.what])
	k.memLimit = max(k.memLimit, run.Limits[mem])
	k.ofOneTask = k.ofOneTask || (run.Labels[mem].OfOneTask && (e.what == mem || e.what == cpus))
	if count := run.Limits[cpus]; count > 0 {
		k.fewestCPUs = min(count, cmp.Or(k.fewestCPUs, count))
		k.mostCPUs = max(k.mostCPUs, count)
	}
	if run.Array.Tasks > 0 {
		if !k.hasArrays {
			k.arrays, k.hasArrays = run.Array.Indexes, true
		}
		k.arrays = k.arrays.With(run.Array.Indexes)
		k.ofSameArray = k.ofSameArray || run.Array.ID == e.array.ID
	}
	switch {
	case label.Kind == state.SizingLabel_KIND_KILLED && e.what == runTime && len(k.Latest) >= measuredByScript:
		// Jobs also run out of time because they hang, so a timeout calls for a raise only until a few runs have ended in time.
	case label.Kind == state.SizingLabel_KIND_KILLED && (k.killed == nil || label.Amount > e.label(k.killed).Amount):
		k.killed = run
	case label.Kind == state.SizingLabel_KIND_MEASURED && !run.IsSummary && len(k.Latest) < margin.Recent:
		k.Latest = append(k.Latest, label.Amount)
	}
}

// comparable reports whether a run had the job's shape, and is not known to be of other work.
func (e *evidence) comparable(tie history.Tie, run *history.Run) bool {
	job := e.job
	if !e.hasShapeOf(run) {
		return false
	}
	// A run on a larger card was probably a faster one. Cards of one model differ a little in what they report.
	if card := float64(job.GetGpuCapacityBytes()); e.what == runTime && card > 0 && run.Limits[vram] > 1.1*card {
		return false
	}
	switch {
	case tie == history.SameScript:
		return e.workload.IsTwin(run.Workload)
	case tie == editedScript || e.workload.Row.WorkloadKey != "":
		return true
	}
	// Where both scripts are known, they say more than a name or a request does.
	return e.workload.Knobs == 0 || run.Workload.Knobs == 0 || e.similarity(run.Workload) >= leastSimilarity
}

// hasShapeOf reports whether the job has as many nodes, tasks and GPUs as a run, as far as both are known.
// A script that names no GPU may still get one from its partition or its command line.
func (q *question) hasShapeOf(run *history.Run) bool {
	differ := func(ours, theirs int32) bool { return ours > 0 && theirs > 0 && ours != theirs }
	return !differ(q.job.GetNodes(), run.Nodes) && !differ(q.job.GetGpus(), run.GPUs) && !differ(q.job.GetTasks(), run.Tasks)
}

// isLargerWork reports whether a run is of other work under the same name: it asked for many times as much as the job,
// and used more than the job could, while others with a request like the job's were content with it.
func (e *evidence) isLargerWork(run *history.Run, all []*history.Run) bool {
	asked := float64(e.job.GetMemRequestBytes())
	if asked == 0 || run.Limits[mem] <= manyTimes*asked || run.Labels[mem].Amount <= asked {
		return false
	}
	return slices.ContainsFunc(all, func(other *history.Run) bool {
		label := other.Labels[mem]
		return label.Kind == state.SizingLabel_KIND_MEASURED && label.Amount <= asked && manyTimes*other.Limits[mem] < run.Limits[mem]
	})
}

// apart returns why the kin cannot speak for the job, and what would help. It returns "" if they can.
func (e *evidence) apart(k *kin) string {
	const help = "; one measured run of it would help"
	job := e.job
	switch {
	case k.ofOneTask && k.Runs == 0 && k.killed == nil:
		return "its earlier runs had several tasks, and only the largest one's peak is known; add NTasks and TRESUsageInTot to the export"
	case !k.exists() && job.Part != nil:
		return "no earlier run of this part of the heterogeneous job was measured on its own" + help
	case !k.exists() && len(e.past) > 0 && !slices.ContainsFunc(e.past, e.hasShapeOf):
		return "its earlier runs had another number of nodes, tasks or GPUs" + help
	case !k.exists():
		return "no earlier run like this one was measured" + help
	case k.memLimit > 0 && float64(job.GetMemRequestBytes()) > manyTimes*k.memLimit:
		return "it asks for many times the " + units.Bytes(int64(k.memLimit)) + " of RAM that its like had, so it may be other work" + help
	case e.what == runTime && k.limit > 0 && e.asked > manyTimes*k.limit:
		return "it asks for many times the " + e.what.spell(k.limit) + " that its like had, so it may be other work" + help
	case k.mostCPUs > 0 && job.GetCpus() > manyTimes*k.mostCPUs:
		return "it asks for many times the " + units.Count(int(math.Ceil(k.mostCPUs)), "CPU") + " that its like had, so it may be other work" + help
	case e.hasNewIndexes(k):
		return fmt.Sprintf("only tasks %d to %d of such an array have run, and others may have other inputs", k.arrays.Lowest, k.arrays.Highest) + help
	}
	return ""
}

// hasNewIndexes reports whether the job starts an array with tasks unlike any that have run. Once some of that array have ended, its siblings speak for it.
func (e *evidence) hasNewIndexes(k *kin) bool {
	return e.array.Tasks > 0 && k.hasArrays && !k.ofSameArray && k.arrays.With(e.array.Indexes) != k.arrays
}

// runsToMeasure returns how many of the workload's own runs make its advice measured.
func (q *question) runsToMeasure() int {
	switch {
	case q.traits.Hidden != "":
		return measuredIfHidden
	case q.byName:
		return measuredByName
	}
	return measuredByScript
}

// describe says what the runs are, and what they used.
func (k *kin) describe(e *evidence) string {
	runs := units.Count(k.Runs, "run")
	switch key := e.workload.Row.WorkloadKey; {
	case k.tie == history.SameScript:
		runs += " of this script"
	case k.tie == editedScript:
		runs += " of the closest scripts"
	case k.tie == history.SameName && workload.IsFromWorkflow(key):
		runs += " of this step of the workflow"
	case k.tie == history.SameName && key != "":
		runs += " with this workload key"
	case k.tie == history.SameName:
		runs += " with this job name"
	case k.tie == history.SameFamily:
		runs += " with a like name and this request"
	default:
		runs = "the same user's other jobs with this request"
	}
	text := "the advice rests on " + runs + ", where the most was " + e.what.spell(k.Highest)
	if growth := k.Growth(); growth > 1.02 && k.isOwn(e.question) {
		text += fmt.Sprintf(", and allows %.0f%% for their rise", math.Ceil(100*(growth-1)))
	}
	return text
}

// confidenceOf says how far kin that can speak for the job go.
func (q *question) confidenceOf(k *kin) string {
	if k.isOwn(q) && k.Runs >= q.runsToMeasure() {
		return schemas.ConfidenceMeasured
	}
	return schemas.ConfidenceInferred
}
