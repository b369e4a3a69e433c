package results

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"gpucast/internal/prices"
	"gpucast/internal/units"
)

// The page, the report and the digest tell savings in the same words.

// String lists the amounts that are not 0, or returns "".
func (h Hours) String() string {
	var parts []string
	for _, part := range []struct {
		amount float64
		unit   string
	}{{h.GPU, "GPU-hours"}, {h.CPU, "CPU-hours"}, {h.RAMGiB, "GiB-hours of RAM"}} {
		if part.amount != 0 {
			parts = append(parts, units.Number(part.amount)+" "+part.unit)
		}
	}
	return strings.Join(parts, ", ")
}

const howFollowingIsKnown = "A job counts as following by hand when its workload newly asks for about what it was advised. About 1 in 100 may do so by chance, " +
	"as in files from before anyone saw the advice. Run times are taken as they were."

// DidSave says what following the advice has really saved, in a few sentences.
func (s Savings) DidSave(list prices.List) []string {
	if s.Advised == 0 {
		return []string{"No job's workload had been advised to ask for less before the job was submitted."}
	}
	lines := []string{fmt.Sprintf("%s had been advised to ask for less, and %s did: %s by hand and %s through an adapter.",
		units.Count(s.Advised, "job"), units.Percent(s.Followed()), units.Number(float64(s.ByHand)), units.Number(float64(s.ByAdapter)))}
	if s.ByHand+s.ByAdapter == 0 {
		return lines
	}
	lines = append(lines, "Against their workloads' earlier requests they freed "+cmp.Or(s.Freed.String(), "no memory, CPUs or GPUs")+".")
	if s.Killed.Jobs == 0 {
		lines = append(lines, "None of them was killed by a lowered limit.")
	} else {
		lost := Hours{GPU: s.Killed.GPUHours.Value, CPU: s.Killed.CPUHours.Value}
		lines = append(lines, fmt.Sprintf("A lowered limit killed %s, whose reruns had to make up for %s.", units.Count(s.Killed.Jobs, "job"), cmp.Or(lost.String(), "their time")))
	}
	if list.Any() {
		lines = append(lines, fmt.Sprintf("That comes to %s: %s freed, less %s for killed runs.", list.Spell(s.NetCost()), list.Spell(s.FreedCost), list.Spell(s.Killed.Cost.Value)))
	}
	if s.ByHand > 0 {
		lines = append(lines, howFollowingIsKnown)
	}
	return lines
}

// WouldHaveSaved says what the jobs that took no advice would have saved.
func (s Savings) WouldHaveSaved() string {
	if s.WouldFree == (Hours{}) {
		return "No other job that was measured had been advised to ask for less."
	}
	killed := "None would have been killed."
	if s.WouldKill > 0 {
		killed = "That allows for a second run of the " + units.Count(s.WouldKill, "job") + " that it would have killed."
	}
	return fmt.Sprintf("Had the other jobs taken their advice, they would have freed %s. %s", s.WouldFree, killed)
}

// WaitsWere says how right the expected waits were.
func (s Savings) WaitsWere() string {
	if s.Waits.Jobs == 0 {
		return "No job was given an expected wait."
	}
	errors := s.Waits.Errors()
	return fmt.Sprintf("%s had an expected wait. It was typically off by a factor of %.1f, and %s started by the time given for 9 in 10.",
		units.Count(s.Waits.Jobs, "job"), math.Exp2(errors.Log2), units.Percent(errors.Within))
}

func (f ForecastScore) String() string {
	unit := strings.ToUpper(strings.TrimSuffix(strings.TrimPrefix(f.Metric, "requested_"), "s")) + "s"
	return fmt.Sprintf("Forecasts for %s were off by %s %s on average, where the last value was off by %s. The 80%% band held %s of the hours.",
		cmp.Or(f.Partition, "the whole of cluster "+f.Cluster), units.Number(f.Error), unit, units.Number(f.LastValueError), units.Percent(f.InBand))
}
