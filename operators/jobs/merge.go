package jobs

import (
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// merge adds an event's fields to an attempt. Each field keeps the value of the
// highest-ranked event that gave one, so the order of arrival does not matter.
func merge(a *state.JobsAttempt, event *schemas.JobEvent, timeMs int64) {
	merger{a, rank(event, timeMs)}.takeFields(event.Job)
	if a.Job.ScriptHash == "" {
		a.Job.ScriptHash = schemas.HashScript(a.Job.Script)
	}
	a.Job.Script, a.Job.Config = "", nil
	a.Unsampled = a.Unsampled || event.Unsampled
	a.Watched, a.KnownUntilMs = a.Watched || event.KnownUntilMs == nil, max(a.KnownUntilMs, event.GetKnownUntilMs())
}

// A merger takes the fields of one event.
type merger struct {
	attempt *state.JobsAttempt
	rank    int64
}

// takeFields names every field with its number, since reflection takes many times as long. A test checks the list.
func (m merger) takeFields(from *schemas.Job) {
	to := m.attempt.Job
	take(m, 1, &to.JobId, from.JobId)
	take(m, 2, &to.RawId, from.RawId)
	take(m, 3, &to.Attempt, from.Attempt)
	take(m, 4, &to.Cluster, from.Cluster)
	take(m, 5, &to.User, from.User)
	take(m, 6, &to.Account, from.Account)
	take(m, 7, &to.Qos, from.Qos)
	take(m, 8, &to.Name, from.Name)
	take(m, 9, &to.Partition, from.Partition)
	take(m, 10, &to.Priority, from.Priority)
	take(m, 11, &to.SubmitMs, from.SubmitMs)
	take(m, 12, &to.EligibleMs, from.EligibleMs)
	take(m, 13, &to.StartMs, from.StartMs)
	take(m, 14, &to.EndMs, from.EndMs)
	take(m, 15, &to.State, from.State)
	takeList(m, 16, &to.StateFlags, from.StateFlags)
	take(m, 17, &to.PendingReason, from.PendingReason)
	take(m, 18, &to.Held, from.Held)
	take(m, 19, &to.Nodes, from.Nodes)
	takeList(m, 20, &to.NodeList, from.NodeList)
	take(m, 21, &to.Cpus, from.Cpus)
	take(m, 22, &to.Gpus, from.Gpus)
	take(m, 23, &to.GpuShare, from.GpuShare)
	take(m, 24, &to.GpuModel, from.GpuModel)
	takeList(m, 25, &to.GpuModelsWanted, from.GpuModelsWanted)
	take(m, 26, &to.TimeLimitS, from.TimeLimitS)
	take(m, 27, &to.MemRequestBytes, from.MemRequestBytes)
	take(m, 28, &to.MemWholeNode, from.MemWholeNode)
	take(m, 29, &to.GpuCapacityBytes, from.GpuCapacityBytes)
	take(m, 30, &to.ArrayId, from.ArrayId)
	take(m, 31, &to.ArrayTasks, from.ArrayTasks)
	take(m, 32, &to.ArrayLimit, from.ArrayLimit)
	take(m, 33, &to.Script, from.Script)
	take(m, 34, &to.ScriptHash, from.ScriptHash)
	take(m, 35, &to.PeakMem, from.PeakMem)
	take(m, 36, &to.PeakVram, from.PeakVram)
	take(m, 37, &to.GpuBusy, from.GpuBusy)
	take(m, 38, &to.StepOutOfMemory, from.StepOutOfMemory)
	take(m, 39, &to.LatencySensitive, from.LatencySensitive)
	take(m, 40, &to.Deferrable, from.Deferrable)
	take(m, 41, &to.Cut, from.Cut)
	take(m, 42, &to.SealedUser, from.SealedUser)
	take(m, 43, &to.CpuTimeS, from.CpuTimeS)
	take(m, 44, &to.WorkloadKey, from.WorkloadKey)
	take(m, 45, &to.MemBasis, from.MemBasis)
	take(m, 46, &to.Tasks, from.Tasks)
	take(m, 47, &to.Exclusive, from.Exclusive)
	take(m, 48, &to.ArrayRange, from.ArrayRange)
	take(m, 49, &to.Part, from.Part)
	take(m, 50, &to.Config, from.Config)
	take(m, 51, &to.ConfigHash, from.ConfigHash)
	take(m, 52, &to.PlannedStartMs, from.PlannedStartMs)
	take(m, 53, &to.GpuEnergyJ, from.GpuEnergyJ)
	take(m, 54, &to.Pods, from.Pods)
	takeList(m, 55, &to.PodIds, from.PodIds)
	take(m, 56, &to.WorkStartMs, from.WorkStartMs)
	take(m, 57, &to.Service, from.Service)
	take(m, 58, &to.MemReservedBytes, from.MemReservedBytes)
}

func take[T comparable](m merger, number int, to *T, from T) {
	var unset T
	if from != unset && m.wins(number) {
		*to = from
	}
}

func takeList(m merger, number int, to *[]string, from []string) {
	if len(from) > 0 && m.wins(number) {
		*to = from
	}
}

// wins reports whether the event outranks the one that set a field, and notes it if so.
func (m merger) wins(number int) bool {
	known := rankOf(m.attempt, number)
	*known = max(*known, m.rank)
	return *known == m.rank
}

// usualFields is room for the ranks of all of a job's fields.
const usualFields = 60

// rankOf returns where the rank of the event that set a field is kept.
func rankOf(a *state.JobsAttempt, number int) *int64 {
	if a.Ranks == nil {
		a.Ranks = make([]int64, 0, usualFields)
	}
	if missing := number + 1 - len(a.Ranks); missing > 0 {
		a.Ranks = append(a.Ranks, make([]int64, missing)...)
	}
	return &a.Ranks[number]
}

// rank orders events: the scheduler's over a node's, then later over earlier,
// then, within one millisecond, by how far the attempt had come.
func rank(event *schemas.JobEvent, timeMs int64) int64 {
	const phaseBits, schedulerBit = 3, 1 << 47
	r := timeMs<<phaseBits | int64(lifecycle(event.Job))
	if !event.FromNode {
		r |= schedulerBit
	}
	return r
}
