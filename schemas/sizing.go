package schemas

// The routes that a prediction can take.
const (
	// RouteHistory is the user's own runs of the same script, which the gate found reliable.
	RouteHistory = "history"
	// RouteBlend is those runs, moved toward the encoder's answer within the trust region.
	RouteBlend = "blend"
	// RouteEncoder is the encoder's answer from similar jobs.
	RouteEncoder = "encoder"
	// RouteLanguageModel is RouteEncoder with a language model's reading of the script as further evidence.
	RouteLanguageModel = "language_model"
	// RouteCluster is a guess from unlike jobs. The bound is the request, and nothing is recommended.
	RouteCluster = "cluster"
	// RouteRequest is no evidence at all. Estimate and bound are the request.
	RouteRequest = "request"
)

// AfterKill is the factor by which advice exceeds a limit of RAM or time that was hit.
const AfterKill = 1.5

// nearlyFull is the share of a card from which a failure is taken for lack of VRAM.
const nearlyFull = 0.9

// RanOutOfMemory reports whether the attempt, or a step of it, was killed for its use of RAM.
func (j *Job) RanOutOfMemory() bool { return j.State == StateOutOfMemory || j.StepOutOfMemory }

// FailedOnFullGPU reports whether the attempt probably ran out of VRAM. To a scheduler that looks like any other failure.
func (j *Job) FailedOnFullGPU() bool {
	return j.State == StateFailed && j.GetGpuCapacityBytes() > 0 && !j.PeakVram.GetPreallocated() &&
		float64(j.PeakVram.GetBytes()) >= nearlyFull*float64(j.GetGpuCapacityBytes())
}
