package placement

import (
	"maps"
	"slices"
)

// Rewind makes the operator a [streams.Rewinder]. All advice is given anew, since its times lie ahead.
func (o *operator) Rewind() {
	o.turn = turn{nowMs: o.env.ClockMs()}
	for timer := range o.due.Scan("") {
		o.due.Delete(timer)
		o.soon(timer)
	}
	for partition, outlook := range o.outlooks.Scan("") {
		if outlook.OriginMs > o.nowMs {
			o.outlooks.Delete(partition)
		}
	}
	for name, watch := range o.watches.Scan("") {
		if watch.MeasuredMs > o.nowMs {
			watch.MeasuredMs = o.nowMs
			o.watches.Put(name, watch)
			o.env.SetTimer(silenceTimer+name, o.nowMs+maxSilenceMs)
		}
		o.touchNode(name)
	}
	for _, id := range slices.Sorted(maps.Keys(o.jobs)) {
		if j := o.jobs[id]; j.pending() || j.Stage == late {
			o.rewindJob(j)
		}
	}
}

// rewindJob lets a pending job's advice expire now, and wakes the job to be advised again.
func (o *operator) rewindJob(j *job) {
	o.change(j, func() {
		j.QueuedMs = min(j.QueuedMs, o.nowMs)
		j.AdvisedMs = min(j.AdvisedMs, o.nowMs)
		j.NotBeforeMs = 0
		if j.Advice != nil {
			j.Advice.ExpiresMs = new(o.nowMs)
		}
	})
	o.env.SetTimer(jobTimer+j.Id, o.nowMs)
}
