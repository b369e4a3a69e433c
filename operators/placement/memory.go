package placement

import (
	"cmp"
	"fmt"
	"math"

	"gpucast/internal/units"
	"gpucast/operators/placement/internal/ledger"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// This file holds a running job's memory against the limits that can kill it. Passing a prediction harms nobody, unless a GPU was shared on it.

const (
	notice  = schemas.Severity_SEVERITY_NOTICE
	warning = schemas.Severity_SEVERITY_WARNING
	urgent  = schemas.Severity_SEVERITY_URGENT
)

const (
	// lookAheadMs is how far the growth of jobs that share a GPU is carried forward.
	lookAheadMs = 15 * schemas.MinuteMs
	// A job that will reach its limit within warningMs is warned of, and urgently within urgentMs.
	warningMs, urgentMs = 2 * schemas.HourMs, 30 * schemas.MinuteMs
	// Most jobs grow while they load their data, and then stop. So growth counts only from these shares of the limit.
	warningShare, urgentShare = 0.7, 0.85
	// Growth in a job's first loadingMs is never urgent: it is most often loading, and little work is lost if it is not.
	loadingMs = schemas.HourMs
	// nearShare is worth a notice even in a job that has stopped growing.
	nearShare = 0.9
)

// A growth is a peak and how fast it rises.
type growth struct {
	bytes int64
	perMs float64
}

// growthOf takes the slower of the last two windows, so that a single step, as at a job's start, is no trend.
func growthOf(t *state.PlacementTrend) growth {
	return growth{t.GetBytes(), max(0, min(t.GetBytesPerMs(), t.GetEarlierBytesPerMs()))}
}

func (g growth) ahead() int64 { return g.bytes + int64(g.perMs*float64(lookAheadMs)) }

// untilMs returns how soon it reaches a limit.
func (g growth) untilMs(limitBytes int64) int64 {
	if g.perMs == 0 {
		return math.MaxInt64
	}
	return int64(min(float64(maxRunMs), float64(max(0, limitBytes-g.bytes))/g.perMs))
}

func (o *operator) hasLoaded(t tenant) bool { return o.nowMs-t.StartMs > loadingMs }

func (o *operator) ramTrouble(t tenant) *schemas.Warning {
	return o.nearLimit(t, growthOf(t.run.GetMem()), t.Job.GetMemRequestBytes(), t.Sizing.Mem, "RAM", "its request")
}

func (o *operator) vramTrouble(t tenant, node *schemas.Node) *schemas.Warning {
	// A framework that takes a fixed share of the card is near its limit by design.
	if t.run.GetVram() == nil || t.run.Preallocated || t.Sizing.Vram.GetPreallocated() {
		return nil
	}
	g, cardBytes := growthOf(t.run.Vram), int64(0)
	if len(t.slot.Gpus) > 0 && int(t.slot.Gpus[0]) < len(node.Gpus) {
		cardBytes = node.Gpus[t.slot.Gpus[0]].GetCapacityBytes()
	}
	// A job's own limit is the lower where a scheduler fences off part of a card.
	limitBytes := cmp.Or(t.Sizing.Vram.GetLimitBytes(), cardBytes)
	w := o.nearLimit(t, g, min(limitBytes, cmp.Or(cardBytes, limitBytes)), t.Sizing.Vram, "VRAM", "its GPU's memory")
	promised := room(t.Sizing.Vram)
	if w.GetSeverity() >= warning || t.need.GPUMilli == ledger.WholeGPU || promised == nil || g.bytes <= *promised {
		return w
	}
	return &schemas.Warning{
		Severity: warning, Gpus: t.slot.Gpus, UsedBytes: new(g.bytes), LimitBytes: promised,
		Text: fmt.Sprintf("job %s has used %s of VRAM, which is over the %s that was set aside for it on a shared GPU", t.Job.JobId, units.Bytes(g.bytes), units.Bytes(*promised)),
	}
}

// nearLimit returns a warning if a job is near a limit, which is 0 if unknown, or heading for it.
func (o *operator) nearLimit(t tenant, g growth, limitBytes int64, predicted *schemas.Estimate, resource, limitName string) *schemas.Warning {
	if limitBytes == 0 {
		return nil
	}
	share, leftMs := float64(g.bytes)/float64(limitBytes), g.untilMs(limitBytes)
	endsFirst := leftMs > t.StartMs+limitMs(t.Job)-o.nowMs
	// Growth up to what its earlier runs reached is to be expected.
	isAsBefore := predicted.GetConfidence() == schemas.ConfidenceMeasured && g.bytes <= predicted.EstimateBytes && predicted.BoundBytes <= limitBytes
	isHeading := !endsFirst && !isAsBefore
	w := &schemas.Warning{Gpus: t.slot.Gpus, UsedBytes: new(g.bytes), LimitBytes: new(limitBytes)}
	course := fmt.Sprintf("which is %.0f%% of", math.Floor(100*share))
	switch {
	case share > 1:
		// Nothing enforces the limit, or it would be dead.
		w.Severity, course = warning, "which is over"
	case isHeading && share >= warningShare && leftMs <= warningMs:
		w.Severity, w.ExpectedMs = warning, new(o.nowMs+leftMs)
		course = "and in about " + units.Duration(schemas.Ceil(leftMs+1, schemas.MinuteMs)) + " will pass"
		if share >= urgentShare && leftMs <= urgentMs && o.hasLoaded(t) {
			w.Severity = urgent
		}
	case share >= nearShare && !isAsBefore:
		w.Severity = notice
	default:
		return nil
	}
	w.Text = fmt.Sprintf("job %s has used %s of %s, %s %s of %s", t.Job.JobId, units.Bytes(g.bytes), resource, course, limitName, units.Bytes(limitBytes))
	return w
}
