package digest

import (
	"cmp"
	"slices"

	"gpucast/internal/results"
	"gpucast/internal/workload"
	"gpucast/schemas"
)

// A workloadID has the account too, since a lead may hear only of the jobs in their own.
type workloadID struct {
	results.Owner
	cluster string
}

// A batch is the jobs of one workload that made the same request, so that one edit serves them all. They are in submit order.
type batch struct {
	workloadID
	attempts []*results.Attempt
	totals   results.Totals
	// outOfMemory has those that died of their request for RAM.
	outOfMemory results.Totals
	waitedMs    []int64
}

func (b *batch) latest() *schemas.Job { return b.attempts[len(b.attempts)-1].Job }

type batchID struct {
	workloadID
	partition        string
	nodes, gpus      int32
	cpus             float64
	memBytes, limitS int64
}

func workloadOf(a *results.Attempt) workloadID {
	id := workloadID{results.WorkloadOwner(a.Job), a.Cluster}
	id.Account = a.Job.Account
	return id
}

// batches returns the period's batches, the most wasteful first. It leaves out what a user has put right since.
func (d *Digest) batches() []*batch {
	var all []*batch
	byID := map[batchID]*batch{}
	for _, a := range d.ended {
		job, owner := a.Job, workloadOf(a)
		if d.settings.exempts(job) || owner.Workload+owner.Script+owner.User == "" {
			continue
		}
		id := batchID{owner, job.HomePartition(), job.GetNodes(), job.GetGpus(), job.GetCpus(), job.GetMemRequestBytes(), job.GetTimeLimitS()}
		if byID[id] == nil {
			byID[id] = &batch{workloadID: owner}
			all = append(all, byID[id])
		}
		byID[id].add(a, results.TotalsOf(job, d.Prices))
	}
	latest := map[workloadID]*results.Attempt{}
	for _, a := range d.Set.Attempts() {
		latest[workloadOf(a)] = a
	}
	all = slices.DeleteFunc(all, func(b *batch) bool { return d.isPutRight(b, latest[b.workloadID]) })
	wasted := func(b *batch) float64 {
		return d.weigh(b.latest(), results.Hours{GPU: b.totals.GPUs.Unused, CPU: b.totals.CPUs.Unused, RAMGiB: b.totals.RAM.Unused})
	}
	slices.SortStableFunc(all, func(a, b *batch) int { return cmp.Compare(wasted(b), wasted(a)) })
	return all
}

func (b *batch) add(a *results.Attempt, own results.Totals) {
	b.attempts = append(b.attempts, a)
	b.totals.Add(own)
	if a.Job.RanOutOfMemory() {
		b.outOfMemory.Add(own)
	}
	if a.Job.SubmitMs != nil && a.Job.StartMs != nil {
		b.waitedMs = append(b.waitedMs, max(0, *a.Job.StartMs-a.Job.ReadyMs()))
	}
}

// isPutRight reports whether the workload's latest job has left the batch's request for the advice, or for more RAM after running out.
func (d *Digest) isPutRight(b *batch, latest *results.Attempt) bool {
	if latest.Job == b.latest() {
		return false
	}
	// A workflow retries with more by itself, and wastes the first try again each time.
	hasRaised := latest.Job.GetMemRequestBytes() > b.latest().GetMemRequestBytes() && !workload.IsFromWorkflow(latest.Job.WorkloadKey)
	return (b.outOfMemory.Jobs > 0 && hasRaised) || slices.ContainsFunc(d.Set.Sizing(latest).Uptakes, (*schemas.Uptake).GetFollowed)
}

// weigh puts hours on one scale for ranking: their price, or else about their part of a GPU node.
func (d *Digest) weigh(job *schemas.Job, h results.Hours) float64 {
	const cpusPerGPU, gibPerGPU = 16, 128
	asGPUHours := h.GPU + h.CPU/cpusPerGPU + h.RAMGiB/gibPerGPU
	if !d.Prices.Any() {
		return asGPUHours
	}
	// What has no price still comes in order, after what has one.
	return d.price(job, h) + asGPUHours*1e-9
}

func (d *Digest) price(job *schemas.Job, h results.Hours) float64 {
	gpuPrice, _ := d.Prices.OfGPU(job.GpuModel)
	return h.GPU*gpuPrice + h.CPU*d.Prices.CPU + h.RAMGiB*d.Prices.RAMGiB
}

func (b *batch) waitedHours() (hours float64) {
	for _, ms := range b.waitedMs {
		hours += float64(ms) / float64(schemas.HourMs)
	}
	return hours
}

// isWorthAsking reports whether any finding is possible.
func (d *Digest) isWorthAsking(b *batch) bool {
	s, t := d.settings, b.totals
	return t.GPUHours.Value >= s.LeastGPUHours || t.RAM.Unused >= s.LeastRAM || t.CPUs.Unused >= s.LeastCPUHours ||
		b.outOfMemory.Jobs >= s.LeastOutOfMemory || b.waitedHours() >= s.LeastWaitedHours
}

// largest returns the attempt that used most of a quantity, or nil if none was measured, and whether any died of it.
func (b *batch) largest(q *schemas.Quantity) (largest *results.Attempt, anyKilled bool) {
	for _, a := range b.attempts {
		used := q.Peak(a.Job)
		anyKilled = anyKilled || used.Killed
		if used.Known && (largest == nil || used.Amount >= q.Peak(largest.Job).Amount) {
			largest = a
		}
	}
	return largest, anyKilled
}
