package gate

import (
	"math"
	"slices"
)

// The experts, each a rule over the last five runs.
const (
	last = iota
	medianOf3
	medianOf5
	fadingMean
	experts
)

const (
	// Window is how many runs the experts see.
	Window        = 5
	halfLifeHours = 168
)

// A Run is one earlier run of the same workload.
type Run struct{ Amount, AgeHours float64 }

// A History is what the earlier runs of the same workload say.
type History struct {
	// Experts are logarithms.
	Experts [experts]float64
	// Spread is the mean distance of the logarithms from their median, and MAD the amounts' median distance from theirs.
	Spread, MAD float64
	Count       int
	AgeHours    float64
}

// Summarise reads one to [Window] runs, newest first.
func Summarise(runs []Run) History {
	h := History{Count: len(runs), AgeHours: runs[0].AgeHours}
	var logs, distances [Window]float64
	var sum, weights float64
	for i, r := range runs {
		logs[i] = math.Log(r.Amount)
		weight := math.Exp2((h.AgeHours - r.AgeHours) / halfLifeHours)
		sum, weights = sum+weight*r.Amount, weights+weight
	}
	h.Experts = [experts]float64{logs[0], median(logs[:min(3, h.Count)]), median(logs[:h.Count]), math.Log(sum / weights)}
	middle := math.Exp(h.Experts[medianOf5])
	for i, r := range runs {
		h.Spread += math.Abs(logs[i]-h.Experts[medianOf5]) / float64(h.Count)
		distances[i] = math.Abs(r.Amount - middle)
	}
	h.MAD = median(distances[:h.Count])
	return h
}

func median(values []float64) float64 {
	var buffer [Window]float64
	sorted := append(buffer[:0], values...)
	slices.Sort(sorted)
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
