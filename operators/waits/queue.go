package waits

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/google/btree"

	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// The amounts that a job holds.
const (
	gpus = iota
	cpus
	memory
	resources
)

// The groups that a job is in. All are within its partition.
const (
	ofPartition = iota
	ofShape
	ofUser
	// ofLike is its user's jobs with the same request, such as an array's tasks.
	ofLike
	// ofModel is the jobs on its model of GPU.
	ofModel
	groupKinds
)

// A shape is a request, rounded.
type shape [resources + 1]int8

// An entry is a job with what follows from its row.
type entry struct {
	*state.WaitsJob
	id    string
	shape shape
	keys  [groupKinds]string
}

// mostTasks bounds how many jobs one waiting range of an array counts for.
const mostTasks = 10_000

func rowOf(a *schemas.Attempt, nowMs int64) *state.WaitsJob {
	job := a.Job
	row := &state.WaitsJob{
		User: job.User, Partition: job.HomePartition(), Model: strings.ToLower(job.GpuModel), LimitS: job.GetTimeLimitS(), Tasks: 1,
		Amounts: []int64{
			gpus: int64(1000 * job.GPUAmount()), cpus: int64(1000 * job.GetCpus()),
			memory: job.GetMemRequestBytes() / units.MiB * int64(max(1, job.GetNodes())),
		},
		EligibleMs: min(job.ReadyMs(), cmp.Or(job.GetStartMs(), nowMs)), StartMs: job.GetStartMs(),
		Priority: job.GetPriority(), PlannedMs: job.GetPlannedStartMs(), KnownUntilMs: a.GetKnownUntilMs(),
	}
	if a.PreviousPhase == schemas.Phase_PHASE_HELD && job.GetEligibleMs() <= job.ArrivalMs() {
		row.EligibleMs = cmp.Or(row.StartMs, nowMs)
	}
	if len(job.GpuModelsWanted) == 1 {
		row.Model = strings.ToLower(job.GpuModelsWanted[0])
	}
	if job.StartMs == nil {
		row.Tasks = int64(min(mostTasks, cmp.Or(job.GetArrayTasks(), 1), cmp.Or(job.GetArrayLimit(), mostTasks)))
	}
	return row
}

// userPrefix starts the keys of a user's groups. No other key starts with a digit.
func userPrefix(user string) string { return strconv.Itoa(len(user)) + ":" + user + "/" }

func newEntry(id string, row *state.WaitsJob) *entry {
	e := &entry{WaitsJob: row, id: id}
	class := func(amount int64, perDoubling float64) int8 {
		return int8(math.Round(perDoubling * math.Log2(1+float64(amount))))
	}
	e.shape = shape{class(row.Amounts[gpus], 2), class(row.Amounts[cpus], 2), class(row.Amounts[memory], 1), class(row.LimitS, 1)}
	var request, rounded []byte
	for i, amount := range append(slices.Clip(row.Amounts), row.LimitS) {
		request = append(strconv.AppendInt(request, amount, 36), '/')
		rounded = append(strconv.AppendInt(rounded, int64(e.shape[i]), 36), '/')
	}
	user := userPrefix(row.User)
	e.keys = [groupKinds]string{
		ofPartition: partitionKey(row.Partition), ofShape: "s" + string(rounded) + row.Partition,
		ofUser: user + "p" + row.Partition, ofLike: user + "l" + string(request) + row.Partition, ofModel: "m" + row.Model + "/" + row.Partition,
	}
	return e
}

func partitionKey(partition string) string { return "p" + partition }

// carryOn takes over what was noted of the job's earlier revision.
func (e *entry) carryOn(before *entry) {
	e.EligibleMs = min(e.EligibleMs, before.EligibleMs)
	e.Examples = before.Examples
	e.Turn = before.Turn
	e.FirstLateMs = before.FirstLateMs
}

// differsFrom reports whether the job's wait should be worked out again.
func (e *entry) differsFrom(before *entry, nowMs int64) bool {
	plannedMoved := (e.PlannedMs == 0) != (before.PlannedMs == 0) || math.Abs(doublings(e.PlannedMs-nowMs)-doublings(before.PlannedMs-nowMs)) > 1
	return e.keys != before.keys || plannedMoved || e.KnownUntilMs != before.KnownUntilMs
}

