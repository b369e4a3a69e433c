package sizing

import (
	"gpucast/internal/fingerprint"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// A quantity is one of the things that are predicted.
type quantity int

const (
	mem     quantity = iota // bytes per node
	vram                    // bytes per GPU
	runTime                 // seconds
	busy                    // the share, plus idleOffset
	quantities
)

// idleOffset gives an idle GPU a logarithm.
const idleOffset = 0.05

func (q quantity) key() string { return [...]string{"mem", "vram", "time", "busy"}[q] }

// appliesTo reports whether the job may have the quantity at all.
func (q quantity) appliesTo(job *schemas.Job) bool {
	return q == mem || q == runTime || job.Gpus == nil || *job.Gpus > 0 || job.GpuCapacityBytes != nil
}

// limit returns what the job may use, or 0 if that is unknown.
func (q quantity) limit(job *schemas.Job) float64 {
	return q.among(job.GetMemRequestBytes(), job.GetGpuCapacityBytes(), job.GetTimeLimitS())
}

// among picks the quantity's limit.
func (q quantity) among(memBytes, vramBytes, seconds int64) float64 {
	return [...]float64{mem: float64(memBytes), vram: float64(vramBytes), runTime: float64(seconds), busy: 1 + idleOffset}[q]
}

// afterKill is the factor by which a bound exceeds a limit that was hit. Cards come in few sizes, so any larger one will do.
func (q quantity) afterKill() float64 {
	if q == vram {
		return 1.1
	}
	return schemas.AfterKill
}

func (q quantity) spell(amount float64) string {
	if q == runTime {
		return units.Duration(int64(amount * float64(schemas.SecondMs)))
	}
	return units.Bytes(int64(amount))
}

// runOf returns what an ended attempt showed.
func runOf(a *schemas.Attempt) *state.SizingRun {
	job, kept := a.Job, requestOf(a.Job)
	kept.User, kept.Name, kept.ScriptHash, kept.EndMs = "", "", "", job.EndMs
	return &state.SizingRun{Attempt: fingerprint.Text(a.Id), Job: kept, Labels: []*state.SizingLabel{
		mem:     peakLabel(job, job.PeakMem, job.RanOutOfMemory(), mem.limit(job)),
		vram:    peakLabel(job, job.PeakVram, job.FailedOnFullGPU(), vram.limit(job)),
		runTime: timeLabel(job),
		busy:    busyLabel(job),
	}}
}

func peakLabel(job *schemas.Job, peak *schemas.Peak, killed bool, limit float64) *state.SizingLabel {
	label := &state.SizingLabel{Amount: float64(peak.GetBytes()), MayIncludeCache: peak.GetMayIncludeCache(), Preallocated: peak.GetPreallocated()}
	switch {
	case killed && max(label.Amount, limit) > 0:
		label.Kind, label.Amount = state.SizingLabel_KIND_KILLED, max(label.Amount, limit)
	case job.Succeeded() && peak.Trusted():
		label.Kind = state.SizingLabel_KIND_MEASURED
	case label.Amount > 0:
		label.Kind = state.SizingLabel_KIND_PARTIAL
	}
	return label
}

func timeLabel(job *schemas.Job) *state.SizingLabel {
	if job.StartMs == nil {
		return &state.SizingLabel{}
	}
	seconds := max(1, float64(job.GetEndMs()-*job.StartMs)/float64(schemas.SecondMs))
	switch {
	case job.State == schemas.StateTimeout:
		return &state.SizingLabel{Kind: state.SizingLabel_KIND_KILLED, Amount: max(seconds, runTime.limit(job))}
	case job.Succeeded():
		return &state.SizingLabel{Kind: state.SizingLabel_KIND_MEASURED, Amount: seconds}
	}
	return &state.SizingLabel{}
}

func busyLabel(job *schemas.Job) *state.SizingLabel {
	if job.GpuBusy == nil || !job.Succeeded() || (job.PeakVram.GetBytes() > 0 && !job.PeakVram.Trusted()) {
		return &state.SizingLabel{}
	}
	return &state.SizingLabel{Kind: state.SizingLabel_KIND_MEASURED, Amount: *job.GpuBusy + idleOffset}
}
