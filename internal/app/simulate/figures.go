package simulate

import (
	"slices"

	"gpucast/internal/results"
	"gpucast/schemas"
)

// An account is what has come of the tasks so far.
type account struct {
	outcomes  []outcome
	completed int
	// gpusInUse counts those with any job on them, and gpuMs sums that over time.
	gpusInUse int
	gpuMs     float64
}

type outcome struct {
	// waitMs is of all its attempts.
	waitMs, endMs int64
	death         death
	shared        bool
}

// figures fills in a row, once every task is done.
func (e *engine) figures(row results.SimulatedPolicy) results.SimulatedPolicy {
	var completions, waits, urgentCompletions, urgentWaits []int64
	for i, t := range e.tasks {
		o := e.outcomes[i]
		completions, waits = append(completions, o.endMs-t.arrivalMs), append(waits, o.waitMs)
		if t.asked.LatencySensitive {
			urgentCompletions, urgentWaits = append(urgentCompletions, o.endMs-t.arrivalMs), append(urgentWaits, o.waitMs)
		}
		if o.death != survives {
			row.Kills++
		}
		if o.death == ofShare {
			row.SharingKills++
		}
		if o.shared {
			row.Shared++
		}
	}
	row.Completion, row.Wait = timesOf(completions), timesOf(waits)
	row.UrgentCompletion, row.UrgentWait = timesOf(urgentCompletions), timesOf(urgentWaits)
	row.GPUHours = e.gpuMs / float64(schemas.HourMs)
	if hours := float64(e.nowMs-e.tasks[0].arrivalMs) / float64(schemas.HourMs); hours > 0 {
		row.JobsPerHour = new(float64(len(e.tasks)) / hours)
		if e.gpus > 0 {
			row.Utilisation = new(row.GPUHours / hours / float64(e.gpus))
		}
	}
	return row
}

// timesOf returns nil for no times.
func timesOf(ms []int64) *results.Times {
	if len(ms) == 0 {
		return nil
	}
	slices.Sort(ms)
	sum := 0.0
	for _, value := range ms {
		sum += float64(value)
	}
	return &results.Times{MeanMs: int64(sum/float64(len(ms)) + 0.5), P95Ms: ms[(95*len(ms)+99)/100-1], MaxMs: ms[len(ms)-1]}
}
