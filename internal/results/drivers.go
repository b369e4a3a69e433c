package results

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"gpucast/schemas"
)

// A forecast knows shapes and not owners. This file finds whose jobs have made a shape, by weighing each job's hours with it.

// A Pattern gives a weight to each hour from FirstMs on. The weights add up to about 0, so work that runs all the time makes no part of it.
type Pattern struct {
	FirstMs int64
	Weights []float64
}

// lookedBackHours is how much of the past is searched for a pattern's makers.
const lookedBackHours = 28 * 24

func (h History) pattern() (p Pattern, hours []int) {
	first := max(0, len(h.Hours)-lookedBackHours)
	p = Pattern{h.FirstMs + int64(first)*schemas.HourMs, make([]float64, len(h.Hours)-first)}
	for i := range p.Weights {
		hours = append(hours, first+i)
	}
	return p, hours
}

// HourOfDay returns the pattern of one time of day: that hour of each past day, against the others.
func (h History) HourOfDay(at time.Time) Pattern {
	p, _ := h.pattern()
	for i := range p.Weights {
		p.Weights[i] = -1.0 / 23
		if time.UnixMilli(p.FirstMs+int64(i)*schemas.HourMs).In(at.Location()).Hour() == at.Hour() {
			p.Weights[i] = 1
		}
	}
	return p
}

// Primitive returns the pattern of one of the model's shapes: the shape, wherever the series has held it.
func (h History) Primitive(primitive *schemas.Primitive) Pattern {
	p, hours := h.pattern()
	for i, hour := range hours {
		// The forecast that was made at an hour's start is the one that saw the shape in the hours before.
		if !slices.Contains(h.Active[hour][:], primitive.Id+1) {
			continue
		}
		for k, value := range primitive.Shape {
			if at := i - len(primitive.Shape) + k; at >= 0 {
				p.Weights[at] += float64(value)
			}
		}
	}
	return p
}

// A Driver is some of the jobs that have made a pattern.
type Driver struct {
	Account, User string
	// Workload is the jobs' key or name. It and the user are empty where the driver is the whole account.
	Workload string
	// Share is of all that adds to the pattern.
	Share float64
}

// leastDriver is the share under which no one's work can be said to drive a pattern.
const leastDriver = 0.15

// Drivers returns, for each pattern, the account that adds most to it and the few workloads that do, largest first.
func Drivers(jobs iter.Seq[*schemas.Job], metric schemas.Metric, nowMs int64, patterns ...Pattern) [][]Driver {
	integrals := make([]integral, len(patterns))
	for i, p := range patterns {
		integrals[i] = integralOf(p)
	}
	sums := map[Driver][]float64{}
	for job := range jobs {
		amount, untilMs := job.GPUAmount(), cmp.Or(job.GetEndMs(), nowMs)
		if metric == schemas.Metric_METRIC_REQUESTED_CPUS {
			amount = job.GetCpus()
		}
		if amount == 0 || untilMs < nowMs-lookedBackHours*schemas.HourMs || (job.GetHeld() && job.StartMs == nil) {
			continue
		}
		key := Driver{Account: job.Account, User: job.User, Workload: WorkloadOf(job)}
		if sums[key] == nil {
			sums[key] = make([]float64, len(patterns))
		}
		for i, sum := range integrals {
			sums[key][i] += amount * (sum.until(untilMs) - sum.until(job.ReadyMs()))
		}
	}
	all := make([][]Driver, len(patterns))
	for i := range patterns {
		all[i] = largestDrivers(sums, i)
	}
	return all
}

func largestDrivers(sums map[Driver][]float64, pattern int) []Driver {
	const mostWorkloads = 2
	byName := func(a, b Driver) int {
		return cmp.Or(cmp.Compare(a.Account, b.Account), cmp.Compare(a.User, b.User), cmp.Compare(a.Workload, b.Workload))
	}
	var workloads, accounts []Driver
	total := 0.0
	for _, d := range slices.SortedFunc(maps.Keys(sums), byName) {
		d.Share = max(0, sums[d][pattern])
		total += d.Share
		workloads = append(workloads, d)
		if len(accounts) == 0 || accounts[len(accounts)-1].Account != d.Account {
			accounts = append(accounts, Driver{Account: d.Account})
		}
		accounts[len(accounts)-1].Share += d.Share
	}
	largest := func(drivers []Driver, most int) (kept []Driver) {
		slices.SortStableFunc(drivers, func(a, b Driver) int { return cmp.Compare(b.Share, a.Share) })
		for _, d := range drivers[:min(most, len(drivers))] {
			d.Share /= total
			if d.Share >= leastDriver && d.Account+d.User+d.Workload != "" {
				kept = append(kept, d)
			}
		}
		return kept
	}
	// A site's only account explains nothing.
	if len(accounts) == 1 {
		accounts = nil
	}
	return append(largest(accounts, 1), largest(workloads, mostWorkloads)...)
}

// An integral is a pattern with the sum of its weights before each hour.
type integral struct {
	Pattern
	before []float64
}

func integralOf(p Pattern) integral {
	sums := make([]float64, len(p.Weights)+1)
	for i, weight := range p.Weights {
		sums[i+1] = sums[i] + weight
	}
	return integral{p, sums}
}

func (s integral) until(ms int64) float64 {
	hours := max(0, float64(ms-s.FirstMs)/float64(schemas.HourMs))
	whole := int(hours)
	if whole >= len(s.Weights) {
		return s.before[len(s.Weights)]
	}
	return s.before[whole] + (hours-float64(whole))*s.Weights[whole]
}
