package score

import (
	"cmp"
	"math"
	"slices"
)

// A Wait is a job that has started, and what it was told when it became eligible.
type Wait struct {
	// Queue tells apart the partitions of all clusters.
	Queue                         string
	SubmitMs, EligibleMs, StartMs int64
	P50S, P90S                    float64
}

// Seconds returns how long it waited.
func (w Wait) Seconds() float64 { return float64(max(0, w.StartMs-w.EligibleMs)) / 1000 }

// WaitErrors are how far some expected waits were from the real ones.
type WaitErrors struct {
	// Log2 is the mean number of doublings between them, with a minute added to both. Within is the share that started by their 90th percentile.
	Log2, Within float64
}

// A WaitTally adds up those errors. The zero value is ready to use.
type WaitTally struct {
	Jobs int
	sums WaitErrors
}

// Add takes one job's wait and what it was told, in seconds.
func (t *WaitTally) Add(took, p50, p90 float64) {
	t.Jobs++
	t.sums.Log2 += math.Abs(math.Log2((took + 60) / (p50 + 60)))
	if took <= p90+1 {
		t.sums.Within++
	}
}

// Errors returns the means, which are NaN with no jobs.
func (t WaitTally) Errors() WaitErrors {
	return WaitErrors{t.sums.Log2 / float64(t.Jobs), t.sums.Within / float64(t.Jobs)}
}

// A WaitScore sets expected waits beside a baseline: the median and the 90th percentile of the partition's latest waits.
type WaitScore struct {
	Jobs            int
	Model, Baseline WaitErrors
}

// recentWaits is how many waits the baseline goes by.
const recentWaits = 50

// Waits scores the jobs that were submitted from fromMs on. The baseline also knows the earlier ones.
func Waits(waits []Wait, fromMs int64) WaitScore {
	byStart := slices.SortedStableFunc(slices.Values(waits), func(a, b Wait) int { return cmp.Compare(a.StartMs, b.StartMs) })
	scored := slices.DeleteFunc(slices.Clone(waits), func(w Wait) bool { return w.SubmitMs < fromMs })
	slices.SortStableFunc(scored, func(a, b Wait) int { return cmp.Compare(a.EligibleMs, b.EligibleMs) })
	var model, baseline WaitTally
	ended := map[string][]float64{}
	for _, w := range scored {
		for ; len(byStart) > 0 && byStart[0].StartMs < w.EligibleMs; byStart = byStart[1:] {
			ended[byStart[0].Queue] = append(ended[byStart[0].Queue], byStart[0].Seconds())
		}
		recent := ended[w.Queue]
		recent = slices.Sorted(slices.Values(recent[max(0, len(recent)-recentWaits):]))
		if len(recent) == 0 {
			recent = []float64{0}
		}
		model.Add(w.Seconds(), w.P50S, w.P90S)
		baseline.Add(w.Seconds(), recent[len(recent)/2], recent[len(recent)*9/10])
	}
	return WaitScore{len(scored), model.Errors(), baseline.Errors()}
}
