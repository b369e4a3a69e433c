package prism

import (
	"math"
	"slices"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// scoreMemory is the age, in steps, at which an error has 1/e of its weight in the running accuracy.
const scoreMemory = 4 * week

// issue keeps the first steps of a forecast, to be scored as they pass.
func issue(s *state.PrismScore, f *schemas.Forecast, steps int) {
	kept := &state.PrismIssue{Last: float32(f.GetLastValue()), Steps: make([]float32, 0, 3*steps)}
	for i := range min(steps, len(f.P50)) {
		kept.Steps = append(kept.Steps, float32(f.P10[i]), float32(f.P50[i]), float32(f.P90[i]))
	}
	s.Issues = append(s.Issues, kept)
}

// scoreStep scores every kept forecast of the next step. yesterday is nil if the step a day before is not known.
func scoreStep(s *state.PrismScore, value float32, yesterday *float32) {
	for _, sum := range []*float64{&s.Steps, &s.Error, &s.LastValueError, &s.Covered, &s.YesterdaySteps, &s.YesterdayError} {
		*sum *= 1 - 1.0/scoreMemory
	}
	miss := func(forecast float32) float64 { return math.Abs(float64(forecast - value)) }
	for _, kept := range s.Issues {
		p10 := kept.Steps[0]
		p50 := kept.Steps[1]
		p90 := kept.Steps[2]
		kept.Steps = kept.Steps[3:]
		s.Count, s.Steps, s.Error, s.LastValueError = s.Count+1, s.Steps+1, s.Error+miss(p50), s.LastValueError+miss(kept.Last)
		if p10 <= value && value <= p90 {
			s.Covered++
		}
		if yesterday != nil {
			s.YesterdaySteps, s.YesterdayError = s.YesterdaySteps+1, s.YesterdayError+miss(*yesterday)
		}
	}
	s.Issues = slices.DeleteFunc(s.Issues, func(kept *state.PrismIssue) bool { return len(kept.Steps) == 0 })
}

func accuracy(s *state.PrismScore) *schemas.Accuracy {
	if s.Steps == 0 {
		return nil
	}
	a := &schemas.Accuracy{Mae: s.Error / s.Steps, LastValueMae: s.LastValueError / s.Steps, Coverage: s.Covered / s.Steps, ScoredSteps: s.Count}
	if s.YesterdaySteps > 0 {
		a.YesterdayMae = new(s.YesterdayError / s.YesterdaySteps)
	}
	return a
}
