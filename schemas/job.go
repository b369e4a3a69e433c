package schemas

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
)

// Where a peak came from.
const (
	SourceFile     = "job_file"     // a job file that names no source
	SourceMaxRSS   = "sacct_maxrss" // MaxRSS or TRESUsageInTot
	SourceGPUMem   = "sacct_gpumem" // gres/gpumem
	SourceJobstats = "jobstats"     // the JS1 payload in AdminComment
	SourceSamples  = "samples"      // node samples
)

// The job states that gpucast acts on.
const (
	StatePending     = "PENDING"
	StateRunning     = "RUNNING"
	StateCompleted   = "COMPLETED"
	StateOutOfMemory = "OUT_OF_MEMORY"
	StateFailed      = "FAILED"
	StateTimeout     = "TIMEOUT"
	StateCancelled   = "CANCELLED"
	StatePreempted   = "PREEMPTED"
)

// DefaultName names a cluster or partition that the input leaves unnamed.
const DefaultName = "default"

// WholeCluster is the name of the [Partition] that holds the quota of all partitions together.
const WholeCluster = "*"

// MaxJobPods bounds a job's PodIds.
const MaxJobPods = 1024

// SampledIDs returns the ids by which samples may name the job.
func (j *Job) SampledIDs() []string {
	if len(j.PodIds) > 0 {
		return j.PodIds
	}
	return []string{j.SchedulerID()}
}

// PerPod returns a job of pods as one of them, with their number as its tasks, and any other job as it is. A pod is what has
// a request to edit, and what a manifest or the webhook asks about.
func (j *Job) PerPod() *Job {
	if j.Pods == nil {
		return j
	}
	pods, one := *j.Pods, proto.CloneOf(j)
	one.Pods, one.PodIds, one.Nodes, one.Tasks = nil, nil, new(int32(1)), &pods
	if j.Gpus != nil {
		one.Gpus = new((*j.Gpus + pods - 1) / pods)
	}
	if j.Cpus != nil {
		one.Cpus = new(*j.Cpus / float64(pods))
	}
	if j.CpuTimeS != nil {
		one.CpuTimeS = new(*j.CpuTimeS / float64(pods))
	}
	return one
}

// SchedulerID returns the id by which the scheduler and the nodes know the job.
func (j *Job) SchedulerID() string { return cmp.Or(j.RawId, j.JobId) }

// ArrivalMs returns the submit time, or the start where that is unknown.
func (j *Job) ArrivalMs() int64 { return cmp.Or(j.GetSubmitMs(), j.GetStartMs()) }

// ReadyMs returns when the job became eligible to start.
func (j *Job) ReadyMs() int64 { return max(j.ArrivalMs(), j.GetEligibleMs()) }

// LastSeenMs returns the latest of the submit, start and end times. The eligible
// time is left out, since it may lie in the future.
func (j *Job) LastSeenMs() int64 { return max(j.ArrivalMs(), j.GetStartMs(), j.GetEndMs()) }

// AttemptID identifies the attempt across clusters, requeues and id wrap.
func (j *Job) AttemptID(cluster string) string {
	return cluster + "/" + j.SchedulerID() + "/" + strconv.FormatInt(j.ArrivalMs(), 10) + "/" + strconv.Itoa(int(j.Attempt))
}

// HomePartition returns the partition in which the job counts.
func (j *Job) HomePartition() string {
	first, _, _ := strings.Cut(j.Partition, ",")
	return cmp.Or(first, DefaultName)
}

// Component returns which part of a heterogeneous job this is, or nil if it is none. A submitted part has that in its id: "123+1".
func (j *Job) Component() *int32 {
	leader, component, found := strings.Cut(j.JobId, "+")
	if !found {
		return j.Part
	}
	_, leaderErr := strconv.ParseUint(leader, 10, 64)
	part, partErr := strconv.ParseUint(component, 10, 16)
	if leaderErr != nil || partErr != nil {
		return j.Part
	}
	return new(int32(part))
}

// GPUAmount returns the GPUs that one task asks for, with a shared GPU as a
// fraction. It is 0 when Gpus is unknown, so check that first.
func (j *Job) GPUAmount() float64 { return float64(j.GetGpus()) * cmp.Or(j.GetGpuShare(), 1) }

// Succeeded reports whether an ended attempt's peaks show what it needs. One
// that was cut short may have been about to use more. A source that gives no
// state at all is taken to list attempts that ran their course.
func (j *Job) Succeeded() bool {
	return !j.StepOutOfMemory && (j.State == StateCompleted || j.State == "")
}

// servedEnough reports whether a service that was stopped from outside had run through a day's rise and fall of load.
func (j *Job) servedEnough() bool {
	stopped := j.State == StateCancelled || j.State == StatePreempted
	return j.Service && stopped && !j.StepOutOfMemory && j.StartMs != nil && j.GetEndMs()-*j.StartMs >= DayMs
}

// MinCoverage is the share of an attempt that samples must cover for what they
// show to be trusted.
const MinCoverage = 0.5

// Trusted reports whether the peak is known and was sampled well enough.
func (p *Peak) Trusted() bool {
	return p.GetBytes() > 0 && (p.Coverage == nil || *p.Coverage >= MinCoverage)
}

// HashScript identifies a script's text. White space at the ends of lines and
// around the whole does not count. A blank script has no hash.
func HashScript(script string) string {
	text := make([]byte, 0, len(script)+1)
	for line := range strings.Lines(strings.TrimSpace(script)) {
		text = append(append(text, strings.TrimRight(line, " \t\r\n")...), '\n')
	}
	if len(text) == 0 {
		return ""
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:12])
}

// CutScript cuts a script to what an event may hold.
func CutScript(script string) string {
	return strings.ToValidUTF8(script[:min(len(script), maxScriptBytes)], "")
}

// CPUs returns the CPUs that are needed on each node, or nil if that is unknown.
func (n *Need) CPUs() *float64 {
	if n.CpuMilli == nil {
		return nil
	}
	return new(float64(*n.CpuMilli) / 1000)
}

// GPUShare returns the part of each GPU that is needed, or nil if no GPU is.
func (n *Need) GPUShare() *float64 {
	if n.GpuMilli == 0 {
		return nil
	}
	return new(float64(n.GpuMilli) / 1000)
}

// CutFrom returns what the job's owner had asked for of one of [Quantities], if the attempt has an adapter's cut of that, and otherwise 0.
func (j *Job) CutFrom(quantity int) float64 {
	isOfIt := (quantity == QuantityMem && !j.Cut.GetVram()) || (quantity == QuantityVRAM && j.Cut.GetVram())
	if !isOfIt || j.Cut.GetPutBack() {
		return 0
	}
	return float64(j.Cut.GetFromBytes())
}
