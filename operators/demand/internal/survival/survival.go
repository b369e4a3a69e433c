// Package survival learns how soon jobs end, by their age, and says how much of
// today's jobs will be left at each step ahead.
//
// The hazard is constant within each of a few ranges of age: the ends seen at that
// age over the hours run at it. Jobs that are still running add hours and no end.
package survival

import (
	"math"
	"math/bits"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

const (
	// The first range of age is this long. Each later one ends at twice the age of the one before, and the last never.
	firstAgeMs = 2 * schemas.MinuteMs
	ages       = 15
	hourMs     = float64(schemas.HourMs)
)

const (
	// memoryHours is the age at which what was seen has 1/e of its weight.
	memoryHours = 336
	// priorEnds is how many ends a wider group's hazard is worth.
	priorEnds = 3
)

// AgeRange returns the number of the range that holds an age.
func AgeRange(ageMs int64) int { return min(bits.Len64(uint64(max(0, ageMs)/firstAgeMs)), ages-1) }

func rangeEndMs(i int) int64 {
	if i == ages-1 {
		return math.MaxInt64
	}
	return firstAgeMs << i
}

// New returns a record of no jobs.
func New() *state.DemandHazard {
	return &state.DemandHazard{Ends: make([]float64, ages), Hours: make([]float64, ages)}
}

// Fade ages a record to nowMs, by whole hours.
func Fade(h *state.DemandHazard, nowMs int64) {
	nowMs = schemas.Floor(nowMs, schemas.HourMs)
	if nowMs <= h.FadedMs {
		return
	}
	keep := math.Exp(-float64(nowMs-h.FadedMs) / hourMs / memoryHours)
	for i := range ages {
		h.Ends[i], h.Hours[i] = keep*h.Ends[i], keep*h.Hours[i]
	}
	h.FadedMs = nowMs
}

// Ran notes that a job ran from one age to another, and whether it then ended.
func Ran(h *state.DemandHazard, fromMs, toMs int64, ended bool) {
	for i := AgeRange(fromMs); fromMs < toMs; i++ {
		untilMs := min(toMs, rangeEndMs(i))
		h.Hours[i] += float64(untilMs-fromMs) / hourMs
		fromMs = untilMs
	}
	if ended {
		h.Ends[AgeRange(toMs)]++
	}
}

// Rates has the ends per hour in each range of age.
type Rates [ages]float64

// Unknown returns the rates to expect of jobs never seen: run times with a heavy tail.
func Unknown() (r Rates) {
	for i := range r {
		r[i] = 0.6 / (2 + 0.75*float64(firstAgeMs<<i)/hourMs)
	}
	return r
}

// Given returns the rates of a narrower group, which has the record h, or none.
func (r Rates) Given(h *state.DemandHazard) Rates {
	for i := range h.GetEnds() {
		r[i] = (h.Ends[i] + priorEnds) / (h.Hours[i] + priorEnds/r[i])
	}
	return r
}

// Curve sets each entry of chances to the chance that a job of this age is still running in the middle of that step.
func (r *Rates) Curve(ageMs, stepMs int64, chances []float64) {
	chance := 1.0
	i := AgeRange(ageMs)
	nextMs := ageMs + stepMs/2
	// whole is the chance of lasting a whole step within range i, or 0 until that is needed.
	whole := 0.0
	for step := range chances {
		for ; rangeEndMs(i) < nextMs; i, whole = i+1, 0 {
			chance *= math.Exp(-r[i] * float64(rangeEndMs(i)-ageMs) / hourMs)
			ageMs = rangeEndMs(i)
		}
		if nextMs-ageMs < stepMs {
			chance *= math.Exp(-r[i] * float64(nextMs-ageMs) / hourMs)
		} else {
			if whole == 0 {
				whole = math.Exp(-r[i] * float64(stepMs) / hourMs)
			}
			chance *= whole
		}
		chances[step] = chance
		ageMs = nextMs
		nextMs += stepMs
	}
}
