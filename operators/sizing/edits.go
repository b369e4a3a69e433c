package sizing

import (
	"cmp"
	"math"
	"slices"

	"gpucast/internal/knobs"
	"gpucast/internal/units"
	"gpucast/operators/sizing/internal/effects"
	"gpucast/operators/sizing/internal/features"
	"gpucast/operators/sizing/internal/history"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// farBeyond is the factor by which a setting must exceed all that its script has been run with, for those runs to say nothing of it.
const farBeyond = 4

// beyond returns why an edited script is too far from anything that its user has run to be sized, or "".
// A job that is far beyond in one kind of memory is not trusted in anything else.
func (o *operator) beyond(e *evidence) string {
	why := e.beyond()
	for _, what := range [...]quantity{mem, vram} {
		if why == "" && what != e.what && o.models.current[what] != nil && what.about().AppliesTo(e.job) {
			why = o.evidence(e.question, what).beyond()
		}
	}
	return why
}

func (e *evidence) beyond() string {
	growth, knob := e.largestRise(slices.Concat(e.relatives, e.recent[max(0, len(e.recent)-kinLookedAt):]))
	// The logarithms have single precision.
	if growth <= farBeyond*1.001 {
		return ""
	}
	row := e.workload.Row
	return spellKnob(row.KnobNames[knob], row.KnobValues[knob]) + " is " + units.Number(math.Round(growth)) +
		" times the most that has been run; one measured run of it would help"
}

// growth returns the factor by which the job would outgrow its relatives if it grew in step with its settings.
func (e *evidence) growth() float64 {
	growth, _ := e.largestRise(e.relatives)
	return min(farBeyond, growth)
}

// largestRise finds the knob that matters and is furthest above the highest that some runs had. It returns the factor, at least 1, and the knob's index.
func (e *evidence) largestRise(runs []*history.Run) (growth float64, knob uint8) {
	growth = 1
	for i := range e.workload.Features {
		ours := &e.workload.Features[i]
		size := sizeOf(e.workload, ours)
		if size == 0 || knobs.IsLabel(e.workload.Row.KnobNames[ours.Index]) {
			continue
		}
		largest, theirs := highestOf(ours.Key, runs, size)
		if theirs != nil && size > growth*largest && (!ours.Numeric || e.matters(features.Change{From: theirs, To: ours})) {
			growth, knob = size/largest, ours.Index
		}
	}
	return growth, knob
}

// highestOf returns the highest size that a knob had in some measured runs, and its feature there, or nil. It stops at one that is enough.
func highestOf(key uint32, runs []*history.Run, enough float64) (highest float64, feature *features.Feature) {
	for _, run := range runs {
		all := run.Workload.Features
		at, found := slices.BinarySearchFunc(all, key, func(t features.Feature, key uint32) int { return cmp.Compare(t.Key, key) })
		if found && run.Class == state.SizingLabel_KIND_MEASURED && sizeOf(run.Workload, &all[at]) > highest {
			highest, feature = sizeOf(run.Workload, &all[at]), &all[at]
		}
		if highest >= enough {
			break
		}
	}
	return highest, feature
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

// matters reports whether a change may raise the amount. Until a knob has been seen not to, it may.
func (e *evidence) matters(c features.Change) bool {
	const marked = 0.15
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

// undoCut advises a job that has outgrown its relatives to go back to its owner's request, if it asks for less than that.
// It reports whether it does.
func (e *evidence) undoCut(k *kin, p *prediction, why string) bool {
	if e.what != mem || e.asked == 0 || e.asked >= k.limit {
		return false
	}
	p.confidence, p.quantiles = schemas.ConfidenceInferred, nil
	p.bound, p.recommended = k.limit, k.limit
	p.reasons = []string{why, "until then, the " + e.what.spell(k.limit) + " that such work has asked for before is safer"}
	p.agree()
	return true
}

// foreseeMisfit keeps the cascade's estimate for a job that has outgrown its relatives, if that is more than the job may use.
// It is too loose to size the job by, but worth a warning. It reports whether it does.
func (e *evidence) foreseeMisfit(p *prediction, why string) bool {
	if !e.what.isMemory() || e.asked == 0 || p.quantiles == nil || p.estimate <= e.asked {
		return false
	}
	p.confidence, p.quantiles = schemas.ConfidenceInferred, nil
	p.bound = youngMargin * p.estimate
	p.reasons = append(p.reasons, why)
	return true
}
