package files

import (
	"cmp"
	"fmt"
	"strings"

	"gpucast/agents/internal/scan"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// A runaway is a job whose end never reached Slurm's database, which lists it as running for ever.
// A file gives it away only by its time limit. Jobs may also really run past their limit, with
// OverTimeLimit or after being suspended, so the margin is wide.

const (
	// minOverrunMs is how far past its limit any job is believed to be running still.
	minOverrunMs = schemas.DayMs
	// overrunFactor times the longest overrun of a partition's finished jobs is believed too.
	overrunFactor = 2
	runawaysNamed = 5
)

// findRunaways has each runaway lost at its time limit, and notes them.
func (t *timeline) findRunaways(holes []span) {
	if len(t.jobs) == 0 {
		return
	}
	longestOverrunMs := t.longestOverruns()
	exportMs := t.exportMs()
	var ids []string
	for i, job := range t.jobs {
		limitEndMs := limitEndOf(job)
		// A suspended job's clock is stopped.
		if job.EndMs != nil || limitEndMs == 0 || t.untimed[int32(i)] || job.State == "SUSPENDED" {
			continue
		}
		// Before a hole, nothing says that the job was still running after it.
		listedMs := cmp.Or(t.nextHoleMs(holes, job), exportMs)
		if listedMs-limitEndMs > max(minOverrunMs, overrunFactor*longestOverrunMs[job.HomePartition()]) {
			t.lostMs[int32(i)] = limitEndMs
			ids = append(ids, scan.Quote(job.JobId))
		}
	}
	if len(ids) == 0 {
		return
	}
	named := strings.Join(ids[:min(len(ids), runawaysNamed)], ", ")
	if len(ids) > runawaysNamed {
		named += ", ..."
	}
	t.notes = append(t.notes, fmt.Sprintf("%s had no end long after the time limit (%s); such a runaway record counts as demand only up to its limit, "+
		"and 'sacctmgr show runawayjobs' mends it", units.Count(len(ids), "running job"), named))
}

// exportMs returns about when the jobs were listed, by their last event that is not a lone late one.
func (t *timeline) exportMs() int64 {
	s := submissionsOf(t.jobs)
	var lastMs int64
	for _, job := range t.jobs {
		if job.ArrivalMs() <= s.bulk.untilMs {
			lastMs = max(lastMs, job.LastSeenMs())
		}
	}
	return lastMs
}

// longestOverruns returns, by partition, the most that a job ran past its limit before it ended by itself or was timed out.
// Other states are left out, since Slurm gives them to runaways that it closes late.
func (t *timeline) longestOverruns() map[string]int64 {
	longestMs := map[string]int64{}
	for _, job := range t.jobs {
		ranItsCourse := job.Succeeded() || job.State == schemas.StateTimeout
		if limitEndMs := limitEndOf(job); limitEndMs != 0 && job.EndMs != nil && ranItsCourse {
			longestMs[job.HomePartition()] = max(longestMs[job.HomePartition()], *job.EndMs-limitEndMs)
		}
	}
	return longestMs
}

// limitEndOf returns when the job reaches its time limit, or 0 if it has none or has not started.
func limitEndOf(job *schemas.Job) int64 {
	if job.StartMs == nil || job.GetTimeLimitS() == 0 {
		return 0
	}
	return *job.StartMs + *job.TimeLimitS*schemas.SecondMs
}
