package files

import "gpucast/schemas"

// listings says how lately the jobs that may still change were listed. The time of a listing is that of its file's last event.
type listings struct {
	// arrayMs has the latest listing of any part of each array, and rangeMs that of a range of its tasks.
	arrayMs, rangeMs map[arrayKey]int64
	// unfinishedMs has the latest listing of each job as unfinished.
	unfinishedMs map[jobKey]int64
}

type arrayKey struct{ cluster, id string }

func arrayKeyOf(job *schemas.Job) arrayKey { return arrayKey{clusterOf(job), job.ArrayId} }

type jobKey struct {
	cluster, id string
	arrivalMs   int64
}

func jobKeyOf(job *schemas.Job) jobKey { return jobKey{clusterOf(job), job.JobId, job.ArrivalMs()} }

// listingsOf takes each file's jobs, and by cluster what each file covers.
func listingsOf(histories [][]*schemas.Job, spans []map[string]span) listings {
	l := listings{arrayMs: map[arrayKey]int64{}, rangeMs: map[arrayKey]int64{}, unfinishedMs: map[jobKey]int64{}}
	for i, history := range histories {
		for _, job := range history {
			listedMs := spans[i][clusterOf(job)].untilMs
			if job.EndMs == nil {
				raise(l.unfinishedMs, jobKeyOf(job), listedMs)
			}
			if job.ArrayId == "" {
				continue
			}
			raise(l.arrayMs, arrayKeyOf(job), listedMs)
			if job.ArrayTasks != nil {
				raise(l.rangeMs, arrayKeyOf(job), listedMs)
			}
		}
	}
	return l
}

func raise[K comparable](timesMs map[K]int64, key K, ms int64) { timesMs[key] = max(timesMs[key], ms) }

// dropStale returns all the files' jobs, less the waiting ranges of arrays that a later export also lists.
func (l listings) dropStale(histories [][]*schemas.Job, spans []map[string]span) []*schemas.Job {
	var all []*schemas.Job
	for i, history := range histories {
		for _, job := range history {
			waitingRange := job.ArrayTasks != nil && job.EndMs == nil
			if !waitingRange || l.arrayMs[arrayKeyOf(job)] <= spans[i][clusterOf(job)].untilMs {
				all = append(all, job)
			}
		}
	}
	return all
}

// exportedMs returns the exported_ms for a job's events, or nil if it is of no array.
func (l listings) exportedMs(job *schemas.Job) *int64 {
	key := arrayKeyOf(job)
	switch {
	case l.arrayMs[key] == 0:
		return nil
	case job.ArrayTasks == nil && l.rangeMs[key] == l.arrayMs[key]:
		// The export's own range may be the very one that is on record, and comes after the tasks.
		// So they claim no more than their submit time, and leave it to the range to replace an earlier one.
		return new(job.ArrivalMs())
	}
	return new(l.arrayMs[key])
}
