// Package lifecycle splits what is known of an attempt into events. Each carries
// only what was known at its time, so that no result can depend on the future.
package lifecycle

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"gpucast/agents/internal/slurm"
	"gpucast/internal/script"
	"gpucast/internal/workload"
	"gpucast/schemas"
)

// Release says whether an attempt was held when it was submitted, and when it was
// let go. Without such a time it is no demand until it starts.
func Release(job *schemas.Job) (held bool, atMs int64) {
	block := slurm.BlockOf(job)
	late := job.GetEligibleMs() > job.ArrivalMs()
	switch {
	case job.GetHeld() || block == slurm.Throttled || (block == slurm.Held && job.StartMs == nil):
		return true, 0
	case late && *job.EligibleMs <= cmp.Or(job.GetStartMs(), job.GetEndMs(), schemas.MaxTimeMs):
		return true, *job.EligibleMs
	}
	return late || block != slurm.Unblocked, 0
}

// Submitted returns the request.
func Submitted(job *schemas.Job, held bool) *schemas.Job {
	known := &schemas.Job{
		JobId: job.JobId, RawId: job.RawId, Attempt: job.Attempt, SubmitMs: job.SubmitMs,
		User: job.User, SealedUser: job.SealedUser, Account: job.Account, Qos: job.Qos, Name: job.Name, Partition: job.Partition,
		Nodes: job.Nodes, Cpus: job.Cpus, Gpus: job.Gpus, GpuShare: job.GpuShare, GpuModelsWanted: job.GpuModelsWanted,
		TimeLimitS: job.TimeLimitS, MemRequestBytes: job.MemRequestBytes, MemWholeNode: job.MemWholeNode, GpuCapacityBytes: job.GpuCapacityBytes,
		ArrayId: job.ArrayId, ArrayTasks: job.ArrayTasks, ArrayLimit: job.ArrayLimit,
		MemBasis: job.MemBasis, Tasks: job.Tasks, Exclusive: job.Exclusive,
		LatencySensitive: job.LatencySensitive, Deferrable: job.Deferrable, Cut: job.Cut,
		Pods: job.Pods, PodIds: job.PodIds, Service: job.Service, MemReservedBytes: job.MemReservedBytes,
	}
	known.WorkloadKey = workload.Complete(job.WorkloadKey, job.Name, job.Script)
	known.ScriptHash = job.ScriptHash
	if job.Script != "" {
		script.Attach(known, job.Script)
		slurm.CompleteFromScript(known, job.Script)
	}
	if held {
		known.Held, known.PendingReason = &held, job.PendingReason
	}
	if job.StartMs == nil && job.EndMs == nil {
		known.Priority, known.PendingReason = job.Priority, job.PendingReason
		known.PlannedStartMs = job.PlannedStartMs
	}
	if job.SubmitMs == nil {
		proto.Merge(known, Started(job))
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

// Released says that a hold is over.
func Released(job *schemas.Job) *schemas.Job {
	known := identity(job)
	known.Held, known.EligibleMs = new(false), job.EligibleMs
	return known
}

// Started returns when and where the attempt started.
func Started(job *schemas.Job) *schemas.Job {
	known := identity(job)
	known.StartMs = job.StartMs
	known.NodeList = job.NodeList
	known.GpuModel = job.GpuModel
	known.Priority, known.PendingReason = job.Priority, job.PendingReason
	if job.GetEligibleMs() <= *job.StartMs {
		known.EligibleMs = job.EligibleMs
	}
	return known
}

// Ended returns how the attempt ended, and its peaks.
func Ended(job *schemas.Job) *schemas.Job {
	known := identity(job)
	known.EndMs = job.EndMs
	known.State = job.State
	known.StateFlags = job.StateFlags
	known.Priority, known.PendingReason = job.Priority, job.PendingReason
	known.PeakMem = job.PeakMem
	known.PeakVram = job.PeakVram
	known.GpuBusy = job.GpuBusy
	known.StepOutOfMemory = job.StepOutOfMemory
	known.CpuTimeS = job.CpuTimeS
	known.GpuEnergyJ = job.GpuEnergyJ
	known.WorkStartMs = job.WorkStartMs
	// Pods may come and go between two looks.
	known.PodIds = job.PodIds
	if job.Cut != nil {
		// A short job may be cut, run and end between two polls, so that only its end can tell of the cut.
		known.Cut, known.MemRequestBytes = job.Cut, job.MemRequestBytes
	}
	return known
}

// Lost ends an attempt that was unfinished when its source lost sight of it.
func Lost(job *schemas.Job, atMs int64) *schemas.Job {
	known := identity(job)
	known.EndMs, known.State = &atMs, "UNKNOWN"
	return known
}

// WithScript returns a script that was found after the submission.
func WithScript(job *schemas.Job) *schemas.Job {
	known := identity(job)
	// The user's name must be there to be replaced in the text.
	known.User = job.User
	known.SealedUser = job.SealedUser
	known.WorkloadKey = workload.Complete(job.WorkloadKey, job.Name, job.Script)
	script.Attach(known, job.Script)
	known.MemBasis = job.MemBasis
	slurm.CompleteFromScript(known, job.Script)
	return known
}
