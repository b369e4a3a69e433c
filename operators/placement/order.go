package placement

import (
	"cmp"
	"math"
	"strings"

	"gpucast/operators/placement/internal/ledger"
	"gpucast/schemas"
)

const (
	// delayPerGPUTime is for how many hours later jobs may overtake one, for each GPU-hour that it is expected to take.
	delayPerGPUTime = 8
	// urgentLeadMs is how long any other job must have waited to be ahead of a latency-sensitive one.
	urgentLeadMs = 7 * schemas.DayMs
	// assumedRunMs stands in for a run time of which nothing is known. No expected start rests on it.
	assumedRunMs = schemas.DayMs
	// maxRunMs keeps sums of times in range.
	maxRunMs = 3650 * schemas.DayMs
	// minOverrunMs is the least that is expected of a job that has outrun its prediction.
	minOverrunMs = 5 * schemas.MinuteMs
)

// byRank is the order of the queue. A scheduler's priorities come before all else.
func byRank(a, b *job) int {
	return cmp.Or(cmp.Compare(b.Job.GetPriority(), a.Job.GetPriority()), cmp.Compare(a.turnMs, b.turnMs),
		cmp.Compare(a.SubmitMs, b.SubmitMs), strings.Compare(a.Id, b.Id))
}

// turnMs returns when a job joined the queue, plus a delay that grows with its
// predicted GPU-time. Small jobs go first, but none that comes after the delay, so nothing starves.
func (c *Config) turnMs(j *job) int64 {
	turnMs := max(j.QueuedMs, j.NotBeforeMs)
	if j.Job.Priority != nil {
		return turnMs
	}
	if c.urgent(j.Job) {
		turnMs -= urgentLeadMs
	}
	runMs, _ := c.runMs(j)
	gpuMs := float64(runMs) * float64(j.need.Nodes) * cmp.Or(float64(j.need.GPUs)*float64(j.need.GPUMilli)/ledger.WholeGPU, 1)
	switch {
	case !c.uses(Ordering):
		return turnMs
	case !c.uses(Ageing):
		return turnMs - j.QueuedMs + int64(min(gpuMs, float64(maxRunMs)))
	}
	return turnMs + int64(min(delayPerGPUTime*gpuMs, float64(c.MaxDelayMs)))
}

func limitMs(job *schemas.Job) int64 {
	if job.GetTimeLimitS() <= 0 {
		return maxRunMs
	}
	return min(*job.TimeLimitS, maxRunMs/schemas.SecondMs) * schemas.SecondMs
}

// runMs returns how long a job is expected to run, and whether anything is known of that.
func (c *Config) runMs(j *job) (ms int64, known bool) {
	ms = limitMs(j.Job)
	if t := j.Sizing.RunTime; t != nil && c.uses(RunTimes) {
		return min(ms/schemas.SecondMs, max(1, t.EstimateS)) * schemas.SecondMs, true
	}
	if ms == maxRunMs {
		return assumedRunMs, false
	}
	return ms, true
}

func (c *Config) expectedEndMs(j *job, startMs int64) int64 {
	runMs, _ := c.runMs(j)
	return startMs + runMs
}

// latestEndMs returns the time by which a job should surely have ended.
func (c *Config) latestEndMs(j *job, startMs int64) int64 {
	ms := limitMs(j.Job)
	if t := j.Sizing.RunTime; t != nil && c.uses(RunTimes) {
		ms = min(ms/schemas.SecondMs, t.BoundS) * schemas.SecondMs
	}
	if ms == maxRunMs {
		return math.MaxInt64
	}
	return startMs + ms
}

// extendOverdue expects each job that has outrun its prediction to go on for half as long again, within its limit.
func (o *operator) extendOverdue() {
	for j, ok := o.ends.Min(); ok && j.EndMs <= o.nowMs; j, ok = o.ends.Min() {
		o.ends.DeleteMin()
		leftMs := min((o.nowMs-j.StartMs)/2, j.StartMs+limitMs(j.Job)-o.nowMs)
		j.EndMs = o.nowMs + max(minOverrunMs, leftMs)
		o.ends.ReplaceOrInsert(j)
		o.stored.Put(j.Id, j.PlacementJob)
	}
}
