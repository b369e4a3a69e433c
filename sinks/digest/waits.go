package digest

import (
	"cmp"
	"fmt"
	"slices"

	"gpucast/internal/advice"
	"gpucast/schemas"
)

// compareWaits sets a batch's waits beside those of the period's jobs that asked for about what its edit does.
// It returns "" unless there are enough of those to tell nothing of any one, and they waited clearly less.
func (d *Digest) compareWaits(f *finding) string {
	const leastJobs, leastUsers, leastSavedMs = 20, 3, 10 * schemas.MinuteMs
	own := f.latest()
	isAlike := func(quantity int, job *schemas.Job) bool {
		q := &schemas.Quantities[quantity]
		wanted := cmp.Or(f.sizing.AdvisedRequest(quantity), q.Limit(own))
		return q.Limit(job) >= wanted/2 && q.Limit(job) <= wanted*1.5
	}
	var waitsMs []int64
	users := map[string]bool{}
	for _, a := range d.ended {
		job := a.Job
		isInItsQueue := a.Cluster == f.cluster && job.HomePartition() == own.HomePartition() && job.SubmitMs != nil && job.StartMs != nil
		if !isInItsQueue || job.GetGpus() != own.GetGpus() || job.GetNodes() != own.GetNodes() {
			continue
		}
		if isAlike(schemas.QuantityMem, job) && isAlike(schemas.QuantityCPUs, job) && isAlike(schemas.QuantityRunTime, job) && isAlike(schemas.QuantityVRAM, job) {
			waitsMs = append(waitsMs, max(0, *job.StartMs-job.ReadyMs()))
			users[job.User] = true
		}
	}
	if len(waitsMs) < leastJobs || len(users) < leastUsers || len(f.waitedMs) == 0 {
		return ""
	}
	theirsMs, ownMs := median(waitsMs), median(f.waitedMs)
	if 2*theirsMs > ownMs || ownMs-theirsMs < leastSavedMs {
		return ""
	}
	return fmt.Sprintf("These jobs typically waited %s. Jobs that asked for about that much waited %s.",
		advice.Roughly(ownMs/schemas.SecondMs), advice.Roughly(theirsMs/schemas.SecondMs))
}

func median(values []int64) int64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
