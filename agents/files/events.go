package files

import (
	"cmp"
	"strings"

	"google.golang.org/protobuf/proto"

	"gpucast/agents/internal/slurm"
	"gpucast/schemas"
)

// A row of history holds an attempt's whole life. Each event made from it carries
// only what was known at its time, so that no result can depend on the future.

// release says whether an attempt was held when it was submitted, and when it was
// let go. Without such a time it is no demand until it starts.
func release(job *schemas.Job) (held bool, atMs int64) {
	block := slurm.BlockOf(job.PendingReason)
	if job.ArrayLimit != nil && strings.EqualFold(job.PendingReason, "JobArrayTaskLimit") {
		block = slurm.Unblocked // The array's limit says how many of its tasks count.
	}
	late := job.GetEligibleMs() > job.ArrivalMs()
	switch {
	case job.GetHeld() || block == slurm.Throttled || (block == slurm.Held && job.StartMs == nil):
		return true, 0
	case late && *job.EligibleMs <= cmp.Or(job.GetStartMs(), job.GetEndMs(), schemas.MaxTimeMs):
		return true, *job.EligibleMs
	}
	return late || block != slurm.Unblocked, 0
}

func submitted(job *schemas.Job, held bool) *schemas.Job {
	known := &schemas.Job{
		JobId: job.JobId, RawId: job.RawId, Attempt: job.Attempt, SubmitMs: job.SubmitMs,
		User: job.User, Account: job.Account, Qos: job.Qos, Name: job.Name, Partition: job.Partition,
		Nodes: job.Nodes, Cpus: job.Cpus, Gpus: job.Gpus, GpuShare: job.GpuShare, GpuModelsWanted: job.GpuModelsWanted,
		TimeLimitS: job.TimeLimitS, MemRequestBytes: job.MemRequestBytes, MemWholeNode: job.MemWholeNode, GpuCapacityBytes: job.GpuCapacityBytes,
		ArrayId: job.ArrayId, ArrayTasks: job.ArrayTasks, ArrayLimit: job.ArrayLimit,
		LatencySensitive: job.LatencySensitive, Deferrable: job.Deferrable,
	}
	known.Script, known.ScriptHash = eventScript(job.Script)
	if held {
		known.Held, known.PendingReason = &held, job.PendingReason
	}
	if job.StartMs == nil && job.EndMs == nil {
		known.Priority, known.PendingReason = job.Priority, job.PendingReason
	}
	if job.SubmitMs == nil {
		proto.Merge(known, started(job))
	}
	return known
}

// identity returns what names the attempt in any event.
func identity(job *schemas.Job) *schemas.Job {
	known := &schemas.Job{JobId: job.JobId, RawId: job.RawId, Attempt: job.Attempt, SubmitMs: job.SubmitMs}
	if job.SubmitMs == nil {
		known.StartMs = job.StartMs
	}
	return known
}

func released(job *schemas.Job) *schemas.Job {
	known := identity(job)
	known.Held, known.EligibleMs = new(false), job.EligibleMs
	return known
}

func started(job *schemas.Job) *schemas.Job {
	known := identity(job)
	known.StartMs, known.NodeList, known.GpuModel = job.StartMs, job.NodeList, job.GpuModel
	known.Priority, known.PendingReason = job.Priority, job.PendingReason
	if job.GetEligibleMs() <= *job.StartMs {
		known.EligibleMs = job.EligibleMs
	}
	return known
}

func ended(job *schemas.Job) *schemas.Job {
	known := identity(job)
	known.EndMs, known.State, known.StateFlags = job.EndMs, job.State, job.StateFlags
	known.Priority, known.PendingReason = job.Priority, job.PendingReason
	known.PeakMem, known.PeakVram, known.GpuBusy, known.StepOutOfMemory = job.PeakMem, job.PeakVram, job.GpuBusy, job.StepOutOfMemory
	return known
}

// lost ends an attempt that was unfinished in an export which a later one does not follow up.
func lost(job *schemas.Job, atMs int64) *schemas.Job {
	known := identity(job)
	known.EndMs, known.State = &atMs, "UNKNOWN"
	return known
}

// untimed changes the submission of an attempt whose end is unknown, so that it
// is sized but never becomes demand: there is no saying when that would stop.
func untimed(known, job *schemas.Job) *schemas.Job {
	known.SubmitMs, known.StartMs, known.Held, known.State = new(job.ArrivalMs()), nil, new(true), job.State
	return known
}
