package request

import (
	"fmt"
	"slices"

	"gpucast/internal/units"
	"gpucast/schemas"
)

// A Plan is what to change in one part's request.
type Plan struct {
	// Options are the changes as sbatch's command line takes them, such as "--mem-per-cpu=512M".
	Options []string
	// Lines are the changes for pasting: directives, or a piece of a manifest.
	Lines []string
	// Edits are the changes in the document's own lines. A value from a command line has none.
	Edits []Edit
	// Unchanged says why a recommendation is not among the changes.
	Unchanged []string

	splices []splice
	// sets names the options that get a value, for the component before this one to see.
	sets []string
}

// A planner knows how one part spells its request. The plan of the document's next part may be nil.
type planner interface {
	plan(job *schemas.Job, want wanted, next *Plan) Plan
}

// Plan returns the changes that give each part what its sizing recommends. A sizing may be nil.
// Once they are made, the same recommendations lead to no more.
func (d *Document) Plan(sizings []*schemas.Sizing) []Plan {
	plans := make([]Plan, len(d.Parts))
	var next *Plan
	// A component passes options on to the next, so what may change in it depends on that one's plan.
	for i, part := range slices.Backward(d.Parts) {
		plans[i] = part.planner.plan(part.Job, wantedOf(part.Job, sizings[i]), next)
		plans[i].Edits = d.editsOf(plans[i].splices, part.Label)
		next = &plans[i]
	}
	return plans
}

func (p *Plan) leave(what, why string, args ...any) {
	p.Unchanged = append(p.Unchanged, what+" is left as it is: "+fmt.Sprintf(why, args...))
}

// wanted is a sizing's recommendations, where they differ from the request. The rest is 0.
type wanted struct {
	// memBytes is per node, and askedBytes is the request that it replaces, or 0 if that is unknown.
	memBytes, askedBytes int64
	timeS                int64
	cpus                 int64
	gpu                  *gpuMove
}

// A gpuMove is a change of the GPU's model.
type gpuMove struct {
	// name is the scheduler's own for the new model.
	name string
	mig  bool
	// runS is how long the job may take on a smaller GPU. It is 0 for a larger one.
	runS int64
}

func wantedOf(job *schemas.Job, sizing *schemas.Sizing) wanted {
	want := wanted{askedBytes: job.GetMemRequestBytes(), gpu: gpuMoveOf(sizing)}
	mem := sizing.GetMem()
	if want.askedBytes == 0 {
		want.askedBytes = mem.GetLimitBytes()
	}
	if Known(mem.GetConfidence(), mem.GetRoute()) && mem.GetRecommendedBytes() != want.askedBytes {
		want.memBytes = mem.GetRecommendedBytes()
	}
	runTime := sizing.GetRunTime()
	if Known(runTime.GetConfidence(), runTime.GetRoute()) && runTime.GetRecommendedS() != job.GetTimeLimitS() {
		want.timeS = runTime.GetRecommendedS()
	}
	cpus := sizing.GetCpus()
	if Known(cpus.GetConfidence(), cpus.GetRoute()) && float64(cpus.GetRecommended()) != job.GetCpus() {
		want.cpus = int64(cpus.GetRecommended())
	}
	return want
}

// Known reports whether a prediction is more than a guess. What release 0.1 stored has no confidence, so its route tells.
func Known(confidence, route string) bool {
	if confidence == "" {
		return route != schemas.RouteCluster && route != schemas.RouteRequest
	}
	return confidence != schemas.ConfidenceUnknown
}

// gpuMoveOf returns nil unless the job should ask for another model, and the scheduler's name for that is known.
func gpuMoveOf(sizing *schemas.Sizing) *gpuMove {
	kind, vram := sizing.GetSmallestGpu(), sizing.GetVram()
	cardBytes := vram.GetLimitBytes()
	if !schedulerName.MatchString(kind.GetRequestName()) || cardBytes == 0 || kind.CapacityBytes <= 0 || !Known(vram.GetConfidence(), vram.GetRoute()) {
		return nil
	}
	move := &gpuMove{name: kind.GetRequestName(), mig: kind.Mig}
	if vram.GetRecommendedBytes() > cardBytes {
		return move
	}
	// Cards of one model differ a little in what they report.
	shrinks := float64(cardBytes) / float64(kind.CapacityBytes)
	if shrinks < 1.1 || vram.Confidence != schemas.ConfidenceMeasured || sizing.RunTime == nil {
		return nil
	}
	// Nothing has measured the job on the smaller GPU. Its speed is taken to fall with its memory, as a MIG slice's does.
	busy := 1.0
	if sizing.GpuBusy != nil {
		busy = *sizing.GpuBusy
	}
	move.runS = max(1, int64(float64(sizing.RunTime.BoundS)*(1+busy*(shrinks-1))))
	return move
}

// fitsTime reports whether the job would still end within a limit on the new GPU, and notes it in the plan if not. A limit of 0 is none.
func (m *gpuMove) fitsTime(limitS int64, p *Plan) bool {
	if limitS == 0 || m.runS <= limitS {
		return true
	}
	p.leave("The GPU", "%s would hold it, but may be too slow for its time limit of %s", m.name, units.Duration(limitS*schemas.SecondMs))
	return false
}

func ceilDiv(amount, divisor int64) int64 { return (amount + divisor - 1) / divisor }

// Size spells bytes as Slurm does, rounded up to a mebibyte. Kubernetes adds an "i".
func Size(bytes int64) string {
	mib := ceilDiv(bytes, units.MiB)
	if mib%1024 == 0 {
		return fmt.Sprintf("%dG", mib/1024)
	}
	return fmt.Sprintf("%dM", mib)
}
