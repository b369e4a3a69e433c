package schemas

import "errors"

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
	// RouteArithmetic is worked out from the job's transformer model and its settings, and corrected by earlier runs.
	RouteArithmetic = "arithmetic"
	// RouteCluster is a guess from unlike jobs. The bound is the request, and nothing is recommended.
	RouteCluster = "cluster"
	// RouteRequest is no evidence at all. Estimate and bound are the request.
	RouteRequest = "request"
)

// How far the evidence for a prediction goes.
const (
	// ConfidenceMeasured rests on enough of the workload's own runs. Only such advice may be applied by an adapter.
	ConfidenceMeasured = "measured"
	// ConfidenceInferred rests on a few of its own runs, on close relatives, on the arithmetic of its model, or on the user's jobs with the same request.
	ConfidenceInferred = "inferred"
	// ConfidenceUnknown has no evidence that is safe to act on. Nothing is recommended, and the reasons say what would help.
	ConfidenceUnknown = "unknown"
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

// A Prediction is a sizing's answer for any one of the [Quantities], in its unit. The fields are those of an [Estimate].
type Prediction struct {
	Estimate, Bound float64
	// Recommended is 0 where the request is left alone. Limit is 0 where the sizing does not say; see [Quantity.Limit].
	Recommended, Limit            float64
	Route, Confidence             string
	Reasons                       []string
	MayIncludeCache, Preallocated bool
}

func (e *Estimate) prediction() *Prediction {
	if e == nil {
		return nil
	}
	return &Prediction{
		Estimate: float64(e.EstimateBytes), Bound: float64(e.BoundBytes), Recommended: float64(e.GetRecommendedBytes()), Limit: float64(e.GetLimitBytes()),
		Route: e.Route, Confidence: e.Confidence, Reasons: e.Reasons, MayIncludeCache: e.MayIncludeCache, Preallocated: e.Preallocated,
	}
}

func (p *Prediction) estimate() *Estimate {
	return &Estimate{
		EstimateBytes: int64(p.Estimate), BoundBytes: int64(p.Bound), RecommendedBytes: unlessZero(p.Recommended), LimitBytes: unlessZero(p.Limit),
		Route: p.Route, Confidence: p.Confidence, Reasons: p.Reasons, MayIncludeCache: p.MayIncludeCache, Preallocated: p.Preallocated,
	}
}

func (t *RunTime) prediction() *Prediction {
	if t == nil {
		return nil
	}
	return &Prediction{Estimate: float64(t.EstimateS), Bound: float64(t.BoundS), Recommended: float64(t.GetRecommendedS()), Route: t.Route, Confidence: t.Confidence, Reasons: t.Reasons}
}

func (p *Prediction) runTime() *RunTime {
	return &RunTime{EstimateS: int64(p.Estimate), BoundS: int64(p.Bound), RecommendedS: unlessZero(p.Recommended), Route: p.Route, Confidence: p.Confidence, Reasons: p.Reasons}
}

func (c *CpuUse) prediction() *Prediction {
	if c == nil {
		return nil
	}
	return &Prediction{Estimate: c.Estimate, Bound: c.Bound, Recommended: float64(c.GetRecommended()), Route: c.Route, Confidence: c.Confidence, Reasons: c.Reasons}
}

func (p *Prediction) cpuUse() *CpuUse {
	c := &CpuUse{Estimate: p.Estimate, Bound: p.Bound, Route: p.Route, Confidence: p.Confidence, Reasons: p.Reasons}
	if p.Recommended > 0 {
		c.Recommended = new(int32(p.Recommended))
	}
	return c
}

func gpuBusyPrediction(s *Sizing) *Prediction {
	if s == nil || s.GpuBusy == nil {
		return nil
	}
	return &Prediction{Estimate: *s.GpuBusy}
}

func unlessZero(amount float64) *int64 {
	if amount == 0 {
		return nil
	}
	return new(int64(amount))
}

// CheckChoices checks the settings that a question may replace. Either may be nil.
func CheckChoices(coverage, headroom *float64) error {
	// Written this way round so that NaN fails.
	if coverage != nil && !(*coverage >= 0.5 && *coverage <= 0.999) {
		return errors.New("coverage must be from 0.5 to 0.999, such as 0.95 for 95%")
	}
	if headroom != nil && !(*headroom >= 0 && *headroom <= 4) {
		return errors.New("headroom must be from 0 to 4, such as 0.1 for 10%")
	}
	return nil
}

// AdvisedRequest returns what a job is advised to ask for of one of [Quantities], or 0. VRAM is asked for by the card, which needs
// measured runs and the scheduler's name for it.
func (s *Sizing) AdvisedRequest(quantity int) float64 {
	p := Quantities[quantity].Estimate(s)
	switch {
	case p == nil:
		return 0
	case quantity != QuantityVRAM:
		return p.Recommended
	case p.Confidence == ConfidenceMeasured && s.SmallestGpu.GetRequestName() != "":
		return float64(s.SmallestGpu.CapacityBytes)
	}
	return 0
}