// A tally sums up the jobs of a group that are there now. It has only whole numbers, so the order of the sums does not matter.
type tally struct {
	waiting, running int64
	// sinceS and priority are sums over the waiting jobs.
	sinceS, priority int64
	asked, held      [resources]int64
}

func (t *tally) add(e *entry, sign int64) {
	n, amounts := sign*e.Tasks, &t.asked
	if e.StartMs == 0 {
		t.waiting += n
		t.sinceS += n * (e.EligibleMs / schemas.SecondMs)
		t.priority += n * e.Priority
	} else {
		t.running += n
		amounts = &t.held
	}
	for r := range amounts {
		amounts[r] += n * e.Amounts[r]
	}
}

// ageMs returns how long the waiting jobs have waited on average.
func (t tally) ageMs(nowMs int64) int64 {
	if t.waiting == 0 {
		return 0
	}
	return nowMs - t.sinceS/t.waiting*schemas.SecondMs
}

// A queue indexes the jobs that wait or run.
type queue struct {
	entries map[string]*entry
	tallies map[string]*tally
	// shapes has each partition's waiting jobs by shape, and running all others, by partition and by when their limits end.
	shapes  map[string]map[shape]*tally
	running *btree.BTreeG[*entry]
}

func (e *entry) limitEndMs() int64 { return e.StartMs + e.LimitS*schemas.SecondMs }

func newQueue() *queue {
	return &queue{
		entries: map[string]*entry{}, tallies: map[string]*tally{}, shapes: map[string]map[shape]*tally{},
		running: btree.NewG(16, func(a, b *entry) bool {
			return cmp.Or(strings.Compare(a.Partition, b.Partition), cmp.Compare(a.limitEndMs(), b.limitEndMs()), strings.Compare(a.id, b.id)) < 0
		}),
	}
}

func count[K comparable](tallies map[K]*tally, key K, e *entry, sign int64) {
	t := tallies[key]
	if t == nil {
		t = &tally{}
		tallies[key] = t
	}
	t.add(e, sign)
	if t.waiting+t.running == 0 {
		delete(tallies, key)
	}
}

func (q *queue) change(e *entry, sign int64) {
	for _, key := range e.keys {
		count(q.tallies, key, e, sign)
	}
	if e.StartMs != 0 {
		return
	}
	if q.shapes[e.Partition] == nil {
		q.shapes[e.Partition] = map[shape]*tally{}
	}
	count(q.shapes[e.Partition], e.shape, e, sign)
	if len(q.shapes[e.Partition]) == 0 {
		delete(q.shapes, e.Partition)
	}
}

func (q *queue) add(e *entry) {
	q.entries[e.id] = e
	q.change(e, 1)
	if e.StartMs != 0 {
		q.running.ReplaceOrInsert(e)
	}
}

func (q *queue) remove(e *entry) {
	delete(q.entries, e.id)
	q.change(e, -1)
	if e.StartMs != 0 {
		q.running.Delete(e)
	}
}

func (q *queue) tally(key string) tally {
	if t := q.tallies[key]; t != nil {
		return *t
	}
	return tally{}
}

// noLarger sums up the waiting jobs that ask for no more than the job of anything. If they cannot start, nor can it.
func (q *queue) noLarger(e *entry) (sum tally) {
	for s, t := range q.shapes[e.Partition] {
		if s[0] <= e.shape[0] && s[1] <= e.shape[1] && s[2] <= e.shape[2] && s[3] <= e.shape[3] {
			sum.waiting += t.waiting
			sum.sinceS += t.sinceS
		}
	}
	return sum
}

// freedByMs returns by when the time limits will have freed so much of each resource. It looks at only the first few jobs to end.
func (q *queue) freedByMs(partition string, lacking [resources]float64) (byMs [resources]int64) {
	if slices.Max(lacking[:]) <= 0 {
		return byMs
	}
	const mostLookedAt = 64
	looked := 0
	q.running.AscendGreaterOrEqual(&entry{WaitsJob: &state.WaitsJob{Partition: partition}}, func(e *entry) bool {
		if e.Partition != partition {
			return false
		}
		for r := range lacking {
			if lacking[r] > 0 {
				lacking[r] -= float64(e.Amounts[r])
				byMs[r] = e.limitEndMs()
			}
		}
		looked++
		return looked < mostLookedAt && slices.Max(lacking[:]) > 0
	})
	return byMs
}
