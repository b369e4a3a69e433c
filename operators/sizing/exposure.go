package sizing

import (
	"slices"

	"gpucast/internal/units"
	"gpucast/operators/sizing/internal/history"
	"gpucast/operators/sizing/internal/margin"
	"gpucast/schemas"
)

// Siblings are a user's unfinished jobs of one family, such as the tasks of an array. If a cut is wrong for one, it is wrong for
// all that start before the first kill is known. So only a window of them gets the full cut, and it grows as they end.

const (
	// firstWindow is how many unfinished siblings may be ahead of a job with a full cut, before any has ended.
	firstWindow = 2
	// mildWindows is how many windows further back a job still gets a mild cut.
	mildWindows = 8
	// mildMargin and mildShare make a cut mild: the further margin on its target, and the share of the request that it keeps.
	mildMargin, mildShare = 1.5, 0.5
	// mildShareOfOtherWork is the share where the evidence has only a request in common with the job.
	mildShareOfOtherWork = 0.75
	// burstMs is how long before a job others may have been submitted, and count as of the same batch.
	burstMs = schemas.HourMs
)

// window returns how many unfinished siblings may be ahead of a job that gets a full cut.
func (k *kin) window() int { return firstWindow + 2*k.ofBatch + min(k.Runs, margin.Recent)/2 }

// limitExposure raises the target of a job that has too many unfinished siblings ahead of it.
func (o *operator) limitExposure(e *evidence, k *kin, p *prediction, target float64) float64 {
	window := k.window()
	// Siblings often have a script or a name each. Those that have ended still show whether the batch behaves as before.
	for tie := max(k.tie+1, history.SameName); tie <= history.SameFamily && e.ahead >= window; tie++ {
		keys := e.workload.KeysOf(e.job.Name, k.memLimit)
		window = max(window, e.gather(tie, o.tied(e.question, tie, keys)).window())
	}
	if e.what == mem || e.window == 0 {
		e.runs, e.window = k.Runs, window
	}
	// A question about an array is about all of its tasks.
	exposed := e.ahead
	if e.array.ID == "" {
		exposed += max(0, e.array.Tasks-1)
	}
	if exposed < window || target >= k.limit || e.what == cpus {
		return target
	}
	p.confidence = schemas.ConfidenceInferred
	p.reasons = append(p.reasons, "too few have ended to cut all of "+units.Count(exposed+1, "such job")+" in full; the advice is revised as they end")
	if exposed >= mildWindows*window {
		return k.limit * aboutRight
	}
	if k.tie == history.SameRequest {
		return max(mildMargin*target, mildShareOfOtherWork*k.limit)
	}
	return max(mildMargin*target, mildShare*k.limit)
}

// uncut is the zone behind the full and the mild cuts.
const uncut = 2

func zone(ahead, window int) int {
	at, _ := slices.BinarySearch([]int{window, mildWindows * window}, ahead+1)
	return at
}
