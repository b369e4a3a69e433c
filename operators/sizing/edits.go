package sizing

import (
	"math"
	"slices"

	"gpucast/internal/units"
	"gpucast/operators/sizing/internal/effects"
	"gpucast/operators/sizing/internal/features"
	"gpucast/operators/sizing/internal/history"
	"gpucast/operators/sizing/internal/knobs"
)

// farBeyond is the factor by which a setting must exceed all that its script has been run with, for those runs to say nothing of it.
const farBeyond = 4

// beyond returns why an edited script is too far from its relatives to be sized from them, or "".
func (e *evidence) beyond() string {
	row := e.workload.Row
	for i := range e.workload.Features {
		ours := &e.workload.Features[i]
		if ours.Kind != features.Number && ours.Kind != features.Setting {
			continue
		}
		size := sizeOf(e.workload, ours)
		if size == 0 {
			continue
		}
		var largest float64
		var theirs *features.Feature
		for _, run := range slices.Concat(e.relatives, e.recent[max(0, len(e.recent)-kinLookedAt):]) {
			all := run.Workload.Features
			at := slices.IndexFunc(all, func(t features.Feature) bool { return t.Key == ours.Key })
			if at >= 0 && run.Measured && sizeOf(run.Workload, &all[at]) > largest {
				largest, theirs = sizeOf(run.Workload, &all[at]), &all[at]
			}
			if farBeyond*largest >= size {
				break
			}
		}
		if theirs != nil && size > farBeyond*largest && (!ours.Numeric || e.matters(features.Change{From: theirs, To: ours})) {
			return spellKnob(row.KnobNames[ours.Index], row.KnobValues[ours.Index]) + " is " + units.Number(math.Round(size/largest)) +
				" times the most that has been run; one measured run of it would help"
		}
	}
	return ""
}

// sizeOf returns a knob's number, or the size in its model's name, or 0.
func sizeOf(w *history.Workload, t *features.Feature) float64 {
	switch t.Kind {
	case features.Number:
		return math.Exp(float64(t.Log))
	case features.Setting:
		return knobs.Parameters(w.Row.KnobNames[t.Index], w.Row.KnobValues[t.Index])
	default:
		return 0
	}
}

// matters reports whether a change may raise the amount. Until a knob such as a seed has been seen not to, it may.
func (e *evidence) matters(c features.Change) bool {
	const marked = 0.3
	effect := e.effects.Of(effects.Pair{Changes: []features.Change{c}, Elasticity: 1})
	return effect.Shift+math.Sqrt(effect.Residual) > marked
}

// differsOnlyInFiles reports whether the job is another script's work on other data.
func (q *question) differsOnlyInFiles(other *history.Workload) bool {
	var names, values []string
	note := func(w *history.Workload, t *features.Feature) {
		if t != nil && t.Kind != features.NamePart {
			names, values = append(names, w.Row.KnobNames[t.Index]), append(values, w.Row.KnobValues[t.Index])
		}
	}
	for _, c := range features.Diff(nil, other.Features, q.workload.Features) {
		note(other, c.From)
		note(q.workload, c.To)
	}
	return q.job.Name != "" && q.job.Name == other.Row.Name && knobs.NameOnlyData(names, values)
}
