package simulate

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/units"
	"gpucast/internal/workload"
	"gpucast/schemas"
)

// wholeGPU is one GPU in thousandths.
const wholeGPU = 1000

// A task is a job to get done. All trials share it, so it never changes.
type task struct {
	index             int
	arrivalMs, workMs int64
	// asked is what was known at its submission, and ended is all that is known.
	asked, ended *schemas.Job
	nodes        int
	// These are of each node, and milli of each GPU.
	cpuMilli int64
	gpus     int
	milli    int32
}

// tasksOf returns the jobs that ran, in order of arrival.
func (p *Plan) tasksOf(jobs []*schemas.Job) ([]*task, error) {
	var tasks []*task
	for _, job := range jobs {
		if job.Cluster != jobs[0].Cluster {
			return nil, errors.New("the jobs are of several clusters; simulate one at a time")
		}
		if job.StartMs != nil && job.EndMs != nil {
			tasks = append(tasks, p.taskOf(job))
		}
	}
	if len(tasks) == 0 {
		return nil, errors.New("no job has both a start and an end, so there are no run times to simulate")
	}
	if n := len(jobs) - len(tasks); n > 0 {
		p.note("left out %s with no start or no end", units.Count(n, "job"))
	}
	tasks = p.grow(tasks)
	if len(tasks) == 0 {
		return nil, errors.New("--growth leaves no job")
	}
	slices.SortStableFunc(tasks, func(a, b *task) int { return cmp.Compare(a.arrivalMs, b.arrivalMs) })
	return tasks, nil
}

// grow adds copies of evenly chosen tasks. A copy comes a whole number of weeks away if the input is long enough, so that it keeps the rhythm of days.
func (p *Plan) grow(tasks []*task) []*task {
	growth := p.options.Growth
	if growth == 0 {
		return tasks
	}
	byArrival := func(a, b *task) int { return cmp.Compare(a.arrivalMs, b.arrivalMs) }
	firstMs := slices.MinFunc(tasks, byArrival).arrivalMs
	spanMs := slices.MaxFunc(tasks, byArrival).arrivalMs - firstMs + 1
	stepMs := 7 * schemas.DayMs
	if spanMs < 2*stepMs {
		stepMs = max(1, spanMs/7)
	}
	var grown []*task
	for i, t := range tasks {
		runs := int(float64(i+1)*(1+growth)) - int(float64(i)*(1+growth))
		for n := range int64(runs) {
			again := *t
			again.asked = proto.CloneOf(t.asked)
			if n > 0 {
				again.arrivalMs = firstMs + (t.arrivalMs-firstMs+n*stepMs)%schemas.Floor(spanMs, stepMs)
			}
			grown = append(grown, &again)
		}
	}
	p.note("demand is %+.0f%%: %s in place of %s. The further ones are copies, at other times", 100*growth, units.Count(len(grown), "job"), units.Number(float64(len(tasks))))
	return grown
}

func (p *Plan) taskOf(job *schemas.Job) *task {
	t := &task{
		arrivalMs: min(max(job.ArrivalMs(), job.GetEligibleMs()), *job.StartMs), workMs: *job.EndMs - *job.StartMs,
		ended: job, nodes: max(1, int(job.GetNodes()), len(job.NodeList)),
	}
	t.cpuMilli = int64(math.Round(1000 * job.GetCpus() / float64(t.nodes)))
	t.gpus = (int(job.GetGpus()) + t.nodes - 1) / t.nodes
	t.milli = max(1, int32(math.Round(wholeGPU*cmp.Or(job.GetGpuShare(), 1))))
	limitMs, o := job.GetTimeLimitS()*schemas.SecondMs, &p.options
	t.asked = &schemas.Job{
		JobId: job.JobId, Attempt: job.Attempt, User: job.User, Account: job.Account, Qos: job.Qos, Name: job.Name, Partition: job.Partition,
		Nodes: new(int32(t.nodes)), Cpus: job.Cpus, Gpus: job.Gpus, GpuShare: job.GpuShare, GpuModelsWanted: job.GpuModelsWanted,
		TimeLimitS: job.TimeLimitS, MemRequestBytes: job.MemRequestBytes, MemWholeNode: job.MemWholeNode && job.MemRequestBytes == nil,
		GpuCapacityBytes: job.GpuCapacityBytes, Script: schemas.CutScript(job.Script), ScriptHash: cmp.Or(job.ScriptHash, schemas.HashScript(job.Script)),
		WorkloadKey:      workload.Complete(job.WorkloadKey, job.Name, job.Script),
		LatencySensitive: job.LatencySensitive || (limitMs > 0 && limitMs <= o.UrgentWithinMs),
		Deferrable:       job.Deferrable || (o.DeferrableFromMs > 0 && limitMs >= o.DeferrableFromMs),
	}
	return t
}

// fitting suits the tasks to a cluster, and returns those that it could run when empty.
func (p *Plan) fitting(tasks []*task, nodes []node) (kept []*task) {
	empty := newCluster(nodes)
	named := false
	capacities := map[int64]bool{}
	var largestBytes *int64
	for _, n := range nodes {
		for _, g := range n.Gpus {
			named = named || g.Model != ""
			capacities[g.GetCapacityBytes()] = true
			largestBytes = schemas.Higher(largestBytes, g.CapacityBytes)
		}
	}
	for _, t := range tasks {
		if !named {
			t.asked.GpuModelsWanted = nil
		}
		if t.gpus > 0 && largestBytes != nil && !capacities[t.asked.GetGpuCapacityBytes()] {
			t.asked.GpuCapacityBytes = largestBytes
		}
		if a := empty.attemptOf(t); a != nil && empty.find(a, a.request(wholeGPU), false) != nil {
			t.index, t.asked.RawId = len(kept), strconv.Itoa(len(kept))
			kept = append(kept, t)
		}
	}
	if n := len(tasks) - len(kept); n > 0 {
		p.note("left out %s that the cluster has no nodes for, by partition, CPUs, RAM, GPUs or VRAM", units.Count(n, "job"))
	}
	return kept
}
