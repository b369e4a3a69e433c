package demand

import (
	"cmp"
	"math"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// Past these bounds the oldest claims stop counting and the longest unchanged arrays are forgotten.
const (
	maxClaims = 2_000_000
	maxArrays = 100_000
)

// addAttempt replaces an attempt's claim with the one that its latest revision
// implies. An attempt counts from when it could first have run until its end.
func (o *operator) addAttempt(timeMs int64, a *schemas.Attempt, sized *schemas.Sizing) {
	if a.PreviousPhase >= schemas.Phase_PHASE_ENDED {
		return
	}
	defer o.applyShifts()
	old, claim := o.claims.Get(a.Id), claimOf(a.Job)
	if claim != nil {
		claim.UntilMs, claim.LengthClass = a.GetKnownUntilMs(), old.GetLengthClass()
		if sized.GetId() == a.Id {
			claim.LengthClass = lengthClass(a.Job, sized.RunTime)
		} else if old == nil {
			claim.LengthClass = lengthClass(a.Job, nil)
		}
	}
	ended := a.Phase >= schemas.Phase_PHASE_ENDED
	if a.Job.ArrayId != "" {
		o.throttle(timeMs, a, old != nil, claim, ended)
	}
	if old != nil {
		// A claim that lapses, as when a job is held, counted until now.
		if claim == nil {
			o.count(old, max(old.FromMs, timeMs), -old.Tasks)
		} else {
			if old.Tasks != 1 || claim.Tasks != 1 {
				claim.FromMs = max(claim.FromMs, old.FromMs)
			}
			o.count(old, old.FromMs, -old.Tasks)
		}
		o.claims.Delete(a.Id)
	}
	if claim == nil {
		return
	}
	o.count(claim, claim.FromMs, claim.Tasks)
	if ended {
		o.count(claim, max(claim.FromMs, a.Job.GetEndMs()), -claim.Tasks)
		o.noteEnd(a.Job, old, claim)
		return
	}
	o.claims.Put(a.Id, claim)
	for _, evicted := range o.claims.Trim(maxClaims, (*state.DemandClaim).GetFromMs) {
		o.env.Count("evicted_claims", 1)
		o.count(evicted, timeMs, -evicted.Tasks)
	}
}

// claimOf returns nil for an attempt that is held and has not started.
func claimOf(job *schemas.Job) *state.DemandClaim {
	fromMs := job.ReadyMs()
	switch {
	case job.StartMs == nil && job.GetHeld():
		return nil
	case job.StartMs != nil && (job.GetHeld() || fromMs > *job.StartMs):
		fromMs = *job.StartMs
	}
	claim := &state.DemandClaim{
		Partition: job.HomePartition(), FromMs: fromMs, Tasks: cmp.Or(job.GetArrayTasks(), 1),
		GpuMilli: int64(math.Round(1000 * job.GPUAmount())), CpuMilli: int64(math.Round(1000 * job.GetCpus())),
		StartMs: job.GetStartMs(), LimitMs: job.GetTimeLimitS() * schemas.SecondMs,
	}
	if job.StartMs != nil {
		claim.Tasks = 1
	}
	return claim
}

// throttle keeps an array's waiting range to what its limit leaves over after
// the tasks that count on their own. It may lower claim.Tasks, and make claim.FromMs later.
func (o *operator) throttle(timeMs int64, a *schemas.Attempt, counted bool, claim *state.DemandClaim, ended bool) {
	array := cmp.Or(o.arrays.Get(a.Job.ArrayId), &state.DemandArray{})
	room := func() int32 { return min(array.Waiting, max(0, array.Limit-array.Active)) }
	if array.RangeId == a.Id {
		array.RangeId = ""
	} else if counted {
		array.Active = max(0, array.Active-1)
	}
	switch {
	case claim == nil:
	case a.Job.ArrayTasks != nil && a.Job.StartMs == nil:
		array.Waiting, array.Limit = claim.Tasks, cmp.Or(a.Job.GetArrayLimit(), math.MaxInt32)
		claim.Tasks = room()
		claim.FromMs = max(claim.FromMs, array.CountedMs)
		if !ended {
			array.RangeId = a.Id
		}
	case !ended:
		array.Active++
	}
	if waiting := o.claims.Get(array.RangeId); waiting != nil && array.RangeId != a.Id && waiting.Tasks != room() {
		waiting.FromMs = max(waiting.FromMs, timeMs)
		o.count(waiting, waiting.FromMs, room()-waiting.Tasks)
		waiting.Tasks = room()
		array.CountedMs = waiting.FromMs
		o.claims.Put(array.RangeId, waiting)
	}
	if array.Active == 0 && array.RangeId == "" && array.CountedMs == 0 {
		o.arrays.Delete(a.Job.ArrayId)
		return
	}
	array.ChangedMs = timeMs
	o.arrays.Put(a.Job.ArrayId, array)
	o.env.Count("evicted_arrays", len(o.arrays.Trim(maxArrays, (*state.DemandArray).GetChangedMs)))
}

// A shift is a change in the number of tasks of one size that count.
type shift struct {
	partition                string
	gpuMilli, cpuMilli, atMs int64
	tasks                    int64
}

// count adds some tasks of a claim, from atMs until it lapses.
func (o *operator) count(claim *state.DemandClaim, atMs int64, tasks int32) {
	o.shift(claim, atMs, tasks)
	if claim.UntilMs != 0 {
		o.shift(claim, max(atMs, claim.UntilMs), -tasks)
	}
}

// shift nets a change against the others of its time, so that a revision which
// takes a claim back and makes it again does not count as a change to the past.
func (o *operator) shift(claim *state.DemandClaim, atMs int64, tasks int32) {
	const searched = 8 // One revision makes no more; an eviction makes many, which need no netting.
	for i, other := range o.shifts[:min(len(o.shifts), searched)] {
		if other == (shift{claim.Partition, claim.GpuMilli, claim.CpuMilli, atMs, other.tasks}) {
			o.shifts[i].tasks += int64(tasks)
			return
		}
	}
	o.shifts = append(o.shifts, shift{claim.Partition, claim.GpuMilli, claim.CpuMilli, atMs, int64(tasks)})
}

// applyShifts adds each shift to its partition and to the whole cluster.
func (o *operator) applyShifts() {
	for _, shift := range o.shifts {
		for _, partition := range []string{shift.partition, ""} {
			metric, milli := schemas.Metric_METRIC_REQUESTED_CPUS, shift.cpuMilli
			if shift.gpuMilli > 0 {
				// CPUs stand in only until a partition turns out to have GPUs.
				o.remove(seriesKey(partition, metric))
				metric, milli = schemas.Metric_METRIC_REQUESTED_GPUS, shift.gpuMilli
			} else if milli == 0 || o.series.Get(seriesKey(partition, schemas.Metric_METRIC_REQUESTED_GPUS)) != nil {
				continue
			}
			o.edit(partition, metric, func(key string, s *state.DemandSeries) {
				s.FromJobs = true
				o.changeLevel(key, s, shift.atMs, milli*shift.tasks)
				if shift.tasks != 0 {
					o.changeStep(key, shift.atMs, milli*shift.tasks)
				}
			})
		}
	}
	o.shifts = nil
}
