package jobs

import (
	"strings"

	"gpucast/schemas/state"
)

// keepFinal has an attempt archived at untilMs, or sooner if there are too many.
func (o *operator) keepFinal(key string, untilMs int64) {
	entry := padded(untilMs, timeDigits) + key
	o.final.Put(entry, &state.Instant{Ms: untilMs})
	if o.final.Len() > maxFinal {
		// A timer that is due fires after the record in hand, which may still use the attempt.
		o.env.SetTimer(forgetTimer, 0)
	} else if first, _ := o.final.First(""); first == entry {
		o.env.SetTimer(forgetTimer, untilMs)
	}
}

// forgetFinal archives the attempts whose time has come.
func (o *operator) forgetFinal() {
	for entry, found := o.final.First(""); found; entry, found = o.final.First("") {
		if untilMs := o.final.Get(entry).Ms; untilMs > o.env.ClockMs() && o.final.Len() <= maxFinal {
			o.env.SetTimer(forgetTimer, untilMs)
			return
		}
		o.final.Delete(entry)
		if key := entry[timeDigits:]; o.attempts.Has(key) {
			o.forget(key)
		}
	}
}

// forget archives a final attempt. The job's runs go with its last attempt, unless a later one may yet be reported.
func (o *operator) forget(key string) {
	job := o.attempts.Get(key).Job
	o.addToArchive(job)
	o.attempts.Delete(key)
	o.dropAliases(job)
	if o.runs.Len() == 0 {
		return
	}
	for _, id := range job.SampledIDs() {
		if o.hasAttempts(id) {
			continue
		}
		for key, run := range o.runs.Scan(jobPrefix(id)) {
			if run.FromMs <= job.GetEndMs() {
				o.runs.Delete(key)
				o.env.CancelTimer(forgetRunTimer + key)
			}
		}
	}
}

func (o *operator) hasAttempts(sampledID string) bool {
	key, _ := o.attempts.First(jobPrefix(sampledID))
	return strings.HasPrefix(key, jobPrefix(sampledID)) || o.aliases.Has(podKey(sampledID))
}

// forgetRun drops a run that no attempt has come to use.
func (o *operator) forgetRun(nowMs int64, key string) {
	run := o.runs.Get(key)
	switch {
	case run == nil:
	case run.ToMs+retentionMs > nowMs || o.hasAttempts(run.JobId):
		o.env.SetTimer(forgetRunTimer+key, nowMs+retentionMs)
	default:
		o.runs.Delete(key)
	}
}
