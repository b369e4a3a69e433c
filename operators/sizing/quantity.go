package sizing

import (
	"gpucast/internal/fingerprint"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// A quantity is a place in [schemas.Quantities].
type quantity int

const (
	mem        quantity = schemas.QuantityMem
	vram       quantity = schemas.QuantityVRAM
	runTime    quantity = schemas.QuantityRunTime
	cpus       quantity = schemas.QuantityCPUs
	quantities          = quantity(len(schemas.Quantities))
)

func (q quantity) about() *schemas.Quantity { return &schemas.Quantities[q] }

// isMemory reports whether the quantity is RAM or VRAM. The encoder spends most of its effort on those.
func (q quantity) isMemory() bool { return q.about().Unit == schemas.UnitBytes }

// offset is added to an amount before the models see it. They work in logarithms, and an idle GPU's share is 0.
func (q quantity) offset() float64 {
	if q.about().Unit == schemas.UnitShare {
		return 0.05
	}
	return 0
}

// limit returns what the job may use, with the offset, or 0 if that is unknown.
func (q quantity) limit(job *schemas.Job) float64 { return q.about().Limit(job) + q.offset() }

// afterKill is the factor by which a bound exceeds a limit that was hit. Cards come in few sizes, so any larger one will do.
func (q quantity) afterKill() float64 {
	if q == vram {
		return 1.1
	}
	return schemas.AfterKill
}

func (q quantity) spell(amount float64) string {
	switch q.about().Unit {
	case schemas.UnitSeconds:
		return units.Duration(int64(amount * float64(schemas.SecondMs)))
	case schemas.UnitBytes:
		return units.Bytes(int64(amount))
	default:
		return units.Number(amount)
	}
}

// runOf returns what history keeps of an ended attempt. The user, name and script are kept with its workload.
func runOf(a *schemas.Attempt) *state.SizingRun {
	run := &state.SizingRun{Attempt: fingerprint.Text(a.Id), Job: requestOf(a.Job)}
	run.Job.User = ""
	run.Job.Name = ""
	run.Job.ScriptHash = ""
	run.Job.ConfigHash = ""
	run.Job.WorkloadKey = ""
	run.Job.EndMs = a.Job.EndMs
	for q := range quantities {
		run.Labels = append(run.Labels, q.labelOf(a.Job))
	}
	return run
}

func (q quantity) labelOf(job *schemas.Job) *state.SizingLabel {
	used := q.about().Peak(job)
	label := &state.SizingLabel{MayIncludeCache: used.MayIncludeCache, Preallocated: used.Preallocated}
	hit := max(used.Amount, q.limit(job))
	switch {
	case used.Killed && hit > 0:
		label.Kind, label.Amount = state.SizingLabel_KIND_KILLED, hit
	case q == mem && job.PeakMem.GetOfOneTask():
		label.Kind, label.Amount, label.OfOneTask = state.SizingLabel_KIND_PARTIAL, used.Amount, true
	case used.Complete:
		label.Kind, label.Amount = state.SizingLabel_KIND_MEASURED, used.Amount+q.offset()
	case q.isMemory() && used.Amount > 0:
		label.Kind, label.Amount = state.SizingLabel_KIND_PARTIAL, used.Amount
	}
	return label
}
