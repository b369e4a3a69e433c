package prism

import (
	"math"
	"slices"

	"gpucast/operators/demand/internal/heads"
	"gpucast/schemas/state"
)

// Jobs is what the running and waiting jobs say of a series, in its unit.
type Jobs struct {
	// Now is what they hold or ask for as the step ends.
	Now float64
	// Left is how much of that is expected to remain, by step ahead, and Queued is the part of it that now waits.
	Left, Queued []float64
}

func (j *Jobs) now() float64 {
	if j == nil {
		return 0
	}
	return j.Now
}

// The jobs' features. The first three add up to a forecast from the jobs alone.
const (
	jobsNow      = iota // From the last step's mean to the level at its end.
	jobsEnding          // From there to what should be left.
	jobsArriving        // What jobs not yet known usually add.
	jobsQueued
	jobFeatures
)

const (
	// arrivalMemory is the number of steps over which the usual arrivals are followed.
	arrivalMemory = 100
	// arrivalClip is the most that one step counts for, in mean distances from the usual.
	arrivalClip = 1.5
)

// unknown marks a step at which there was no word of the jobs.
const unknown = -1

// jobsExpert sets the priors of the jobs' features, which begin at first, and returns their expert.
func jobsExpert(priors []heads.Prior, first int) heads.Expert {
	priors[first+jobsNow].Weight = 0.8
	priors[first+jobsEnding].Weight, priors[first+jobsArriving].Weight = 0.4, 0.4
	return heads.Expert{Features: []int{first + jobsNow, first + jobsEnding, first + jobsArriving}, Say: 6, Optional: true}
}

func jobsPart(first int) part {
	return part{"known_jobs", "known jobs and the usual arrivals", first, first + jobFeatures}
}

// addJobs learns from a step's value how much the jobs known earlier left unexplained, and fills in the jobs' features.
func addJobs(rows [][]float64, first int, a *state.PrismArrivals, leads []int, value float64, jobs *Jobs) {
	if jobs == nil {
		a.Pending = nil
		return
	}
	if a.Usual == nil {
		a.Usual = make([]float64, len(leads))
		a.Spread = make([]float64, len(leads))
		a.Count = make([]float64, len(leads))
	}
	// A model keeps its horizon when the setting changes, so the lists may be short.
	at := func(list []float64, step int) float64 { return list[min(step, len(list)-1)] }
	a.Steps++
	ring := 0
	for i, lead := range leads {
		if len(a.Pending) == ring {
			a.Pending = append(a.Pending, slices.Repeat([]float32{unknown}, lead)...)
		}
		slot := &a.Pending[ring+int(a.Steps%int64(lead))]
		ring += lead
		if *slot != unknown {
			followArrivals(a, i, float64(float32(value)-*slot))
		}
		*slot = float32(at(jobs.Left, lead-1))
	}
	// A lead that has not been seen yet is taken to make up for the jobs that end.
	usual := slices.Clone(a.Usual)
	for i, lead := range leads {
		usual[i] += (jobs.Now - at(jobs.Left, lead-1) - usual[i]) / (1 + a.Count[i]*a.Count[i]/day)
	}
	for step, x := range rows {
		x[first+jobsNow], x[first+jobsEnding] = jobs.Now-value, at(jobs.Left, step)-jobs.Now
		x[first+jobsArriving], x[first+jobsQueued] = heads.Place(leads, step+1).Of(usual), at(jobs.Queued, step)
	}
}

// followArrivals moves a lead's usual excess toward a new one. The move is clipped, so that one burst does not settle it.
func followArrivals(a *state.PrismArrivals, i int, excess float64) {
	a.Count[i]++
	rate, miss := 1/min(a.Count[i], arrivalMemory), excess-a.Usual[i]
	a.Spread[i] += rate * (math.Abs(miss) - a.Spread[i])
	limit := arrivalClip * a.Spread[i]
	a.Usual[i] += min(1, rate/arrivalClip) * min(max(-limit, miss), limit)
}
